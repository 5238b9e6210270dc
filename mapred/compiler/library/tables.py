"""Dicts, and what sets share with them. Either is the address of a `Table` of kernels/runtime_table.h."""

import itertools
import operator
from collections import Counter, defaultdict
from functools import partial
from typing import Any

from mapred.compiler.closures import Closure
from mapred.compiler.emitter import Emitter
from mapred.compiler.interface import Unsupported
from mapred.compiler.library.iteration import changes_of, elements, search, unchanged
from mapred.compiler.library.list_memory import loaded, require_local
from mapred.compiler.library.objects import family, same_item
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
from mapred.compiler.library.python_calls import unboxed
from mapred.compiler.library.records import require_compared_by_fields
from mapred.compiler.library.sorting import first_sorted
from mapred.compiler.types import (
    BOXED,
    INT,
    NONE,
    STR,
    EnumType,
    ListType,
    NumpyScalar,
    RecordType,
    Scalar,
    Static,
    TableType,
    Transient,
    Type,
    Union,
    WideInt,
    unify,
)
from mapred.compiler.values import Value, record, static

DICTS = (dict, defaultdict, Counter)
SIZE, USED, ENTRIES, CHANGES, ORDER = range(5)
"""The first fields of a `Table`."""
ADDED, STORED, SCRAMBLED = range(3)
"""The order of a set: as adding its entries one by one leaves it, that of its entries until it changes, or unknown."""
_Keys: Any = type({}.keys())
_Values: Any = type({}.values())
_Items: Any = type({}.items())


def _width(table: TableType) -> int:
    return 1 + table.key.type.width + table.value.type.width


def new_table(cls: type, e: Emitter, *, factory: Any = None) -> Value:
    held_as = TableType(cls, e.cell(), e.cell(), factory)
    return e.value(held_as, e.routine("table_new", e.constant(held_as.key.type.layout.encode()).word, _width(held_as)))


def _require_comparable_words(key: Type) -> None:
    """The runtime compares keys word by word, so equal keys must have equal words."""
    if isinstance(key, Union):
        for a, b in itertools.combinations(key.alternatives, 2):
            if family(a) is family(b):
                raise Unsupported(f"keys that may be either {a} or {b} are not compiled", "convert them to one type")
    elif isinstance(key, RecordType) and not issubclass(key.python, tuple):
        require_compared_by_fields(key.python, "eq")
        require_compared_by_fields(key.python, "frozen")
    elif not isinstance(key, Scalar | WideInt | NumpyScalar | EnumType | RecordType):
        raise Unsupported(f"a key that is a {key} is not compiled", "use numbers, text, dates or tuples of those")
    for part in getattr(key, "alternatives", None) or getattr(key, "fields", ()):
        _require_comparable_words(part)


def _with_key(routine: str, e: Emitter, table: Value, key: Value) -> Value:
    if isinstance(key.type, NumpyScalar) and table.type.key.outside and table.type.key.type == key.type.plain:
        key = Value(key.type.plain, key.words)
    key = e.stored(_without_boxes(e, key), table.type.key)
    _require_comparable_words(key.type)
    return e.value(INT, e.routine(routine, table.word, e.code.on_stack(key.words)))


def _without_boxes(e: Emitter, key: Value) -> Value:
    """Give a key with each JSON value in it as a str, an int or None."""
    if isinstance(key.type, ListType | TableType) or BOXED not in key.type.walk():
        return key
    if isinstance(key.type, RecordType):
        return record([_without_boxes(e, field) for field in key.fields], key.type.python)
    if isinstance(key.type, Union):
        return e.split(key, partial(_without_boxes, e))
    return unboxed(e, key, unify(STR, INT, NONE))


# An entry is known by its address.


@intrinsic(TableType, ANY)
def find(e: Emitter, table: Value, key: Value) -> Value:
    """A key's entry, or 0."""
    return _with_key("table_find", e, table, key)


@intrinsic(TableType, ANY)
def insert(e: Emitter, table: Value, key: Value) -> Value:
    require_local(table.type.key)
    return _with_key("table_insert", e, table, key)


@exact_errors
@intrinsic(TableType, int)
def remove(e: Emitter, table: Value, entry: Value) -> None:
    require_local(table.type.key)
    e.guard(entry.word, KeyError)
    entry.word[0] ^= -1
    table.word[SIZE] -= 1
    table.word[CHANGES] += 1


@intrinsic(TableType, int)
def key_of(e: Emitter, table: Value, entry: Value) -> Value:
    return loaded(e, table.type.key.type, entry.word + 8)


