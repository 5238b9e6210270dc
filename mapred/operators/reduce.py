"""The reduce step."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from mapred.balance import BALANCERS
from mapred.balance.workload import Floats, Sizes, Workload
from mapred.batch.batch import Batch
from mapred.columns.column import Column, Struct, concat, fields_of
from mapred.columns.group_ids import KeyTable, TaggedValues
from mapred.columns.grouping import GroupedValues, Runs
from mapred.columns.keys import hashes_of
from mapred.errors import BadValue, brief, user_code
from mapred.execution.job import Job
from mapred.execution.pipeline import Pipeline
from mapred.execution.shuffle import Shuffle, ShuffleResult
from mapred.metrics.steps import Step
from mapred.shuffle.accumulator import Accumulator
from mapred.shuffle.exchange import redistribute
from mapred.shuffle.plan import hash_plan
from mapred.shuffle.reader import LargeKey, read_partitions
from mapred.shuffle.routing import Partitioner, Segments, whole_keys
from mapred.storage.store import Store
from mapred.udf.folding import accumulator_for
from mapred.udf.functions import BoundReducer, Options
from mapred.udf.reducer import ReducerRunner
from mapred.udf.reducer_work import KeyResults
from mapred.udf.stage_node import USES_ALL, Consumer
from mapred.udf.task import STAYS, Sharing
from mapred.udf.vectorized import batches_for

PLACED = "partition= has placed its records"


def reduce(job: Job, pipeline: Pipeline, reducer: BoundReducer) -> Store:
    """Collective: this rank's pairs of a key and a result."""
    options = reducer.options
    balancer, combining = options.balancer or job.settings.balancer, options.combinable and job.settings.combine
    if reducer.has_state and not combining:  # Then its merge is left to join the pieces of a key, as for any other.
        reducer = reducer._replace(options=replace(options, combinable=False))
    runner = ReducerRunner(job.task, reducer)
    with job.step(reducer.name, "partition" if options.partition else balancer, reducer.function) as step:
        accumulator = Accumulator(reducer.types.value)
        if combining:
            accumulator = accumulator_for(runner, knows_sizes=not job.repeated(step) or job.observer.tally_every_run)
        types = reducer.types
        job.save_calls(reducer.name, runner.kinds, types.key, types.value, types.gives.datatype, reducer.result)
        sharing = _shared(job, runner, balancer)
        runner.let_move(STAYS if pipeline.pinned or BALANCERS[balancer].is_pipelined else sharing)
        shuffled = Shuffle(job, step, runner.keys, balancer, _consumer(runner)).run(
            pipeline,
            accumulator,
            _workload(runner, combining),
            _remedy(options),
            _by_partition(runner, job.comm.size) if options.partition else None,
        )
        runner.let_move(STAYS if options.partition else sharing)
        step.pinned = PLACED if options.partition else step.pinned
        last = runner.merging if reducer.has_state else runner
        log = job.logs.get(last.kinds[0])
        if log and log.is_elsewhere() and not options.partition:
            log.send_to(lambda ids: shuffled.plan.owners_of(ids[:, 0].copy()))
        with step.phase("reduce"):
            return _ReduceSide(job, last, step, shuffled).results()


def _consumer(runner: ReducerRunner) -> Consumer:
    """Values that are put in order, or weighed, are used whole whatever the reducer does with them."""
    options = runner.options
    if options.ordered or options.weigh == "bytes" or runner.types.form == "part":
        return USES_ALL
    return Consumer("keys", (runner.closure, runner.types))


def _shared(job: Job, runner: ReducerRunner, balancer: str) -> Sharing:
    """Have this rank ready to reduce for others, if the balancer lets keys move. Gives how they may be divided."""
    if job.moves(balancer) == "nothing":
        return STAYS
    runner.share(is_checked=BALANCERS[balancer].checks_functions)
    return Sharing(batches_for(job.comm.size), is_movable=True)


def _workload(runner: ReducerRunner, combining: bool) -> Workload:
    cost, splittable, part = runner.options.cost, bool(runner.options.merge), runner.types.form == "part"

    weighed = runner.options.weigh == "bytes"

    def formula(sizes: Sizes) -> Floats:
        if cost is None:
            return sizes[:, -1]
        with user_code(f"the cost= of {runner.name}"):
            costs = np.broadcast_to(np.asarray(cost(np.maximum(sizes[:, -1], 1)), np.float64), len(sizes))
            if len(bad := np.flatnonzero(~(np.isfinite(costs) & (costs >= 0)))):
                size = f"{sizes[bad[0], -1]:g} {runner.options.weigh}"
                raise BadValue(f"it gave {costs[bad[0]]} for {size}; a cost is finite and not negative")
        return costs

    cuttable = (0,) if splittable and not part else ()
    name = getattr(cost, "__code__", id(cost))
    return Workload(formula if cost or weighed else None, cuttable, splittable and part, combining, name, weighed)


def _remedy(options: Options) -> str:
    if options.quantile is not None:
        return "an exact quantile needs all of a key's values on one rank"
    if options.members and not options.merge:
        return "with a quantile or a distinct count, each() needs all of a key's values on one rank"
    if options.merge:
        return "only the balancers auto, online and steal split keys"
    if options.combinable:
        return "drop --no-combine"
    return "give the reducer merge= so that it can be, or make it combinable"


def _by_partition(runner: ReducerRunner, ranks: int) -> Partitioner:
    partition = runner.options.partition

    def partitioner(runs: Runs) -> Segments:
        assert partition is not None
        keys: Batch[Any] = Batch(runner.types.key, runner.keys.decode(runs.keys))
        with user_code(f"the partition= of {runner.name}"):
            targets = Batch.of(int, partition(keys, ranks) if len(keys) else []).array
            if len(targets) != len(keys):
                raise BadValue(f"expected a rank for each of {len(keys)} keys, got {len(targets)}")
            if len(bad := np.flatnonzero((targets < 0) | (targets >= ranks))):
                row = bad[0]
                raise BadValue(f"it gave {targets[row]} for key {brief(keys[row])}, but the ranks are 0 to {ranks - 1}")
        return whole_keys(runs, targets.astype(np.int32))

    return partitioner


