"""Iterating, and the builtins that work on any iterable.

A generator is compiled into the loop that consumes it, so it can be consumed just once. Only the iterator of a
sequence can be advanced bit by bit, as `next` and `zip` do.
"""

import operator
import sys
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any

from mapred.udf.compiler.emitter import Emitter
from mapred.udf.compiler.ir import LARGEST, Variable, Word
from mapred.udf.compiler.library.objects import same_item
from mapred.udf.compiler.library.overloads import (
    ANY,
    MISSING,
    REAL,
    WHOLE,
    inline,
    intrinsic,
    operation,
    overloads_of,
    present,
    require,
    unwrap,
    wrap,
)
from mapred.udf.compiler.snapshot import CHANGES
from mapred.udf.compiler.types import (
    INT,
    ArrayType,
    ListType,
    NumpyScalar,
    RecordType,
    TableType,
    Transient,
    Type,
    Union,
    Wrapper,
    alternatives_of,
)
from mapred.udf.compiler.values import Stream, Value, transient

ListIterator: Any = type(iter([]))
elements = operation("iterating over")
"""A generator of a container's items."""
unordered = operation("iterating over")
"""The same items, for a consumer to which their order is nothing."""
_SUM_IS_COMPENSATED = sys.version_info >= (3, 12)
_INTS_ARE_COMPENSATED = sys.version_info >= (3, 14)


def stream(e: Emitter, run: Callable[[Callable[[Value], object]], object]) -> Value:
    consumed = Variable(e.code)
    consumed.set(0)

    def once(body: Callable[[Value], object]) -> None:
        e.guard(consumed.get().eq(0))
        consumed.set(1)
        run(body)

    return transient(Stream(once))


@intrinsic(ANY)
def started(e: Emitter, items: Value) -> Value:
    """An iterable, of which Python takes an iterator when it makes a generator, and not when that first runs."""
    items = e.split(items, partial(_iterable, e))
    if not any(map(_table_of, alternatives_of(items.type))):
        return items
    changes = _changes(e, items)

    def run(body: Callable[[Value], object]) -> None:
        e.guard(_changes(e, items).eq(changes))
        e.each(items, body)

    return stream(e, run)


def _iterable(e: Emitter, items: Value) -> Value:
    is_dataclass = isinstance(items.type, RecordType) and not issubclass(items.type.python, tuple)
    is_stream = isinstance(items.type, Transient) and isinstance(items.type.target, Stream)
    if is_dataclass:
        e.raises()
    if not is_stream and not any(overload.accepts([items], {}) for overload in overloads_of(elements)):
        e.call(elements, items)  # This refuses it, or gives the record up.
    return items


def _table_of(held_as: Type) -> TableType | None:
    """The type itself if it is a dict or a set, or else the dict that it is a view of, if any."""
    inner = held_as.inner if isinstance(held_as, Wrapper) else held_as
    return inner if isinstance(inner, TableType) else None


def _changes(e: Emitter, items: Value) -> Word:
    """How often a dict or a set has gained or lost a key. It is 0 for other iterables."""
    return e.split(items, lambda each: e.value(INT, each.word[CHANGES] if _table_of(each.type) else 0)).word


@inline(unordered, Type)
@inline(iter, (Transient, ListIterator))
def _itself(items: Any) -> Any:
    return items


@inline(elements, (ListType, ArrayType, bytes))
def _by_index(items: Any) -> Any:
    i = 0
    while i < len(items):
        yield items[i]
        i += 1


@inline(elements, RecordType)
def _fields(fields: Any) -> Any:
    return _by_index(fields)


@inline(reversed, (ListType, RecordType, str, bytes, range, ArrayType))
def _reversed(items: Any) -> Any:
    return (items[i] for i in range(len(items) - 1, -1, -1))


# Ranges


@inline(range, (*WHOLE, NumpyScalar))
def _range(first: Any, second: Any = MISSING, step: Any = 1) -> Any:
    require(step)
    if second is MISSING:
        return wrap(range, (0, operator.index(first), 1))
    return wrap(range, (operator.index(first), operator.index(second), operator.index(step)))


@inline(elements, range)
def _count(numbers: Any) -> Any:
    number, stop, step = unwrap(numbers)
    while number < stop if step > 0 else number > stop:
        yield number
        number += step


