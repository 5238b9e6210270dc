"""A rank's pairs after the exchange. Past the budget they are dealt by hash into buckets, each of which fits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil, log, pow
from typing import NamedTuple

import numpy as np

from mapred.columns.column import Column, offsets_of
from mapred.columns.group_ids import Coded, Codes, KeyTable, by_code
from mapred.columns.grouping import Grouped, Runs
from mapred.kernels.strings import hash_words
from mapred.shuffle.writer import footprint
from mapred.storage.memory import Memory
from mapred.storage.spill_file import ScratchFile, Spilled
from mapred.types.keys import Hashes

_MOST_BUCKETS = 256


class _Slab(NamedTuple):
    """Runs on disk."""

    heads: Spilled
    values: Spilled
    footprint: int
    only_hash: int | None

    def load(self) -> Runs:
        return Runs.of(self.heads.load(), self.values.load())


@dataclass
class LargeKey:
    """One key with more values than a portion may hold. They stay on disk, and can be read any number of times."""

    key: Column
    size: int
    nbytes: int
    _slabs: Sequence[_Slab]

    def pieces(self) -> Iterator[Runs]:
        table = KeyTable(self.key)
        table.codes(self.key)
        for slab in self._slabs:
            runs = slab.load()
            mine = table.codes(runs.keys, adding=False) == 0  # Another key may share the hash.
            if mine.any():
                yield runs if mine.all() else runs.take(np.flatnonzero(mine))


class Inbox:
    """`admit` keys, then `add` values under the codes they got. Read it once, through `portions`."""

    def __init__(self, empty: Runs, memory: Memory, expected: int, level: int = 0) -> None:
        """`expected` is the likely footprint. The sides of a join must be given the same, to get the same buckets."""
        self.empty, self.memory, self.level = empty, memory, level
        self.buckets: list[list[_Slab]] = [[] for _ in range(_fan_out(3 * expected // (2 * memory.working) + 4))]
        self.pairs = 0
        self._file: ScratchFile | None = None
        self._table = KeyTable(empty.keys)
        self._known: Column | None = None
        self._clear()

    def _clear(self) -> None:
        self._parts, self._nbytes = [Coded(np.empty(0, np.int32), self.empty.values)], 0

    @property
    def spilled(self) -> bool:
        return self._file is not None

    @property
    def keys(self) -> Column:
        return self._table.keys if self._known is None else self._known

    def expect(self, keys: Column) -> None:
        """Take all the keys, already numbered, in place of admitting them."""
        self._known = keys

    def admit(self, keys: Column) -> Codes:
        """The keys' codes, which hold until the next call."""
        if self._table.nbytes + self._nbytes > self.memory.working:
            self.spill()
            self._table = KeyTable(self.empty.keys)
        return self._table.codes(keys)

    def add(self, part: Coded) -> None:
        if self._nbytes > self.memory.working:
            self.spill()
        self._parts.append(part._replace(values=part.values.squeezed()))
        self._nbytes += part.values.nbytes + 4 * len(part.values)
        self.pairs += len(part.values)

    def spill(self) -> None:
        file = self._file = self._file or ScratchFile(self.memory)
        runs = Grouped(self.keys, self._parts).runs()
        self._clear()
        buckets, count = self._bucket_of(runs.hashes), len(self.buckets)
        # A large key gets slabs of its own, which need no rewriting if its bucket has to be dealt again.
        large = np.flatnonzero(runs.key_bytes() > self.memory.working // 8)
        slots = buckets.copy()
        slots[large] = count + np.arange(len(large))
        order, sizes = by_code(slots, count + len(large))
        for start, stop in pairwise(offsets_of(sizes[sizes > 0]).tolist()):
            part = runs.take(order[start:stop])
            for piece in part.pieces(self.memory.round) if len(part) == 1 else [part]:
                hashes = piece.hashes
                only_hash = int(hashes[0]) if (hashes == hashes[0]).all() else None
                slab = _Slab(file.write(piece.heads), file.write(piece.values), footprint(piece), only_hash)
                self.buckets[buckets[order[start]]].append(slab)

    def _bucket_of(self, hashes: Hashes) -> Codes:
        # Mixed again, because the hashes that a plan gave one rank are alike, and so are those in one bucket.
        mixed = hash_words(hashes + np.uint64(self.level)) >> np.uint64(32)
        return (mixed * np.uint64(len(self.buckets)) >> np.uint64(32)).astype(np.int32)

    def take(self) -> Grouped:
        """What is in memory."""
        grouped = Grouped(self.keys, self._parts)
        self._table, self._known = KeyTable(self.empty.keys), None
        self._clear()
        return grouped

    def deal(self, slabs: list[_Slab]) -> None:
        """Take over the slabs of a bucket that was too large."""
        for slab in slabs:
            if slab.only_hash is None:
                runs = slab.load()
                self.add(Coded.of_runs(self.admit(runs.keys), runs.sizes, runs.values))
            else:
                self.buckets[self._bucket_of(np.array([slab.only_hash], np.uint64))[0]].append(slab)
        self.spill()


def _fan_out(needed: int) -> int:
    """The buckets at each level. If it takes several levels they share evenly, as few large slabs are cheapest."""
    levels = ceil(log(needed, _MOST_BUCKETS))
    return ceil(pow(needed, 1 / levels))


def portions(sides: Sequence[Inbox]) -> Iterator[Sequence[Grouped] | Sequence[LargeKey]]:
    """Whole keys, as many at a time as fit in memory, or one that does not. A key is in one portion on all sides."""
    if not any(side.spilled for side in sides):
        yield [side.take() for side in sides]
        return
    for side in sides:
        side.spill()
        side.take()
    memory, level = sides[0].memory, sides[0].level
    for bucket in zip(*(side.buckets for side in sides), strict=True):
        slabs = [slab for side_slabs in bucket for slab in side_slabs]
        nbytes, hashes = sum(slab.footprint for slab in slabs), {slab.only_hash for slab in slabs}
        if not slabs:
            continue
        if nbytes <= memory.working:
            yield [_loaded(side.empty, side_slabs) for side, side_slabs in zip(sides, bucket, strict=True)]
        elif len(hashes) == 1 and None not in hashes:
            yield from _large_keys(sides[0].empty.keys, bucket)
        else:
            smaller = [Inbox(side.empty, memory, nbytes, level + 1) for side in sides]
            for inbox, side_slabs in zip(smaller, bucket, strict=True):
                inbox.deal(side_slabs)
            yield from portions(smaller)


def _loaded(empty: Runs, slabs: list[_Slab]) -> Grouped:
    table, parts = KeyTable(empty.keys), [Coded(np.empty(0, np.int32), empty.values)]
    for runs in map(_Slab.load, slabs):
        parts.append(Coded.of_runs(table.codes(runs.keys), runs.sizes, runs.values))
    return Grouped(table.keys, parts)


def _large_keys(like: Column, bucket: Sequence[list[_Slab]]) -> Iterator[list[LargeKey]]:
    """The keys that share one hash: all but certainly just one."""
    table = KeyTable(like)
    sizes: dict[tuple[int, int], int] = {}
    for side, slabs in enumerate(bucket):
        for slab in slabs:
            heads = Runs.of(slab.heads.load(), like)
            for code, size in zip(table.codes(heads.keys).tolist(), heads.sizes.tolist(), strict=True):
                sizes[side, code] = sizes.get((side, code), 0) + size
    for code in range(len(table)):
        yield [
            LargeKey(table.keys[code : code + 1], sizes.get((side, code), 0), sum(s.values.size for s in slabs), slabs)
            for side, slabs in enumerate(bucket)
        ]
