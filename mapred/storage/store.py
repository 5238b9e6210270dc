"""Rows that are kept for later: in memory while there is room, and in a scratch file past that."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from mapred.columns.column import BATCH_BYTES, Column, Ints, Primitive, Struct, array_of, coalesced, concat, fields_of
from mapred.columns.grouping import Runs
from mapred.columns.packed import PackedColumn, saved_by_packing
from mapred.storage.memory import Memory
from mapred.storage.spill_file import SpilledColumn, SpillFile

_BATCH_BYTES_PER_FIELD = 4 << 10
_FEWEST_CONSTANT = 1 << 10  # Fewer rows weigh little more than the objects that would stand for them.
_SHORT_BYTES = BATCH_BYTES // 8  # A pass spends more on a shorter column itself than on its rows.


class _HeldColumn:
    """A stored column. It takes from the memory for stored data until no Store has it.

    A leaf that repeats one word, as counts and sizes often do, takes neither memory nor disk.
    """

    __slots__ = ("_constants", "_memory", "nbytes", "packed_bytes", "rest", "rows")

    def __init__(
        self,
        memory: Memory,
        rest: PackedColumn | SpilledColumn,
        constants: dict[int, Column],
        rows: int,
        nbytes: int,
        packed_bytes: int,
    ) -> None:
        """`constants` go by position among the leaves. In `rest`, each has given way to rows of no width."""
        self._memory = memory
        self._constants = constants
        self.rest = rest
        self.rows = rows
        self.nbytes = nbytes
        self.packed_bytes = packed_bytes
        memory.free -= self._held

    def __del__(self) -> None:
        self._memory.free += self._held

    @property
    def _held(self) -> int:
        """The bytes that it holds in memory."""
        return self.rest.nbytes if isinstance(self.rest, PackedColumn) else 0

    def load(self) -> Column:
        rest = self.rest.load()
        return _replaced(rest, self._constants) if self._constants else rest

    def load_first_field(self) -> Column:
        """Load the first field of a column of records, and if possible spare the work for the other fields."""
        if self._constants or not isinstance(self.rest, PackedColumn):
            return fields_of(self.load())[0]
        return self.rest.load_first_field()


def _replaced(column: Column, leaves: dict[int, Column]) -> Column:
    """Give a column with these leaves in place of those at the same positions."""
    return column.with_leaves(leaves.get(position, leaf) for position, leaf in enumerate(column.leaves()))


def _constant_leaves(column: Column) -> dict[int, Column]:
    """Find the long leaves that repeat one word, by position. Each is given as a copy that holds only that word."""
    return {
        position: Primitive(leaf.array[:1].copy()).repeated(len(leaf))
        for position, leaf in enumerate(column.leaves())
        if isinstance(leaf, Primitive) and leaf.constant and leaf.is_words and len(leaf) >= _FEWEST_CONSTANT
    }


class Store:
    """A list of columns that can be read any number of times, until it is drained."""

    def __init__(self, memory: Memory, columns: Iterable[Column] = ()) -> None:
        self._memory = memory
        self._columns: list[_HeldColumn] = []
        self._file: SpillFile | None = None
        self.rows = 0
        self.nbytes = 0
        self.packed_bytes = 0
        """What the rows take as PackedColumns."""
        for column in columns:
            self.extend(column)

    def extend(self, column: Column) -> None:
        """Add rows, cut into batches. Those grow with the number of fields, as far as the budget allows."""
        wide = min(_BATCH_BYTES_PER_FIELD * len(column.leaves()), self._memory.budget // 64)
        for piece in column.pieces(max(BATCH_BYTES, wide)):
            self.append(piece)

    def append(self, column: Column) -> None:
        """Add a column that comes back in one piece."""
        nbytes = column.nbytes
        constants = _constant_leaves(column)
        if constants:
            no_width = Primitive(np.empty((len(column), 0), np.uint8))
            column = _replaced(column, dict.fromkeys(constants, no_width))

        packed_bytes = nbytes - saved_by_packing(column)
        constant_bytes = 8 * len(column) * len(constants)
        rest: PackedColumn | SpilledColumn
        if packed_bytes - constant_bytes <= self._memory.free:
            rest = PackedColumn.of(column)
        else:
            self._file = self._file or SpillFile(self._memory)
            rest = self._file.write(column)
        self._add(
            _HeldColumn(self._memory, rest, constants, rows=len(column), nbytes=nbytes, packed_bytes=packed_bytes)
        )

    def _add(self, entry: _HeldColumn) -> None:
        self._columns.append(entry)
        self.rows += entry.rows
        self.nbytes += entry.nbytes
        self.packed_bytes += entry.packed_bytes

    def extend_joined(self, columns: Iterable[Column]) -> None:
        """Add rows, with short columns joined to each other and to a short last one."""
        for column in coalesced(columns, _SHORT_BYTES):
            if self._ends_short() and column.nbytes < _SHORT_BYTES:
                self.extend(concat([self._pop(), column]))
            else:
                self.extend(column)

    def share(self, other: "Store", *, joining: bool = True) -> None:
        """Add the rows of another Store without a copy. With `joining`, short columns are copied, to be joined."""
        for entry in other._columns:
            if joining and entry.nbytes < _SHORT_BYTES and self._ends_short():
                self.extend(concat([self._pop(), entry.load()]))
            else:
                self._add(entry)

    def _ends_short(self) -> bool:
        return bool(self._columns) and self._columns[-1].nbytes < _SHORT_BYTES

    def _pop(self) -> Column:
        entry = self._columns.pop()
        self.rows -= entry.rows
        self.nbytes -= entry.nbytes
        self.packed_bytes -= entry.packed_bytes
        return entry.load()

    @property
    def spilled(self) -> bool:
        return any(isinstance(entry.rest, SpilledColumn) for entry in self._columns)

    def sizes(self) -> tuple[Ints, Ints]:
        """Give the number of rows in each column, and the number of bytes."""
        rows = np.array([entry.rows for entry in self._columns], np.int64)
        nbytes = np.array([entry.nbytes for entry in self._columns], np.int64)
        return rows, nbytes

    def packed_sizes(self) -> Ints:
        """Give the bytes that each column takes as a PackedColumn."""
        return np.array([entry.packed_bytes for entry in self._columns], np.int64)

    def first_fields(self) -> Iterator[Column]:
        """Give the first field of each column of records, such as the keys of pairs."""
        return (entry.load_first_field() for entry in self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __getitem__(self, position: int) -> Column:
        return self._columns[position].load()

    def __iter__(self) -> Iterator[Column]:
        return map(self.__getitem__, range(len(self)))

    def drain(self, first: int = 0) -> Iterator[Column]:
        """Read the columns for the last time, giving back their memory on the way.

        It reads from position `first` to the end, and then those before that.
        """
        columns = deque(self._columns)
        self._columns = []
        columns.rotate(-first)
        while columns:
            yield columns.popleft().load()


class StoredRuns:
    """A list of Runs that spills. Their hashes take less time to work out again than to keep."""

    def __init__(self, memory: Memory) -> None:
        self._heads = Store(memory)
        self._values = Store(memory)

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
        """Read the runs for the last time, giving back their memory on the way."""
        return map(_runs, self._heads.drain(), self._values.drain())


def _runs(heads: Column, values: Column) -> Runs:
    keys, sizes = fields_of(heads)
    return Runs(keys, array_of(sizes), values)
