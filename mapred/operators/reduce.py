"""The reduce step."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from mapred.balance import BALANCERS
from mapred.balance.workload import Floats, Sizes, Workload
from mapred.batch.batch import Batch
from mapred.columns.column import Column, Struct, concat, fields_of
from mapred.columns.group_ids import GroupIds, KeyTable, TaggedValues
from mapred.columns.grouping import GroupedValues, Runs
from mapred.columns.keys import hashes_of
from mapred.errors import BadValue, brief, user_code
from mapred.execution.job import Job
from mapred.execution.pipeline import Pipeline
from mapred.execution.shuffle import Shuffle, ShuffleResult
from mapred.metrics.steps import Step
from mapred.shuffle.accumulator import Accumulator
from mapred.shuffle.exchange import redistribute
from mapred.shuffle.plan import Plan, hash_plan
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
    """Collective: map, combine, shuffle and reduce a pipeline of pairs. Give this rank's pairs of key and result."""
    options = reducer.options
    types = reducer.types
    balancer = options.balancer or job.settings.balancer
    combining = options.combinable and job.settings.combine
    if reducer.has_state and not combining:  # Then its merge is left to join the pieces of a key, as for any other.
        reducer = reducer._replace(options=replace(options, combinable=False))
    runner = ReducerRunner(job.task, reducer)

    placement = "partition" if options.partition else balancer
    with job.step(reducer.name, placement, reducer.function) as step:
        accumulator = Accumulator(types.value)
        if combining:
            knows_sizes = not job.repeated(step) or job.observer.tally_every_run
            accumulator = accumulator_for(runner, knows_sizes=knows_sizes)
        job.save_calls(reducer.name, runner.kinds, types.key, types.value, types.gives.datatype, reducer.result)
        sharing = _shared(job, runner, balancer)

        # Map, combine and shuffle.
        combining_stays = pipeline.pinned or BALANCERS[balancer].is_pipelined
        runner.let_move(STAYS if combining_stays else sharing)
        shuffle = Shuffle(job, step, runner.keys, balancer, _consumer(runner))
        work = _workload(runner, combining=combining)
        partitioner = _by_partition(runner, job.comm.size) if options.partition else None
        shuffled = shuffle.run(pipeline, accumulator, work, _remedy(options), partitioner)

        # Reduce. If the map side has made states, what is left is to merge those.
        final_runner = runner.merging if reducer.has_state else runner
        if options.partition:
            runner.let_move(STAYS)
            step.pinned = PLACED
        else:
            runner.let_move(sharing)
            _send_saved_calls(job, final_runner, shuffled.plan)
        with step.phase("reduce"):
            return _ReduceSide(job, final_runner, step, shuffled).results()


def _send_saved_calls(job: Job, runner: ReducerRunner, plan: Plan) -> None:
    """Collective: if a checkpoint has the reducer's calls on other ranks, send each to the owner of its key."""
    log = job.logs.get(runner.kinds[0])
    if log and log.is_elsewhere():
        log.send_to(lambda ids: plan.owners_of(ids[:, 0].copy()))


def _consumer(runner: ReducerRunner) -> Consumer:
    """Describe for pushdown what the reducer uses of the pairs.

    Values that are put in order, or weighed, are used whole whatever the reducer does with them.
    """
    options = runner.options
    if options.ordered or options.weigh == "bytes" or runner.types.form == "part":
        return USES_ALL
    return Consumer("keys", (runner.closure, runner.types))


def _shared(job: Job, runner: ReducerRunner, balancer: str) -> Sharing:
    """Make this rank ready to reduce for others, if the balancer lets keys move. Give how they may be divided."""
    if job.moves(balancer) == "nothing":
        return STAYS
    runner.share(is_checked=BALANCERS[balancer].checks_functions)
    return Sharing(batches_for(job.comm.size), is_movable=True)


