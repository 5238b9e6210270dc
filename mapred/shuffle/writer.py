"""The map side of a shuffle. A rank's pairs are grouped, perhaps combined, and flushed if there are too many."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from mapred.columns.column import Column, Ints, Primitive, Struct, array_of, concat, fields_of
from mapred.columns.group_ids import SLOT_BYTES, GroupIds, TaggedValues, count_groups
from mapred.columns.grouping import GroupedValues, Runs
from mapred.columns.keys import Hashes, repeats_in_sample
from mapred.columns.weights import run_bytes
from mapred.kernels import aggregate
from mapred.shuffle.cache import Cache, CachedKeyTable, DistinctKeys, digest
from mapred.storage.memory import Memory
from mapred.storage.store import Store, StoredRuns
from mapred.types.datatype import DataType


class Combiner(NamedTuple):
    combine: Callable[[GroupedValues, bool], list[TaggedValues]]
    """Gives fewer values that reduce to the same: as few as it can, if told to be thorough."""
    state: DataType | None = None
    """The type of what it gives, if that is not more of the values. Then no value may leave uncombined."""
    closures: Sequence[Any] = ()
    """The user's functions that it calls."""


class States(TaggedValues):
    """A part that holds a combiner's states, where any other holds values."""

    __slots__ = ()


_FIRST_COMBINE_BYTES, _COMBINE_BYTES = 2 << 20, 12 << 20
_COMBINE_REPEATS = 1 << 25
_AFTER_COMBINING = 2 / 3  # A full writer flushes unless combining brings it under this, or it would be full again.
_CACHED_KEYS = 1 << 17  # A table of so many stays in the processor's cache.
_RARELY = 32  # Keys hardly repeat if fewer than one in so many has come twice.
_SKIPPED_TABLES = 15  # After a table in which no key was frequent, so many tables' worth of pairs go ungrouped.
_FREQUENT = 8
_SAMPLE = 512  # keys of each ungrouped chunk, among which a heavy one would come twice
_UNGROUPED_BYTES = 4 << 20  # flushed at once
_CANDIDATES = 16  # heaviest keys that each rank names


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
        """What they weigh, with the room that a reducer may need to spell the pairs out."""

    def accepts(self, values: Column) -> bool:
        return values.constant and concat([*self._value, values[:1]]).constant

    def add(self, group_ids: GroupIds, values: Column, keys: int) -> None:
        aggregate.count(self._counts.first(keys), group_ids)
        self._value = [values[:1]]
        self.pairs += len(group_ids)
        self.nbytes = self._counts.array.nbytes + self.pairs * (group_ids.itemsize + self._value[0].nbytes)

    def part(self) -> TaggedValues:
        group_ids = np.flatnonzero(self._counts.array)
        return TaggedValues(
            group_ids.astype(np.int32), self._value[0][np.broadcast_to(0, self.pairs)], self._counts.array[group_ids]
        )


