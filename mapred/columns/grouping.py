"""The two shapes that grouped pairs take on a rank. Keys are encoded in both, and each is held once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from mapred.columns.column import Column, Ints, Primitive, Struct, array_of, fields_of, offsets_of
from mapred.columns.group_ids import TaggedValues, arranged, count_groups
from mapred.columns.keys import Hashes, hashes_of
from mapred.kernels import aggregate


class GroupedValues:
    """Keys, and their values as they came, each tagged with its key's position."""

    def __init__(self, keys: Column, parts: Sequence[TaggedValues], hashes: Hashes | None = None) -> None:
        self.keys = keys
        self.parts = parts
        if hashes is not None:
            self.hashes = hashes

    @cached_property
    def hashes(self) -> Hashes:
        return hashes_of(self.keys)

    @cached_property
    def sizes(self) -> Ints:
        """The number of each key's values."""
        return count_groups(self.parts, len(self.keys))

    def runs(self) -> Runs:
        """Give the same pairs with each key's values together. A key with none is left out."""
        values = arranged(self.parts, offsets_of(self.sizes))
        hashes = self.__dict__.get("hashes")  # They are passed on only if they are known already.
        if self.sizes.all():
            return Runs(self.keys, self.sizes, values, hashes)

        rows = np.flatnonzero(self.sizes)
        if hashes is not None:
            hashes = hashes[rows]
        return Runs(self.keys[rows], self.sizes[rows], values, hashes)


class Runs:
    """Keys, each followed by its run of `sizes[i]` values. No run is empty."""

    def __init__(self, keys: Column, sizes: Ints, values: Column, hashes: Hashes | None = None) -> None:
        self.keys = keys
        self.sizes = sizes
        self.values = values
        if hashes is not None:
            self.hashes = hashes

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def hashes(self) -> Hashes:
        return hashes_of(self.keys)

    @cached_property
    def offsets(self) -> Ints:
        """Where each run starts among the values, and where the last one stops."""
        return offsets_of(self.sizes)

    @property
    def single(self) -> bool:
        """Whether every run is one value, as when keys hardly repeat or have been combined."""
        return len(self.values) == len(self.keys)

    @staticmethod
    def of_pairs(keys: Column, values: Column, hashes: Hashes | None = None) -> Runs:
        """Make a run of one value for each pair."""
        return Runs(keys, np.broadcast_to(np.int64(1), len(keys)), values, hashes)

    @property
    def heads(self) -> Column:
        """The keys, the sizes and the hashes, as one column."""
        return Struct(self.keys, Primitive(self.sizes), Primitive(self.hashes))

    @staticmethod
    def of(heads: Column, values: Column) -> Runs:
        """Make runs from their `heads` and their values."""
        keys, sizes, hashes = fields_of(heads)
        return Runs(keys, array_of(sizes), values, array_of(hashes))

    def key_bytes(self) -> Ints:
        """Give the memory that each key takes with its values."""
        if self.single:
            return Struct(self.keys, self.values).row_bytes()
        width = self.values.width
        if width is not None:
            return self.keys.row_bytes() + self.sizes * width
        return self.keys.row_bytes() + np.diff(offsets_of(self.values.row_bytes())[self.offsets])

    def take(self, rows: Ints | slice) -> Runs:
        """Give the keys at these rows, with their runs."""
        if self.single:
            return Runs.of_pairs(self.keys[rows], self.values[rows], self._known_hashes(rows))
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(len(self))
            values = self.values[self.offsets[start] : self.offsets[stop]]
        else:
            values = rows_of(self.values, self.offsets[rows], self.sizes[rows])
        return Runs(self.keys[rows], self.sizes[rows], values, self._known_hashes(rows))

    def _known_hashes(self, rows: Ints | slice) -> Hashes | None:
        """Give the hashes of these rows if they have been worked out already, and otherwise None."""
        return self.hashes[rows] if "hashes" in self.__dict__ else None

    def pieces(self, limit: int) -> Iterator[Runs]:
        """Give consecutive pieces with about `limit` bytes of keys and of values at most. A long run is cut."""
        if self.values.nbytes <= 2 * limit and self.keys.nbytes <= limit and len(self.values):
            yield self
            return

        # The keys and the values each call for some cuts. All of those are positions among the values.
        value_cuts = offsets_of([len(piece) for piece in self.values.pieces(limit)])
        key_rows = offsets_of([len(piece) for piece in self.keys.pieces(limit // 2)])
        key_cuts = self.offsets[key_rows]
        cuts = sorted({*value_cuts.tolist(), *key_cuts.tolist()})

        for start, stop in pairwise(cuts):
            first_row = np.searchsorted(self.offsets, start, "right") - 1
            stop_row = np.searchsorted(self.offsets, stop)
            rows = slice(first_row, stop_row)
            sizes = np.diff(self.offsets[first_row : stop_row + 1].clip(start, stop))
            yield Runs(self.keys[rows], sizes, self.values[start:stop], self._known_hashes(rows))

    def cut(self, longest: int) -> tuple[Ints, Runs]:
        """Cut the runs into ones of at most `longest` values. Give the row that each came from, and the new runs."""
        counts = -(-self.sizes // longest)  # It is rounded up.
        rows = np.repeat(np.arange(len(self)), counts)
        sizes = np.full(len(rows), longest)
        sizes[np.cumsum(counts) - 1] -= counts * longest - self.sizes  # Each key's last run has what is left.
        return rows, Runs(self.keys[rows], sizes, self.values)

    def grouped(self) -> GroupedValues:
        """Give the same pairs as keys and tagged values."""
        part = TaggedValues.of_runs(np.arange(len(self), dtype=np.int32), self.sizes, self.values)
        return GroupedValues(self.keys, [part], self._known_hashes(slice(None)))


def rows_of(column: Column, starts: Ints, sizes: Ints) -> Column:
    """Give the `sizes[i]` rows of a column from each `starts[i]`, end to end."""
    if column.constant:
        return column[np.broadcast_to(0, sizes.sum())]
    if sizes.min(initial=1) == 1 and sizes.max(initial=1) == 1:
        return column[starts]
    return column[aggregate.ranges(starts, sizes)]
