"""A join against unique right keys, in which the left side stays where it is.

A small right side is broadcast. A larger one is spread by hash, and each rank fetches the values for its left keys.
All that follows from the keys alone is recorded, so that when the same keys come again only values move.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mapred.columns.column import Bools, Column, Ints, Primitive, array_of, concat, fields_of, offsets_of
from mapred.columns.group_ids import GroupIds, KeyTable, counting_sort, take
from mapred.columns.keys import hashes_of
from mapred.execution.shuffle import Shuffle
from mapred.operators.matching import Matcher
from mapred.shuffle.cache import digest
from mapred.shuffle.exchange import Pattern, allgathered, exchange_all
from mapred.shuffle.plan import hash_plan
from mapred.shuffle.transfer import alltoall
from mapred.storage.store import Store

_SLOT_BYTES = 48  # what a key table takes for a key, beside the key itself
_ALWAYS_BROADCAST = 4 << 20  # Copying so many bytes to every rank takes no longer than the rounds of a fetch.
_LARGEST_BROADCAST = 1 << 30  # MPI's messages must stay under 2 GiB.
_CACHED_KEYS = 1 << 17  # A table of so many stays in the processor's cache.


def footprint(pairs: Column) -> int:
    """About the memory that it takes to look these pairs up by key."""
    return pairs.nbytes + _SLOT_BYTES * len(pairs)


class Strategy(NamedTuple):
    broadcast: bool
    most_keys: int
    """The distinct left keys whose values are fetched at once."""


class Spread(NamedTuple):
    """One exchange of right rows: those of some columns, in order of the rank that they hash to."""

    columns: slice
    order: Ints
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
    unmatched: tuple[Ints, Column] | None = None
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


def look_up(
    shuffle: Shuffle, matcher: Matcher, lefts: Store, rights: list[Column], unmatched: Store
) -> LookupJoin | None:
    """Collective: the join, or None unless the right keys are unique and fit in the ranks' memory.

    If it succeeds, it empties `rights`, and adds to `unmatched` the right pairs that an outer join keeps.
    """
    return _Lookup(shuffle, matcher, lefts, rights).run(unmatched)


class _Lookup:
    def __init__(self, shuffle: Shuffle, matcher: Matcher, lefts: Store, rights: list[Column]) -> None:
        self._shuffle, self._job, self._step, self._comm = shuffle, shuffle.job, shuffle.step, shuffle.job.comm
        self._matcher, self._lefts, self._rights = matcher, lefts, rights
        self._result = LookupJoin(shuffle, matcher, lefts)
        self._table = KeyTable(shuffle.keys.empty())
        """The right keys that this rank answers for. A key's id is the row of its value."""

    def run(self, unmatched: Store) -> LookupJoin | None:
        job, step, comm, kind = self._job, self._step, self._comm, self._matcher.kind
        mine = sum(map(len, self._rights))
        with step.phase("group"):
            name = self._digest()
        with job.sending(step, "exchange"):
            sums = comm.iallreduce(np.array([mine, sum(map(footprint, self._rights)), self._lefts.rows, not name]))
            entry, known = job.cache.look_up(comm, ("lookup", kind, self._shuffle.keys.datatype.name), name)
            right_rows, right_bytes, left_rows, unnamed = sums().tolist()
            strategy = self._strategy(right_rows, right_bytes, left_rows)
            reusing = known is not None and not unnamed and known.strategy == strategy
            recording: Recording | None = known if reusing else self._place_keys(strategy)
            if recording is None:
                return None
            values = self._placed_values(recording)
            if strategy.broadcast:
                self._result.add_rights(values)
            for segment in recording.segments if reusing else self._segments(recording):
                self._add(segment, values)
        step.balancer, step.plan_reused = "lookup", reusing
        step.mine["mapped"] += mine + self._lefts.rows
        if recording.unmatched is not None:
            rows, keys = recording.unmatched
            for column in self._matcher.unmatched(1, self._matcher.key(self._shuffle.keys.decode(keys)), values[rows]):
                unmatched.append(column)
        if not (reusing or unnamed):
            job.cache.put(entry, recording, recording.nbytes)
        return self._result

    def _digest(self) -> bytes:
        """A digest of the keys of both sides here, or nothing if a recording would not be worth it."""
        lefts, job = self._lefts, self._job
        if 4 * lefts.rows > job.cache.budget or (lefts.spilled and not job.iterating):
            return b""
        return b"|".join(b"".join(digest(fields_of(pairs)[0]) for pairs in side) for side in (lefts, self._rights))

    def _strategy(self, right_rows: int, right_bytes: int, left_rows: int) -> Strategy:
        """A broadcast has every rank build a table of all right keys, which its left rows must repay."""
        room = self._job.memory.working
        repaid = right_bytes <= _ALWAYS_BROADCAST or right_rows * self._comm.size <= left_rows
        if repaid and right_bytes <= min(room, _LARGEST_BROADCAST):
            return Strategy(True, 0)
        fitting = max(1, room * right_rows // right_bytes)
        fitting = 1 << fitting.bit_length() - 1  # Rounded, so that values of slightly other sizes can reuse the plan.
        # Larger segments fetch fewer values twice, which is worth a slower table only if there are rounds to come.
        return Strategy(False, fitting if self._job.iterating else min(fitting, _CACHED_KEYS))

    def _place_keys(self, strategy: Strategy) -> Recording | None:
        """Collective: fill the table, unless it would not fit or a key is there twice."""
        comm, empty, recording = self._comm, self._shuffle.keys.empty(), Recording(strategy, [])
        with self._step.phase("group"):
            keys = [self._shuffle.keys.encode(fields_of(pairs)[0]) for pairs in self._rights]
        if strategy.broadcast:
            arrived = self._admit(allgathered(comm, concat([empty, *keys])), reserve=True)
        else:
            with self._step.phase("group"):
                owners = [hash_plan(comm.size).owners_of(hashes_of(each)) for each in keys]
                loads = np.zeros((2, comm.size), np.int64)
                for pairs, targets in zip(self._rights, owners, strict=True):
                    loads += _loads(pairs, targets, comm.size)
            counts, sizes = comm.allreduce(loads)
            if (sizes + _SLOT_BYTES * counts).max() > self._job.memory.working:
                return None
            self._table.reserve(int(counts[comm.rank]), 0)
            arrived = 0
            for columns in comm.lockstep(list(self._rounds()), slice(0, 0)):
                order, counts = counting_sort(np.concatenate([np.empty(0, np.int32), *owners[columns]]), comm.size)
                recording.spreads.append(Spread(columns, order, Pattern(counts)))
                recording.nbytes += order.nbytes
                arrived += self._admit(self._exchanged(concat([empty, *keys[columns]])[order], counts))
        return None if self._matcher.kind.right_values and comm.any(len(self._table) < arrived) else recording

    def _admit(self, keys: Column, reserve: bool = False) -> int:
        with self._step.phase("group"):
            if reserve:
                self._table.reserve(len(keys), 0)
            self._table.intern(keys)
        return len(keys)

    def _rounds(self) -> Iterator[slice]:
        """The right columns, as many at a time as make a round."""
        start = nbytes = 0
        for stop, pairs in enumerate(self._rights, 1):
            nbytes += pairs.nbytes
            if nbytes >= self._job.memory.round or stop == len(self._rights):
                yield slice(start, stop)
                start, nbytes = stop, 0

    def _placed_values(self, recording: Recording) -> Column:
        """Collective: the value of each key in the table."""
        empty = self._matcher.right.given.empty()
        values = [fields_of(pairs)[1] for pairs in self._rights]
        self._rights.clear()
        if not self._matcher.kind.right_values:
            return empty
        if recording.strategy.broadcast:
            placed = allgathered(self._comm, concat([empty, *values]))
            self._step.mine["pairs"] += len(placed)
            return placed
        arrived = []
        for columns, order, counts in recording.spreads:
            arrived.append(self._exchanged(concat([empty, *values[columns]])[order], counts))
            values[columns] = [empty] * len(values[columns])
        return concat([empty, *arrived])

    def _segments(self, recording: Recording) -> Iterator[Segment]:
        """Collective: match the left keys, and record that for as long as the cache has room."""
        asked = np.zeros(len(self._table) + 1, np.bool_)  # The last is for -1.
        for segment in self._probed(asked) if recording.strategy.broadcast else self._asked(recording.strategy, asked):
            recording.nbytes += segment.nbytes
            if recording.nbytes <= self._job.cache.budget:
                recording.segments.append(segment)
            yield segment
        if self._matcher.kind.unmatched_right:
            if recording.strategy.broadcast:  # Every rank has every key, and answers for a share of them.
                asked = self._comm.allreduce(asked.view(np.uint8), "BOR").view(np.bool_)
            rows = np.flatnonzero(~asked[:-1])
            rows = rows[self._comm.rank :: self._comm.size] if recording.strategy.broadcast else rows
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
        """Collective: ask the rank that each distinct left key hashes to whether it has the key."""
        comm = self._comm
        for keys, group_ids in comm.lockstep(self._distinct_keys(strategy), (self._shuffle.keys.empty(), [])):
            order, counts = counting_sort(hash_plan(comm.size).owners_of(hashes_of(keys)), comm.size)
            rows = self._find(self._exchanged(keys[order], counts), asked)
            askers, found = alltoall(comm, counts[:, None])[:, 0], rows >= 0
            answered = order[array_of(exchange_all(comm, Primitive(found), askers, self._job.memory.round))]
            arrivals = np.full(len(keys), -1, np.int32)
            arrivals[answered] = np.arange(len(answered), dtype=np.int32)
            matches = self._matcher.matches(arrivals, len(answered))
            fetch = Fetch(rows[found], Pattern(np.diff(offsets_of(found)[offsets_of(askers)])))
            yield Segment([matches.take(each) for each in group_ids], fetch)

    def _distinct_keys(self, strategy: Strategy) -> Iterator[tuple[Column, list[GroupIds]]]:
        """The distinct keys of each segment, and the group ids in each of its columns."""
        empty, room = self._shuffle.keys.empty(), self._job.memory.lookup_keys
        table, group_ids, rows = KeyTable(empty), list[GroupIds](), 0
        for keys in self._left_keys():
            with self._step.phase("group"):
                group_ids.append(table.intern(keys))
            rows += len(keys)
            if len(table) >= strategy.most_keys or table.nbytes + 4 * rows > room:
                yield table.keys, group_ids
                table, group_ids, rows = KeyTable(empty), [], 0
        if group_ids:
            yield table.keys, group_ids

    def _add(self, segment: Segment, values: Column) -> None:
        """Collective, unless the values were broadcast."""
        if segment.fetch is not None:
            if self._matcher.kind.right_values:
                values = self._exchanged(take(values, segment.fetch.rows), segment.fetch.counts)
                self._step.mine["pairs"] += len(values)
            self._result.add_rights(values)
        for matches in segment.matches:
            self._result.add_matches(matches)

    def _exchanged(self, column: Column, counts: Ints | Pattern) -> Column:
        return exchange_all(self._comm, column, counts, self._job.memory.round)


def _loads(pairs: Column, targets: GroupIds, ranks: int) -> Ints:
    """The rows and the bytes that each rank is to get."""
    counts = np.bincount(targets, minlength=ranks)
    sizes = counts * pairs.width if pairs.width else np.bincount(targets, pairs.row_bytes(), ranks).astype(np.int64)
    return np.stack([counts, sizes])
