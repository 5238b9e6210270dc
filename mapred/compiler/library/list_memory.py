"""How a list lies in memory: as the address of a `List` of kernels/runtime.h."""

from mapred.compiler.emitter import Emitter
from mapred.compiler.interface import Unsupported
from mapred.compiler.ir import Operand, Word
from mapred.compiler.types import NOTHING, Cell, ListPointer, Type
from mapred.compiler.values import Value

HEADER_WORDS = 4
SIZE, ROOM, ITEMS, FRONT = range(HEADER_WORDS)


def new_list(e: Emitter, room: Operand = 4, cls: type = list) -> Value:
    cell = e.cell()
    return e.value(ListPointer(cls, cell), e.routine("list_new", room, cell.type.width))


def filled_by_routine(e: Emitter, address: Word, item: Type) -> Value:
    """A list that a routine made. If the function adds items of other types, it is copied to make room for them."""
    made, narrow = ListPointer(list, e.cell()), ListPointer(list, e.cell())
    if made.item.widen(item) == item:
        return e.value(made, address)
    narrow.item.assume(item)
    copy = e.value(made, e.routine("list_new", address[SIZE], made.item.type.width))
    e.call(list.extend, copy, e.value(narrow, address))
    return copy


def require_local(cell: Cell) -> None:
    if cell.outside:
        raise Unsupported(
            "it changes a container from outside the function", "count with a Counter, or yield the change"
        )


def loaded(e: Emitter, held_as: Type, address: Word) -> Value:
    if held_as is NOTHING:
        e.gives_up()
    return Value(held_as, address.load(held_as.width))


def position_in(e: Emitter, index: Word, length: Operand) -> Word:
    position = (index < 0).select(index + length, index)
    e.guard(position.below(length), IndexError)
    return position