class _ReduceSide:
    """Reduces what has arrived on this rank."""

    def __init__(self, job: Job, runner: ReducerRunner, step: Step, shuffled: ShuffleResult) -> None:
        self._runner, self._step, self._job = runner, step, job
        (self._reader,), self._plan = shuffled.readers, shuffled.plan
        self._finished = Store(self._job.memory)
        self._partial = Store(self._job.memory)
        """Encoded keys and the results for their pieces, which are yet to be merged."""

    def results(self) -> Store:
        runner = self._runner
        self._job.progress.begin(f"{self._step.name}: reduce", self._reader.pairs, "keys")
        for grouped in self._whole_keys():
            self._keep(grouped.keys, runner.of_grouped(grouped))
        if runner.options.merge and self._job.comm.any(len(self._partial) > 0):
            self._merge()
        return self._finished

    def _whole_keys(self) -> Iterator[GroupedValues]:
        """The keys that are here whole and fit in memory, a partition at a time. The others are reduced on the way."""
        found = read_partitions([self._reader])
        while True:
            with self._step.phase("group"):
                (partition,) = next(found, [None])
            if partition is None:
                return
            if isinstance(partition, LargeKey):
                partition = self._large(partition)
            if partition is not None and len(partition.keys):
                self._job.observer.reducing(self._runner, partition)
                partition = self._without_long_runs(partition)
                yield self._without_pieces(partition) if self._plan.splits else partition

    def _without_long_runs(self, grouped: GroupedValues) -> GroupedValues:
        """Reduce in subsets the keys whose values would not fit as objects, if the reducer can merge its results."""
        runner = self._runner
        if not runner.options.merge or runner.types.form != "list" or runner.types.value.fixed:
            return grouped
        runs = grouped.runs()
        long = runs.sizes > (longest := runner.longest_run(runs))
        if not long.any():
            return runs.grouped()
        _, subsets = runner.in_order(runs.take(np.flatnonzero(long)).grouped()).cut(longest)
        self._keep(subsets.keys, runner.of_runs(subsets, counted=True), partial=True)
        return runs.take(np.flatnonzero(~long)).grouped()

    def _without_pieces(self, grouped: GroupedValues) -> GroupedValues:
        if not (splits := self._plan.split_rows(grouped.hashes)):
            return grouped
        rows, rank, runs = np.array([row for row, _ in splits]), self._job.comm.rank, grouped.runs()
        pieces = self._runner.in_order(runs.take(rows).grouped())
        spans = [slice(split.ranks.index(rank), None, len(split.ranks)) for _, split in splits]
        self._keep(pieces.keys, self._runner.of_runs(pieces, spans), partial=True)
        return runs.take(np.delete(np.arange(len(runs)), rows)).grouped()

    def _large(self, large: LargeKey) -> GroupedValues | None:
        """Reduce a key from disk, if the reducer allows it. Otherwise load it, combined if it may be."""
        from mapred.operators.from_disk import reduced_from_disk

        runner, options, form = self._runner, self._runner.options, self._runner.types.form
        if form == "iterator":
            split = bool(self._plan.split_rows(hashes_of(large.key)))
            self._keep(large.key, runner.of_large_key(large), partial=split)
        elif options.quantile is not None or (options.members and not options.merge):
            self._finish(large.key, reduced_from_disk(runner, large))
        elif options.combinable:
            parts: list[TaggedValues] = []
            for runs in large.pieces():
                has_room = sum(part.nbytes for part in parts) < self._job.memory.working
                combine = runner.combine_if_in_range if has_room else runner.combine
                parts = combine(GroupedValues(large.key, [*parts, *runs.grouped().parts]))
            return GroupedValues(large.key, parts)
        elif options.merge and form != "part":
            for runs in large.pieces():
                _, subsets = runs.cut(runner.longest_run(runs))
                self._keep(subsets.keys, runner.of_runs(subsets), partial=True)
        else:
            return runner.loaded(large)
        return None

    def _keep(self, keys: Column, results: Iterator[KeyResults], partial: bool = False) -> None:
        for rows, column in results:
            if partial:
                self._partial.extend(Struct(keys[rows], column))
            else:
                self._finish(keys[rows], column)

    def _finish(self, keys: Column, results: Column) -> None:
        runner, limit = self._runner, self._job.memory.results
        for some, theirs in map(fields_of, Struct(keys, results).pieces(limit)):
            for piece in Struct(runner.keys.decode(some), runner.finished(some, theirs)).pieces(2 * limit):
                self._finished.append(piece.with_constants())

    def _merge(self) -> None:
        """Collective: join the results for the pieces of each split key."""
        runner, job, homes = self._runner, self._job, hash_plan(self._job.comm.size)
        empty = Struct(runner.keys.empty(), runner.types.gives.datatype.empty())
        with job.sending(self._step, "exchange"):
            home = lambda column: homes.owners_of(hashes_of(fields_of(column)[0]))  # noqa: E731
            keys, results = fields_of(
                concat([empty, *redistribute(job.comm, self._partial, empty, home, job.memory.round)])
            )
        table = KeyTable(keys)
        parts = [TaggedValues(table.intern(keys), results)]
        if len(keys):
            merged = GroupedValues(table.keys, runner.merging.combine(GroupedValues(table.keys, parts))).runs()
            self._finish(merged.keys, merged.values)
