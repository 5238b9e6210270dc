"""A join in which the left side stays where it is.

A small right side is broadcast. A larger one must have unique keys. It is spread by hash, and each rank fetches the
values for its left keys.
All that follows from the keys alone is recorded, so that when the same keys come again only values move.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from mapred.balance import BALANCERS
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
from mapred.operators.lookup_result import LookupJoin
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
_MOST_UNEVEN = (
    1.25  # If repeated right keys give a rank more than this times the mean of rows, a shuffle must even them.
)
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
        self.repeats = False
        """Whether a key is known to come twice."""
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
        self.keys.reverse()
        while self.keys:
            yield Struct(self.keys.pop().load(), self.values.popleft().load())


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


class RightRuns(NamedTuple):
    """For broadcast keys that repeat: the rows in order of key, and how many each key has.

    A last run stands for no match. It is the filler, or empty.
    """

    order: GroupIds
    sizes: Ints


@dataclass
class Recording:
    """All that it takes to join other values under the same keys."""

    strategy: Strategy
    spreads: list[Spread]
    runs: RightRuns | None = None
    segments: list[Segment] = field(default_factory=list)
    unmatched: tuple[GroupIds, Column] | None = None
    """For an outer join, the right rows that this rank gives as unmatched, and their encoded keys."""
    nbytes: int = 0


def may_broadcast_repeats(shuffle: Shuffle) -> bool:
    """Whether a right side with repeated keys may be broadcast. A job that tries or compares planners wants a plan."""
    return BALANCERS[shuffle.balancer].planner == "auto" and not shuffle.job.settings.dry_run


def look_up(shuffle: Shuffle, matcher: Matcher, lefts: Store, rights: RightSide, unmatched: Store) -> LookupJoin | None:
    """Collective: the join, or None if it needs a shuffle.

    If it succeeds, it uses up `rights`, and adds to `unmatched` the right pairs that an outer join keeps.
    """
    return _Lookup(shuffle, matcher, lefts, rights).run(unmatched)


class _Lookup:
    def __init__(self, shuffle: Shuffle, matcher: Matcher, lefts: Store, rights: RightSide) -> None:
        self._shuffle, self._job, self._step, self._comm = shuffle, shuffle.job, shuffle.step, shuffle.job.comm
        self._matcher, self._lefts, self._rights = matcher, lefts, rights
        self._result, self._homes = LookupJoin(self._job.memory, matcher, lefts), hash_plan(self._comm.size)
        self._table = KeyTable(shuffle.keys.empty())
        """The right keys that this rank answers for. A key's id is the row of its value, or the number of its run."""
        self._product = 0
        """The rows that this rank's left pairs make with runs."""

    def run(self, unmatched: Store) -> LookupJoin | None:
        job, step, comm, kind = self._job, self._step, self._comm, self._matcher.kind
        mine = self._rights.rows
        with step.phase("group"):
            name = self._digest()
        with job.sending(step, "exchange"):
            long = self._rights.longest_value * _CACHED_KEYS > job.memory.working
            known_here = mine, self._rights.footprint, self._lefts.rows, long, self._rights.repeats, not name
            sums = comm.iallreduce(np.array(known_here))
            entry, known = job.cache.look_up(comm, ("lookup", kind, self._shuffle.keys.datatype.name), name)
            right_rows, right_bytes, left_rows, any_long, repeats, unnamed = sums().tolist()
            strategy = self._strategy(right_rows, right_bytes, left_rows, any_long)
            if repeats and not (strategy.broadcast and right_rows * comm.size <= left_rows):
                return None
            reusing = known is not None and not unnamed and known.strategy == strategy
            recording: Recording | None = known if reusing else self._place_keys(strategy)
            if recording is None:
                return None
            values = self._placed_values(recording)
            if strategy.broadcast or not kind.right_values:
                self._result.add_rights(values.load())
            for segment in recording.segments if reusing else self._segments(recording, keep=not unnamed):
                self._add(segment, values)
            if recording.runs is not None:
                if not (reusing or self._is_even()):
                    return None
                self._result.set_runs(recording.runs.sizes)
        step.balancer, step.plan_reused = "lookup", reusing
        step.mine["mapped"] += mine + self._lefts.rows
        step.mine["pairs"] += values.rows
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
        """Collective: fill the table, unless it would not fit or a key is there twice that must not be."""
        comm, empty, recording = self._comm, self._shuffle.keys.empty(), Recording(strategy, [])
        kind = self._matcher.kind
        if strategy.broadcast:
            everyones = allgathered(comm, concat([empty, *self._right_keys()]))
            self._table.reserve(count := len(everyones))
            group_ids = self._admit(everyones)
            if kind.right_values and len(self._table) < count and may_broadcast_repeats(self._shuffle):
                rows, sizes = counting_sort(group_ids, len(self._table))
                recording.runs = RightRuns(rows.astype(np.int32), np.append(sizes, int(kind.unmatched_left)))
                recording.nbytes += sum(each.nbytes for each in recording.runs)
                return recording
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
        return None if kind.right_values and comm.any(len(self._table) < count) else recording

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

    def _admit(self, keys: Column) -> GroupIds:
        with self._step.phase("group"):
            return self._table.intern(keys)

    def _placed_values(self, recording: Recording) -> PackedColumn:
        """Collective: the value of each key in the table."""
        empty, values = self._matcher.right.given.empty(), self._rights.values
        if recording.runs is not None:  # The right side must stay whole, as it may yet be shuffled.
            everyones = allgathered(self._comm, concat([empty, *(each.load() for each in values)]))
            return PackedColumn.of(take(everyones, recording.runs.order))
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
        return PackedColumn.joined(list(map(PackedColumn.of, chain([empty], arrived))))

    def _segments(self, recording: Recording, keep: bool) -> Iterator[Segment]:
        """Collective: match the left keys. With `keep`, record that for as long as the cache has room."""
        asked = np.zeros(len(self._table) + 1, np.bool_)  # The last is for -1.
        strategy, runs = recording.strategy, recording.runs
        for segment in self._probed(runs, asked) if strategy.broadcast else self._asked(strategy, asked):
            recording.nbytes += segment.nbytes
            if keep and recording.nbytes <= self._job.cache.budget:
                recording.segments.append(segment)
            yield segment
        if self._matcher.kind.unmatched_right:
            if strategy.broadcast:  # Every rank has every key, and answers for a share of them.
                asked = self._comm.allreduce(asked.view(np.uint8), "BOR").view(np.bool_)
            alone = np.flatnonzero(~asked[:-1] if runs is None else np.repeat(~asked[:-1], runs.sizes[:-1]))
            rows = (alone[self._comm.rank :: self._comm.size] if strategy.broadcast else alone).astype(np.int32)
            group_ids = rows if runs is None else np.searchsorted(runs.sizes.cumsum(), rows, "right")
            recording.unmatched = rows, self._table.keys[group_ids].compact()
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

    def _probed(self, runs: RightRuns | None, asked: Bools) -> Iterator[Segment]:
        for keys in self._left_keys():
            found, count = self._find(keys, asked), len(self._table)
            if runs is None:
                yield Segment([self._matcher.matches(found, count)], None)
            else:
                yield Segment([matches := np.where(found < 0, np.int32(count), found)], None)
                self._product += int(runs.sizes.take(matches).sum())

    def _is_even(self) -> bool:
        """Collective: whether the ranks have about as many rows each to read and to make."""
        rows = np.array([self._lefts.rows + self._product])
        total = self._comm.iallreduce(rows)
        return not self._comm.any(bool(rows[0] * self._comm.size > _MOST_UNEVEN * total()[0]))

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