def _workload(runner: ReducerRunner, *, combining: bool) -> Workload:
    """Describe for the balancer what the reducer's keys cost, and how one may be split."""
    options = runner.options
    cost = options.cost
    weighed = options.weigh == "bytes"

    def formula(sizes: Sizes) -> Floats:
        size = sizes[:, -1]  # in bytes if keys are weighed, and else in pairs
        if cost is None:
            return size
        with user_code(f"the cost= of {runner.name}"):
            costs = np.broadcast_to(np.asarray(cost(np.maximum(size, 1)), np.float64), len(sizes))
            bad_rows = np.flatnonzero(~(np.isfinite(costs) & (costs >= 0)))
            if len(bad_rows):
                row = bad_rows[0]
                raise BadValue(
                    f"it gave {costs[row]} for {size[row]:g} {options.weigh}; a cost is finite and not negative"
                )
        return costs

    can_merge = bool(options.merge)
    takes_part = runner.types.form == "part"
    cuttable = (0,) if can_merge and not takes_part else ()
    return Workload(
        formula=formula if cost or weighed else None,
        cuttable=cuttable,
        pairwise=can_merge and takes_part,
        combined=combining,
        name=getattr(cost, "__code__", id(cost)),
        weighed=weighed,
    )


def _remedy(options: Options) -> str:
    """Give the advice for when one key dominates the step and is not split."""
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
    """Give the partitioner that asks the reducer's `partition=` for each key's rank."""
    partition = runner.options.partition

    def partitioner(runs: Runs) -> Segments:
        assert partition is not None
        keys: Batch[Any] = Batch(runner.types.key, runner.keys.decode(runs.keys))
        with user_code(f"the partition= of {runner.name}"):
            given = partition(keys, ranks) if len(keys) else []
            targets = Batch.of(int, given).array
            del given
            if len(targets) != len(keys):
                raise BadValue(f"expected a rank for each of {len(keys)} keys, got {len(targets)}")
            bad_rows = np.flatnonzero((targets < 0) | (targets >= ranks))
            if len(bad_rows):
                row = bad_rows[0]
                raise BadValue(f"it gave {targets[row]} for key {brief(keys[row])}, but the ranks are 0 to {ranks - 1}")
        return whole_keys(runs, targets.astype(np.int32))

    return partitioner


