"""The reduce side of a shuffle. Past the budget, a rank's pairs are spilled by hash into partitions that each fit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from mapred.columns.column import BATCH_BYTES, Column, Ints, Primitive, Struct, fields_of, offsets_of, slices_by_size
from mapred.columns.group_ids import GroupIds, KeyTable, TaggedValues, counting_sort
from mapred.columns.grouping import GroupedValues, Runs
from mapred.columns.keys import Hashes
from mapred.columns.nested import List, list_of
from mapred.kernels import aggregate
from mapred.kernels.strings import partitions_of
from mapred.shuffle.writer import footprint, key_footprints
from mapred.storage.memory import Memory
from mapred.storage.memory_file import MemoryFile
from mapred.storage.partitioned_spill import PartitionedSpill
from mapred.storage.spill_file import SpilledColumn, SpillFile

_FEWEST_PARTITIONS, _MOST_PARTITIONS = 16, 1024
_CACHED_BYTES = 12 << 20  # Keys whose table takes no more than this are grouped within the processor's cache.
_DEEPEST = 8  # Keys that so many levels of partitions have not parted must share their hash.
_PARTITION_BYTES = 8 << 10  # in one spill, at least. Reading smaller ones would cost more than writing them twice.


class SpillBlock(NamedTuple):
    """Runs on disk whose keys all have one hash."""

    heads: SpilledColumn
    values: SpilledColumn
    footprint: int

    def load(self) -> Runs:
        return Runs.of(self.heads.load(), self.values.load())


@dataclass
class LargeKey:
    """One key with more values than a partition may hold. They stay on disk, and can be read any number of times."""

    key: Column
    size: int
    nbytes: int
    _blocks: Sequence[SpillBlock]

    def pieces(self) -> Iterator[Runs]:
        table = KeyTable(self.key)
        table.intern(self.key)
        for block in self._blocks:
            runs = block.load()
            mine = table.intern(runs.keys, adding=False) == 0  # Another key may share the hash.
            if mine.any():
                yield runs if mine.all() else runs.take(np.flatnonzero(mine))


class ShuffleReader:
    """Give it runs or, if it was told which keys to `expect`, just values. Read it once, through `read_partitions`."""

    def __init__(self, empty: Runs, memory: Memory, *, flush_early: bool = False, level: int = 0) -> None:
        """With `flush_early`, for keys that hardly repeat, it cuts even pairs that fit in memory into partitions.

        `level` is how often these pairs have been partitioned before.
        """
        self.empty, self.memory, self.level, self._flush_early = empty, memory, level, flush_early
        self.pairs = 0
        self._spills: _Spills | None = None
        self._table = KeyTable(empty.keys)
        self._known: Column | None = None
        self._clear()

    def _clear(self) -> None:
        self._parts, self._nbytes = [TaggedValues(np.empty(0, np.int32), self.empty.values)], 0

    @property
    def spilled(self) -> bool:
        """Whether some pairs have been cut into partitions, on disk or in memory."""
        return self._spills is not None

    @property
    def keys(self) -> Column:
        return self._table.keys if self._known is None else self._known

    def expect(self, keys: Column) -> None:
        """Take all the keys, already numbered, so that only their values need to come."""
        self._known = keys

    def add_runs(self, runs: Runs) -> GroupIds:
        """Gives the keys' group ids, which mean nothing once it has spilled."""
        if self._flush_early and (nbytes := footprint(runs)) > _CACHED_BYTES // 8:
            hold = self._can_hold(nbytes)
            if hold or (self._spills and nbytes >= _partition_count(self.memory) * _PARTITION_BYTES):
                self.pairs += len(runs.values)
                self._started_spills().write(runs, hold)
                return np.zeros(len(runs), np.int32)
        if self._table.nbytes + self._nbytes > (_CACHED_BYTES // 2 if self._can_hold() else self._room()):
            self.spill()
            self._table = KeyTable(self.empty.keys)
        group_ids = self._table.intern(runs.keys)
        self.add(TaggedValues.of_runs(group_ids, runs.sizes, runs.values))
        return group_ids

    def _held(self) -> int:
        return self._spills.held.nbytes if self._spills else 0

    def _room(self) -> int:
        return self.memory.working - self._held()

    def _can_hold(self, more: int = 0) -> bool:
        """Whether the next spill may stay in memory."""
        pending = self._table.nbytes + self._nbytes + more
        return self._flush_early and self._held() + pending + _CACHED_BYTES < self.memory.partitions

    def add(self, part: TaggedValues) -> None:
        if self._nbytes > self._room():
            self.spill()
        self._parts.append(part._replace(values=part.values.with_constants()))
        self._nbytes += part.values.nbytes + 4 * len(part.values)
        self.pairs += len(part.values)

    def spill(self) -> _Spills:
        """Write the values that are in memory, and give all that has been written."""
        spills, hold = self._started_spills(), self._can_hold()
        runs = GroupedValues(self.keys, self._parts).runs()
        self._clear()
        spills.write(runs, hold)
        return spills

    def _started_spills(self) -> _Spills:
        self._spills = self._spills or _Spills(self.empty, self.memory, self.level)
        return self._spills

    def take(self) -> GroupedValues:
        """What is in memory."""
        grouped = GroupedValues(self.keys, self._parts)
        self._table, self._known = KeyTable(self.empty.keys), None
        self._clear()
        return grouped


def _partition_count(memory: Memory) -> int:
    return min(max(memory.working // _PARTITION_BYTES, _FEWEST_PARTITIONS), _MOST_PARTITIONS)


def _as_column(runs: Runs) -> Column:
    """Single values need no lengths. A field of no width stands in for those, as all spills have as many buffers."""
    if runs.single:
        return Struct(runs.keys, Primitive(np.empty((len(runs), 0), np.uint8)), runs.values)
    return Struct(runs.keys, List.from_offsets(runs.offsets, runs.values))


def _as_runs(column: Column) -> Runs:
    keys, *single, values = fields_of(column)
    return Runs.of_pairs(keys, values) if single else Runs(keys, list_of(values).lengths, list_of(values).items)


class _Spills:
    """All that one reader has spilled."""

    def __init__(self, empty: Runs, memory: Memory, level: int) -> None:
        self.empty, self.memory, self.level = empty, memory, level
        count = _partition_count(memory)
        self.footprints = np.zeros(count, np.int64)
        """Of each partition with its entries in the indexes, and without what is in `large`."""
        self.large: dict[int, list[SpillBlock]] = defaultdict(list)
        """By hash, the keys that were large in some spill. They lie apart, so that they are written only once."""
        self.held = MemoryFile()
        """The spills that stay in memory."""
        self._partitioned = PartitionedSpill(count)

    @cached_property
    def _file(self) -> SpillFile:
        return SpillFile(self.memory)

    def partition_of(self, hashes: Hashes) -> GroupIds:
        """The hashes that a plan gave one rank are alike, and so are those in one partition of the level before."""
        return partitions_of(hashes, self.level, len(self.footprints))

    def write(self, runs: Runs, hold: bool) -> None:
        weights = key_footprints(runs)
        large = weights > (self.memory.large_key if self.level < _DEEPEST else 0)
        self.set_apart(runs, np.flatnonzero(large))
        if large.all():
            return
        count, partitions = len(self.footprints), self.partition_of(runs.hashes)
        partitions[large] = count  # They come last, and are left out.
        (rows, counts), sums = counting_sort(partitions, count + 1), np.zeros((count + 1, 1), np.int64)
        aggregate.add(sums, partitions, weights[:, None])
        added, column = sums[:count, 0], _as_column(runs)
        ends, pieces = offsets_of(counts), slices_by_size(added, 2 * BATCH_BYTES)
        self.footprints += added + self._partitioned.write(
            self.held if hold else self._file,
            ((column[rows[ends[some.start] : ends[some.stop]]], counts[some]) for some in pieces),
        )

    def set_apart(self, runs: Runs, rows: Ints) -> None:
        for row in rows.tolist():
            for piece in runs.take(slice(row, row + 1)).pieces(self.memory.round):
                block = SpillBlock(self._file.write(piece.heads), self._file.write(piece.values), footprint(piece))
                self.large[int(runs.hashes[row])].append(block)

    def read(self, partitions: slice, large: Hashes) -> Iterator[Runs]:
        """The runs in these partitions. Those under a hash in `large` are moved there instead."""
        for runs in map(_as_runs, self._partitioned.read(partitions, self.memory.round)):
            if len(large) and (apart := np.isin(runs.hashes, large)).any():
                self._gather_apart(runs.take(np.flatnonzero(apart)))
                runs = runs.take(np.flatnonzero(~apart))
            yield runs

    def _gather_apart(self, runs: Runs) -> None:
        joined = _grouped([self], [[runs]])[0].runs()
        self.set_apart(joined, np.arange(len(joined)))


def read_partitions(sides: Sequence[ShuffleReader]) -> Iterator[Sequence[GroupedValues] | Sequence[LargeKey]]:
    """Whole keys, as many at a time as fit in memory, or one that does not. A key is in one partition on all sides."""
    if not any(side.spilled for side in sides):
        yield [side.take() for side in sides]
        return
    spills = [side.spill() for side in sides]
    for side in sides:
        side.take()
    memory, large = sides[0].memory, np.array(sorted({each for side in spills for each in side.large}), np.uint64)
    homes, footprints = spills[0].partition_of(large), np.sum([side.footprints for side in spills], axis=0)
    for partitions in _ranges(footprints, min(_CACHED_BYTES, memory.working)):
        apart = large[(partitions.start <= homes) & (homes < partitions.stop)]
        if footprints[partitions].sum() > memory.working:
            yield from read_partitions([_repartitioned(side, side.read(partitions, apart)) for side in spills])
        elif footprints[partitions].any():
            yield _grouped(spills, [side.read(partitions, apart) for side in spills])
    for each in large.tolist():
        blocks = [side.large[each] for side in spills]
        if sum(block.footprint for side in blocks for block in side) > memory.working:
            yield from _large_keys(sides[0].empty.keys, blocks)
        else:
            yield _grouped(spills, [map(SpillBlock.load, side) for side in blocks])


def _ranges(sizes: Ints, limit: int) -> Iterator[slice]:
    """As many neighbours at a time as stay within the limit, or one that does not."""
    start, ends = 0, offsets_of(sizes)
    while start < len(sizes):
        stop = max(start + 1, int(np.searchsorted(ends, ends[start] + limit, "right")) - 1)
        yield slice(start, stop)
        start = stop


def _repartitioned(spills: _Spills, pieces: Iterable[Runs]) -> ShuffleReader:
    reader = ShuffleReader(spills.empty, spills.memory, level=spills.level + 1)
    for runs in pieces:
        reader.add_runs(runs)
    reader.spill()
    reader.take()
    return reader


def _grouped(sides: Sequence[_Spills], pieces: Sequence[Iterable[Runs]]) -> list[GroupedValues]:
    """The pieces of each side, under the keys of all sides."""
    table, parts = KeyTable(sides[0].empty.keys), []

    def tagged(runs: Runs) -> TaggedValues:
        if not len(table):
            table.reserve(len(runs), runs.keys.nbytes)
        return TaggedValues.of_runs(table.intern(runs.keys), runs.sizes, runs.values)

    for side, some in zip(sides, pieces, strict=True):
        parts.append(list(map(tagged, chain([side.empty], some))))
    keys = table.keys
    return [GroupedValues(keys, some) for some in parts]


def _large_keys(like: Column, partition: Sequence[list[SpillBlock]]) -> Iterator[list[LargeKey]]:
    """The keys that share one hash: all but certainly just one."""
    table = KeyTable(like)
    sizes: dict[tuple[int, int], int] = {}
    for side, blocks in enumerate(partition):
        for block in blocks:
            heads = Runs.of(block.heads.load(), like)
            for group, size in zip(table.intern(heads.keys).tolist(), heads.sizes.tolist(), strict=True):
                sizes[side, group] = sizes.get((side, group), 0) + size
    for group in range(len(table)):
        yield [
            LargeKey(
                table.keys[group : group + 1], sizes.get((side, group), 0), sum(s.values.size for s in blocks), blocks
            )
            for side, blocks in enumerate(partition)
        ]
