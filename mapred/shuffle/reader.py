"""The reduce side of a shuffle. Past the budget, a rank's pairs are spilled by hash into partitions that each fit."""

from __future__ import annotations

from collections import Counter, defaultdict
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

_FEWEST_PARTITIONS = 16
_MOST_PARTITIONS = 1024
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
    """The number of its values."""
    nbytes: int
    _blocks: Sequence[SpillBlock]

    def pieces(self) -> Iterator[Runs]:
        """Read the key's values from disk, a block at a time."""
        table = KeyTable(self.key)
        table.intern(self.key)
        for block in self._blocks:
            runs = block.load()
            is_mine = table.intern(runs.keys, adding=False) == 0  # Another key may share the hash.
            if not is_mine.any():
                continue
            yield runs if is_mine.all() else runs.take(np.flatnonzero(is_mine))


class ShuffleReader:
    """Groups the pairs that arrive on one rank, for one side of a step.

    Give it runs or, if it was told which keys to `expect`, just values. Read it once, through `read_partitions`.
    """

    def __init__(self, empty: Runs, memory: Memory, *, flush_early: bool = False, level: int = 0) -> None:
        """With `flush_early`, for keys that hardly repeat, it cuts even pairs that fit in memory into partitions.

        `level` is how often these pairs have been partitioned before.
        """
        self.empty = empty
        self.memory = memory
        self.level = level
        self._flush_early = flush_early
        self.pairs = 0
        self._spills: _Spills | None = None
        self._table = KeyTable(empty.keys)
        self._known: Column | None = None
        """The keys that it was told to expect, which take the place of the table's."""
        self._clear()

    def _clear(self) -> None:
        self._parts = [TaggedValues(np.empty(0, np.int32), self.empty.values)]
        self._nbytes = 0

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
        """Add runs that have arrived. Give their keys' group ids, which mean nothing once the reader has spilled."""
        if self._flush_early and self._try_skipping_table(runs):
            return np.zeros(len(runs), np.int32)

        limit = _CACHED_BYTES // 2 if self._can_hold() else self._room()
        if self._table.nbytes + self._nbytes > limit:
            self.spill()
            self._table = KeyTable(self.empty.keys)
        group_ids = self._table.intern(runs.keys)
        self.add(TaggedValues.of_runs(group_ids, runs.sizes, runs.values))
        return group_ids

    def _try_skipping_table(self, runs: Runs) -> bool:
        """Cut runs straight into partitions, if they are enough for a spill of their own. Tell whether they were."""
        nbytes = footprint(runs)
        if nbytes <= _CACHED_BYTES // 8:
            return False
        hold = self._can_hold(nbytes)
        is_worth_a_write = self.spilled and nbytes >= _partition_count(self.memory) * _PARTITION_BYTES
        if not (hold or is_worth_a_write):
            return False
        self.pairs += len(runs.values)
        self._started_spills().write(runs, hold=hold)
        return True

    def _held(self) -> int:
        """Give the bytes of the spills that stay in memory."""
        return self._spills.held.nbytes if self._spills else 0

    def _room(self) -> int:
        """Give the bytes that the pairs may take which are not yet cut into partitions."""
        return self.memory.working - self._held()

    def _can_hold(self, more: int = 0) -> bool:
        """Tell whether the next spill may stay in memory, if it has `more` bytes beside those that are waiting."""
        pending = self._table.nbytes + self._nbytes + more
        return self._flush_early and self._held() + pending + _CACHED_BYTES < self.memory.partitions

    def add(self, part: TaggedValues) -> None:
        """Add values whose group ids number this reader's `keys`."""
        if self._nbytes > self._room():
            self.spill()
        self._parts.append(part._replace(values=part.values.with_constants()))
        self._nbytes += part.values.nbytes + 4 * len(part.values)
        self.pairs += len(part.values)

    def spill(self) -> _Spills:
        """Write the values that are in memory, and give all that has been written."""
        spills = self._started_spills()
        hold = self._can_hold()
        runs = GroupedValues(self.keys, self._parts).runs()
        self._clear()
        spills.write(runs, hold=hold)
        return spills

    def _started_spills(self) -> _Spills:
        self._spills = self._spills or _Spills(self.empty, self.memory, self.level)
        return self._spills

    def take(self) -> GroupedValues:
        """Hand over the pairs that are not cut into partitions, and forget them and their keys."""
        grouped = GroupedValues(self.keys, self._parts)
        self._table = KeyTable(self.empty.keys)
        self._known = None
        self._clear()
        return grouped


