"""Iterating, and the builtins that make one iterable from others.

A generator is compiled into the loop that consumes it, so it can be consumed just once. Only the iterator of a
sequence can be advanced bit by bit, as `next` and `zip` do.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from mapred.compiler.bounds import Bounds
from mapred.compiler.emitter import UNCAUGHT, Clause, Emitter
from mapred.compiler.ir import LARGEST, StackSlot, Word
from mapred.compiler.library.overloads import (
    ANY,
    MISSING,
    WHOLE,
    exact_errors,
    inline,
    intrinsic,
    operation,
    overloads_of,
    present,
    require,
    unwrap,
    wrap,
)
from mapred.compiler.types import (
    INT,
    ArrayType,
    ListPointer,
    NumpyScalar,
    RecordType,
    Transient,
    Type,
    alternatives_of,
)
from mapred.compiler.values import InlinedGenerator, Value, transient

Cursor: Any = type(iter([]))
"""The class of a sequence's iterator. It is held as the sequence, and a list that holds its position."""
elements = operation("iterating over")
"""`elements(container)` gives a generator of the container's items."""
unordered = operation("iterating over")
"""`unordered(items)` gives the items in any order, for a consumer that does not depend on it."""
has_next = operation("iterating over")
"""`has_next(sequence, position)` tells whether there is an item at a cursor's position."""
advance = operation("iterating over")
"""`advance(sequence, position)` gives the item at a cursor's position, and the next position."""
changes_of = operation("iterating over")
"""`changes_of(container)` counts the changes of a kind that the container's iterators refuse."""
_INDEXED = (ListPointer, RecordType, bytes, range, ArrayType)
"""The sequences whose cursors count items."""
_LEAVES_A_GENERATOR = Clause((StopIteration,))
"""Python turns a StopIteration inside a generator into a RuntimeError, so that is left to the interpreter."""


def stream(e: Emitter, run: Callable[[Callable[[Value], object]], object], items: Value | None = None) -> Value:
    """Make a generator, whose `run` writes the consumer's body for each item.

    `items` is a tuple of all that it gives, if their number is fixed. A second use of it gives the record up.
    """
    consumed = StackSlot(e.code)
    consumed.set(0)
    barrier = UNCAUGHT if UNCAUGHT in e.clauses else _LEAVES_A_GENERATOR

    def take_all() -> Any:
        e.guard(consumed.get().eq(0))
        consumed.set(1)
        return items

    def once(body: Callable[[Value], object]) -> None:
        take_all()
        with e.catching((barrier, *e.clauses)):
            run(body)

    if items:
        return transient(InlinedGenerator(once, take_all))
    return transient(InlinedGenerator(once))


def stream_of(e: Emitter, items: Value) -> Value:
    """Make a generator of the items of a tuple."""
    return stream(e, partial(e.each, items), items)


@exact_errors
@intrinsic(ANY)
def started(e: Emitter, items: Value) -> Value:
    """Do what Python does when it takes an iterator, which is as it makes a generator and not as that first runs.

    So this checks that the items can be iterated. If their container changes before they are, the record is given up.
    """
    items = e.split(items, partial(_iterable, e))
    if not any(map(_counts_changes, alternatives_of(items.type))):
        return items
    changes = _changes(e, items)

    def run(body: Callable[[Value], object]) -> None:
        e.guard(_changes(e, items).eq(changes))
        e.each(items, body)

    return stream(e, run)


def _iterable(e: Emitter, items: Value) -> Value:
    """Give a value as it is, after checking that it can be iterated."""
    is_dataclass = isinstance(items.type, RecordType) and not issubclass(items.type.python, tuple)
    is_stream = isinstance(items.type, Transient) and isinstance(items.type.target, InlinedGenerator)
    if is_dataclass:
        e.raises()
    if not is_stream and not any(overload.accepts([items], {}) for overload in overloads_of(elements)):
        e.call(elements, items)  # This refuses it, or gives the record up.
    return items


def _counts_changes(held_as: Type) -> bool:
    """Whether `changes_of` is defined for this type."""
    return any(overload.accepts([Value(held_as)], {}) for overload in overloads_of(changes_of))


def _changes(e: Emitter, items: Value) -> Word:
    """Give how often a container has changed, or 0 for one that does not count that."""

    def changes_or_zero(each: Value) -> Value:
        return e.call(changes_of, each) if _counts_changes(each.type) else e.constant(0)

    return e.split(items, changes_or_zero).word


def unchanged(container: Any, changes: Any, items: Any) -> Any:
    """Yield the items of a container, and give the record up once its count of changes is no longer `changes`."""
    require(changes_of(container) == changes)
    for item in items:
        yield item
        require(changes_of(container) == changes)


@exact_errors
@inline(unordered, Type)
@inline(iter, (Transient, Cursor))
def _itself(items: Any) -> Any:
    return items


@inline(elements, (ListPointer, ArrayType, bytes))
def _by_index(items: Any) -> Any:
    i = 0
    while i < len(items):
        yield items[i]
        i += 1


@inline(elements, RecordType)
def _fields(fields: Any) -> Any:
    return _by_index(fields)


