"""Lists, and tuples whose length is not fixed."""

import operator
from functools import partial
from typing import Any

from mapred.compiler.emitter import Emitter
from mapred.compiler.ir import Word
from mapred.compiler.library.list_memory import (
    FRONT,
    ITEMS,
    ROOM,
    SIZE,
    WORD_BYTES,
    filled_by_routine,
    loaded,
    new_list,
    position_in,
    require_local,
)
from mapred.compiler.library.numbers import ORDERINGS
from mapred.compiler.library.objects import same_item
from mapred.compiler.library.overloads import ANY, WHOLE, exact_errors, inline, intrinsic, native, operation, require
from mapred.compiler.types import BOOL, INT, REFUSED, ListPointer, RecordType, Transient, Type
from mapred.compiler.values import InlinedGenerator, Value

sliced = operation("slicing")
"""`sliced(container, start, stop, step)` stands for `container[start:stop:step]`."""
set_slice = operation("assigning to a slice")
"""`set_slice(container, start, stop, items)` stands for `container[start:stop] = items`."""


def _address(items: Value, position: Word) -> Word:
    """Give the address of a list's item."""
    width: int = items.type.item.type.width
    return items.word[ITEMS] + position * (WORD_BYTES * width)


@native(list)
def _empty(e: Emitter) -> Value:
    return new_list(e)


@native(len, ListPointer)
def _length(e: Emitter, items: Value) -> Value:
    return e.value(INT, items.word[SIZE])


@native(bool, ListPointer)
def _truth(e: Emitter, items: Value) -> Value:
    return e.value(BOOL, items.word[SIZE].ne(0))


@exact_errors
@native(operator.getitem, ListPointer, WHOLE)
def _item(e: Emitter, items: Value, index: Value) -> Value:
    position = position_in(e, index.word, items.word[SIZE])
    return loaded(e, items.type.item.type, _address(items, position))


def _to_store(e: Emitter, items: Value, item: Value) -> Value:
    """Convert an item to the type that a list holds, which widens if need be. The list must be the function's own."""
    require_local(items.type.item)
    return e.stored(item, items.type.item)


@exact_errors
@native(operator.setitem, list, WHOLE, ANY)
def _set_item(e: Emitter, items: Value, index: Value, item: Value) -> None:
    item = _to_store(e, items, item)
    position = position_in(e, index.word, items.word[SIZE])
    _address(items, position).store(item.words)


@native(list.append, list, ANY)
def append(e: Emitter, items: Value, item: Value) -> None:
    item = _to_store(e, items, item)
    size = items.word[SIZE]

    def grow() -> None:
        e.routine("list_grow", items.word, item.type.width)

    e.choose(size.eq(items.word[ROOM]), grow)
    _address(items, size).store(item.words)
    items.word[SIZE] = size + 1


def _move_start(items: Value, places: int) -> None:
    """Make a list begin so many items later, in the same memory."""
    header = items.word
    header[ITEMS] += places * WORD_BYTES * items.type.item.type.width
    header[FRONT] += places
    header[ROOM] -= places
    header[SIZE] -= places


@intrinsic(list)
def drop_first(e: Emitter, items: Value) -> None:
    require_local(items.type.item)
    e.guard(items.word[SIZE])
    _move_start(items, 1)


@intrinsic(list, ANY)
def prepend(e: Emitter, items: Value, item: Value) -> None:
    item = _to_store(e, items, item)

    def grow() -> None:
        e.routine("list_grow_front", items.word, item.type.width)

    e.choose(items.word[FRONT].eq(0), grow)
    _move_start(items, -1)
    items.word[ITEMS].store(item.words)


@intrinsic(list, int)
def _truncate(e: Emitter, items: Value, size: Value) -> None:
    require_local(items.type.item)
    e.guard(size.word.below(items.word[SIZE] + 1))
    items.word[SIZE] = size.word


@intrinsic(ListPointer, int, int)
def _copy_of(e: Emitter, items: Value, start: Value, stop: Value) -> Value:
    """Copy the items between two positions, which must be in range, into a new list."""
    item = items.type.item.type
    limit = items.word[SIZE] + 1
    e.guard(start.word.below(limit) & stop.word.below(limit))
    address = e.routine("list_slice", items.word, start.word, stop.word, item.width)
    return filled_by_routine(e, address, item)


