"""Sorting. Keys are numbers, text, dates and tuples of those; NaN or None in one gives the record up."""

import bisect
import heapq
from decimal import Decimal
from typing import Any

import numpy as np

from mapred.compiler.emitter import Emitter
from mapred.compiler.interface import Unsupported
from mapred.compiler.ir import LARGEST
from mapred.compiler.library.iteration import unordered
from mapred.compiler.library.list_memory import HEADER_WORDS, ROOM, require_local
from mapred.compiler.library.numbers import as_float
from mapred.compiler.library.objects import family
from mapred.compiler.library.overloads import ANY, WHOLE, exact_errors, inline, intrinsic, present
from mapred.compiler.library.records import require_compared_by_fields
from mapred.compiler.types import (
    DECIMAL,
    FLOAT,
    INT,
    NONE,
    NOTHING,
    ArrayType,
    ListPointer,
    MemberType,
    NumpyScalar,
    RecordType,
    Scalar,
    Type,
    Union,
    WideInt,
)
from mapred.compiler.values import Value, record

_LARGEST_FLAG = 2**31 - 1  # Python 3.11 reads `reverse` as an int of C's.


def _sorts_as_held(held_as: Type) -> bool:
    """Whether the runtime can order values of this type by their words, with no conversion."""
    if isinstance(held_as, RecordType):
        return issubclass(held_as.python, tuple) and all(map(_sorts_as_held, held_as.fields))
    return isinstance(held_as, Scalar | WideInt | NumpyScalar) and held_as is not NONE


def _compares_as_a_float(held_as: Type) -> bool:
    """Whether a number of this type keeps its order among others when it becomes a float.

    A float32 does not, since numpy first rounds the Python number that it is compared with.
    """
    return _sorts_as_held(held_as) and family(held_as) is int and held_as.python not in (np.float32, Decimal)


@intrinsic(list)
def _are_their_own_keys(e: Emitter, items: Value) -> Value:
    return e.constant(items.type.item.type is NOTHING or _sorts_as_held(items.type.item.type))


@intrinsic(ANY)
def _sort_key(e: Emitter, key: Value) -> Value:
    """Convert a key to a value that orders as it does, and has one type."""
    if key.type is NONE:
        e.gives_up()  # Python raises an exception only if it comes to compare it.
    key = e.call(present, key)
    if isinstance(key.type, Union) and all(map(_compares_as_a_float, key.type.alternatives)):
        return e.split(key, lambda number: e.value(FLOAT, as_float(e, number, exactly=True)))
    if isinstance(key.type, Union) and set(key.type.alternatives) == {INT, DECIMAL}:
        return e.call(Decimal, key)
    if isinstance(key.type, MemberType) and issubclass(key.type.python, int | str):
        return e.call(getattr, key, "value")
    if isinstance(key.type, RecordType):
        if not issubclass(key.type.python, tuple):
            require_compared_by_fields(key.type.python, "order")
        return record([_sort_key(e, field) for field in key.fields])
    return key


@intrinsic(list, list, WHOLE, int)
def _sort_by(e: Emitter, items: Value, keys: Value, reverse: Value, wanted: Value) -> None:
    """Sort a list in place by a list of keys, and keep only its first `wanted` items."""
    require_local(items.type.item)
    key = keys.type.item.type
    width = items.type.item.type.width
    if key is not NOTHING and not _sorts_as_held(key):
        raise Unsupported(
            f"sorting by a {key} is not compiled", "convert the key to a number, text or a tuple of those"
        )
    e.guard(reverse.word.between(-_LARGEST_FLAG, _LARGEST_FLAG))
    layout = e.constant(key.layout.encode())
    e.routine("list_sort", items.word, width, keys.word, layout.word, reverse.word.ne(0), wanted.word)


def _sort(items: Any, key: Any, reverse: Any, wanted: Any) -> Any:
    """Sort a list in place by a key function or None, keep its first `wanted` items, and give it."""
    if key is None and _are_their_own_keys(items):
        _sort_by(items, items, reverse, wanted)
    else:
        keys = [_sort_key(item if key is None else key(item)) for item in items]
        _sort_by(items, keys, reverse, wanted)
    return items


@inline(list.sort, list, keywords=["key", "reverse"])
def _sort_in_place(items: Any, /, *, key: Any = None, reverse: Any = False) -> None:
    """Define `list.sort`. While Python sorts a list, the key finds it empty, and it is an error to add to it."""
    if key is None:
        _sort(items, key, reverse, LARGEST)
    else:
        _put_back(items, _sort(_taken_out(items), key, reverse, LARGEST))