@inline(reversed, (ListPointer, RecordType, str, bytes, range, ArrayType))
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
    while _comes_before(number, stop, step):
        yield _in_bounds(number, numbers)
        number += step


def _comes_before(number: Any, stop: Any, step: Any) -> Any:
    """Whether a range that goes in the direction of `step` has yet to reach `stop`."""
    return number < stop if step > 0 else number > stop


@intrinsic(int, range)
def _in_bounds(e: Emitter, number: Value, numbers: Value) -> Value:
    """Give a number of a range, with what is known of its size."""
    start, stop, step = map(e.ranges.bounds, numbers.inner.fields)
    upwards = Bounds(start.least, max(start.least, stop.most - 1))
    limits = start.hull(stop) if step.is_signed else upwards
    # Bounds are noted by Word, so a new one for the same register keeps them from the loop's own variable.
    alias = Word(e.code, number.word.text)
    return e.ranges.note(e.value(INT, alias), limits)


@inline(len, range)
def _range_length(numbers: Any) -> Any:
    start, stop, step = unwrap(numbers)
    return max(0, -((start - stop) // step))


@inline(operator.getitem, range, WHOLE)
def _range_item(numbers: Any, index: Any) -> Any:
    start, _, step = unwrap(numbers)
    require(-len(numbers) <= index < len(numbers))
    position = index + len(numbers) if index < 0 else index
    return start + step * position


@inline(operator.contains, range, WHOLE)
def _in_range(numbers: Any, number: Any) -> Any:
    start, stop, step = unwrap(numbers)
    is_between = start <= number < stop if step > 0 else stop < number <= start
    return is_between and (number - start) % step == 0


# Iterators


@inline(iter, _INDEXED)
def _cursor(items: Any) -> Any:
    return wrap(Cursor, (items, [0]))


inline(has_next, _INDEXED, int)(lambda items, position: position < len(items))
inline(advance, _INDEXED, int)(lambda items, position: (items[position], position + 1))


def _has_next(iterator: Any) -> Any:
    items, position = unwrap(iterator)
    if has_next(items, position[0]):
        return True
    position[0] = LARGEST  # It stays exhausted even if the list grows.
    return False


def _advanced(iterator: Any) -> Any:
    """Give a cursor's next item, and move it on."""
    items, position = unwrap(iterator)
    item, position[0] = advance(items, position[0])
    return item


@exact_errors
@inline(next, Cursor, ANY)
def _next(iterator: Any, default: Any = MISSING) -> Any:
    if _has_next(iterator):
        return _advanced(iterator)
    return present(default, MISSING, StopIteration)


@inline(elements, Cursor)
def _rest(iterator: Any) -> Any:
    while _has_next(iterator):
        yield _advanced(iterator)


@exact_errors
@inline(next, Transient, ANY)
def _first(generator: Any, default: Any = MISSING) -> Any:
    for item in generator:
        return item
    if default is MISSING:
        raise StopIteration
    return default


@exact_errors
@inline(enumerate, keywords=["start"])
def _enumerate(items: Any, start: Any = 0) -> Any:
    # This is no generator function, because Python checks `start` and `items` at the call.
    number = operator.index(start) - 1
    return ((number := number + 1, item) for item in items)


@inline(zip, keywords=["strict"])
def _zip(first: Any, second: Any, third: Any = MISSING, fourth: Any = MISSING, /, *, strict: Any = False) -> Any:
    """Zip two to four iterables. Of each two, one drives the loop, and the other must have a cursor."""
    if third is MISSING and not _has_cursor(second):
        return _led_by_second(iter(first), started(second), strict)
    if third is MISSING:
        return _in_step(started(first), iter(second), strict)
    if fourth is MISSING:
        return ((a, b, c) for (a, b), c in zip(zip(first, second, strict=strict), third, strict=strict))
    return ((*three, d) for three, d in zip(zip(first, second, third, strict=strict), fourth, strict=strict))


@intrinsic(Type)
def _has_cursor(e: Emitter, items: Value) -> Value:
    """Whether `iter` gives a cursor for this value, which can be advanced item by item."""
    sequence = isinstance(items.type, ArrayType | ListPointer | RecordType)
    return e.constant(sequence or items.type.python in (str, bytes, range, Cursor))


def _led_by_second(first: Any, second: Any, strict: Any) -> Any:
    """Zip a cursor with any iterable. As in Python, each item of `first` is taken before that of `second`."""
    require(not strict)
    if _has_next(first):
        waiting = _advanced(first)
        for item in second:
            yield waiting, item
            if not _has_next(first):
                return
            waiting = _advanced(first)


def _in_step(first: Any, second: Any, strict: Any) -> Any:
    """Zip any iterable with a cursor."""
    for item in first:
        if not _has_next(second):
            require(not strict)
            return
        yield item, _advanced(second)
    require(not (strict and _has_next(second)))


@exact_errors
@inline(map)
def _map(function: Any, items: Any) -> Any:
    return (function(item) for item in items)


@inline(map)
def _map_of_two(function: Any, first: Any, second: Any) -> Any:
    return (function(a, b) for a, b in zip(first, second))  # noqa: B905


@exact_errors
@inline(filter)
def _filter(function: Any, items: Any) -> Any:
    return (item for item in items if (item if function is None else function(item)))