class _ReduceSide:
    """Reduces what has arrived on this rank."""

    def __init__(self, job: Job, runner: ReducerRunner, step: Step, shuffled: ShuffleResult) -> None:
        self._runner = runner
        self._step = step
        self._job = job
        (self._reader,) = shuffled.readers
        self._plan = shuffled.plan
        self._finished = Store(self._job.memory)
        """Decoded keys and their final results."""
        self._partial = Store(self._job.memory)
        """Encoded keys and the results for their pieces, which are yet to be merged."""

    def results(self) -> Store:
        """Collective: reduce all keys, merge the results for those that were split, and give this rank's pairs."""
        runner = self._runner
        self._job.progress.begin(f"{self._step.name}: reduce", self._reader.pairs, "keys")
        for grouped in self._whole_keys():
            self._keep(grouped.keys, runner.of_grouped(grouped))
        if runner.options.merge and self._job.comm.any(len(self._partial) > 0):
            self._merge()
        return self._finished

    def _whole_keys(self) -> Iterator[GroupedValues]:
        """Give the keys that are here whole and fit in memory, a partition at a time. Reduce the others on the way."""
        partitions = read_partitions([self._reader])
        while True:
            with self._step.phase("group"):
                (partition,) = next(partitions, [None])  # A reduce has one side.
            if partition is None:
                return
            if isinstance(partition, LargeKey):
                partition = self._large(partition)
            if partition is not None and len(partition.keys):
                self._job.observer.reducing(self._runner, partition)
                partition = self._without_long_runs(partition)
                yield self._without_pieces(partition)

    def _without_long_runs(self, grouped: GroupedValues) -> GroupedValues:
        """Reduce in subsets the keys whose values would not fit as objects, and give the other keys.

        That is done only if the reducer can merge its results.
        """
        runner = self._runner
        if not runner.options.merge or runner.types.form != "list" or runner.types.value.fixed:
            return grouped
        runs = grouped.runs()
        longest = runner.longest_run(runs)
        is_long = runs.sizes > longest
        if not is_long.any():
            return runs.grouped()

        _, subsets = runner.in_order(runs.take(np.flatnonzero(is_long)).grouped()).cut(longest)
        self._keep(subsets.keys, runner.of_runs(subsets, counted=True), partial=True)
        return runs.take(np.flatnonzero(~is_long)).grouped()

    def _without_pieces(self, grouped: GroupedValues) -> GroupedValues:
        """Reduce this rank's pieces of the keys that the plan has split, and give the other keys."""
        if not self._plan.splits:  # This spares hashing the keys.
            return grouped
        splits = self._plan.split_rows(grouped.hashes)
        if not splits:
            return grouped
        rank = self._job.comm.rank
        rows = np.array([row for row, _ in splits])
        runs = grouped.runs()

        pieces = self._runner.in_order(runs.take(rows).grouped())
        # Piece i of a key's n pieces has the share `slice(i, None, n)` of the work.
        spans = [slice(split.ranks.index(rank), None, len(split.ranks)) for _, split in splits]
        self._keep(pieces.keys, self._runner.of_runs(pieces, spans), partial=True)
        return runs.take(np.delete(np.arange(len(runs)), rows)).grouped()

    def _large(self, large: LargeKey) -> GroupedValues | None:
        """Reduce a key from disk and give None, if the reducer allows it. Otherwise load it, combined if it may be."""
        from mapred.operators.from_disk import reduced_from_disk

        runner = self._runner
        options = self._runner.options
        form = self._runner.types.form
        if form == "iterator":
            is_split = bool(self._plan.split_rows(hashes_of(large.key)))
            self._keep(large.key, runner.of_large_key(large), partial=is_split)
        elif options.quantile is not None or (options.members and not options.merge):
            self._finish(large.key, reduced_from_disk(runner, large))
        elif options.combinable:
            return self._combined(large)
        elif options.merge and form != "part":
            for runs in large.pieces():
                _, subsets = runs.cut(runner.longest_run(runs))
                self._keep(subsets.keys, runner.of_runs(subsets), partial=True)
        else:
            return runner.loaded(large)
        return None

    def _combined(self, large: LargeKey) -> GroupedValues:
        """Load a key's values, and combine each piece with what is left of the earlier ones."""
        runner = self._runner
        parts: list[TaggedValues] = []
        for runs in large.pieces():
            has_room = sum(part.nbytes for part in parts) < self._job.memory.working
            combine = runner.combine_if_in_range if has_room else runner.combine
            parts = combine(GroupedValues(large.key, [*parts, *runs.grouped().parts]))
        return GroupedValues(large.key, parts)

    def _keep(self, keys: Column, results: Iterator[KeyResults], *, partial: bool = False) -> None:
        """Store the results for these encoded keys. `partial` ones are for pieces of keys, and wait for the merge."""
        for rows, column in results:
            if partial:
                self._partial.extend(Struct(keys[rows], column))
            else:
                self._finish(keys[rows], column)

    def _finish(self, keys: Column, results: Column) -> None:
        """Decode keys, pass their results through any `finish`, and store the pairs."""
        runner = self._runner
        limit = self._job.memory.results
        for some_keys, some_results in map(fields_of, Struct(keys, results).pieces(limit)):
            for piece in Struct(runner.keys.decode(some_keys), runner.finished(some_keys, some_results)).pieces(
                2 * limit
            ):
                self._finished.append(piece.with_constants())

    def _merge(self) -> None:
        """Collective: send the results for the pieces of each key to the rank that it hashes to, and merge them."""
        runner = self._runner
        job = self._job
        homes = hash_plan(job.comm.size)

        def home_of(pairs: Column) -> GroupIds:
            return homes.owners_of(hashes_of(fields_of(pairs)[0]))

        empty = Struct(runner.keys.empty(), runner.types.gives.datatype.empty())
        with job.sending(self._step, "exchange"):
            arriving = redistribute(job.comm, self._partial, empty, home_of, job.memory.round)
            keys, results = fields_of(concat([empty, *arriving]))

        table = KeyTable(keys)
        parts = [TaggedValues(table.intern(keys), results)]
        if len(keys):
            merged = GroupedValues(table.keys, runner.merging.combine(GroupedValues(table.keys, parts))).runs()
            self._finish(merged.keys, merged.values)
