"""Rows that are kept for later: in memory while there is room, and in a scratch file past that."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from mapred.columns.column import Column, Primitive, Struct, array_of, fields_of
from mapred.columns.grouping import Runs
from mapred.columns.packed import PackedColumn, saved_by_packing
from mapred.storage.memory import Memory
from mapred.storage.spill_file import SpilledColumn, SpillFile

_FEWEST_CONSTANT = 1 << 10  # Fewer rows weigh little more than the objects that would stand for them.


class _Entry(NamedTuple):
    """A stored column. A leaf that repeats one word, as counts and sizes often do, takes neither memory nor disk."""

    rest: PackedColumn | SpilledColumn
    constants: dict[int, Column]
    """By position among the leaves. In `rest`, each has given way to rows of no width."""

    def load(self) -> Column:
        rest = self.rest.load()
        return _replaced(rest, self.constants) if self.constants else rest


def _replaced(column: Column, leaves: dict[int, Column]) -> Column:
    return column.with_leaves(leaves.get(i, leaf) for i, leaf in enumerate(column.leaves()))


class Store:
    """A list of columns that can be read any number of times, until it is drained."""

    def __init__(self, memory: Memory, columns: Iterable[Column] = ()) -> None:
        self._memory, self._held = memory, 0
        self._columns: list[_Entry] = []
        self._file: SpillFile | None = None
        self.rows = self.nbytes = 0
        for column in columns:
            self.extend(column)

    def __del__(self) -> None:
        self._memory.free += self._held

    def extend(self, column: Column) -> None:
        """Add rows, cut into batches."""
        for piece in column.pieces():
            self.append(piece)

    def append(self, column: Column) -> None:
        """Add a column that comes back in one piece."""
        nbytes = column.nbytes
        self.rows, self.nbytes = self.rows + len(column), self.nbytes + nbytes
        constants: dict[int, Column] = {
            i: Primitive(leaf.array[:1].copy()).repeated(len(leaf))
            for i, leaf in enumerate(column.leaves())
            if isinstance(leaf, Primitive) and leaf.constant and leaf.is_words and len(leaf) >= _FEWEST_CONSTANT
        }
        if constants:
            column = _replaced(column, dict.fromkeys(constants, Primitive(np.empty((len(column), 0), np.uint8))))
        rest: PackedColumn | SpilledColumn
        if nbytes - 8 * len(column) * len(constants) - saved_by_packing(column) <= self._memory.free:
            rest = PackedColumn.of(column)
            self._memory.free -= rest.nbytes
            self._held += rest.nbytes
        else:
            self._file = self._file or SpillFile(self._memory)
            rest = self._file.write(column)
        self._columns.append(_Entry(rest, constants))

    @property
    def spilled(self) -> bool:
        return self._file is not None

    def __len__(self) -> int:
        return len(self._columns)

    def __getitem__(self, position: int) -> Column:
        return self._columns[position].load()

    def __iter__(self) -> Iterator[Column]:
        return map(self.__getitem__, range(len(self)))

    def drain(self, first: int = 0) -> Iterator[Column]:
        """Read it for the last time, from a position to the end and then the rest, giving back memory on the way."""
        columns, self._columns = deque(self._columns), []
        columns.rotate(-first)
        while columns:
            if isinstance(columns[0].rest, PackedColumn):
                self._memory.free += columns[0].rest.nbytes
                self._held -= columns[0].rest.nbytes
            yield columns.popleft().load()


class StoredRuns:
    """A list of Runs that spills. Their hashes take less time to work out again than to keep."""

    def __init__(self, memory: Memory) -> None:
        self._heads, self._values = Store(memory), Store(memory)

    def append(self, runs: Runs) -> None:
        self._heads.append(Struct(runs.keys, Primitive(runs.sizes)).with_constants())
        self._values.append(runs.values.with_constants())

    @property
    def nbytes(self) -> int:
        return self._heads.nbytes + self._values.nbytes

    def __len__(self) -> int:
        return len(self._heads)

    def __getitem__(self, position: int) -> Runs:
        return _runs(self._heads[position], self._values[position])

    def __iter__(self) -> Iterator[Runs]:
        return map(_runs, self._heads, self._values)

    def drain(self) -> Iterator[Runs]:
        """Read it for the last time."""
        return map(_runs, self._heads.drain(), self._values.drain())


def _runs(heads: Column, values: Column) -> Runs:
    keys, sizes = fields_of(heads)
    return Runs(keys, array_of(sizes), values)