class ShuffleWriter:
    """Fill it with `add`, `close` it, read its `statistics` any number of times, and `drain` it.

    A flush turns the pairs so far into runs and starts a new table, so a key may then have several runs.
    """

    def __init__(
        self,
        empty: Runs,
        memory: Memory,
        cache: Cache | None = None,
        combiner: Combiner | None = None,
        tally: bool = True,
        *,
        flush_early: bool = False,
        online: bool = False,
        weigh: bool = False,
    ) -> None:
        """With `tally`, it keeps count of the pairs that each key had before they were combined.

        With `flush_early`, it keeps its table small while keys hardly repeat, and lets most pairs go ungrouped.
        If `online`, it is drained after every flush, so flushed runs are not stored.
        With `weigh`, its statistics have each key's bytes.
        """
        combine, state, _ = combiner or (None, None, ())
        self.empty, self._memory, self._combine, self._online = empty, memory, combine, online
        self.weighs = weigh
        self._may_skip, self._rows_to_skip = state is None, 0
        self._state_bytes = 0 if state is None else state.empty().width or 0
        self._ungrouped: list[Column] = []
        self._ungrouped_bytes = 0
        self._room = memory.online if online else memory.working
        self._tallying = tally and combine is not None
        self.tallied = self._tallying or not combine
        """Whether the sizes before combining are known."""
        self._flush_early = flush_early and self.tallied and cache is None
        self._flushed: list[StoredRuns | Iterator[Runs]] = []
        self._statistics = Store(memory)
        self.runs: Runs | None = empty
        """All the pairs, unless some were flushed."""
        self.digest = b""
        """A digest of the keys and their sizes, unless some were flushed."""
        self.candidates = Store(memory)
        """The keys that were heaviest here."""
        self.pairs = self.pairs_left = self.nbytes = 0
        self.keys_hardly_repeat = False
        """Whether it has flushed for that reason."""
        self._start(cache)

    def _start(self, cache: Cache | None) -> None:
        self._table = CachedKeyTable(self.empty.keys, cache)
        self._parts = [TaggedValues(np.empty(0, np.int32), self.empty.values)]
        self._combined_away, self._repeats = _Counts(), _Repeats()
        self._combined_bytes = self._fresh_bytes = 0
        # The table gets longer to prove its worth as more pairs go by, since keys may repeat at long distances.
        self._next_look = max(_CACHED_KEYS, self.pairs // _RARELY)

    @property
    def has_flushed(self) -> bool:
        """Whether there are flushed runs to drain."""
        return bool(self._flushed)

    def add(self, keys: Column, values: Column) -> None:
        self.pairs += len(keys)
        if self._rows_to_skip > 0 and self._add_ungrouped(keys, values.with_constants()):
            return
        group_ids, values = self._table.intern(keys), values.with_constants().compact()
        if self._combine and self._repeats.accepts(values):
            self._repeats.add(group_ids, values, len(self._table))
        else:
            self._keep(TaggedValues(group_ids, values))
        self._make_room(len(keys))

    def add_grouped(self, grouped: GroupedValues) -> None:
        """Add what `contents` has given of another writer with the same combiner."""
        group_ids = self._table.intern(grouped.keys)
        for part in grouped.parts:
            self.pairs += len(part.values)
            self._keep(part._replace(ids=group_ids[part.ids]))
        self._make_room(len(grouped.keys))

    def contents(self) -> Iterator[GroupedValues]:
        """All the pairs so far, as far as they are combined. This changes nothing."""
        kind = TaggedValues if self._may_skip else States
        for runs in chain.from_iterable(self._flushed):
            yield GroupedValues(runs.keys, [kind(*part) for part in runs.grouped().parts])
        for keys, values in map(fields_of, self._ungrouped):
            yield Runs.of_pairs(keys, values).grouped()
        yield GroupedValues(self._table.keys, [*self._parts, *([self._repeats.part()] if self._repeats.pairs else [])])

    @property
    def content_bytes(self) -> int:
        """About what `contents` takes."""
        return self.nbytes + self._ungrouped_bytes + self._table.nbytes + self._combined_bytes + self._fresh_bytes

    def _make_room(self, keys: int) -> None:
        """Combine or flush if that is due, now that up to so many keys have been added."""
        full = self._held() > self._room
        if full or self._worth_combining():
            self._combine_parts(thorough=full)
        if full and self._held() > _AFTER_COMBINING * self._room:
            self._flush()
        elif self._flush_early and len(self._table) + keys > self._next_look:
            self._flush_if_few_repeated()

    def close(self) -> None:
        self._flush_ungrouped()
        self._combine_parts(thorough=True)
        if self.runs is None:
            self._flush()
        else:
            self.runs, tally, keys = self._finish()
            self._whole = self._counted(self.runs, tally)
            self.digest = keys.digest + digest(Primitive(self.runs.sizes))
            if self.weighs:
                self.digest += digest(fields_of(self._whole)[-1])

    def _worth_combining(self) -> bool:
        """Combining revisits every key, so it waits for several times as many new pairs, and for more while few."""
        few = min(max(_FIRST_COMBINE_BYTES, 32 * self._combined_bytes), _COMBINE_BYTES)
        if self._fresh_bytes > max(few, 2 * self._combined_bytes):
            return True
        return self._repeats.pairs > max(_COMBINE_REPEATS, 4 * len(self._table))

    def _add_ungrouped(self, keys: Column, values: Column) -> bool:
        """Keep each pair as a run of its own, unless a key is frequent. That must be combined, or it is a skew."""
        if kept := not repeats_in_sample(keys, _SAMPLE):
            self._ungrouped.append(Struct(keys, values))
            self._ungrouped_bytes += self._ungrouped[-1].nbytes
        self._rows_to_skip = self._rows_to_skip - len(keys) if kept else 0
        if self._rows_to_skip <= 0 or self._ungrouped_bytes > _UNGROUPED_BYTES:
            self._flush_ungrouped()
        return kept

    def _flush_ungrouped(self) -> None:
        if self._ungrouped:
            keys, values = fields_of(concat(self._ungrouped))
            self._ungrouped, self._ungrouped_bytes, runs = [], 0, Runs.of_pairs(keys, values)
            self._store(runs, runs.sizes)

    def _flush_if_few_repeated(self) -> None:
        self._keep_repeats()
        keys, self._next_look = len(self._table), 2 * self._next_look
        counts = self._tally(count_groups(self._parts, keys))
        if _RARELY * np.count_nonzero(counts > 1) >= keys:
            return
        self.keys_hardly_repeat, nbytes = True, self._table.nbytes
        if self._may_skip and counts.max() < _FREQUENT:
            self._rows_to_skip = _SKIPPED_TABLES * keys
        self._combine_parts(thorough=True)
        self._flush()
        self._table.reserve(self._next_look, nbytes // 2)

    def _keep(self, part: TaggedValues) -> None:
        self._parts.append(part)
        # A state may be many times as wide as its value, as that of a mean of bytes is.
        self._fresh_bytes += max(part.nbytes, len(part.ids) * self._state_bytes // 2)

    def _tally(self, sizes: Ints) -> Ints:
        """The sizes that the keys would have without combining."""
        return sizes + self._combined_away.first(len(sizes)) if self._tallying else sizes

    def _held(self) -> int:
        pairs = self._combined_bytes + self._fresh_bytes + self._repeats.nbytes
        return self._table.nbytes + pairs + self._combined_away.array.nbytes

    def _keep_repeats(self) -> None:
        if self._repeats.pairs:
            self._keep(self._repeats.part())
            self._repeats = _Repeats()

    def _combine_parts(self, thorough: bool) -> None:
        self._keep_repeats()
        if self._combine and (keys := len(self._table)):
            grouped = GroupedValues(self._table.keys, self._parts)
            self._parts = self._combine(grouped, thorough)
            if self._tallying:
                self._combined_away.first(keys)[:] += grouped.sizes - count_groups(self._parts, keys)
            self._combined_bytes = sum(part.nbytes for part in self._parts)
            self._fresh_bytes = 0

    def _finish(self) -> tuple[Runs, Ints, DistinctKeys]:
        """End the table. Gives its runs, their sizes before combining and their keys."""
        distinct = self._table.finish()
        grouped = GroupedValues(distinct.keys, self._parts, distinct.hashes)
        tally = self._tally(grouped.sizes)
        self._start(None)
        return grouped.runs(), tally, distinct

    def _counted(self, runs: Runs, tally: Ints) -> Column:
        """Add finished runs to the totals, and give their statistics."""
        self.nbytes += footprint(runs)
        self.pairs_left += len(runs.values)
        weights = [run_bytes(runs)] if self.weighs else []
        if self.tallied:
            self.candidates.extend(runs.keys[aggregate.largest(weights[0] if weights else tally, _CANDIDATES)])
        return Struct(*map(Primitive, [runs.hashes, runs.sizes, tally, *weights]))

    def _flush(self) -> None:
        self._store(*self._finish()[:2])

    def _store(self, runs: Runs, tally: Ints) -> None:
        self.runs = None
        self._statistics.append(self._counted(runs, tally).with_constants())
        if self._online:
            self._flushed.append(runs.pieces(self._memory.round))
            return
        last = self._flushed[-1] if self._flushed else None
        if not isinstance(last, StoredRuns) or last.nbytes > self._memory.budget:
            self._flushed.append(last := StoredRuns(self._memory))  # Each frees its scratch space only as a whole.
        for piece in runs.pieces(self._memory.round):
            last.append(piece)

    def drain(self) -> Iterator[Runs]:
        """The pairs, a round at a time. Flushed ones give up their space as they go, for those that arrive."""
        if self.runs is not None:
            yield from self.runs.pieces(self._memory.round)
        while self._flushed:
            flushed = self._flushed.pop(0)
            yield from flushed.drain() if isinstance(flushed, StoredRuns) else flushed

    def statistics(self) -> Iterator[tuple[Hashes, Ints, Ints, Ints | None]]:
        """Each key's hash, size, size before combining, and bytes. After a flush, a key may come more than once."""
        for column in self._statistics if self.runs is None else [self._whole]:
            hashes, sizes, tally, *weights = map(array_of, fields_of(column))
            yield hashes, sizes, tally, weights[0] if weights else None


def footprint(runs: Runs) -> int:
    """About the memory that it takes to group these pairs again: a slot for each key and a group id for each value."""
    return runs.keys.nbytes + SLOT_BYTES * len(runs) + runs.values.nbytes + 4 * len(runs.values)


def key_footprints(runs: Runs) -> Ints:
    """Each key's part of `footprint`."""
    return runs.key_bytes() + (SLOT_BYTES + 4 * (1 if runs.single else runs.sizes))
