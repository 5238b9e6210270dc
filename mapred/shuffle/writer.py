"""The map side of a shuffle. It holds a rank's runs, and their statistics, until they are sent."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from mapred.columns.column import Column, Ints, Primitive, Struct, array_of, fields_of
from mapred.columns.group_ids import SLOT_BYTES
from mapred.columns.grouping import GroupedValues, Runs
from mapred.columns.keys import Hashes
from mapred.columns.weights import run_bytes
from mapred.kernels import aggregate
from mapred.shuffle.accumulator import Accumulator
from mapred.shuffle.cache import Cache, digest
from mapred.shuffle.partial_aggregation import Grouped, PartialAggregation, as_emitted
from mapred.storage.memory import Memory
from mapred.storage.store import Store, StoredRuns

_CANDIDATES = 16  # heaviest keys that each rank names


class KeyStatistics(NamedTuple):
    """What a writer knows of some of its keys. Each array has an entry for each key."""

    hashes: Hashes
    sizes: Ints
    """The number of values after combining."""
    tally: Ints
    """The number of values before combining."""
    weights: Ints | None
    """The bytes, if the writer weighs its keys."""


class ShuffleWriter:
    """Groups one rank's pairs, for one side of a step.

    Fill it with `add`, `close` it, read its `statistics` any number of times, and `drain` it.
    """

    def __init__(
        self,
        no_keys: Column,
        accumulator: Accumulator,
        memory: Memory,
        cache: Cache | None = None,
        *,
        may_skip: bool = False,
        online: bool = False,
        weigh: bool = False,
    ) -> None:
        """With `may_skip`, pairs whose keys hardly repeat are flushed ungrouped.

        If `online`, it is drained after every flush, so flushed runs are not stored.
        With `weigh`, its statistics have each key's bytes.
        """
        emitted = accumulator.state or accumulator.value
        self.empty = Runs(no_keys, np.empty(0, np.int64), emitted.empty())
        self._accumulator = accumulator
        self._memory = memory
        self._online = online
        self.weighs = weigh
        self.tallied = accumulator.knows_sizes
        """Whether the sizes before combining are known."""
        room = memory.online if online else memory.working
        self._aggregation = PartialAggregation(no_keys, accumulator, room, cache, may_skip=may_skip)
        self._flushed: list[StoredRuns | Iterator[Runs]] = []
        self._statistics = Store(memory)
        self.runs: Runs | None = self.empty
        """All the pairs, unless some were flushed."""
        self.digest = b""
        """A digest of the keys and their sizes, unless some were flushed."""
        self.candidates = Store(memory)
        """The keys that were heaviest here."""
        self.pairs = 0
        self.pairs_left = 0
        """How many pairs are left after combining."""
        self.nbytes = 0
        """The footprint of the finished runs."""

    @property
    def keys_hardly_repeat(self) -> bool:
        """Whether it has flushed because its keys hardly repeat."""
        return self._aggregation.probe.keys_hardly_repeat

    @property
    def has_flushed(self) -> bool:
        """Whether there are flushed runs to drain."""
        return bool(self._flushed)

    def add(self, keys: Column, values: Column) -> None:
        self.pairs += len(keys)
        self._store_all(self._aggregation.add(keys, values))

    def add_grouped(self, grouped: GroupedValues) -> None:
        """Add what `contents` has given of another writer with the same accumulator."""
        self.pairs += sum(len(part.values) for part in grouped.parts)
        self._store_all(self._aggregation.merge(grouped))

    def contents(self) -> Iterator[GroupedValues]:
        """Give all the pairs so far, as far as they are combined. This changes nothing."""
        for runs in chain.from_iterable(self._flushed):
            yield as_emitted(runs, self._accumulator)
        yield from self._aggregation.contents()

    @property
    def content_bytes(self) -> int:
        """About the bytes that `contents` gives."""
        return self.nbytes + self._aggregation.nbytes

    def close(self) -> None:
        """Finish the last table. If nothing was flushed before, its pairs stay in memory as `runs`."""
        self._store_all(self._aggregation.flush_ungrouped())
        last = self._aggregation.finish()
        if self.runs is None:
            self._store_all([last])
            return

        assert last.distinct
        self.runs = last.runs
        self._whole = self._counted(last)
        self.digest = last.distinct.digest + digest(Primitive(self.runs.sizes))
        if self.weighs:
            weights = fields_of(self._whole)[-1]
            self.digest += digest(weights)

    def _counted(self, grouped: Grouped) -> Column:
        """Add finished runs to the totals, and give their statistics."""
        runs, tally, _ = grouped
        self.nbytes += footprint(runs)
        self.pairs_left += len(runs.values)
        weights = run_bytes(runs) if self.weighs else None
        if self.tallied:
            heaviness = tally if weights is None else weights
            heaviest = aggregate.largest(heaviness, _CANDIDATES)
            self.candidates.extend(runs.keys[heaviest])

        fields = [Primitive(runs.hashes), Primitive(runs.sizes), Primitive(tally)]
        if weights is not None:
            fields.append(Primitive(weights))
        return Struct(*fields)

    def _store_all(self, flushed: Iterable[Grouped]) -> None:
        """Keep flushed pairs, and their statistics."""
        for grouped in flushed:
            self.runs = None
            self._statistics.append(self._counted(grouped).with_constants())
            self._store(grouped.runs.pieces(self._memory.round))

    def _store(self, pieces: Iterator[Runs]) -> None:
        if self._online:
            self._flushed.append(pieces)
            return
        last = self._flushed[-1] if self._flushed else None
        if not isinstance(last, StoredRuns) or last.nbytes > self._memory.budget:
            last = StoredRuns(self._memory)  # Each frees its scratch space only as a whole.
            self._flushed.append(last)
        for piece in pieces:
            last.append(piece)

    def drain(self) -> Iterator[Runs]:
        """Give the pairs, a round at a time. Flushed ones give up their space as they go, for those that arrive."""
        if self.runs is not None:
            yield from self.runs.pieces(self._memory.round)
        while self._flushed:
            flushed = self._flushed.pop(0)
            if isinstance(flushed, StoredRuns):
                yield from flushed.drain()
            else:
                yield from flushed

    def statistics(self) -> Iterator[KeyStatistics]:
        """Give the statistics of all keys, some at a time. After a flush, a key may come more than once."""
        columns = self._statistics if self.runs is None else [self._whole]
        for column in columns:
            fields = [array_of(field) for field in fields_of(column)]
            hashes, sizes, tally = fields[:3]
            weights = fields[3] if self.weighs else None
            yield KeyStatistics(hashes, sizes, tally, weights)


def footprint(runs: Runs) -> int:
    """Estimate the memory that it takes to group these pairs again, with a slot a key and a group id a value."""
    return runs.keys.nbytes + SLOT_BYTES * len(runs) + runs.values.nbytes + 4 * len(runs.values)


def key_footprints(runs: Runs) -> Ints:
    """Give each key's part of `footprint`."""
    sizes = 1 if runs.single else runs.sizes
    return runs.key_bytes() + (SLOT_BYTES + 4 * sizes)
