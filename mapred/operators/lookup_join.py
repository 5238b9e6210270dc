"""A join against unique right keys, in which the left side stays where it is.

A small right side is broadcast. A larger one is spread by hash, and each rank fetches the values for its left keys.
All that follows from the keys alone is recorded, so that when the same keys come again only values move.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from mapred.columns.column import (
    Bools,
    Column,
    Ints,
    Primitive,
    Struct,
    array_of,
    concat,
    fields_of,
    offsets_of,
    slices_by_size,
)
from mapred.columns.group_ids import SLOT_BYTES, GroupIds, KeyTable, counting_sort, take
from mapred.columns.keys import hashes_of
from mapred.columns.packed import PackedColumn
from mapred.execution.shuffle import Shuffle
from mapred.operators.lookup_requests import Request, Requests
from mapred.operators.matching import Matcher
from mapred.shuffle.cache import digest
from mapred.shuffle.exchange import Pattern, allgathered, exchange_all
from mapred.shuffle.plan import hash_plan
from mapred.shuffle.transfer import alltoall
from mapred.storage.store import Store

_ALWAYS_BROADCAST = 4 << 20  # Copying so many bytes to every rank takes no longer than the rounds of a fetch.
_ALWAYS_RECORDED = 8 << 20  # A larger left side is recorded only in a step that is likely to run again.
_LARGEST_BROADCAST = 1 << 30  # MPI's messages must stay under 2 GiB.
_CACHED_KEYS = 5 << 15  # A table of so many stays in the processor's cache.
_MOST_RANKS_ASKING_TWICE = 64  # A key that escapes a sample is too rare for so many ranks to swamp its owner.
_ROUND_PARTS = 4  # Right rows travel in parts of a round, which are small enough to reuse each other's memory.


class RightSide:
    """This rank's right pairs as they came, in memory."""

    def __init__(self) -> None:
        self.keys: list[PackedColumn] = []
        self.values: deque[PackedColumn] = deque()
        self.sizes: list[int] = []
        """The bytes of each column of pairs."""
        self.rows = 0
        self.longest_value = 0
        self.footprint = 0
        """About the memory that it takes to look them up by key."""

    def append(self, pairs: Column) -> None:
        keys, values = map(PackedColumn.of, halves := fields_of(pairs))
        self.longest_value = max(self.longest_value, halves[1].width or int(halves[1].row_bytes().max()))
        self.keys.append(keys)
        self.values.append(values)
        self.sizes.append(keys.nbytes + values.nbytes)
        self.rows += len(pairs)
        self.footprint += _footprint(self.sizes[-1], len(pairs))

    def drain(self) -> Iterator[Column]:
        """The pairs for the last time, giving back memory on the way."""
        while self.keys:
            yield Struct(self.keys.pop().load(), self.values.pop().load())


def _footprint(nbytes: int, rows: int) -> int:
    """Keys are copied into a table, and values into one column."""
    return 2 * nbytes + SLOT_BYTES * rows


class Strategy(NamedTuple):
    broadcast: bool
    most_keys: int
    """The left keys whose values are fetched at once."""
    may_repeat: bool
    """Whether a rank may ask for a key twice at once, rather than find its distinct keys."""


class Spread(NamedTuple):
    """One exchange of right rows: those of so many columns, in order of the rank that they hash to."""

    columns: int
    order: GroupIds
    counts: Pattern


class Fetch(NamedTuple):
    """One exchange of right values: the rows here that are asked for, in order of the rank that asks."""

    rows: GroupIds
    counts: Pattern


class Segment(NamedTuple):
    """Consecutive left columns, and the row of each left pair's right value among those that they are given."""

    matches: Sequence[GroupIds]
    fetch: Fetch | None
    """None after a broadcast, when they are given all the right values."""

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in self.matches) + sum(each.nbytes for each in self.fetch or ())


@dataclass
class Recording:
    """All that it takes to join other values under the same keys."""

    strategy: Strategy
    spreads: list[Spread]
    segments: list[Segment] = field(default_factory=list)
    unmatched: tuple[GroupIds, Column] | None = None
    """For an outer join, the right rows that this rank gives as unmatched, and their encoded keys."""
    nbytes: int = 0


