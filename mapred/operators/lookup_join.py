"""A join against unique keys: the left side stays where it is, and fetches one right value for each distinct key."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from mapred.balance.workload import Workload
from mapred.columns.column import BATCH_BYTES, Column, Fixed, Ints, Struct, array_of, concat, fields_of, offsets_of
from mapred.columns.group_ids import Codes, KeyTable, by_code, picked
from mapred.columns.grouping import Runs
from mapred.execution.pipeline import Flow
from mapred.execution.shuffle import Shuffle
from mapred.shuffle.cache import Distinct, Numbering, joint_digest
from mapred.shuffle.exchange import exchange_all
from mapred.shuffle.plan import hash_plan
from mapred.shuffle.writer import Outbox
from mapred.storage.store import Store


def look_up(shuffle: Shuffle, left: Flow, rights: Outbox, filler: Column) -> "Lookup | None":
    """Collective: the joined pairs, or None unless the right keys are unique and fit in the ranks' memory."""
    job, step = shuffle.job, shuffle.step
    if job.team.any(rights.runs is None or len(rights.runs) < rights.pairs):
        return None
    (inbox,), _, digest = replace(shuffle, balancer="hash").move([rights], Workload(), None)
    if job.team.any(inbox.spilled or len(inbox.keys) < inbox.pairs):
        return None
    step.balancer = "lookup"
    with step.phase("map"):
        lefts = left.stored(job, "join: map")
    step.mine["mapped"] += lefts.rows
    lookup = Lookup(shuffle, lefts, inbox.take().runs(), digest)
    rows, nbytes = job.team.allreduce(np.array([rights.pairs, rights.nbytes]))
    with step.phase("group"):
        segments = lookup.segments(most_keys=max(1, job.memory.working * rows // max(1, nbytes)) if rows else 1 << 30)
        for distinct in job.team.in_step(segments, Distinct(shuffle.keys.empty())):
            with job.sending(step, "exchange"):
                lookup.fetch(distinct, filler)
    lookup.close()
    return lookup


class _Errand(NamedTuple):
    """All that it takes to fetch other values under the same keys."""

    rows: Codes
    """The right values here that are asked for, by asking rank."""
    counts: Ints
    slots: Ints
    """For each distinct left key, where its value is among those that arrive, or -1."""


class Lookup:
    """The left side, each row with its key's code, and the right value for each code.

    Codes start again in each segment of the left side, so that their table fits in memory.
    """

    def __init__(self, shuffle: Shuffle, lefts: Store, rights: Runs, digest: bytes) -> None:
        self._shuffle, self._job, self._lefts, self._rights, self._digest = shuffle, shuffle.job, lefts, rights, digest
        self._codes, self._values, self._found = (Store(shuffle.job.memory) for _ in range(3))
        self._lengths: list[int] = []
        """Of each segment, in batches."""
        self.nbytes = lefts.nbytes

    def segments(self, most_keys: int) -> Iterator[Distinct]:
        job, keys, numbering = self._job, self._shuffle.keys, None
        for column in self._lefts:
            if numbering is None:
                numbering = Numbering(keys.empty(), None if self._lengths else job.cache_for(self._shuffle.step))
                self._lengths.append(0)
            self._codes.append(Fixed(numbering.codes(keys.flatten(fields_of(column)[0]))))
            self._lengths[-1] += 1
            job.team.tick()
            if len(numbering) > most_keys or numbering.nbytes > job.memory.working // 2:
                yield numbering.finish()
                numbering = None
        if numbering is not None:
            yield numbering.finish()

    def fetch(self, distinct: Distinct, filler: Column) -> None:
        """Collective: get the right values for one segment's keys."""
        job, step, team = self._job, self._shuffle.step, self._job.team
        name = "lookup", self._digest, joint_digest(team, distinct.digest)
        errand: _Errand | None = job.cache.get_everywhere(team, name)
        if errand is None:
            step.plan_reused = False
            errand = self._ask(distinct)
            job.cache.put(name, errand, sum(array.nbytes for array in errand))
        values = exchange_all(team, picked(self._rights.values, errand.rows), errand.counts, job.memory.round)
        step.mine["pairs"] += len(values)
        values = concat([values, filler])  # A slot of -1 picks the filler.
        self._values.append(values[errand.slots] if len(values) else values)
        self._found.append(Fixed((errand.slots >= 0) | bool(len(filler))))

    def _ask(self, distinct: Distinct) -> _Errand:
        team, limit = self._job.team, self._job.memory.round
        order, counts = by_code(hash_plan(team.size).owners_of(distinct.hashes), team.size)
        rows = self._table.codes(exchange_all(team, distinct.keys[order], counts, limit), adding=False)
        asked = team.alltoall(counts)
        answered = order[array_of(exchange_all(team, Fixed(rows >= 0), asked, limit))]
        slots = np.full(len(order), -1)
        slots[answered] = np.arange(len(answered))
        return _Errand(rows[rows >= 0], np.diff(offsets_of(rows >= 0)[offsets_of(asked)]), slots)

    @cached_property
    def _table(self) -> KeyTable:
        table = KeyTable(self._rights.keys)
        table.codes(self._rights.keys)
        return table

    def close(self) -> None:
        """Let go of what only fetching needs."""
        self.__dict__.pop("_table", None)
        del self._rights

    def __iter__(self) -> Iterator[Column]:
        batches = zip(self._lefts, map(array_of, self._codes), strict=True)
        for length, values, found in zip(self._lengths, self._values, map(array_of, self._found), strict=False):
            complete, width = found.all(), values.nbytes // max(1, len(values))
            for column, codes in islice(batches, length):
                if not complete:
                    rows = np.flatnonzero(found[codes])
                    column, codes = column[rows], codes[rows]
                keys, lefts = fields_of(column)
                step = max(1, BATCH_BYTES // max(1, width))
                for start in range(0, len(codes), step):
                    some = slice(start, start + step)
                    joined = Struct(keys[some], Struct(lefts[some], picked(values, codes[some])))
                    yield from joined.pieces(2 * BATCH_BYTES)
