"""The reduce side of a shuffle. Past the budget, a rank's pairs are spilled by hash into partitions that each fit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil, log, pow
from typing import NamedTuple

import numpy as np

from mapred.columns.column import Column, offsets_of
from mapred.columns.group_ids import GroupIds, KeyTable, TaggedValues, counting_sort
from mapred.columns.grouping import GroupedValues, Runs
from mapred.columns.keys import Hashes
from mapred.kernels.strings import hash_words
from mapred.shuffle.writer import footprint
from mapred.storage.memory import Memory
from mapred.storage.spill_file import SpilledColumn, SpillFile

_FEWEST_PARTITIONS, _MOST_PARTITIONS = 4, 256
_HEADROOM = 1.5  # Partitions differ in size, and one that does not fit must be written again.


class SpillBlock(NamedTuple):
    """Runs on disk."""

    heads: SpilledColumn
    values: SpilledColumn
    footprint: int
    only_hash: int | None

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
    """`admit` keys, then `add` values under the group ids they got. Read it once, through `read_partitions`."""

    def __init__(self, empty: Runs, memory: Memory, expected: int, level: int = 0) -> None:
        """`expected` is the likely footprint. The sides of a join need the same, to get the same partitions."""
        self.empty, self.memory, self.level = empty, memory, level
        needed = int(_HEADROOM * expected / memory.working) + _FEWEST_PARTITIONS
        self.partitions: list[list[SpillBlock]] = [[] for _ in range(_fan_out(needed))]
        self.pairs = 0
        self._file: SpillFile | None = None
        self._table = KeyTable(empty.keys)
        self._known: Column | None = None
        self._clear()

    def _clear(self) -> None:
        self._parts, self._nbytes = [TaggedValues(np.empty(0, np.int32), self.empty.values)], 0

    @property
    def spilled(self) -> bool:
        return self._file is not None

    @property
    def keys(self) -> Column:
        return self._table.keys if self._known is None else self._known

    def expect(self, keys: Column) -> None:
        """Take all the keys, already numbered, in place of admitting them."""
        self._known = keys

    def admit(self, keys: Column) -> GroupIds:
        """The keys' group ids, which hold until the next call."""
        if self._table.nbytes + self._nbytes > self.memory.working:
            self.spill()
            self._table = KeyTable(self.empty.keys)
        return self._table.intern(keys)

    def add(self, part: TaggedValues) -> None:
        if self._nbytes > self.memory.working:
            self.spill()
        self._parts.append(part._replace(values=part.values.with_constants()))
        self._nbytes += part.values.nbytes + 4 * len(part.values)
        self.pairs += len(part.values)

    def spill(self) -> None:
        file = self._file = self._file or SpillFile(self.memory)
        runs = GroupedValues(self.keys, self._parts).runs()
        self._clear()
        partitions, count = self._partition_of(runs.hashes), len(self.partitions)
        # A large key gets blocks of its own, which need no rewriting if its partition has to be cut again.
        large = np.flatnonzero(runs.key_bytes() > self.memory.large_key)
        slots = partitions.copy()
        slots[large] = count + np.arange(len(large))
        order, sizes = counting_sort(slots, count + len(large))
        for start, stop in pairwise(offsets_of(sizes[sizes > 0]).tolist()):
            part = runs.take(order[start:stop])
            for piece in part.pieces(self.memory.round) if len(part) == 1 else [part]:
                hashes = piece.hashes
                only_hash = int(hashes[0]) if (hashes == hashes[0]).all() else None
                block = SpillBlock(file.write(piece.heads), file.write(piece.values), footprint(piece), only_hash)
                self.partitions[partitions[order[start]]].append(block)

    def _partition_of(self, hashes: Hashes) -> GroupIds:
        # Mixed again, because the hashes that a plan gave one rank are alike, and so are those in one partition.
        mixed = hash_words(hashes + np.uint64(self.level)) >> np.uint64(32)
        return (mixed * np.uint64(len(self.partitions)) >> np.uint64(32)).astype(np.int32)

    def take(self) -> GroupedValues:
        """What is in memory."""
        grouped = GroupedValues(self.keys, self._parts)
        self._table, self._known = KeyTable(self.empty.keys), None
        self._clear()
        return grouped

    def repartition(self, blocks: list[SpillBlock]) -> None:
        """Take over the blocks of a partition that was too large."""
        for block in blocks:
            if block.only_hash is None:
                runs = block.load()
                self.add(TaggedValues.of_runs(self.admit(runs.keys), runs.sizes, runs.values))
            else:
                self.partitions[self._partition_of(np.array([block.only_hash], np.uint64))[0]].append(block)
        self.spill()


def _fan_out(needed: int) -> int:
    """The partitions at each level. If it takes several levels they share evenly, as few large blocks are cheapest."""
    levels = ceil(log(needed, _MOST_PARTITIONS))
    return ceil(pow(needed, 1 / levels))


def read_partitions(sides: Sequence[ShuffleReader]) -> Iterator[Sequence[GroupedValues] | Sequence[LargeKey]]:
    """Whole keys, as many at a time as fit in memory, or one that does not. A key is in one partition on all sides."""
    if not any(side.spilled for side in sides):
        yield [side.take() for side in sides]
        return
    for side in sides:
        side.spill()
        side.take()
    memory, level = sides[0].memory, sides[0].level
    for partition in zip(*(side.partitions for side in sides), strict=True):
        blocks = [block for side_blocks in partition for block in side_blocks]
        nbytes, hashes = sum(block.footprint for block in blocks), {block.only_hash for block in blocks}
        if not blocks:
            continue
        if nbytes <= memory.working:
            yield [_loaded(side.empty, side_blocks) for side, side_blocks in zip(sides, partition, strict=True)]
        elif len(hashes) == 1 and None not in hashes:
            yield from _large_keys(sides[0].empty.keys, partition)
        else:
            smaller = [ShuffleReader(side.empty, memory, nbytes, level + 1) for side in sides]
            for reader, side_blocks in zip(smaller, partition, strict=True):
                reader.repartition(side_blocks)
            yield from read_partitions(smaller)


def _loaded(empty: Runs, blocks: list[SpillBlock]) -> GroupedValues:
    table, parts = KeyTable(empty.keys), [TaggedValues(np.empty(0, np.int32), empty.values)]
    for runs in map(SpillBlock.load, blocks):
        parts.append(TaggedValues.of_runs(table.intern(runs.keys), runs.sizes, runs.values))
    return GroupedValues(table.keys, parts)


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
