"""Rows that are kept for later: in memory while there is room, and in a scratch file past that."""

from collections import deque
from collections.abc import Iterable, Iterator

from mapred.columns.column import Column
from mapred.columns.grouping import Runs
from mapred.columns.packed import PackedColumn
from mapred.storage.memory import Memory
from mapred.storage.spill_file import SpilledColumn, SpillFile


class Store:
    """A list of columns that can be read any number of times, until it is drained."""

    def __init__(self, memory: Memory, columns: Iterable[Column] = ()) -> None:
        self._memory, self._held = memory, 0
        self._columns: list[PackedColumn | SpilledColumn] = []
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
        if nbytes <= self._memory.free:
            self._memory.free -= nbytes
            self._held += nbytes
            self._columns.append(PackedColumn.of(column, nbytes))
        else:
            self._file = self._file or SpillFile(self._memory)
            self._columns.append(self._file.write(column))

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
            if isinstance(columns[0], PackedColumn):
                self._memory.free += columns[0].nbytes
                self._held -= columns[0].nbytes
            yield columns.popleft().load()


class StoredRuns:
    """A list of Runs that spills."""

    def __init__(self, memory: Memory) -> None:
        self._heads, self._values = Store(memory), Store(memory)

    def append(self, runs: Runs) -> None:
        self._heads.append(runs.heads.with_constants())
        self._values.append(runs.values.with_constants())

    @property
    def nbytes(self) -> int:
        return self._heads.nbytes + self._values.nbytes

    def __len__(self) -> int:
        return len(self._heads)

    def __getitem__(self, position: int) -> Runs:
        return Runs.of(self._heads[position], self._values[position])

    def __iter__(self) -> Iterator[Runs]:
        return map(Runs.of, self._heads, self._values)

    def drain(self) -> Iterator[Runs]:
        """Read it for the last time."""
        return map(Runs.of, self._heads.drain(), self._values.drain())