@intrinsic(ListPointer, list)
def _like(e: Emitter, model: Value, fresh: Value) -> Value:
    """Give a `fresh` list, which nothing else refers to, the class of the model: list or tuple."""
    return Value(ListPointer(model.type.python, fresh.type.item), fresh.words)


@exact_errors
@native(tuple, ANY)
def _tuple(e: Emitter, items: Value) -> Value:
    if items.type.is_fixed_tuple:
        return Value(RecordType(tuple, items.type.fields), items.words)
    return as_sequence(e, items)


def as_sequence(e: Emitter, items: Value) -> Value:
    """Copy any iterable into a tuple whose length is not fixed."""
    fresh = e.call(list, items)
    return Value(ListPointer(tuple, fresh.type.item), fresh.words)


def unpacked(e: Emitter, value: Value, count: int, star: int | None) -> list[Value]:
    """Unpack a value for `count` targets. The one at the position `star`, if any, gets a list of the rest."""
    stream = value.type.target if isinstance(value.type, Transient) else None
    if isinstance(stream, InlinedGenerator) and stream.take_all:
        value = stream.take_all()
    if value.type.is_fixed_tuple:
        return _unpacked_fields(e, value.fields, count, star)

    if isinstance(value.type, ListPointer):
        items = value
    elif star is None:
        items = e.call(_at_most, value, count + 1)  # Python takes only one item more than there are targets.
    else:
        items = e.call(list, value)
    if items.type is REFUSED:
        return [items] * count
    return _unpacked_list(e, items, count, star)


def _unpacked_fields(e: Emitter, fields: list[Value], count: int, star: int | None) -> list[Value]:
    """Unpack the fields of a tuple, whose number is known while compiling."""
    if star is None:
        if len(fields) != count:
            e.raises(ValueError)
        return fields

    if len(fields) < count - 1:
        e.raises(ValueError)
    targets_after_star = count - 1 - star
    stop = len(fields) - targets_after_star
    rest = new_list(e)
    for field in fields[star:stop]:
        append(e, rest, field)
    return [*fields[:star], rest, *fields[stop:]]


def _unpacked_list(e: Emitter, items: Value, count: int, star: int | None) -> list[Value]:
    """Unpack the items of a list, whose number is checked as the code runs."""
    if star is None:
        e.guard(items.word[SIZE].eq(count), ValueError)
        return [e.call(operator.getitem, items, index) for index in range(count)]

    e.guard(items.word[SIZE] >= count - 1, ValueError)
    targets_after_star = count - 1 - star
    stop = e.value(INT, items.word[SIZE] - targets_after_star)
    rest = e.call(_copy_of, items, star, stop)
    before = [e.call(operator.getitem, items, index) for index in range(star)]
    after = [e.call(operator.getitem, items, index) for index in range(-targets_after_star, 0)]
    return [*before, rest, *after]


def _at_most(items: Any, count: Any) -> Any:
    """List the first `count` items, or all if there are fewer."""
    result = []
    for item in items:
        result.append(item)
        if len(result) == count:
            break
    return result


@exact_errors
@inline(list)
def _collected(items: Any) -> Any:
    result = []
    for item in items:
        result.append(item)
    return result


@native((list, list.copy), ListPointer)
def _copy(e: Emitter, items: Value) -> Value:
    return e.call(_copy_of, items, 0, _length(e, items))


# Slices


def clipped(index: Any, length: Any, default: Any) -> Any:
    """Give the position of one end of a slice that goes forwards, or `default` for None."""
    if index is None:
        return default
    index = operator.index(index)
    return max(index + length, 0) if index < 0 else min(index, length)


def stepped(length: Any, start: Any, stop: Any, step: Any) -> Any:
    """Give the positions of a slice that has a step, as a range."""
    if step > 0:
        return range(clipped(start, length, 0), clipped(stop, length, length), step)
    return range(_clipped_backwards(start, length, length - 1), _clipped_backwards(stop, length, -1), step)


def _clipped_backwards(index: Any, length: Any, default: Any) -> Any:
    """Give the position of one end of a slice that goes backwards, or `default` for None."""
    if index is None:
        return default
    index = operator.index(index)
    return max(index + length, -1) if index < 0 else min(index, length - 1)


