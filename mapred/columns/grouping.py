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
        self.keys, self.parts = keys, parts
        if hashes is not None:
            self.hashes = hashes

    @cached_property
    def hashes(self) -> Hashes:
        return hashes_of(self.keys)

    @cached_property
    def sizes(self) -> Ints:
        return count_groups(self.parts, len(self.keys))

    def runs(self) -> Runs:
        """The same pairs with each key's values together. A key with none is left out."""
        values = arranged(self.parts, offsets_of(self.sizes))
        hashes = self.__dict__.get("hashes")
        if self.sizes.all():
            return Runs(self.keys, self.sizes, values, hashes)
        rows = np.flatnonzero(self.sizes)
        return Runs(self.keys[rows], self.sizes[rows], values, None if hashes is None else hashes[rows])


class Runs:
    """Keys, each followed by its run of `sizes[i]` values. No run is empty."""

    def __init__(self, keys: Column, sizes: Ints, values: Column, hashes: Hashes | None = None) -> None:
        self.keys, self.sizes, self.values = keys, sizes, values
        if hashes is not None:
            self.hashes = hashes

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def hashes(self) -> Hashes:
        return hashes_of(self.keys)

    @cached_property
    def offsets(self) -> Ints:
        return offsets_of(self.sizes)

    @property
    def single(self) -> bool:
        """Whether every run is one value, as when keys hardly repeat or have been combined."""
        return len(self.values) == len(self.keys)

    @staticmethod
    def of_pairs(keys: Column, values: Column, hashes: Hashes | None = None) -> Runs:
        """A run for each pair."""
        return Runs(keys, np.broadcast_to(np.int64(1), len(keys)), values, hashes)

    @property
    def heads(self) -> Column:
        """All but the values, as one column."""
        return Struct(self.keys, Primitive(self.sizes), Primitive(self.hashes))

    @staticmethod
    def of(heads: Column, values: Column) -> Runs:
        keys, sizes, hashes = fields_of(heads)
        return Runs(keys, array_of(sizes), values, array_of(hashes))

    def key_bytes(self) -> Ints:
        """The memory that each key takes with its values."""
        if self.single:
            return Struct(self.keys, self.values).row_bytes()
        if (width := self.values.width) is not None:
            return self.keys.row_bytes() + self.sizes * width
        return self.keys.row_bytes() + np.diff(offsets_of(self.values.row_bytes())[self.offsets])

    def take(self, rows: Ints | slice) -> Runs:
        if self.single:
            return Runs.of_pairs(self.keys[rows], self.values[rows], self._known_hashes(rows))
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(len(self))
            values = self.values[self.offsets[start] : self.offsets[stop]]
        else:
            values = rows_of(self.values, self.offsets[rows], self.sizes[rows])
        return Runs(self.keys[rows], self.sizes[rows], values, self._known_hashes(rows))

    def _known_hashes(self, rows: Ints | slice) -> Hashes | None:
        return self.hashes[rows] if "hashes" in self.__dict__ else None

    def pieces(self, limit: int) -> Iterator[Runs]:
        """Consecutive pieces with about `limit` bytes of keys and of values at most. A long run is cut."""
        if self.values.nbytes <= 2 * limit and self.keys.nbytes <= limit and len(self.values):
            yield self
            return
        by_values = offsets_of([len(piece) for piece in self.values.pieces(limit)])
        by_keys = self.offsets[offsets_of([len(piece) for piece in self.keys.pieces(limit // 2)])]
        for start, stop in pairwise(sorted({*by_values.tolist(), *by_keys.tolist()})):
            rows = slice(np.searchsorted(self.offsets, start, "right") - 1, np.searchsorted(self.offsets, stop))
            sizes = np.diff(self.offsets[rows.start : rows.stop + 1].clip(start, stop))
            yield Runs(self.keys[rows], sizes, self.values[start:stop], self._known_hashes(rows))

    def cut(self, longest: int) -> tuple[Ints, Runs]:
        """The same pairs in runs of at most `longest` values, and the row that each came from."""
        counts = -(-self.sizes // longest)
        rows = np.repeat(np.arange(len(self)), counts)
        sizes = np.full(len(rows), longest)
        sizes[np.cumsum(counts) - 1] -= counts * longest - self.sizes
        return rows, Runs(self.keys[rows], sizes, self.values)

    def grouped(self) -> GroupedValues:
        part = TaggedValues.of_runs(np.arange(len(self), dtype=np.int32), self.sizes, self.values)
        return GroupedValues(self.keys, [part], self._known_hashes(slice(None)))


def rows_of(column: Column, starts: Ints, sizes: Ints) -> Column:
    """These ranges of a column, end to end."""
    if column.constant:
        return column[np.broadcast_to(0, sizes.sum())]
    return column[starts if sizes.min(initial=1) == 1 == sizes.max(initial=1) else aggregate.ranges(starts, sizes)]