class LookupJoin:
    """The left side, and the right values that it needs. They are put side by side whenever the result is read."""

    def __init__(self, shuffle: Shuffle, matcher: Matcher, lefts: Store) -> None:
        self._matcher, self._lefts, self.nbytes = matcher, lefts, lefts.nbytes
        self._matches, self._rights = Store(shuffle.job.memory), Store(shuffle.job.memory)
        self._sources: list[int] = []
        """For each left column, which of `_rights` its matches are rows of."""

    def add_rights(self, values: Column) -> None:
        self._rights.append(self._matcher.with_filler(values))

    def add_matches(self, matches: GroupIds) -> None:
        """Those of the next left column, among the right values that were added last."""
        self._matches.append(Primitive(matches))
        self._sources.append(len(self._rights) - 1)

    def __iter__(self) -> Iterator[Column]:
        loaded, rights = -1, self._matcher.filler
        for pairs, matches, source in zip(self._lefts, self._matches, self._sources, strict=True):
            if source != loaded:
                loaded, rights = source, self._rights[source]
            keys, lefts = fields_of(pairs)
            yield from self._matcher.joined(keys, lefts, array_of(matches), rights, None)


def look_up(shuffle: Shuffle, matcher: Matcher, lefts: Store, rights: RightSide, unmatched: Store) -> LookupJoin | None:
    """Collective: the join, or None unless the right keys are unique and fit in the ranks' memory.

    If it succeeds, it empties `rights`, and adds to `unmatched` the right pairs that an outer join keeps.
    """
    return _Lookup(shuffle, matcher, lefts, rights).run(unmatched)


