"""Sets. Iterating gives Python's order, where that follows from the order in which the items were added."""

import operator
from functools import partial
from typing import Any

from mapred.compiler.boxing import boxing_of
from mapred.compiler.emitter import Emitter
from mapred.compiler.interface import Unsupported
from mapred.compiler.library.iteration import elements, unchanged, unordered
from mapred.compiler.library.list_memory import filled_by_routine
from mapred.compiler.library.overloads import ANY, exact_errors, inline, intrinsic, native, require
from mapred.compiler.library.tables import (
    ADDED,
    CHANGES,
    ORDER,
    SCRAMBLED,
    STORED,
    entries,
    find,
    header,
    insert,
    key_of,
    mark_order,
    new_table,
    remove,
)
from mapred.compiler.types import INT, NOTHING, Scalar, TableType, Type, Union, WideInt
from mapred.compiler.values import Value

SETS = (set, frozenset)
_NO_ITEMS: Any = frozenset()
native(set)(partial(new_table, set))


def scrambled(items: Any) -> Any:
    """Mark a set as one whose order in Python is not known, and give it."""
    mark_order(items, SCRAMBLED)
    return items


@intrinsic(SETS)
def _entries_as_python_has_them(e: Emitter, items: Value) -> Value:
    """List a set's entries in the order that Python's set has, once they have been added one by one."""
    key = items.type.key.type
    known = all(_is_hashed_by_value(each) for each in key.walk())
    if not known and not items.type.key.outside:
        raise Unsupported(f"the order of a set of {key} is not compiled", "sort it")
    e.guard(known)
    address = e.routine("set_order", items.word, e.address(boxing_of(key)))
    return filled_by_routine(e, address, INT)


def _is_hashed_by_value(held_as: Type) -> bool:
    return held_as.is_fixed_tuple or isinstance(held_as, Scalar | WideInt | Union) or held_as is NOTHING


@inline(elements, SETS)
def _in_order(items: Any) -> Any:
    """Iterate over a set in Python's order, or give the record up if that is not known."""
    order = header(items, ORDER)
    as_stored = (order == STORED and not header(items, CHANGES)) or len(items) < 2
    require(as_stored or order == ADDED)
    found = list(entries(items)) if as_stored else _entries_as_python_has_them(items)
    return unchanged(items, header(items, CHANGES), (key_of(items, entry) for entry in found))


@inline(unordered, SETS)
def _in_any_order(items: Any) -> Any:
    return (key_of(items, entry) for entry in entries(items))


@inline(set.add, set, ANY)
def _add(items: Any, item: Any) -> None:
    insert(items, item)


@inline(set.update, set, SETS)
def _update_from_set(items: Any, more: Any) -> None:
    for item in unordered(more):
        items.add(item)
    scrambled(items)


@exact_errors
@inline(set.update, set, Type)
def _update(items: Any, more: Any) -> None:
    for item in more:
        items.add(item)
    if isinstance(more, dict):  # Python makes room for all its keys at once.
        scrambled(items)


@exact_errors
@inline((set, set.copy), Type)
def _set(source: Any) -> Any:
    items: Any = set()
    items.update(source)
    return items


@exact_errors
@inline(set.remove, set, ANY)
def _remove(items: Any, item: Any) -> None:
    remove(items, find(items, item))
    scrambled(items)


@inline(set.discard, set, ANY)
def _discard(items: Any, item: Any) -> None:
    if item in items:
        items.remove(item)


@intrinsic(SETS, set)
def _like(e: Emitter, model: Value, fresh: Value) -> Value:
    """Give a `fresh` set, which nothing else refers to, the class of the model: set or frozenset."""
    return Value(TableType(model.type.python, fresh.type.key, fresh.type.value), fresh.words)


@inline(operator.or_, SETS, SETS)
@inline((set.union, frozenset.union), SETS, Type)
def _union(first: Any, second: Any) -> Any:
    result = set(first)
    result.update(second)
    return _like(first, result)


@inline(operator.and_, SETS, SETS)
@inline((set.intersection, frozenset.intersection), SETS, Type)
def _intersection(first: Any, second: Any) -> Any:
    """Go through the same set as Python does, since of two equal items, such as 0.0 and -0.0, it keeps that set's."""
    if isinstance(second, SETS) and len(second) > len(first):
        return _like(first, scrambled({item for item in unordered(first) if item in second}))
    return _like(first, scrambled({item for item in unordered(second) if item in first}))


@inline(operator.sub, SETS, SETS)
@inline((set.difference, frozenset.difference), SETS, Type)
def _difference(first: Any, second: Any) -> Any:
    excluded = second if isinstance(second, SETS) else set(second)
    return _like(first, scrambled({item for item in unordered(first) if item not in excluded}))


@inline(operator.xor, SETS, SETS)
def _symmetric_difference(first: Any, second: Any) -> Any:
    return (first - second) | (second - first)


@inline(operator.ior, set, SETS)
def _updated(items: Any, more: Any) -> Any:
    items.update(more)
    return items


@inline((operator.le, set.issubset, frozenset.issubset), SETS, SETS)
def _is_subset(first: Any, second: Any) -> Any:
    return all(item in second for item in unordered(first))


@inline((operator.ge, set.issuperset, frozenset.issuperset), SETS, SETS)
def _is_superset(first: Any, second: Any) -> Any:
    return second <= first


@inline(operator.lt, SETS, SETS)
def _is_proper_subset(first: Any, second: Any) -> Any:
    return len(first) < len(second) and first <= second


@inline(operator.gt, SETS, SETS)
def _is_proper_superset(first: Any, second: Any) -> Any:
    return second < first


@inline(operator.eq, SETS, SETS)
def _equal(first: Any, second: Any) -> Any:
    return len(first) == len(second) and first <= second


@inline((set.isdisjoint, frozenset.isdisjoint), SETS, Type)
def _is_disjoint(first: Any, second: Any) -> Any:
    return not any(item in first for item in unordered(second))


@inline(frozenset, Type)
def _frozen(source: Any) -> Any:
    return _like(_NO_ITEMS, set(source))


@inline((set.symmetric_difference, frozenset.symmetric_difference), SETS, Type)
def _symmetric_difference_with_items(first: Any, second: Any) -> Any:
    return first ^ set(second)


def _define_in_place(method: Any, in_place: Any, combined: Any) -> None:
    """Register a method and an operator that replace a set's items with `combined(items, other)`."""

    @inline(method, set, Type)
    def update(items: Any, other: Any) -> None:
        result = combined(items, other)
        items.clear()
        items.update(result)

    @inline(in_place, set, SETS)
    def updated(items: Any, other: Any) -> Any:
        method(items, other)
        return items


_define_in_place(set.intersection_update, operator.iand, set.intersection)
_define_in_place(set.symmetric_difference_update, operator.ixor, set.symmetric_difference)


@inline(set.difference_update, set, Type)
def _discard_all(items: Any, other: Any) -> None:
    for item in list(unordered(other)):
        items.discard(item)
    scrambled(items)  # Python may rebuild the set even if it loses nothing.


@inline(operator.isub, set, SETS)
def _without(items: Any, other: Any) -> Any:
    items.difference_update(other)
    return items
