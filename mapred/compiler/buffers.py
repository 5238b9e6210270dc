"""The buffers that compiled code writes its results to."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Ints
from mapred.compiler.emitter import Emitter
from mapred.compiler.inputs import Inputs
from mapred.compiler.ir import Operand, Word
from mapred.kernels.runtime import address_of

_FIRST_ROOM = 1 << 12


class Buffers:
    """The output buffers of one function, and the state that all its writers share."""

    def __init__(self, e: Emitter, inputs: Inputs, *, gives_one: bool) -> None:
        self.e = e
        self.inputs = inputs
        self.gives_one = gives_one
        """Whether each record has exactly one result."""
        self.done: slice | Ints = slice(0)
        """The input's rows that the last run has not left to the interpreter."""
        self.extents: list[Extent] = []
        self.full_slot = e.new_parameters(1)
        """The parameter in which a run leaves the number of the extent that had no room."""
        self.rows = Extent(self)
        """The extent that has a position for each result."""

    def stop_unless(self, condition: Word, extent: int) -> None:
        """Write code that ends the run unless a condition holds, and reports the extent of this number as full."""
        code = self.e.code
        rest = code.new_block()
        full = code.new_block()
        code.branch(condition, rest, full, likely=True)

        code.block = full
        self.e.parameters[self.full_slot] = extent
        code.jump(self.e.interrupted)

        code.block = rest


class Extent:
    """The capacity and the fill level that some buffers share. Both count rows, or bytes for the data of text."""

    def __init__(self, outputs: Buffers, room: int = _FIRST_ROOM) -> None:
        self._outputs = outputs
        self._number = len(outputs.extents)
        self.room = room
        """How many positions each buffer has in the next run."""
        self.tally = outputs.e.tally()
        """How many positions are filled."""
        self._slot = outputs.e.new_parameters(1)
        self.buffers: list[Buffer] = []
        """The buffers of this extent that the code writes to. No others are allocated."""
        outputs.extents.append(self)

    @property
    def nbytes(self) -> int:
        return self.room * sum(buffer.size for buffer in self.buffers)

    @property
    def limit(self) -> Word:
        """The word that holds `room` at run time."""
        return self._outputs.e.parameter(self._slot)

    def claim(self, count: Operand = 1) -> Word:
        """Take `count` more positions, and give the first. Without room, the run ends before this record."""
        position = self.tally.get()
        self._outputs.stop_unless(position + count <= self.limit, self._number)
        self.tally.set(position + count)
        return position

    def next_position(self) -> Word:
        """Take one more position without a check, where a run is sure to have room for it."""
        position = self.tally.get()
        self.tally.set(position + 1)
        return position

    def grow(self) -> None:
        self.room = max(_FIRST_ROOM, 2 * self.room)

    def allocate(self, parameters: NDArray[np.int64]) -> None:
        """Give each buffer a new array for a run, and put the addresses and the room into the parameters."""
        parameters[self._slot] = self.room
        for buffer in self.buffers:
            buffer.array = np.empty(self.room, buffer.dtype)
            parameters[buffer.slot] = address_of(buffer.array)


class Buffer:
    """An array that compiled code fills. It is allocated anew for each run."""

    def __init__(self, e: Emitter, extent: Extent, dtype: Any) -> None:
        self._emitter = e
        self._extent = extent
        self.dtype = np.dtype(dtype)
        self.slot = e.new_parameters(1)
        """The parameter that holds the array's address."""
        self.array: NDArray[Any] = np.empty(0, dtype)
        self.size: int = self.dtype.itemsize

    def address(self, position: Word) -> Word:
        """Give the address of the item at a position, and note that the code writes to this buffer."""
        if self not in self._extent.buffers:
            self._extent.buffers.append(self)
        return self._emitter.parameter(self.slot) + position * self.size

    def store(self, position: Word, word: Operand) -> None:
        self._emitter.code.store(self.address(position), word, self.size)

    def take(self) -> NDArray[Any]:
        """Hand over the items that the last run wrote. The buffer keeps no reference to them."""
        array = self.array
        self.array = np.empty(0, self.dtype)
        return array[: self._extent.tally.total]
