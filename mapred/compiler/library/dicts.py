"""Dicts, with defaultdicts, Counters and views."""

import operator
from collections import Counter, defaultdict
from functools import partial
from typing import Any

from mapred.compiler.closures import InnerFunction
from mapred.compiler.emitter import Emitter
from mapred.compiler.interface import Unsupported
from mapred.compiler.library.aggregates import search
from mapred.compiler.library.iteration import changes_of, elements
from mapred.compiler.library.list_memory import require_local
from mapred.compiler.library.objects import same_item
from mapred.compiler.library.overloads import (
    ANY,
    MISSING,
    exact_errors,
    inline,
    intrinsic,
    native,
    require,
    unwrap,
    wrap,
)
from mapred.compiler.library.sorting import first_sorted
from mapred.compiler.library.tables import (
    USED,
    entries,
    entry_at,
    find,
    header,
    insert,
    key_of,
    new_table,
    remove,
    value_address,
    value_of,
)
from mapred.compiler.types import Static, TableType, Transient, Type
from mapred.compiler.values import Value, static

DICTS = (dict, defaultdict, Counter)
_Keys: Any = type({}.keys())
_Values: Any = type({}.values())
_Items: Any = type({}.items())

native(dict)(partial(new_table, dict))
native(Counter)(partial(new_table, Counter))


@native(defaultdict, Static)
def _new_defaultdict(e: Emitter, factory: Value) -> Value:
    target = factory.type.target
    if isinstance(factory.type, Transient):
        if not (isinstance(target, InnerFunction) and target.stands_alone):
            raise Unsupported(
                "the factory of a defaultdict uses a variable of the function", "use `get` or `setdefault`"
            )
        # Each pass makes a new InnerFunction, but the table's type must hold the same factory in all.
        target = e.facts.factories.setdefault(target.definition, target)
    return new_table(defaultdict, e, factory=target)


@native(operator.setitem, DICTS, ANY)
def _set_item(e: Emitter, table: Value, key: Value, value: Value) -> None:
    value = e.stored(value, table.type.value)
    entry = e.call(insert, table, key)
    value_address(table, entry).store(value.words)


@intrinsic(TableType)
def _factory_of(e: Emitter, table: Value) -> Value:
    factory = table.type.factory
    return static(factory) if isinstance(factory, InnerFunction) else e.constant(factory)


@exact_errors
@inline(operator.getitem, dict, ANY)
def _item(table: Any, key: Any) -> Any:
    return value_of(table, find(table, key))


@inline(operator.getitem, defaultdict, ANY)
def _item_or_new(table: Any, key: Any) -> Any:
    entry = find(table, key)
    if entry:
        return value_of(table, entry)
    value = _factory_of(table)()
    table[key] = value
    return value


@inline(operator.getitem, Counter, ANY)
def _item_or_zero(table: Any, key: Any) -> Any:
    return table.get(key, 0)


@inline(dict.get, DICTS, ANY)
def _get(table: Any, key: Any, default: Any = None) -> Any:
    entry = find(table, key)
    return value_of(table, entry) if entry else default


@inline(dict.setdefault, DICTS, ANY)
def _set_default(table: Any, key: Any, default: Any = None) -> Any:
    entry = find(table, key)
    if entry:
        return value_of(table, entry)
    table[key] = default
    return default


@exact_errors
@inline(operator.delitem, DICTS, ANY)
def _delete(table: Any, key: Any) -> None:
    remove(table, find(table, key))


@inline(operator.delitem, Counter, ANY)
def _delete_if_there(counts: Any, key: Any) -> None:
    counts.pop(key, None)


@exact_errors
@inline(dict.pop, DICTS, ANY)
def _pop(table: Any, key: Any, default: Any = MISSING) -> Any:
    entry = find(table, key)
    if not entry and default is not MISSING:
        return default
    remove(table, entry)
    return value_of(table, entry)


@inline(dict.update, DICTS, DICTS)
def update_from_dict(table: Any, other: Any) -> None:
    for key, value in other.items():
        table[key] = value