@intrinsic(list)
def _taken_out(e: Emitter, items: Value) -> Value:
    """Move all the memory of a list into a new one, and give that. The old one is left empty and without room."""
    require_local(items.type.item)
    taken = e.routine("list_new", 0, 0)
    taken.store(items.word.load(HEADER_WORDS))
    items.word.store([0] * HEADER_WORDS)
    return e.value(items.type, taken)


@intrinsic(list, list)
def _put_back(e: Emitter, items: Value, taken: Value) -> None:
    """Undo `_taken_out`. If anything has been added to the list meanwhile, the record is given up."""
    e.guard(items.word[ROOM].eq(0))
    items.word.store(taken.word.load(HEADER_WORDS))


@exact_errors
@inline(sorted, keywords=["key", "reverse"])
def _sorted(items: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    return first_sorted(LARGEST, items, key=key, reverse=reverse)


@intrinsic(ANY)
def _are_items_of_a_dict(e: Emitter, items: Value) -> Value:
    return e.constant(items.type.python is type({}.items()))


def first_sorted(count: Any, items: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    """Give `sorted(items)[:count]`, without putting the rest in order."""
    if key is None and _are_items_of_a_dict(items):  # No two keys are equal, so the values are never compared.
        return _sort(list(items), lambda pair: pair[0], reverse, count)
    copy = list(unordered(items) if key is None else items)
    return _sort(copy, key, reverse, count)


@inline(heapq.nsmallest, int, ANY, keywords=["key"])
def _smallest(count: Any, items: Any, key: Any = None) -> Any:
    return first_sorted(count, items, key=key)


@inline(heapq.nlargest, int, ANY, keywords=["key"])
def _largest(count: Any, items: Any, key: Any = None) -> Any:
    return first_sorted(count, items, key=key, reverse=True)


# Sorted lists and heaps


@inline(bisect.bisect_right, (ListPointer, RecordType, ArrayType), ANY)
def _after_equals(items: Any, wanted: Any) -> Any:
    return _first_position(len(items), lambda i: wanted < items[i])


@inline(bisect.bisect_left, (ListPointer, RecordType, ArrayType), ANY)
def _before_equals(items: Any, wanted: Any) -> Any:
    return _first_position(len(items), lambda i: not items[i] < wanted)


def _first_position(stop: Any, is_past: Any) -> Any:
    """Find by binary search the first position below `stop` that `is_past`, or else give `stop`."""
    start = 0
    while start < stop:
        middle = (start + stop) >> 1
        start, stop = _half(start, middle, stop, is_past)
    return start


def _half(start: Any, middle: Any, stop: Any, is_past: Any) -> Any:
    """Give the half of a range in which a binary search goes on."""
    if is_past(middle):
        return start, middle
    return middle + 1, stop


def _rise(heap: Any, position: Any, item: Any) -> None:
    """Put an item in the gap at a position, or as far above it as it belongs."""
    while position and item < heap[_parent(position)]:
        heap[position] = heap[_parent(position)]
        position = _parent(position)
    heap[position] = item


def _parent(position: Any) -> Any:
    return (position - 1) >> 1


@inline(heapq.heappush, list, ANY)
def _push(heap: Any, item: Any) -> None:
    heap.append(item)
    _rise(heap, len(heap) - 1, item)


@inline(heapq.heapreplace, list, ANY)
def _replace_least(heap: Any, item: Any) -> Any:
    """Replace the top of a heap. Its gap sinks to the bottom and the item rises from there, just as in Python."""
    least = heap[0]
    gap = 0
    while (child := 2 * gap + 1) < len(heap):
        # Adding a bool moves on to the right child, unless the left one is smaller.
        child += child + 1 < len(heap) and not heap[child] < heap[child + 1]
        heap[gap] = heap[child]
        gap = child
    _rise(heap, gap, item)
    return least


@inline(heapq.heappop, list)
def _pop_least(heap: Any) -> Any:
    last = heap.pop()
    return heapq.heapreplace(heap, last) if heap else last


@inline(heapq.heappushpop, list, ANY)
def _push_and_pop(heap: Any, item: Any) -> Any:
    return heapq.heapreplace(heap, item) if heap and heap[0] < item else item