@exact_errors
@intrinsic(TableType, int)
def _value_of(e: Emitter, table: Value, entry: Value) -> Value:
    e.guard(entry.word, KeyError)
    return loaded(e, table.type.value.type, entry.word + 8 * (1 + table.type.key.type.width))


@native(operator.setitem, DICTS, ANY)
def _set_item(e: Emitter, table: Value, key: Value, value: Value) -> None:
    value = e.stored(value, table.type.value)
    (e.call(insert, table, key).word + 8 * (1 + table.type.key.type.width)).store(value.words)


@intrinsic(TableType, int)
def header(e: Emitter, table: Value, field: Value) -> Value:
    return e.value(INT, table.word[field.known])


@intrinsic(TableType, int)
def _entry_at(e: Emitter, table: Value, position: Value) -> Value:
    """0 for one that was removed."""
    e.guard(position.word.below(table.word[USED]))
    entry = table.word[ENTRIES] + position.word * (8 * _width(table.type))
    return e.value(INT, (entry[0] >= 0).select(entry, 0))


def entries(table: Any) -> Any:
    """In the order of their insertion."""
    return unchanged(table, header(table, CHANGES), _living(table))


def _living(table: Any) -> Any:
    for position in range(header(table, USED)):
        if entry := _entry_at(table, position):
            yield entry


inline(changes_of, TableType)(lambda table: header(table, CHANGES))
inline(changes_of, (_Keys, _Values, _Items))(lambda view: changes_of(unwrap(view)))


@inline(len, TableType)
def _length(table: Any) -> Any:
    return header(table, SIZE)


@inline(bool, (TableType, range, _Keys, _Values, _Items))
def _truth(container: Any) -> Any:
    return len(container) > 0


@inline(operator.contains, TableType, ANY)
def _contains(table: Any, key: Any) -> Any:
    return find(table, key) != 0


@inline((dict.clear, set.clear), TableType)
def _clear(table: Any) -> None:
    for entry in list(entries(table)):
        remove(table, entry)
    mark_order(table, SCRAMBLED)


@intrinsic(TableType, int)
def mark_order(e: Emitter, table: Value, order: Value) -> None:
    require_local(table.type.key)
    table.word[ORDER] = order.word


# Dicts

native(dict)(partial(new_table, dict))
native(Counter)(partial(new_table, Counter))


@native(defaultdict, Static)
def _new_defaultdict(e: Emitter, factory: Value) -> Value:
    target = factory.type.target
    if isinstance(factory.type, Transient):
        if not (isinstance(target, Closure) and target.stands_alone):
            raise Unsupported(
                "the factory of a defaultdict uses a variable of the function", "use `get` or `setdefault`"
            )
        target = e.facts.factories.setdefault(target.definition, target)
    return new_table(defaultdict, e, factory=target)


@intrinsic(TableType)
def _factory_of(e: Emitter, table: Value) -> Value:
    factory = table.type.factory
    return static(factory) if isinstance(factory, Closure) else e.constant(factory)


@exact_errors
@inline(operator.getitem, dict, ANY)
def _item(table: Any, key: Any) -> Any:
    return _value_of(table, find(table, key))


@inline(operator.getitem, defaultdict, ANY)
def _item_or_new(table: Any, key: Any) -> Any:
    if entry := find(table, key):
        return _value_of(table, entry)
    table[key] = value = _factory_of(table)()
    return value


@inline(operator.getitem, Counter, ANY)
def _item_or_zero(table: Any, key: Any) -> Any:
    return table.get(key, 0)


@inline(dict.get, DICTS, ANY)
def _get(table: Any, key: Any, default: Any = None) -> Any:
    entry = find(table, key)
    return _value_of(table, entry) if entry else default


@inline(dict.setdefault, DICTS, ANY)
def _set_default(table: Any, key: Any, default: Any = None) -> Any:
    if entry := find(table, key):
        return _value_of(table, entry)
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
    return _value_of(table, entry)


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
    require_local(table.type.key)
    e.routine("table_trim", table.word, guarded=False)


@inline(dict.popitem, DICTS)
def _pop_last(table: Any) -> Any:
    _trim(table)
    entry = _entry_at(table, header(table, USED) - 1)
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
    return key_of(table, entry), _value_of(table, entry)


_define_view(dict.keys, _Keys, key_of)
_define_view(dict.values, _Values, _value_of)
_define_view(dict.items, _Items, _pair_of)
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
    return first_sorted(len(counts) + 1 if n is None else n, counts.items(), key=lambda pair: pair[1], reverse=True)