@inline(len, range)
def _range_length(numbers: Any) -> Any:
    start, stop, step = unwrap(numbers)
    return max(0, -((start - stop) // step))


@inline(operator.getitem, range, WHOLE)
def _range_item(numbers: Any, index: Any) -> Any:
    start, _, step = unwrap(numbers)
    require(-len(numbers) <= index < len(numbers))
    return start + step * (index + len(numbers) if index < 0 else index)


@inline(operator.contains, range, WHOLE)
def _in_range(numbers: Any, number: Any) -> Any:
    start, stop, step = unwrap(numbers)
    return (start <= number < stop if step > 0 else stop < number <= start) and (number - start) % step == 0


# Iterators


@inline(iter, ListType)
def _list_iterator(items: Any) -> Any:
    return wrap(ListIterator, (items, [0]))


@inline(iter, (RecordType, str, bytes, range))
def _iterator_of_a_copy(items: Any) -> Any:
    return iter(list(items))


def _has_next(iterator: Any) -> Any:
    items, position = unwrap(iterator)
    if position[0] >= len(items):
        position[0] = LARGEST  # It stays exhausted even if the list grows.
    return position[0] < len(items)


@inline(next, ListIterator, ANY)
def _next(iterator: Any, default: Any = MISSING) -> Any:
    if default is not MISSING and not _has_next(iterator):
        return default
    items, position = unwrap(iterator)
    position[0] += 1
    return items[position[0] - 1]


@inline(elements, ListIterator)
def _rest(iterator: Any) -> Any:
    while _has_next(iterator):
        yield next(iterator)


@inline(next, Transient, ANY)
def _first(generator: Any, default: Any = MISSING) -> Any:
    for item in generator:
        return item
    if default is MISSING:
        raise StopIteration
    return default


@inline(enumerate, keywords=["start"])
def _enumerate(items: Any, start: Any = 0) -> Any:
    number = operator.index(start) - 1
    return ((number := number + 1, item) for item in items)


@inline(zip, keywords=["strict"])
def _zip(first: Any, second: Any, third: Any = MISSING, fourth: Any = MISSING, /, *, strict: Any = False) -> Any:
    if third is MISSING and not _has_cursor(second):
        return _led_by_second(_cursor(first), started(second), strict)
    if third is MISSING:
        return _in_step(started(first), _cursor(second), strict)
    if fourth is MISSING:
        return ((a, b, c) for (a, b), c in zip(zip(first, second, strict=strict), third, strict=strict))
    return ((*three, d) for three, d in zip(zip(first, second, third, strict=strict), fourth, strict=strict))


def _cursor(items: Any) -> Any:
    return iter(list(items) if _is_array(items) else items)


@intrinsic(Type)
def _is_array(e: Emitter, items: Value) -> Value:
    return e.constant(isinstance(items.type, ArrayType))


@intrinsic(Type)
def _has_cursor(e: Emitter, items: Value) -> Value:
    sequence = isinstance(items.type, ArrayType | ListType | RecordType)
    return e.constant(sequence or items.type.python in (str, bytes, range, ListIterator))


def _led_by_second(first: Any, second: Any, strict: Any) -> Any:
    require(not strict)
    if _has_next(first):
        waiting = next(first)
        for item in second:
            yield waiting, item
            if not _has_next(first):
                return
            waiting = next(first)


def _in_step(first: Any, second: Any, strict: Any) -> Any:
    for item in first:
        if not _has_next(second):
            require(not strict)
            return
        yield item, next(second)
    require(not (strict and _has_next(second)))


@inline(map)
def _map(function: Any, items: Any) -> Any:
    return (function(item) for item in items)


@inline(map)
def _map_of_two(function: Any, first: Any, second: Any) -> Any:
    return (function(a, b) for a, b in zip(first, second))  # noqa: B905


@inline(filter)
def _filter(function: Any, items: Any) -> Any:
    return (item for item in items if (item if function is None else function(item)))


# Folds


@inline(operator.contains, (ListType, Transient, ListIterator), ANY)
def search(items: Any, wanted: Any) -> Any:
    return any(same_item(item, wanted) for item in items)


@inline(any)
def _any(items: Any) -> Any:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


@inline(all)
def _all(items: Any) -> Any:
    return not any(not item for item in items)


@inline(sum, ANY, (*REAL, NumpyScalar, timedelta, list, tuple), keywords=["start"])
def _sum(items: Any, /, start: Any = 0) -> Any:
    """From Python 3.12, it carries the rounding errors of floats along (Neumaier's way) and adds them at the end."""
    require(not isinstance(start, (str, bytes, bool)))
    total, error = start, 0.0
    for item in items:
        after = total + item
        if _SUM_IS_COMPENSATED and isinstance(total, float):
            if type(total) is float and (type(item) is float or (_INTS_ARE_COMPENSATED and isinstance(item, int))):
                real = float(item)
                error += (total - after) + real if abs(total) >= abs(real) else (real - after) + total
            elif not isinstance(item, int):
                require(not error)
        total = after
    return total + error if _SUM_IS_COMPENSATED and type(total) is float and error and error - error == 0 else total


def _extreme(beats: Any, items: Any, key: Any, default: Any) -> Any:
    best = best_rank = MISSING
    for item in items:
        rank = item if key is None else key(item)
        if best is MISSING or beats(rank, present(best_rank, MISSING)):
            best, best_rank = item, rank
    return present(default, MISSING) if best is MISSING else present(best, MISSING)


@intrinsic(ANY)
def _may_not_compare(e: Emitter, items: Value) -> Value:
    """Whether this may be a set of tuples such as `(1, None)`, of which only certain pairs cannot be compared."""

    def has_union(held_as: Type) -> bool:
        return isinstance(held_as, Union) or any(map(has_union, getattr(held_as, "fields", ())))

    keys = [each.key.type for each in alternatives_of(items.type) if isinstance(each, TableType)]
    records = [each for key in keys for each in alternatives_of(key) if isinstance(each, RecordType)]
    return e.constant(any(map(has_union, records)))


def _define_extreme(callee: Any, beats: Any) -> None:
    @inline(callee, keywords=["key", "default"])
    def of_items(items: Any, /, *, key: Any = None, default: Any = MISSING) -> Any:
        order_matters = key is not None or _may_not_compare(items)
        return _extreme(beats, items if order_matters else unordered(items), key, default)

    @inline(callee)
    def of_two(a: Any, b: Any) -> Any:
        return b if beats(b, a) else a

    @inline(callee, keywords=["key"])
    def of_several(a: Any, b: Any, /, *others: Any, key: Any = None) -> Any:
        return _extreme(beats, (a, b, *others), key, MISSING)


_define_extreme(min, operator.lt)
_define_extreme(max, operator.gt)
