"""The part that reduces and joins share: group locally, plan, exchange."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mapred.balance import BALANCERS, planner
from mapred.balance.census import Census
from mapred.balance.workload import Workload
from mapred.columns.column import Column, fields_of
from mapred.columns.grouping import Runs
from mapred.execution.combining import Combining
from mapred.execution.job import Job, Moves
from mapred.execution.pipeline import Pipeline
from mapred.execution.skew import local_sizes, measure_skew, warn_if_uneven
from mapred.metrics.steps import Skew, Step
from mapred.shuffle.accumulator import Accumulator
from mapred.shuffle.plan import Plan
from mapred.shuffle.reader import ShuffleReader
from mapred.shuffle.routing import Partitioner, Route, Segments, by_plan, deliver, follow
from mapred.shuffle.writer import ShuffleWriter
from mapred.types.datatype import DataType
from mapred.types.keys import KeyEncoder
from mapred.udf.stage_node import USES_ALL, Consumer


class ShuffleResult(NamedTuple):
    """The pairs that have arrived on this rank, in a reader for each side, and the plan that brought them."""

    readers: list[ShuffleReader]
    plan: Plan


class CachedShuffle(NamedTuple):
    """What a later step with the same keys and sizes can use again."""

    plan: Plan
    routes: list[Route]
    skew: Skew


@dataclass
class Shuffle:
    """The shuffle of one step: `run` its only side, or `collect` each side and then `move` them all."""

    job: Job
    step: Step
    keys: KeyEncoder
    balancer: str
    consumer: Consumer = USES_ALL
    """What the step does with the pairs."""

    @property
    def moves(self) -> Moves:
        return self.job.moves(self.balancer)

    def run(
        self,
        pipeline: Pipeline,
        accumulator: Accumulator,
        work: Workload,
        remedy: str,
        partitioner: Partitioner | None = None,
    ) -> ShuffleResult:
        """Collective: `collect` and `move` one side. Under the online balancer, the two take turns."""
        online = BALANCERS[self.balancer].is_pipelined
        writer = self._writer(accumulator, may_skip=True, online=online, weigh=work.weighed)
        if online:
            # Ranks that take turns have collectives in the middle of their map, so no work may move.
            mapping = self._mapping(pipeline, accumulator.value, writer, moves="nothing")
            return self._run_online(mapping, writer, work, remedy, partitioner)

        aggregate = self._combining(writer, accumulator) if accumulator.combines else None
        self._map(self._mapping(pipeline, accumulator.value, writer, self.moves, aggregate))
        return self.move([writer], work, remedy, partitioner)

    def _run_online(
        self,
        mapping: Iterator[None],
        writer: ShuffleWriter,
        work: Workload,
        remedy: str,
        partitioner: Partitioner | None,
    ) -> ShuffleResult:
        """Collective: plan from the first flush, and then send each flush before mapping on."""
        job = self.job
        step = self.step

        def map_until_flushed() -> bool:
            """Collective: map until the writer has flushed, and tell whether any rank has more to map."""
            return job.comm.any(self._map(mapping, until=lambda: writer.has_flushed))

        more = map_until_flushed()
        if not more:
            return self.move([writer], work, remedy, partitioner)

        is_placed = partitioner is not None
        plan = self._plan(self._census([writer], work), is_placed=is_placed)
        partitioner = partitioner or by_plan(plan, job.comm.rank)
        reader = ShuffleReader(writer.empty, job.memory, flush_early=writer.keys_hardly_repeat)
        while True:
            with job.sending(step, "exchange"):
                deliver(job.comm, writer, partitioner, reader, step)
            if not more:
                break
            more = map_until_flushed()

        self._measure([writer], self._census([writer], work), None if is_placed else plan, remedy)
        step.mine["pairs"] = reader.pairs
        if not is_placed:
            warn_if_uneven(job, step, reader.pairs)
        return ShuffleResult([reader], plan)

    def collect(self, pipeline: Pipeline, value: DataType, *, may_skip: bool = False) -> ShuffleWriter:
        """Collective: run a pipeline of pairs into a writer, with its values as this type."""
        writer = self._writer(Accumulator(value), may_skip=may_skip)
        self._map(self._mapping(pipeline, value, writer, self.moves))
        return writer

    def collect_columns(self, columns: Iterable[Column], datatype: DataType, *, may_skip: bool) -> ShuffleWriter:
        """Put pairs of this type into a writer. Other ranks need not do the same."""
        value = datatype.children[1]
        writer = self._writer(Accumulator(value), may_skip=may_skip)
        self._map(self._added(columns, datatype, value, writer))
        return writer

    def _writer(
        self, accumulator: Accumulator, *, may_skip: bool, online: bool = False, weigh: bool = False
    ) -> ShuffleWriter:
        cache = self.job.cache_for(self.step)
        return ShuffleWriter(
            self.keys.empty(), accumulator, self.job.memory, cache, may_skip=may_skip, online=online, weigh=weigh
        )

    def _combining(self, writer: ShuffleWriter, accumulator: Accumulator) -> Combining:
        """Give a writer as an aggregate, which is named after the step and its types."""
        types = [self.keys.datatype, accumulator.value]
        if accumulator.state:
            types.append(accumulator.state)
        name = ascii([self.step.name, *(datatype.name for datatype in types)])
        return Combining(name, writer, accumulator)

    def _mapping(
        self,
        pipeline: Pipeline,
        value: DataType,
        writer: ShuffleWriter,
        moves: Moves,
        aggregate: Combining | None = None,
    ) -> Iterator[None]:
        """Collective once it is advanced: run a pipeline of pairs into a writer, a chunk for each `next`."""
        step = self.step
        step.pinned = step.pinned or pipeline.pinned
        columns = pipeline.columns(self.job, f"{step.name}: map", moves, aggregate, self.consumer)
        yield from self._added(columns, pipeline.datatype, value, writer)

    def _added(
        self, columns: Iterable[Column], datatype: DataType, value: DataType, writer: ShuffleWriter
    ) -> Iterator[None]:
        """Add a column of pairs to the writer for each `next`, with their values as this type. At last, close it."""
        step = self.step
        given_key, given_value = datatype.children
        for keys, values in map(fields_of, columns):
            with step.phase("group"):
                writer.add(self.encoded(given_key, keys), value.cast(given_value, values))
            yield
        with step.phase("group"):
            writer.close()
        step.mine["mapped"] += writer.pairs

    def _map(self, mapping: Iterator[None], until: Callable[[], bool] = lambda: False) -> bool:
        """Advance a mapping to its end, or `until` something holds. Tell whether it stopped before the end."""
        with self.step.phase("map"):
            return any(until() for _ in mapping)

    def encoded(self, datatype: DataType, keys: Column) -> Column:
        """Convert keys of this type to the step's type of key, and encode them."""
        return self.keys.encode(self.keys.datatype.cast(datatype, keys))

    def move(
        self,
        writers: Sequence[ShuffleWriter],
        work: Workload,
        remedy: str,
        partitioner: Partitioner | None = None,
    ) -> ShuffleResult:
        """Collective: bring each key's pairs together, where the balancer or else `partitioner` puts them.

        `remedy` is the advice for a key that dominates the step.
        """
        job = self.job
        step = self.step
        job.progress.begin(f"{step.name}: exchange", sum(writer.pairs_left for writer in writers), "pairs")
        with job.sending(step, "exchange"):
            flags = [[writer.runs is None, writer.keys_hardly_repeat] for writer in writers]
            sums = job.comm.iallreduce(np.array(flags, np.int64))
            kind = self.balancer, self.keys.datatype.name, work.identity
            name, found = job.cache.look_up(job.comm, kind, b"".join(writer.digest for writer in writers))
            flushed, hardly_repeating = sums().T  # For each side, these count the ranks where that is so.

        is_placed = partitioner is not None
        is_reusable = not (flushed.any() or is_placed)
        known: CachedShuffle | None = found if is_reusable else None
        step.plan_reused = known is not None
        readers = [ShuffleReader(writer.empty, job.memory, flush_early=hardly_repeating.any()) for writer in writers]

        if known:
            plan = known.plan
            step.skew = known.skew
            self._follow(writers, readers, known.routes)
        else:
            census = self._census(writers, work)
            plan = self._plan(census, is_placed=is_placed)
            self._measure(writers, census, None if is_placed else plan, remedy)
            routes = self._deliver(writers, readers, plan, partitioner)
            if is_reusable and len(routes) == len(writers):
                nbytes = plan.nbytes + sum(route.nbytes for route in routes)
                job.cache.put(name, CachedShuffle(plan, routes, step.skew), nbytes)

        step.mine["pairs"] = sum(reader.pairs for reader in readers)
        return ShuffleResult(readers, plan)

    def _census(self, writers: Sequence[ShuffleWriter], work: Workload) -> Census:
        has_repeats = any(writer.runs is None and not writer.keys_hardly_repeat for writer in writers)
        sides = len(writers) + 1 if work.weighed else len(writers)  # The bytes take a column of their own.
        return Census(
            self.job.comm, self.job.memory, work, lambda: local_sizes(writers), sides, has_repeats=has_repeats
        )

    def _plan(self, census: Census, *, is_placed: bool) -> Plan:
        """Collective: make the balancer's plan. If the user has placed the keys, a plain hash plan stands in."""
        balancer = "hash" if is_placed else self.balancer
        with self.job.sending(self.step, "balance"):
            plan: Plan = planner(balancer)(census, self.job.comm.size)
        return plan

    def _measure(self, writers: Sequence[ShuffleWriter], census: Census, plan: Plan | None, remedy: str) -> None:
        """Collective: record the step's skew. There is no plan if the user has placed the keys."""
        with self.step.phase("balance"):
            self.step.skew = measure_skew(
                self.job, self.step.name, census, plan, writers, keys=self.keys, remedy=remedy
            )

    def _follow(
        self, writers: Sequence[ShuffleWriter], readers: Sequence[ShuffleReader], routes: Sequence[Route]
    ) -> None:
        """Collective: send only the values of each side, along its route from an earlier step."""
        with self.job.sending(self.step, "exchange"):
            for writer, route, reader in zip(writers, routes, readers, strict=True):
                follow(self.job.comm, writer, route, reader)

    def _deliver(
        self,
        writers: Sequence[ShuffleWriter],
        readers: Sequence[ShuffleReader],
        plan: Plan,
        partitioner: Partitioner | None,
    ) -> list[Route]:
        """Collective: send each side's pairs by the partitioner, or else by the plan. Give any routes."""
        comm = self.job.comm
        routes = []
        with self.job.sending(self.step, "exchange"):
            for side, (writer, reader) in enumerate(zip(writers, readers, strict=True)):
                of_side = partitioner or by_plan(plan, comm.rank, side)
                route = deliver(comm, writer, self._counted(of_side), reader, self.step)
                if route:
                    routes.append(route)
        return routes

    def _counted(self, partitioner: Partitioner) -> Partitioner:
        """Wrap a partitioner, so that the pairs which it is given advance the progress."""

        def counted(runs: Runs) -> Segments:
            self.job.progress.advance(len(runs.values), len(runs.values))
            return partitioner(runs)

        return counted
