"""A join against unique keys: the left side stays where it is, and fetches one right value for each distinct key."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from mapred.balance.workload import Workload
from mapred.columns.column import BATCH_BYTES, Column, Ints, Primitive, Struct, array_of, concat, fields_of, offsets_of
from mapred.columns.group_ids import GroupIds, KeyTable, counting_sort, take
from mapred.columns.grouping import Runs
from mapred.execution.pipeline import Pipeline
from mapred.execution.shuffle import Shuffle
from mapred.shuffle.cache import CachedKeyTable, DistinctKeys, joint_digest
from mapred.shuffle.exchange import exchange_all
from mapred.shuffle.plan import hash_plan
from mapred.shuffle.writer import ShuffleWriter
from mapred.storage.store import Store


def look_up(shuffle: Shuffle, left: Pipeline, rights: ShuffleWriter, filler: Column) -> "LookupJoin | None":
    """Collective: the joined pairs, or None unless the right keys are unique and fit in the ranks' memory."""
    job, step = shuffle.job, shuffle.step
    if job.comm.any(rights.runs is None or len(rights.runs) < rights.pairs):
        return None
    (reader,), _, digest = replace(shuffle, balancer="hash").move([rights], Workload(), None)
    if job.comm.any(reader.spilled or len(reader.keys) < reader.pairs):
        return None
    step.balancer = "lookup"
    with step.phase("map"):
        lefts = left.stored(job, "join: map")
    step.mine["mapped"] += lefts.rows
    lookup = LookupJoin(shuffle, lefts, reader.take().runs(), digest)
    rows, nbytes = job.comm.allreduce(np.array([rights.pairs, rights.nbytes]))
    with step.phase("group"):
        segments = lookup.segments(most_keys=max(1, job.memory.working * rows // max(1, nbytes)) if rows else 1 << 30)
        for distinct in job.comm.lockstep(segments, DistinctKeys(shuffle.keys.empty())):
            with job.sending(step, "exchange"):
                lookup.fetch(distinct, filler)
    lookup.close()
    return lookup


class FetchPlan(NamedTuple):
    """All that it takes to fetch other values under the same keys."""

    rows: GroupIds
    """The right values here that are asked for, by asking rank."""
    counts: Ints
    slots: Ints
    """For each distinct left key, where its value is among those that arrive, or -1."""


class LookupJoin:
    """The left side, each row with its key's group id, and the right value for each id.

    Ids start again in each segment of the left side, so that their table fits in memory.
    """

    def __init__(self, shuffle: Shuffle, lefts: Store, rights: Runs, digest: bytes) -> None:
        self._shuffle, self._job, self._lefts, self._rights, self._digest = shuffle, shuffle.job, lefts, rights, digest
        self._group_ids, self._values, self._found = (Store(shuffle.job.memory) for _ in range(3))
        self._lengths: list[int] = []
        """How many columns of the left side each segment has."""
        self.nbytes = lefts.nbytes

    def segments(self, most_keys: int) -> Iterator[DistinctKeys]:
        job, keys, table = self._job, self._shuffle.keys, None
        for column in self._lefts:
            if table is None:
                table = CachedKeyTable(keys.empty(), None if self._lengths else job.cache_for(self._shuffle.step))
                self._lengths.append(0)
            self._group_ids.append(Primitive(table.intern(keys.encode(fields_of(column)[0]))))
            self._lengths[-1] += 1
            job.comm.poll()
            if len(table) > most_keys or table.nbytes > job.memory.lookup_keys:
                yield table.finish()
                table = None
        if table is not None:
            yield table.finish()

    def fetch(self, distinct: DistinctKeys, filler: Column) -> None:
        """Collective: get the right values for one segment's keys."""
        job, step, comm = self._job, self._shuffle.step, self._job.comm
        name = "lookup", self._digest, joint_digest(comm, distinct.digest)
        fetch_plan: FetchPlan | None = job.cache.get_everywhere(comm, name)
        if fetch_plan is None:
            step.plan_reused = False
            fetch_plan = self._ask(distinct)
            job.cache.put(name, fetch_plan, sum(array.nbytes for array in fetch_plan))
        values = exchange_all(comm, take(self._rights.values, fetch_plan.rows), fetch_plan.counts, job.memory.round)
        step.mine["pairs"] += len(values)
        values = concat([values, filler])  # A slot of -1 picks the filler.
        self._values.append(values[fetch_plan.slots] if len(values) else values)
        self._found.append(Primitive((fetch_plan.slots >= 0) | bool(len(filler))))

    def _ask(self, distinct: DistinctKeys) -> FetchPlan:
        comm, limit = self._job.comm, self._job.memory.round
        order, counts = counting_sort(hash_plan(comm.size).owners_of(distinct.hashes), comm.size)
        rows = self._table.intern(exchange_all(comm, distinct.keys[order], counts, limit), adding=False)
        asked = comm.alltoall(counts)
        answered = order[array_of(exchange_all(comm, Primitive(rows >= 0), asked, limit))]
        slots = np.full(len(order), -1)
        slots[answered] = np.arange(len(answered))
        return FetchPlan(rows[rows >= 0], np.diff(offsets_of(rows >= 0)[offsets_of(asked)]), slots)

    @cached_property
    def _table(self) -> KeyTable:
        table = KeyTable(self._rights.keys)
        table.intern(self._rights.keys)
        return table

    def close(self) -> None:
        """Let go of what only fetching needs."""
        self.__dict__.pop("_table", None)
        del self._rights

    def __iter__(self) -> Iterator[Column]:
        batches = zip(self._lefts, map(array_of, self._group_ids), strict=True)
        for length, values, found in zip(self._lengths, self._values, map(array_of, self._found), strict=False):
            complete, width = found.all(), values.nbytes // max(1, len(values))
            for column, group_ids in islice(batches, length):
                if not complete:
                    rows = np.flatnonzero(found[group_ids])
                    column, group_ids = column[rows], group_ids[rows]
                keys, lefts = fields_of(column)
                step = max(1, BATCH_BYTES // max(1, width))
                for start in range(0, len(group_ids), step):
                    some = slice(start, start + step)
                    joined = Struct(keys[some], Struct(lefts[some], take(values, group_ids[some])))
                    yield from joined.pieces(2 * BATCH_BYTES)
