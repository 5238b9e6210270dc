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
    """All that the writers of one function share."""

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

    def stop_unless(self, condition: Word, extent: int) -> None:
        code, rest, full = self.e.code, self.e.code.new_block(), self.e.code.new_block()
        code.branch(condition, rest, full, likely=True)
        code.block = full
        code.arguments[1][self.full_slot] = extent
        code.jump(self.e.interrupted)
        code.block = rest


class Extent:
    """How far some buffers are filled: by rows, or for the data of text, by bytes."""

    def __init__(self, outputs: Buffers, room: int = _FIRST_ROOM) -> None:
        self._outputs, self._number, self.room = outputs, len(outputs.extents), room
        self.tally, self._slot = outputs.e.tally(), outputs.e.new_parameters(1)
        self.buffers: list[Buffer] = []
        """Those that the code writes to."""
        outputs.extents.append(self)

    @property
    def nbytes(self) -> int:
        return self.room * sum(buffer.size for buffer in self.buffers)

    @property
    def limit(self) -> Word:
        """`room`, as the code finds it when it runs."""
        return self._outputs.e.parameter(self._slot)

    def claim(self, count: Operand = 1) -> Word:
        """The first of so many further positions. Without room for them, the run ends before this record."""
        position = self.tally.get()
        self._outputs.stop_unless(position + count <= self.limit, self._number)
        self.tally.set(position + count)
        return position

    def next_position(self) -> Word:
        """One further position, where a run is sure to have room for it."""
        position = self.tally.get()
        self.tally.set(position + 1)
        return position

    def grow(self) -> None:
        self.room = max(_FIRST_ROOM, 2 * self.room)

    def allocate(self, parameters: NDArray[np.int64]) -> None:
        parameters[self._slot] = self.room
        for buffer in self.buffers:
            buffer.array = np.empty(self.room, buffer.dtype)
            parameters[buffer.slot] = address_of(buffer.array)


class Buffer:
    def __init__(self, e: Emitter, extent: Extent, dtype: Any) -> None:
        self._emitter, self._extent, self.dtype, self.slot = e, extent, np.dtype(dtype), e.new_parameters(1)
        self.array: NDArray[Any] = np.empty(0, dtype)
        self.size: int = self.dtype.itemsize

    def address(self, position: Word) -> Word:
        if self not in self._extent.buffers:
            self._extent.buffers.append(self)
        return self._emitter.parameter(self.slot) + position * self.size

    def store(self, position: Word, word: Operand) -> None:
        self._emitter.code.store(self.address(position), word, self.size)

    def take(self) -> NDArray[Any]:
        array, self.array = self.array, np.empty(0, self.dtype)
        return array[: self._extent.tally.total]
