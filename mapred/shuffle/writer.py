"""A rank's pairs before the exchange: grouped, perhaps combined, and spilled if there are too many."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from mapred.columns.column import Column, Fixed, Ints, Struct, array_of, concat, fields_of
from mapred.columns.group_ids import Coded, Codes
from mapred.columns.grouping import Grouped, Runs, StoredRuns
from mapred.kernels import aggregate as fold
from mapred.shuffle.cache import Cache, Numbering, digest
from mapred.storage.memory import Memory
from mapred.storage.store import Store
from mapred.types.keys import Hashes

Combine: TypeAlias = Callable[[Grouped, bool], list[Coded]]
"""Gives fewer values that reduce to the same: as few as it can, if told to be thorough."""

_COMBINE_BYTES = 12 << 20
_COMBINE_REPEATS = 1 << 25
_NOMINEES = 16


class _Counts:
    """A count for each key, while more keys appear."""

    def __init__(self) -> None:
        self.array = np.zeros(0, np.int64)

    def first(self, keys: int) -> Ints:
        if len(self.array) < keys:
            self.array = np.concatenate([self.array, np.zeros(keys + keys // 2 - len(self.array), np.int64)])
        return self.array[:keys]


class _Repeats:
    """Pairs that all have one value, as in counting jobs. They are kept as a count for each key."""

    def __init__(self) -> None:
        self._counts = _Counts()
        self._value: list[Column] = []
        self.pairs = 0
        self.nbytes = 0
        """With the room that a reducer may need to spell the pairs out."""

    def accepts(self, values: Column) -> bool:
        return values.constant and concat([*self._value, values[:1]]).constant

    def add(self, codes: Codes, values: Column, keys: int) -> None:
        fold.count(self._counts.first(keys), codes)
        self._value = [values[:1]]
        self.pairs += len(codes)
        self.nbytes = self._counts.array.nbytes + self.pairs * (codes.itemsize + self._value[0].nbytes)

    def part(self) -> Coded:
        codes = np.flatnonzero(self._counts.array)
        return Coded(codes.astype(np.int32), self._value[0][np.broadcast_to(0, self.pairs)], self._counts.array[codes])


class Outbox:
    """Fill it with `add`, `close` it, read its `statistics` any number of times, and `drain` it once."""

    def __init__(
        self,
        empty: Runs,
        memory: Memory,
        cache: Cache | None = None,
        combine: Combine | None = None,
        tally: bool = True,
    ) -> None:
        """With `tally`, it keeps count of the pairs that each key had before they were combined."""
        self.empty, self._memory, self._combine = empty, memory, combine
        self._tallying = tally and combine is not None
        self._start(cache)
        self._stored, self._statistics = [StoredRuns(memory)], Store(memory)
        self.runs: Runs | None = empty
        """All the pairs, unless some were spilled."""
        self.digest = b""
        """Of the keys and their sizes, unless some were spilled."""
        self.nominees: list[Column] = []
        """The keys that were heaviest here."""
        self.tallied = self._tallying or not combine
        """Whether the sizes before combining are known."""
        self.pairs = self.pairs_left = self.nbytes = 0

    def _start(self, cache: Cache | None) -> None:
        self._numbering = Numbering(self.empty.keys, cache)
        self._parts = [Coded(np.empty(0, np.int32), self.empty.values)]
        self._tally, self._repeats = _Counts(), _Repeats()
        self._combined_bytes = self._fresh_bytes = 0

    def add(self, keys: Column, values: Column) -> None:
        codes, values = self._numbering.codes(keys), values.squeezed().compact()
        self.pairs += len(codes)
        if self._combine and self._repeats.accepts(values):
            self._repeats.add(codes, values, len(self._numbering))
        else:
            self._keep(Coded(codes, values))
        full = self._held() > self._memory.working
        # Each combining revisits every key, so it waits for several times as many new pairs.
        if (
            full
            or self._fresh_bytes > max(_COMBINE_BYTES, 2 * self._combined_bytes)
            or self._repeats.pairs > max(_COMBINE_REPEATS, 4 * len(self._numbering))
        ):
            self._combine_parts(thorough=full)
        if full and 3 * self._held() > 2 * self._memory.working:
            self._seal(spilling=True)

    def close(self) -> None:
        self._combine_parts(thorough=True)
        self._seal(spilling=self.runs is None)

    def _keep(self, part: Coded) -> None:
        self._parts.append(part)
        self._fresh_bytes += part.nbytes
        if self._tallying:
            part.count_into(self._tally.first(len(self._numbering)))

    def _held(self) -> int:
        pairs = self._combined_bytes + self._fresh_bytes + self._repeats.nbytes
        return self._numbering.nbytes + pairs + self._tally.array.nbytes

    def _combine_parts(self, thorough: bool) -> None:
        if self._repeats.pairs:
            self._keep(self._repeats.part())
            self._repeats = _Repeats()
        if self._combine and len(self._numbering):
            self._parts = self._combine(Grouped(self._numbering.keys, self._parts), thorough)
            self._combined_bytes = sum(part.nbytes for part in self._parts)
            self._fresh_bytes = 0

    def _seal(self, spilling: bool) -> None:
        distinct, parts, tally = self._numbering.finish(), self._parts, self._tally.array
        self._start(None)
        grouped = Grouped(distinct.keys, parts, distinct.hashes)
        runs, sizes = grouped.runs(), grouped.sizes
        tally = tally[: len(sizes)] if self._tallying else sizes
        self.nbytes += footprint(runs)
        self.pairs_left += len(runs.values)
        if len(tally) and self.tallied:
            heaviest = np.argpartition(tally, -min(_NOMINEES, len(tally)))[-_NOMINEES:]
            self.nominees.append(distinct.keys[heaviest].compact())
        statistics = Struct(Fixed(distinct.hashes), Fixed(sizes), Fixed(tally))
        if spilling:
            self.runs = None
            self._statistics.extend(statistics)
            self._spill(runs)
        else:
            self.runs, self._whole = runs, statistics
            self.digest = distinct.digest + digest(Fixed(sizes))

    def _spill(self, runs: Runs) -> None:
        # A scratch file's space comes back only as a whole. They grow with the outbox, so that few are open.
        if self._stored[-1].nbytes > max(self._memory.budget, self.nbytes // 6):
            self._stored.append(StoredRuns(self._memory))
        for piece in runs.pieces(self._memory.round):
            self._stored[-1].append(piece)

    def drain(self) -> Iterator[Runs]:
        """The pairs, a round at a time. Spilled ones give up their space as they go, for those that arrive."""
        if self.runs is not None:
            yield from self.runs.pieces(self._memory.round)
        while self._stored:
            yield from self._stored.pop(0)

    def statistics(self) -> Iterator[tuple[Hashes, Ints, Ints]]:
        """Each key's hash, size and size before combining. After a spill, a key may come more than once."""
        for column in self._statistics if self.runs is None else [self._whole]:
            hashes, sizes, tally = map(array_of, fields_of(column))
            yield hashes, sizes, tally


def footprint(runs: Runs) -> int:
    """About the memory that it takes to group these pairs again: a slot for each key and a code for each value."""
    return runs.keys.nbytes + 48 * len(runs) + runs.values.nbytes + 4 * len(runs.values)
