"""How a list lies in memory: as the address of a `List` of kernels/runtime.h."""

from mapred.compiler.emitter import Emitter
from mapred.compiler.interface import Unsupported
from mapred.compiler.ir import Operand, Word
from mapred.compiler.types import NOTHING, Cell, ListPointer, Type
from mapred.compiler.values import Value

WORD_BYTES = 8
HEADER_WORDS = 4
SIZE, ROOM, ITEMS, FRONT = range(HEADER_WORDS)
"""The fields of a `List`. There is room for ROOM items from the address ITEMS on, and for FRONT more before it."""


def new_list(e: Emitter, room: Operand = 4, cls: type = list) -> Value:
    """Make an empty list with room for some items. The passes find the type of those."""
    cell = e.cell()
    return e.value(ListPointer(cls, cell), e.routine("list_new", room, cell.type.width))


def filled_by_routine(e: Emitter, address: Word, item: Type) -> Value:
    """Give the list that a routine has made at an address, with items of this type.

    If the function adds items of other types, the list is copied to make room for them.
    """
    result_type = ListPointer(list, e.cell())
    routine_type = ListPointer(list, e.cell())
    if result_type.item.widen(item) == item:
        return e.value(result_type, address)

    routine_type.item.assume(item)
    copy = e.value(result_type, e.routine("list_new", address[SIZE], result_type.item.type.width))
    e.call(list.extend, copy, e.value(routine_type, address))
    return copy


def require_local(cell: Cell) -> None:
    """Refuse to change the container that has this cell, if it may come from outside the function."""
    if cell.outside:
        raise Unsupported(
            "it changes a container from outside the function", "count with a Counter, or yield the change"
        )


def loaded(e: Emitter, held_as: Type, address: Word) -> Value:
    """Load a container's item from an address. If the container is never given one, the record is given up."""
    if held_as is NOTHING:
        e.gives_up()
    return Value(held_as, address.load(held_as.width))


def position_in(e: Emitter, index: Word, length: Operand) -> Word:
    """Give the position for an index, which counts from the end if it is negative, and guard that it is in range."""
    position = (index < 0).select(index + length, index)
    e.guard(position.below(length), IndexError)
    return position
