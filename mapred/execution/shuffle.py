"""The part that reduces and joins share: group locally, plan, exchange."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mapred.balance import planner
from mapred.balance.census import Census
from mapred.balance.workload import Workload
from mapred.columns.column import Column, fields_of
from mapred.columns.grouping import Runs
from mapred.execution.job import Job
from mapred.execution.pipeline import Pipeline
from mapred.execution.skew import local_sizes, measure_skew
from mapred.metrics.steps import Skew, Step
from mapred.shuffle.cache import joint_digest
from mapred.shuffle.plan import Plan
from mapred.shuffle.reader import ShuffleReader
from mapred.shuffle.routing import Partitioner, Route, Segments, by_plan, deliver, follow
from mapred.shuffle.writer import Combine, ShuffleWriter
from mapred.types.datatype import DataType
from mapred.types.keys import KeyEncoder


class ShuffleResult(NamedTuple):
    readers: list[ShuffleReader]
    plan: Plan
    digest: bytes
    """A digest of every rank's keys and sizes, by which they are known again. Empty after a spill."""


class CachedShuffle(NamedTuple):
    """What a later step with the same keys and sizes can use again."""

    plan: Plan
    routes: list[Route]
    skew: Skew


@dataclass
class Shuffle:
    """The shuffle of one step: `collect` each side, then `move` them all."""

    job: Job
    step: Step
    keys: KeyEncoder
    balancer: str

    def collect(
        self, pipeline: Pipeline, value: DataType, combine: Combine | None = None, state: DataType | None = None
    ) -> ShuffleWriter:
        """Collective: run a pipeline of pairs into a writer, with its values as this type.

        With `state`, `combine` turns values into that type, so no value may leave the writer uncombined.
        """
        job, step, (given_key, given_value) = self.job, self.step, pipeline.datatype.children
        empty = Runs(self.keys.empty(), np.empty(0, np.int64), (state or value).empty())
        tally = not job.repeated(step) or job.observer.tally_every_run
        writer = ShuffleWriter(empty, job.memory, job.cache_for(step), combine, tally)
        with step.phase("map"):
            for keys, values in map(fields_of, pipeline.in_any_order(job, f"{step.name}: map", self.balancer)):
                with step.phase("group"):
                    writer.add(self.encoded(given_key, keys), value.cast(given_value, values))
        with step.phase("group"):
            writer.close()
        step.mine["mapped"] += writer.pairs
        return writer

    def encoded(self, datatype: DataType, keys: Column) -> Column:
        return self.keys.encode(self.keys.datatype.cast(datatype, keys))

    def move(
        self,
        writers: Sequence[ShuffleWriter],
        work: Workload,
        remedy: str | None,
        partitioner: Partitioner | None = None,
    ) -> ShuffleResult:
        """Collective: bring each key's pairs together, where the balancer or else `partitioner` puts them.

        `remedy` is the advice for a key that dominates the step. Without one, nobody looks at the skew.
        """
        job, step, comm = self.job, self.step, self.job.comm
        job.progress.begin(f"{step.name}: exchange", sum(writer.pairs_left for writer in writers), "pairs")
        with job.sending(step, "exchange"):
            footprint, spilled = comm.allreduce(np.sum([[w.nbytes, w.runs is None] for w in writers], axis=0))
            digest = b"" if spilled or partitioner else joint_digest(comm, b"".join(w.digest for w in writers))
            name = (self.balancer, self.keys.datatype.name, work.identity, remedy is None, digest)
            known: CachedShuffle | None = job.cache.get_everywhere(comm, name) if digest else None
        readers = [ShuffleReader(writer.empty, job.memory, int(footprint) // comm.size) for writer in writers]
        step.plan_reused = known is not None
        if known:
            plan, step.skew = known.plan, known.skew
            with job.sending(step, "exchange"):
                for writer, route, reader in zip(writers, known.routes, readers, strict=True):
                    follow(comm, writer, route, reader)
        else:
            plan = self._plan(writers, work, remedy, placed=partitioner is not None)
            with job.sending(step, "exchange"):
                routes = list(
                    self._deliver(writers, readers, lambda side: partitioner or by_plan(plan, comm.rank, side))
                )
            if digest and len(routes) == len(writers):
                job.cache.put(name, CachedShuffle(plan, routes, step.skew), plan.nbytes + sum(r.nbytes for r in routes))
        step.mine["pairs"] = sum(reader.pairs for reader in readers)
        return ShuffleResult(readers, plan, digest)

    def _plan(self, writers: Sequence[ShuffleWriter], work: Workload, remedy: str | None, placed: bool) -> Plan:
        job, step = self.job, self.step
        census = Census(job.comm, job.memory, work, lambda: local_sizes(writers), len(writers))
        with job.sending(step, "balance"):
            plan: Plan = planner("hash" if placed else self.balancer)(census, job.comm.size)
        if remedy is not None:
            with step.phase("balance"):
                step.skew = measure_skew(job, step.name, census, None if placed else plan, writers, self.keys, remedy)
        return plan

    def _deliver(
        self,
        writers: Sequence[ShuffleWriter],
        readers: Sequence[ShuffleReader],
        partitioner: Callable[[int], Partitioner],
    ) -> Iterator[Route]:
        for side, (writer, reader) in enumerate(zip(writers, readers, strict=True)):
            if route := deliver(self.job.comm, writer, self._counted(partitioner(side)), reader, self.step):
                yield route

    def _counted(self, partitioner: Partitioner) -> Partitioner:
        def counted(runs: Runs) -> Segments:
            self.job.progress.advance(len(runs.values), len(runs.values))
            return partitioner(runs)

        return counted
