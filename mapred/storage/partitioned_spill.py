"""Rows that are spilled again and again in order of partition, and read back a range of partitions at a time.

As in Spark's sort-based shuffle, each spill is written in one sweep and followed by an index. So the number of
partitions costs no memory and few calls, and neighbours that turn out small are read as one.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from mapred.columns.column import Column, Ints, Primitive, offsets_of, slices_by_size
from mapred.columns.serialize import Layout, layout_of, pack, unpack
from mapred.storage.memory_file import MemoryFile
from mapred.storage.spill_file import SpillFile

# A partition's entry in an index has where it starts in the file, its number of rows, and the size of each buffer.
_START = 0
_ROWS = 1
_SIZES = slice(2, None)


class _Spill(NamedTuple):
    """One spill: its file, where its index starts in that, and the layout of its rows."""

    file: SpillFile | MemoryFile
    index_start: int
    layout: Layout


class PartitionedSpill:
    """Partitioned rows in any number of spills. Write them all, and then read each partition once, from the lowest."""

    def __init__(self, partitions: int) -> None:
        self._partitions = partitions
        self._spills: list[_Spill] = []
        self._entries = np.empty((0, 0, 0), np.int64)
        """The entries that were read ahead: by spill, and by partition up to `_stop`."""
        self._stop = 0

    def write(self, file: SpillFile | MemoryFile, pieces: Iterable[tuple[Column, Ints]]) -> int:
        """Write one spill, and give the bytes that each partition's entry takes in its index.

        Each piece is a column, and the number of its rows in each of the next partitions. Spills may differ in layout,
        but not in their number of buffers.
        """
        entries = []
        for column, counts in pieces:
            packed, sizes = pack(column, counts)
            starts = file.append([packed]) + offsets_of(sizes.sum(axis=1))[:-1]
            entries.append(np.column_stack([starts, counts, sizes]))

        index = np.concatenate(entries)
        index_start = file.append([Primitive(index).data])
        self._spills.append(_Spill(file, index_start, layout_of(column)))
        self._entries = np.empty((len(self._spills), 0, index.shape[1]), np.int64)
        return int(index[0].nbytes)

    def read(self, partitions: slice, limit: int) -> Iterator[Column]:
        """Give the rows of these partitions, in order of spill, and joined into columns of about `limit` bytes."""
        if not self._spills:
            return
        entries = self._index(partitions, limit // 2)
        sizes = entries[:, :, _SIZES].sum(axis=(1, 2))
        spills_with_rows = np.flatnonzero(sizes).tolist()
        for layout, alike in groupby(spills_with_rows, lambda spill: self._spills[spill].layout):
            spills = np.array(list(alike))
            for some in slices_by_size(sizes[spills], limit // 2):
                chosen = spills[some]
                yield self._joined(chosen, entries[chosen], sizes[chosen], layout)

    def _index(self, partitions: slice, limit: int) -> Ints:
        """Give the entries of these partitions in every spill. Up to `limit` bytes of later ones are read ahead."""
        spills, held, width = self._entries.shape
        entry_bytes = 8 * width
        if partitions.stop > self._stop:
            ahead = limit // (spills * entry_bytes)
            count = min(partitions.stop + ahead, self._partitions) - self._stop
            more = np.empty((spills, count, width), np.int64)
            for spill, entries in zip(self._spills, more, strict=True):
                spill.file.read_into(entries.reshape(-1).view(np.uint8), spill.index_start + entry_bytes * self._stop)
            self._entries = np.concatenate([self._entries, more], axis=1)
            self._stop += count
            held += count

        first_held = self._stop - held
        found = self._entries[:, partitions.start - first_held : partitions.stop - first_held]
        self._entries = self._entries[:, partitions.stop - first_held :]
        return found

    def _joined(self, spills: Ints, entries: Ints, sizes: Ints, layout: Layout) -> Column:
        """Read the same partitions of several spills as one column. `entries` and `sizes` have a row for each spill."""
        packed = np.empty(sizes.sum(), np.uint8)
        at = 0
        for spill, start, size in zip(spills.tolist(), entries[:, 0, _START].tolist(), sizes.tolist(), strict=True):
            self._spills[spill].file.read_into(packed[at : at + size], start)
            at += size
        index = entries.reshape(-1, entries.shape[2])
        return unpack(layout, int(index[:, _ROWS].sum()), packed, index[:, _SIZES])