def _partition_count(memory: Memory) -> int:
    return min(max(memory.working // _PARTITION_BYTES, _FEWEST_PARTITIONS), _MOST_PARTITIONS)


def _as_column(runs: Runs) -> Column:
    """Give runs as one column, with a row for each key.

    Single values need no lengths. A field of no width stands in for those, as all spills have as many buffers.
    """
    if runs.single:
        return Struct(runs.keys, Primitive(np.empty((len(runs), 0), np.uint8)), runs.values)
    return Struct(runs.keys, List.from_offsets(runs.offsets, runs.values))


def _as_runs(column: Column) -> Runs:
    """Undo `_as_column`."""
    keys, *stand_in, values = fields_of(column)
    if stand_in:
        return Runs.of_pairs(keys, values)
    lists = list_of(values)
    return Runs(keys, lists.lengths, lists.items)


class _Spills:
    """All that one reader has spilled."""

    def __init__(self, empty: Runs, memory: Memory, level: int) -> None:
        self.empty = empty
        self.memory = memory
        self.level = level
        count = _partition_count(memory)
        self.footprints = np.zeros(count, np.int64)
        """The footprint of each partition, with its entries in the indexes and without what is in `large`."""
        self.large: dict[int, list[SpillBlock]] = defaultdict(list)
        """By hash, the keys that were large in some spill. They lie apart, so that they are written only once."""
        self.held = MemoryFile()
        """The spills that stay in memory."""
        self._partitioned = PartitionedSpill(count)

    @cached_property
    def _file(self) -> SpillFile:
        return SpillFile(self.memory)

    def partition_of(self, hashes: Hashes) -> GroupIds:
        """Give the partition of each hash, which is another at each level.

        That is because the hashes that a plan gave one rank are alike, as are those in a partition of the level before.
        """
        return partitions_of(hashes, self.level, len(self.footprints))

    def write(self, runs: Runs, *, hold: bool) -> None:
        """Write one spill, to disk unless it is to `hold` it in memory. Large keys go to disk, and lie apart."""
        weights = key_footprints(runs)
        largest = self.memory.large_key if self.level < _DEEPEST else 0
        is_large = weights > largest
        self.set_apart(runs, np.flatnonzero(is_large))
        if is_large.all():
            return

        count = len(self.footprints)
        partitions = self.partition_of(runs.hashes)
        partitions[is_large] = count  # They come last, and are left out.
        rows, counts = counting_sort(partitions, count + 1)
        sums = np.zeros((count + 1, 1), np.int64)
        aggregate.add(sums, partitions, weights[:, None])
        added = sums[:count, 0]

        column = _as_column(runs)
        offsets = offsets_of(counts)
        pieces = (
            (column[rows[offsets[some.start] : offsets[some.stop]]], counts[some])
            for some in slices_by_size(added, 2 * BATCH_BYTES)
        )
        file = self.held if hold else self._file
        entry_bytes = self._partitioned.write(file, pieces)
        self.footprints += added + entry_bytes

    def set_apart(self, runs: Runs, rows: Ints) -> None:
        """Write the keys in these rows to disk as large ones, in blocks of about a round."""
        for row in rows.tolist():
            for piece in runs.take(slice(row, row + 1)).pieces(self.memory.round):
                block = SpillBlock(self._file.write(piece.heads), self._file.write(piece.values), footprint(piece))
                self.large[int(runs.hashes[row])].append(block)

    def read(self, partitions: slice, large: Hashes) -> Iterator[Runs]:
        """Give the runs in these partitions. Those with a hash in `large` are set apart with the rest of their key."""
        for runs in map(_as_runs, self._partitioned.read(partitions, self.memory.round)):
            if len(large):
                is_large = np.isin(runs.hashes, large)
                if is_large.any():
                    self._gather_apart(runs.take(np.flatnonzero(is_large)))
                    runs = runs.take(np.flatnonzero(~is_large))
            yield runs

    def _gather_apart(self, runs: Runs) -> None:
        """Join the runs of each key into one, and set them apart."""
        joined = _grouped([self], [[runs]])[0].runs()
        self.set_apart(joined, np.arange(len(joined)))


def read_partitions(sides: Sequence[ShuffleReader]) -> Iterator[Sequence[GroupedValues] | Sequence[LargeKey]]:
    """Give whole keys, as many at a time as fit in memory, or one that does not. Each item has an entry for each side.

    A key is in the same item on all sides.
    """
    if not any(side.spilled for side in sides):
        yield [side.take() for side in sides]
        return

    spills = [side.spill() for side in sides]
    for side in sides:
        side.take()  # This frees its table.
    memory = sides[0].memory
    large_hashes = np.array(sorted({each for side in spills for each in side.large}), np.uint64)
    large_partitions = spills[0].partition_of(large_hashes)
    footprints = np.sum([side.footprints for side in spills], axis=0)

    for partitions in _ranges(footprints, min(_CACHED_BYTES, memory.working)):
        apart = large_hashes[(partitions.start <= large_partitions) & (large_partitions < partitions.stop)]
        if footprints[partitions].sum() > memory.working:
            yield from read_partitions([_repartitioned(side, side.read(partitions, apart)) for side in spills])
        elif footprints[partitions].any():
            yield _grouped(spills, [side.read(partitions, apart) for side in spills])

    for large_hash in large_hashes.tolist():
        blocks = [side.large[large_hash] for side in spills]
        if sum(block.footprint for side in blocks for block in side) > memory.working:
            yield from _large_keys(sides[0].empty.keys, blocks)
        else:
            yield _grouped(spills, [map(SpillBlock.load, side) for side in blocks])


def _ranges(sizes: Ints, limit: int) -> Iterator[slice]:
    """Cut the sizes into slices, each with as many neighbours as stay within the limit, or with one that does not."""
    start = 0
    ends = offsets_of(sizes)
    while start < len(sizes):
        stop = max(start + 1, int(np.searchsorted(ends, ends[start] + limit, "right")) - 1)
        yield slice(start, stop)
        start = stop


def _repartitioned(spills: _Spills, pieces: Iterable[Runs]) -> ShuffleReader:
    """Cut the runs of a partition that is too large into the partitions of the next level."""
    reader = ShuffleReader(spills.empty, spills.memory, level=spills.level + 1)
    for runs in pieces:
        reader.add_runs(runs)
    reader.spill()
    reader.take()  # This frees its table.
    return reader


def _grouped(sides: Sequence[_Spills], pieces: Sequence[Iterable[Runs]]) -> list[GroupedValues]:
    """Group each side's runs under one table, which has the keys of all sides."""
    table = KeyTable(sides[0].empty.keys)
    parts = []

    def tagged(runs: Runs) -> TaggedValues:
        if not len(table):
            table.reserve(len(runs), runs.keys.nbytes)
        return TaggedValues.of_runs(table.intern(runs.keys), runs.sizes, runs.values)

    for side, some in zip(sides, pieces, strict=True):
        parts.append(list(map(tagged, chain([side.empty], some))))
    keys = table.keys
    return [GroupedValues(keys, some) for some in parts]


def _large_keys(like: Column, partition: Sequence[list[SpillBlock]]) -> Iterator[list[LargeKey]]:
    """Give each key in the blocks of one hash, with an entry for each side. There is all but certainly just one key."""
    table = KeyTable(like)
    sizes: list[Counter[int]] = [Counter() for _ in partition]  # for each side, the values under each group id
    for side, blocks in enumerate(partition):
        for block in blocks:
            heads = Runs.of(block.heads.load(), like)
            for group, size in zip(table.intern(heads.keys).tolist(), heads.sizes.tolist(), strict=True):
                sizes[side][group] += size

    nbytes = [sum(block.values.size for block in blocks) for blocks in partition]
    for group in range(len(table)):
        yield [
            LargeKey(table.keys[group : group + 1], sizes[side][group], nbytes[side], blocks)
            for side, blocks in enumerate(partition)
        ]