@exact_errors
@inline(dict.update, DICTS, Type)
def _update_from_pairs(table: Any, pairs: Any) -> None:
    if isinstance(pairs, dict):  # as a JSON object
        return update_from_dict(table, pairs)
    for key, value in pairs:
        table[key] = value


@exact_errors
@inline(dict, Type)
@inline(dict.copy, dict)
def _dict(source: Any) -> Any:
    table: Any = {}
    table.update(source)
    return table


@inline(dict.fromkeys)
def _from_keys(keys: Any, value: Any = None) -> Any:
    return {key: value for key in keys}  # noqa: C420


@inline(operator.ior, dict, dict)
def _updated(table: Any, other: Any) -> Any:
    table.update(other)
    return table


@intrinsic(TableType)
def _trim(e: Emitter, table: Value) -> None:
    """Forget the removed entries that come last, so that the last entry is one that is still there."""
    require_local(table.type.key)
    e.routine("table_trim", table.word, guarded=False)


@inline(dict.popitem, DICTS)
def _pop_last(table: Any) -> Any:
    _trim(table)
    entry = entry_at(table, header(table, USED) - 1)
    remove(table, entry)
    return _pair_of(table, entry)


@inline(operator.or_, dict, dict)
def _merged(first: Any, second: Any) -> Any:
    return {**first, **second}


@inline(operator.eq, (dict, defaultdict), (dict, defaultdict))
def _equal(first: Any, second: Any) -> Any:
    return len(first) == len(second) and all(key in second and same_item(first[key], second[key]) for key in first)


# Views


@inline(elements, DICTS)
def _keys(table: Any) -> Any:
    return (key_of(table, entry) for entry in entries(table))


def _define_view(method: Any, view: Any, item_of: Any) -> None:
    """Register the method that gives a view of a dict, and iterating and `len` for that view's class.

    `item_of` gives the view's item for a table and an entry.
    """

    @inline(method, DICTS)
    def made(table: Any) -> Any:
        return wrap(view, table)

    @inline(elements, view)
    def items(wrapped: Any) -> Any:
        return (item_of(unwrap(wrapped), entry) for entry in entries(unwrap(wrapped)))

    @inline(len, view)
    def length(wrapped: Any) -> Any:
        return len(unwrap(wrapped))


def _pair_of(table: Any, entry: Any) -> Any:
    return key_of(table, entry), value_of(table, entry)


_define_view(dict.keys, _Keys, key_of)
_define_view(dict.values, _Values, value_of)
_define_view(dict.items, _Items, _pair_of)
inline(changes_of, (_Keys, _Values, _Items))(lambda view: changes_of(unwrap(view)))
inline(bool, (_Keys, _Values, _Items))(lambda view: len(view) > 0)
inline(operator.contains, _Values, ANY)(search)


@inline(operator.contains, _Keys, ANY)
def _among_keys(keys: Any, key: Any) -> Any:
    return key in unwrap(keys)


# Counters of the collections module


@exact_errors
@inline(Counter.update, Counter, Type)
def _count(counts: Any, items: Any) -> None:
    if items is None:
        return
    require(not isinstance(items, dict))  # as a JSON object
    for item in items:
        counts[item] += 1


@inline(Counter.update, Counter, DICTS)
def _add_counts(counts: Any, more: Any) -> None:
    was_empty = not counts  # Python then copies the values, whatever they are.
    for key, count in more.items():
        counts[key] = count if was_empty else count + counts[key]


@inline(operator.add, Counter, Counter)
def _sum_of_counts(first: Any, second: Any) -> Any:
    totals: Any = Counter()
    for key in {**first, **second}:
        total = first[key] + second[key] if key in first else second[key]
        if total > 0:
            totals[key] = total
    return totals


@exact_errors
@inline(Counter, Type)
def _counted(items: Any) -> Any:
    counts: Any = Counter()
    counts.update(items)
    return counts


@inline(Counter.most_common, Counter, ANY, keywords=["n"])
def _most_common(counts: Any, n: Any = None) -> Any:
    wanted = len(counts) + 1 if n is None else n
    return first_sorted(wanted, counts.items(), key=lambda pair: pair[1], reverse=True)