@inline(sliced, ListPointer, ANY)
def _slice(items: Any, start: Any, stop: Any, step: Any) -> Any:
    if step is None:
        return _like(items, _copy_of(items, clipped(start, len(items), 0), clipped(stop, len(items), len(items))))
    return _like(items, [items[i] for i in stepped(len(items), start, stop, step)])


# Operators


@inline(operator.add, list, list)
def joined(first: Any, second: Any) -> Any:
    result = list(first)
    result.extend(second)
    return _like(first, result)


@inline(operator.mul, ListPointer, WHOLE)
def _repeated(items: Any, times: Any) -> Any:
    turns = times if items else 0  # An empty list takes no time, however often it is repeated.
    return _like(items, [item for _ in range(turns) for item in items])


@inline(operator.mul, WHOLE, ListPointer)
def _repeated_from_the_left(times: Any, items: Any) -> Any:
    return items * times


@inline(operator.iadd, list, ANY)
def _extended(items: Any, more: Any) -> Any:
    items.extend(more)
    return items


@inline(operator.eq, list, list)
def equal(first: Any, second: Any) -> Any:
    return len(first) == len(second) and all(same_item(first[i], second[i]) for i in range(len(first)))


def ordered(compare: Any, first: Any, second: Any) -> Any:
    """Compare two sequences by their first items that differ, or else by their lengths."""
    for i in range(min(len(first), len(second))):
        if not same_item(first[i], second[i]):
            return compare(first[i], second[i])
    return compare(len(first), len(second))


def _ordering(compare: Any, e: Emitter, first: Value, second: Value) -> Value:
    return e.call(ordered, compare, first, second)


for _compare in ORDERINGS:
    native(_compare, list, list)(partial(_ordering, _compare))


# Methods


@inline(list.extend, list, ListPointer)
def _extend_from_list(items: Any, more: Any) -> None:
    for i in range(len(more)):  # They may be the same list.
        items.append(more[i])


@exact_errors
@inline(list.extend, list, Type)
def _extend(items: Any, more: Any) -> None:
    for item in more:
        items.append(item)


@inline(operator.delitem, list, WHOLE)
def _delete(items: Any, index: Any) -> None:
    items.pop(index)


@exact_errors
@inline(list.pop, list, WHOLE)
def _pop(items: Any, index: Any = -1) -> Any:
    item = items[index]
    if index == 0:
        drop_first(items)
        return item
    position = index + len(items) if index < 0 else index
    for i in range(position, len(items) - 1):
        items[i] = items[i + 1]
    _truncate(items, len(items) - 1)
    return item


@inline(list.insert, list, WHOLE, ANY)
def _insert(items: Any, index: Any, item: Any) -> None:
    position = clipped(index, len(items), 0)
    if position == 0:
        prepend(items, item)
        return
    items.append(item)
    for i in range(len(items) - 1, position, -1):
        items[i] = items[i - 1]
    items[position] = item


@exact_errors
@inline((list.index, tuple.index), (ListPointer, RecordType), ANY)
def _index(items: Any, wanted: Any) -> Any:
    for i, item in enumerate(items):
        if same_item(item, wanted):
            return i
    raise ValueError


@inline((list.count, tuple.count), (ListPointer, RecordType), ANY)
def _count(items: Any, wanted: Any) -> Any:
    return sum(same_item(item, wanted) for item in items)


@exact_errors
@inline(list.remove, list, ANY)
def _remove(items: Any, item: Any) -> None:
    items.pop(items.index(item))


@inline(list.reverse, list)
def _reverse(items: Any) -> None:
    for i in range(len(items) // 2):
        items[i], items[-1 - i] = items[-1 - i], items[i]


@inline(list.clear, list)
def _clear(items: Any) -> None:
    _truncate(items, 0)


@inline(operator.imul, list, WHOLE)
def _repeated_in_place(items: Any, times: Any) -> Any:
    items[:] = items * times
    return items


@inline(set_slice, list, ANY)
def _set_slice(items: Any, start: Any, stop: Any, replacement: Any) -> None:
    size = len(items)
    inserted = list(replacement)
    require(len(items) == size)  # A generator may have changed the list.
    first = clipped(start, size, 0)
    inserted.extend(items[max(first, clipped(stop, size, size)) :])  # the items after the slice
    _truncate(items, first)
    items.extend(inserted)
