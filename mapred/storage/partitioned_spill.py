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

_START, _ROWS, _SIZES = 0, 1, slice(2, None)  # A partition's entry in an index. It has a size for each buffer.


class _Spill(NamedTuple):
    file: SpillFile | MemoryFile
    index_start: int
    layout: Layout


class PartitionedSpill:
    """Write it any number of times, and then read each partition once, from the lowest."""

    def __init__(self, partitions: int) -> None:
        self._partitions = partitions
        self._spills: list[_Spill] = []
        self._entries = np.empty((0, 0, 0), np.int64)
        """The entries that were read ahead: by spill, and by partition up to `_stop`."""
        self._stop = 0

    def write(self, file: SpillFile | MemoryFile, pieces: Iterable[tuple[Column, Ints]]) -> int:
        """One spill. Each piece is rows, and how many are in each of the next partitions. Gives an entry's size.

        Spills may differ in layout, but not in their number of buffers.
        """
        entries = []
        for column, counts in pieces:
            packed, sizes = pack(column, counts)
            starts = file.append([packed]) + offsets_of(sizes.sum(axis=1))[:-1]
            entries.append(np.column_stack([starts, counts, sizes]))
        index = np.concatenate(entries)
        self._spills.append(_Spill(file, file.append([Primitive(index).data]), layout_of(column)))
        self._entries = np.empty((len(self._spills), 0, index.shape[1]), np.int64)
        return int(index[0].nbytes)

    def read(self, partitions: slice, limit: int) -> Iterator[Column]:
        """The rows of these partitions, in order of spill, and joined into columns of about `limit` bytes."""
        if not self._spills:
            return
        entries = self._index(partitions, limit // 2)
        sizes = entries[:, :, _SIZES].sum(axis=(1, 2))
        for layout, alike in groupby(np.flatnonzero(sizes).tolist(), lambda spill: self._spills[spill].layout):
            spills = np.array(list(alike))
            for some in slices_by_size(sizes[spills], limit // 2):
                yield self._joined(spills[some], entries[spills[some]], sizes[spills[some]], layout)

    def _index(self, partitions: slice, limit: int) -> Ints:
        """The entries of these partitions in every spill. It reads up to `limit` bytes of later ones with them."""
        spills, held, width = self._entries.shape
        if partitions.stop > self._stop:
            count = min(partitions.stop + limit // (8 * spills * width), self._partitions) - self._stop
            more = np.empty((spills, count, width), np.int64)
            for (file, start, _), entries in zip(self._spills, more, strict=True):
                file.read_into(entries.reshape(-1).view(np.uint8), start + 8 * width * self._stop)
            self._entries = np.concatenate([self._entries, more], axis=1)
            self._stop, held = self._stop + count, held + count
        first = self._stop - held
        found, self._entries = np.split(
            self._entries[:, partitions.start - first :], [partitions.stop - partitions.start], axis=1
        )
        return found

    def _joined(self, spills: Ints, entries: Ints, sizes: Ints, layout: Layout) -> Column:
        packed, at = np.empty(sizes.sum(), np.uint8), 0
        for spill, start, size in zip(spills.tolist(), entries[:, 0, _START].tolist(), sizes.tolist(), strict=True):
            self._spills[spill].file.read_into(packed[at : at + size], start)
            at += size
        index = entries.reshape(-1, entries.shape[2])
        return unpack(layout, int(index[:, _ROWS].sum()), packed, index[:, _SIZES])
