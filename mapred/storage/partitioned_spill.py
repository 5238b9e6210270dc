"""Rows that are spilled again and again in order of partition, and read back a range of partitions at a time.

As in Spark's sort-based shuffle, each spill is written in one sweep and followed by an index. So the number of
partitions costs no memory and few calls, and neighbours that turn out small are read as one.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from mapred.columns.column import Column, Ints, Primitive, offsets_of
from mapred.columns.serialize import Layout, layout_of, pack, unpack
from mapred.storage.memory_file import MemoryFile
from mapred.storage.spill_file import SpillFile


class _Index(NamedTuple):
    """Where a spill's index is. For each partition, that has its start, its rows and the size of each buffer."""

    file: SpillFile | MemoryFile
    start: int
    width: int
    layout: Layout


class _Found(NamedTuple):
    """The bytes of some partitions in one spill, and their entries in its index."""

    file: SpillFile | MemoryFile
    start: int
    size: int
    entries: Ints


class PartitionedSpill:
    def __init__(self) -> None:
        self._indexes: list[_Index] = []

    def write(self, file: SpillFile | MemoryFile, pieces: Iterable[tuple[Column, Ints]]) -> None:
        """One spill. Each piece is rows, and how many of them are in each of the next partitions."""
        entries = []
        for column, counts in pieces:
            packed, sizes = pack(column, counts)
            starts = file.append([packed]) + offsets_of(sizes.sum(axis=1))[:-1]
            entries.append(np.column_stack([starts, counts, sizes]))
        index = np.concatenate(entries)
        self._indexes.append(_Index(file, file.append([Primitive(index).data]), index.shape[1], layout_of(column)))

    def read(self, partitions: slice, limit: int) -> Iterator[Column]:
        """The rows of these partitions, in order of spill, and joined into columns of about `limit` bytes.

        Each partition is read once, after the lower ones.
        """
        found: list[_Found] = []
        nbytes = 0
        for index, following in zip(self._indexes, [*self._indexes[1:], None], strict=False):
            entries = np.empty((partitions.stop - partitions.start, index.width), np.int64)
            index.file.read_into(entries.reshape(-1).view(np.uint8), index.start + 8 * index.width * partitions.start)
            start = int(entries[0, 0])
            last, _, *sizes = entries[-1].tolist()
            if size := last + sum(sizes) - start:
                found.append(_Found(index.file, start, size, entries))
                nbytes += size + entries.nbytes
            # Layouts differ only while no array has shown the width of a Shape(None).
            if found and (nbytes >= limit or following is None or following.layout != index.layout):
                yield _joined(found, index.layout)
                found, nbytes = [], 0


def _joined(found: list[_Found], layout: Layout) -> Column:
    packed, at = np.empty(sum(each.size for each in found), np.uint8), 0
    for file, start, size, _ in found:
        file.read_into(packed[at : at + size], start)
        at += size
    index = np.concatenate([each.entries for each in found])
    return unpack(layout, int(index[:, 1].sum()), packed, index[:, 2:])