class _Lookup:
    def __init__(self, shuffle: Shuffle, matcher: Matcher, lefts: Store, rights: RightSide) -> None:
        self._shuffle, self._job, self._step, self._comm = shuffle, shuffle.job, shuffle.step, shuffle.job.comm
        self._matcher, self._lefts, self._rights = matcher, lefts, rights
        self._result, self._homes = LookupJoin(shuffle, matcher, lefts), hash_plan(self._comm.size)
        self._table = KeyTable(shuffle.keys.empty())
        """The right keys that this rank answers for. A key's id is the row of its value."""

    def run(self, unmatched: Store) -> LookupJoin | None:
        job, step, comm, kind = self._job, self._step, self._comm, self._matcher.kind
        mine = self._rights.rows
        with step.phase("group"):
            name = self._digest()
        with job.sending(step, "exchange"):
            long = self._rights.longest_value * _CACHED_KEYS > job.memory.working
            sums = comm.iallreduce(np.array([mine, self._rights.footprint, self._lefts.rows, long, not name]))
            entry, known = job.cache.look_up(comm, ("lookup", kind, self._shuffle.keys.datatype.name), name)
            right_rows, right_bytes, left_rows, any_long, unnamed = sums().tolist()
            strategy = self._strategy(right_rows, right_bytes, left_rows, any_long)
            reusing = known is not None and not unnamed and known.strategy == strategy
            recording: Recording | None = known if reusing else self._place_keys(strategy)
            if recording is None:
                return None
            values = self._placed_values(recording)
            if strategy.broadcast or not kind.right_values:
                self._result.add_rights(values.load())
            for segment in recording.segments if reusing else self._segments(recording, keep=not unnamed):
                self._add(segment, values)
        step.balancer, step.plan_reused = "lookup", reusing
        step.mine["mapped"] += mine + self._lefts.rows
        if recording.unmatched is not None:
            rows, keys = recording.unmatched
            keys = self._matcher.key(self._shuffle.keys.decode(keys))
            for column in self._matcher.unmatched(1, keys, values.take(rows)):
                unmatched.append(column)
        if not (reusing or unnamed):
            job.cache.put(entry, recording, recording.nbytes)
        return self._result

    def _digest(self) -> bytes:
        """A digest of the keys of both sides here, or nothing if a recording would not be worth it."""
        lefts, job = self._lefts, self._job
        if 4 * lefts.rows > job.cache.budget or (lefts.nbytes > _ALWAYS_RECORDED and not job.cache_for(self._step)):
            return b""
        sides = (fields_of(pairs)[0] for pairs in lefts), (keys.load() for keys in self._rights.keys)
        return b"|".join(b"".join(map(digest, side)) for side in sides)

    def _strategy(self, right_rows: int, right_bytes: int, left_rows: int, any_long: bool) -> Strategy:
        """A broadcast has every rank build a table of all right keys, which its left rows must repay."""
        room = self._job.memory.working
        repaid = right_bytes <= _ALWAYS_BROADCAST or right_rows * self._comm.size <= left_rows
        if repaid and right_bytes <= min(room, _LARGEST_BROADCAST):
            return Strategy(True, 0, False)
        fitting = max(1, room * right_rows // right_bytes)
        fitting = 1 << fitting.bit_length() - 1  # Rounded, so that values of slightly other sizes can reuse the plan.
        if self._job.iterating:  # With rounds to come, fetching fewer values twice is worth a slower table.
            return Strategy(False, fitting, False)
        # The copies of a long value might not fit in memory.
        return Strategy(False, min(fitting, _CACHED_KEYS), not any_long and self._comm.size <= _MOST_RANKS_ASKING_TWICE)

    def _place_keys(self, strategy: Strategy) -> Recording | None:
        """Collective: fill the table, unless it would not fit or a key is there twice."""
        comm, empty, recording = self._comm, self._shuffle.keys.empty(), Recording(strategy, [])
        if strategy.broadcast:
            everyones = allgathered(comm, concat([empty, *self._right_keys()]))
            self._table.reserve(count := len(everyones))
            self._admit(everyones)
        else:
            spreads, loads = self._spreads()
            counts, sizes, key_bytes = comm.allreduce(loads)
            if _footprint(int(sizes.max()), int(counts.max())) > self._job.memory.lookup:
                return None
            self._table.reserve(count := int(counts[comm.rank]), int(key_bytes[comm.rank]))
            pending = self._right_keys()
            for columns, order, counts in comm.lockstep(spreads, (0, *self._by_owner(empty))):
                self._admit(self._exchanged(take(concat([empty, *islice(pending, columns)]), order), counts))
                recording.spreads.append(Spread(columns, order, pattern := Pattern(counts)))
                recording.nbytes += order.nbytes + pattern.nbytes
        return None if self._matcher.kind.right_values and comm.any(len(self._table) < count) else recording

    def _right_keys(self) -> Iterator[Column]:
        return (self._shuffle.keys.encode(keys.load()) for keys in self._rights.keys)

    def _by_owner(self, keys: Column) -> tuple[GroupIds, Ints]:
        """The order of encoded keys by the rank that they hash to, and the number for each rank."""
        order, counts = counting_sort(self._homes.owners_of(hashes_of(keys)), self._comm.size)
        return order.astype(np.int32), counts

    def _spreads(self) -> tuple[list[tuple[int, GroupIds, Ints]], Ints]:
        """The fields of each Spread. Also the rows for each rank, and about their bytes and those of their keys."""
        sizes, pending = np.array(self._rights.sizes, np.int64), self._right_keys()
        spreads, loads = [], np.zeros((3, self._comm.size))
        for some in slices_by_size(sizes, self._job.memory.round // _ROUND_PARTS):
            keys = concat(columns := list(islice(pending, some.stop - some.start)))
            order, counts = self._by_owner(keys)
            spreads.append((len(columns), order, counts))
            loads += np.outer([len(keys), sizes[some].sum(), keys.nbytes], counts / len(keys))
        return spreads, loads.round().astype(np.int64)

    def _admit(self, keys: Column) -> None:
        with self._step.phase("group"):
            self._table.intern(keys)

    def _placed_values(self, recording: Recording) -> PackedColumn:
        """Collective: the value of each key in the table."""
        empty, values = self._matcher.right.given.empty(), self._rights.values
        self._rights.keys.clear()

        def mine(columns: int) -> Column:
            return concat([empty, *(values.popleft().load() for _ in range(columns))])

        arrived: Iterable[Column]
        if not self._matcher.kind.right_values:
            arrived = []
        elif recording.strategy.broadcast:
            arrived = [allgathered(self._comm, mine(len(values)))]
        else:
            arrived = (self._exchanged(take(mine(size), order), counts) for size, order, counts in recording.spreads)
        placed = PackedColumn.joined(list(map(PackedColumn.of, chain([empty], arrived))))
        self._step.mine["pairs"] += placed.rows
        return placed

    def _segments(self, recording: Recording, keep: bool) -> Iterator[Segment]:
        """Collective: match the left keys. With `keep`, record that for as long as the cache has room."""
        asked = np.zeros(len(self._table) + 1, np.bool_)  # The last is for -1.
        for segment in self._probed(asked) if recording.strategy.broadcast else self._asked(recording.strategy, asked):
            recording.nbytes += segment.nbytes
            if keep and recording.nbytes <= self._job.cache.budget:
                recording.segments.append(segment)
            yield segment
        if self._matcher.kind.unmatched_right:
            if recording.strategy.broadcast:  # Every rank has every key, and answers for a share of them.
                asked = self._comm.allreduce(asked.view(np.uint8), "BOR").view(np.bool_)
            rows = np.flatnonzero(~asked[:-1]).astype(np.int32)
            rows = rows[self._comm.rank :: self._comm.size].copy() if recording.strategy.broadcast else rows
            recording.unmatched = rows, self._table.keys[rows].compact()
            recording.nbytes += rows.nbytes + recording.unmatched[1].nbytes

    def _left_keys(self) -> Iterator[Column]:
        for pairs in self._lefts:
            self._comm.poll()
            yield self._shuffle.keys.encode(fields_of(pairs)[0])

    def _find(self, keys: Column, asked: Bools) -> GroupIds:
        with self._step.phase("group"):
            rows = self._table.intern(keys, adding=False)
            if self._matcher.kind.unmatched_right:
                asked[rows] = True
        return rows

    def _probed(self, asked: Bools) -> Iterator[Segment]:
        for keys in self._left_keys():
            yield Segment([self._matcher.matches(self._find(keys, asked), len(self._table))], None)

    def _asked(self, strategy: Strategy, asked: Bools) -> Iterator[Segment]:
        """Collective: ask the rank that each left key hashes to whether it has the key."""
        comm, nothing = self._comm, Request(self._shuffle.keys.empty(), [])
        requests = Requests(self._step, strategy.most_keys, self._job.memory.lookup_keys, strategy.may_repeat)
        for request in comm.lockstep(requests.of(self._left_keys()), nothing):
            order, counts = self._by_owner(keys := request.keys)
            rows = self._find(self._exchanged(take(keys, order), counts), asked)
            askers, found = alltoall(comm, counts[:, None])[:, 0], rows >= 0
            answered = order[array_of(exchange_all(comm, Primitive(found), askers, self._job.memory.round))]
            arrivals = np.full(len(keys), -1, np.int32)
            arrivals[answered] = np.arange(len(answered), dtype=np.int32)
            matches = self._matcher.matches(arrivals, len(answered))
            fetch = Fetch(rows[found], Pattern(np.diff(offsets_of(found)[offsets_of(askers)])))
            yield Segment(request.by_column(matches), fetch)

    def _add(self, segment: Segment, values: PackedColumn) -> None:
        """Collective, unless the values were broadcast."""
        if segment.fetch is not None and self._matcher.kind.right_values:
            fetched = self._exchanged(values.take(segment.fetch.rows), segment.fetch.counts)
            self._step.mine["pairs"] += len(fetched)
            self._result.add_rights(fetched)
        for matches in segment.matches:
            self._result.add_matches(matches)

    def _exchanged(self, column: Column, counts: Ints | Pattern) -> Column:
        return exchange_all(self._comm, column, counts, self._job.memory.round)
