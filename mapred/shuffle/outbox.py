"""A rank's pairs before the exchange: grouped, perhaps combined, and spilled if there are too many."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from mapred.columns.coded import Coded
from mapred.kernels import fold
from mapred.schema.column import Column, Fixed, Ints, Struct, array_of, fields_of
from mapred.schema.keys import Hashes
from mapred.shuffle.groupings import Grouped, Runs, StoredRuns
from mapred.shuffle.reuse import Cache, Numbering, digest
from mapred.storage.memory import Memory
from mapred.storage.store import Store

Combine: TypeAlias = Callable[[Grouped, bool], list[Coded]]
"""Gives fewer values that reduce to the same: as few as it can, if told to be thorough."""

_COMBINE_BYTES = 12 << 20
_NOMINEES = 16


class Outbox:
    """Fill it with `add`, `close` it, and then read it any number of times."""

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
        self._stored, self._statistics = StoredRuns(memory), Store(memory)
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
        self._tally = np.zeros(0, np.int64)
        self._combined_bytes = self._fresh_bytes = self._constant_bytes = 0

    def add(self, keys: Column, values: Column) -> None:
        codes = self._numbering.codes(keys)
        self._parts.append(Coded(codes, values := values.squeezed().compact()))
        self._fresh_bytes += codes.nbytes + values.nbytes
        self._constant_bytes += values.nbytes if values.constant else 0
        self.pairs += len(codes)
        if self._tallying:
            if len(self._tally) < len(self._numbering):
                self._tally = np.concatenate([self._tally, np.zeros(len(self._numbering) // 2 + len(codes), np.int64)])
            fold.count(self._tally, codes)
        full = self._held() > self._memory.working
        # Each combining revisits every key, so it waits for several times as many new pairs.
        if full or self._fresh_bytes - self._constant_bytes > max(_COMBINE_BYTES, 2 * self._combined_bytes):
            self._combine_parts(thorough=full)
        if full and 3 * self._held() > 2 * self._memory.working:
            self._seal(spilling=True)

    def close(self) -> None:
        self._combine_parts(thorough=True)
        self._seal(spilling=self.runs is None)

    def _held(self) -> int:
        return self._numbering.nbytes + self._combined_bytes + self._fresh_bytes + self._tally.nbytes

    def _combine_parts(self, thorough: bool) -> None:
        if self._combine and len(self._numbering):
            self._parts = self._combine(Grouped(self._numbering.keys, self._parts), thorough)
            self._combined_bytes = sum(part.nbytes for part in self._parts)
            self._fresh_bytes = self._constant_bytes = 0

    def _seal(self, spilling: bool) -> None:
        distinct, parts, tally = self._numbering.finish(), self._parts, self._tally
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
            for piece in runs.pieces(self._memory.round):
                self._stored.append(piece)
        else:
            self.runs, self._whole = runs, statistics
            self.digest = distinct.digest + digest(Fixed(sizes))

    def pieces(self) -> Iterator[Runs]:
        return iter(self._stored) if self.runs is None else self.runs.pieces(self._memory.round)

    def statistics(self) -> Iterator[tuple[Hashes, Ints, Ints]]:
        """Each key's hash, size and size before combining. After a spill, a key may come more than once."""
        for column in self._statistics if self.runs is None else [self._whole]:
            hashes, sizes, tally = map(array_of, fields_of(column))
            yield hashes, sizes, tally


def footprint(runs: Runs) -> int:
    """About the memory that it takes to group these pairs again: a slot for each key and a code for each value."""
    return runs.keys.nbytes + 48 * len(runs) + runs.values.nbytes + 4 * len(runs.values)
