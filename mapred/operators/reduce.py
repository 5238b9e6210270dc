"""The reduce step."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from mapred.balance.workload import Floats, Sizes, Workload
from mapred.batch.batch import Batch
from mapred.columns.column import Column, Struct, concat, fields_of
from mapred.columns.group_ids import Coded, KeyTable
from mapred.columns.grouping import Grouped, Runs
from mapred.errors import BadValue, blame, brief
from mapred.execution.job import Job
from mapred.execution.pipeline import Flow
from mapred.execution.shuffle import Arrival, Shuffle
from mapred.metrics.steps import Step
from mapred.operators.stealing import SharedReduction
from mapred.shuffle.exchange import redistribute
from mapred.shuffle.plan import hash_plan
from mapred.shuffle.reader import LargeKey, portions
from mapred.shuffle.routing import Address, Parcels, whole_keys
from mapred.storage.store import Store
from mapred.types.keys import hashes_of
from mapred.types.records import Record, pair_of
from mapred.udf.functions import Options, Reducer
from mapred.udf.reducer import Reduction, Results
from mapred.udf.signatures import Result


def result_type(reducer: Reducer[Any, Any, Any, ...]) -> Record:
    return pair_of(reducer.types.key, reducer.types.gives.codec)


def reduce(job: Job, flow: Flow, reducer: Reducer[Any, Any, Any, ...], function: Callable[..., Any]) -> Store:
    """Collective: this rank's pairs of a key and a result."""
    name, types, options = reducer.declared.name, reducer.types, reducer.options
    reduction = Reduction(job, name, function, types, options)
    balancer, combining = options.balancer or job.settings.balancer, options.combinable and job.settings.combine
    with job.step(name, "partition" if options.partition else balancer) as step:
        shuffle = Shuffle(job, step, reduction.keys, balancer)
        arrival = shuffle.move(
            [shuffle.collect(flow, types.value, reduction.combine if combining else None)],
            _workload(reduction, combining),
            _remedy(options),
            _by_partition(reduction) if options.partition else None,
        )
        with step.phase("reduce"):
            return _Local(reduction, step, arrival).results(steal=step.balancer == "steal")


def _workload(reduction: Reduction, combining: bool) -> Workload:
    cost, splittable, part = reduction.options.cost, bool(reduction.options.merge), reduction.types.form == "part"

    def formula(sizes: Sizes) -> Floats:
        assert cost is not None
        try:
            costs = np.broadcast_to(np.asarray(cost(np.maximum(sizes[:, 0], 1)), np.float64), len(sizes))
            for row in np.flatnonzero(~(np.isfinite(costs) & (costs >= 0)))[:1]:
                raise BadValue(f"it gave {costs[row]} for {sizes[row, 0]:g} values; a cost is finite and not negative")
        except (Exception, SystemExit) as error:
            raise blame(error, f"the cost= of {reduction.name}") from error
        return costs

    cuttable = (0,) if splittable and not part else ()
    return Workload(cost and formula, cuttable, splittable and part, combining, getattr(cost, "__code__", id(cost)))


def _remedy(options: Options) -> str:
    if options.merge:
        return "only the balancers auto and steal split keys"
    if options.combinable:
        return "drop --no-combine"
    return "give the reducer merge= so that it can be, or make it combinable"


def _by_partition(reduction: Reduction) -> Address:
    partition, ranks = reduction.options.partition, reduction.job.team.size

    def address(runs: Runs) -> Parcels:
        assert partition is not None
        keys: Batch[Any] = Batch(reduction.types.key, reduction.keys.restore(runs.keys))
        try:
            targets = Batch.of(int, partition(keys, ranks) if len(keys) else []).array
            if len(targets) != len(keys):
                raise BadValue(f"expected a rank for each of {len(keys)} keys, got {len(targets)}")
            for row in np.flatnonzero((targets < 0) | (targets >= ranks))[:1]:
                raise BadValue(f"it gave {targets[row]} for key {brief(keys[row])}, but the ranks are 0 to {ranks - 1}")
        except (Exception, SystemExit) as error:
            raise blame(error, f"the partition= of {reduction.name}") from error
        return whole_keys(runs, targets.astype(np.int32))

    return address


class _Local:
    """Reduces what has arrived on this rank."""

    def __init__(self, reduction: Reduction, step: Step, arrival: Arrival) -> None:
        self._reduction, self._step, self._job = reduction, step, reduction.job
        (self._inbox,), self._plan = arrival.inboxes, arrival.plan
        self._finished = Store(self._job.memory)
        self._partial = Store(self._job.memory)
        """Flat keys and the results for their pieces, which are yet to be merged."""

    def results(self, steal: bool) -> Store:
        reduction = self._reduction
        self._job.progress.begin(f"{reduction.name}: reduce", self._inbox.pairs, "keys")
        if steal:
            for column in SharedReduction(reduction).results(self._whole_keys()):
                self._finish(*fields_of(column))
        else:
            for grouped in self._whole_keys():
                self._keep(grouped.keys, reduction.of_grouped(grouped))
        if reduction.options.merge:
            self._merge()
        return self._finished

    def _whole_keys(self) -> Iterator[Grouped]:
        """The keys that are here whole and fit in memory, in portions. The others are reduced on the way."""
        found = portions([self._inbox])
        while True:
            with self._step.phase("group"):
                (portion,) = next(found, [None])
            if portion is None:
                return
            if isinstance(portion, LargeKey):
                portion = self._large(portion)
            if portion is not None and len(portion.keys):
                if audit := self._job.settings.audit:
                    audit(self._reduction, portion.runs())
                yield self._without_pieces(portion) if self._plan.splits else portion

    def _without_pieces(self, grouped: Grouped) -> Grouped:
        if not (splits := self._plan.split_rows(grouped.hashes)):
            return grouped
        rows, rank, runs = np.array([row for row, _ in splits]), self._job.team.rank, grouped.runs()
        pieces = self._reduction.in_order(runs.take(rows).grouped())
        spans = [slice(split.ranks.index(rank), None, len(split.ranks)) for _, split in splits]
        self._keep(pieces.keys, self._reduction.of_runs(pieces, spans), partial=True)
        return runs.take(np.delete(np.arange(len(runs)), rows)).grouped()

    def _large(self, large: LargeKey) -> Grouped | None:
        """Reduce a key from disk, if the reducer allows it. Otherwise load it, combined if it may be."""
        reduction, options, form = self._reduction, self._reduction.options, self._reduction.types.form
        if form == "iterator":
            split = bool(self._plan.split_rows(hashes_of(large.key)))
            self._keep(large.key, reduction.of_large_key(large), partial=split)
        elif options.combinable:
            parts: list[Coded] = []
            for runs in large.pieces():
                parts = reduction.combine(Grouped(large.key, [*parts, *runs.grouped().parts]))
            return Grouped(large.key, parts)
        elif options.merge and form != "part":
            for runs in large.pieces():
                self._keep(large.key, reduction.of_runs(runs), partial=True)
        else:
            return reduction.loaded(large)
        return None

    def _keep(self, keys: Column, results: Iterator[Results], partial: bool = False) -> None:
        for rows, column in results:
            if partial:
                self._partial.extend(Struct(keys[rows], column))
            else:
                self._finish(keys[rows], column)

    def _finish(self, keys: Column, results: Column) -> None:
        self._finished.extend(Struct(self._reduction.keys.restore(keys), results))

    def _merge(self) -> None:
        """Collective: join the results for the pieces of each split key."""
        reduction, job, homes = self._reduction, self._job, hash_plan(self._job.team.size)
        merge, result = reduction.options.merge, reduction.types.gives.codec
        assert merge is not None
        empty = Struct(reduction.keys.empty(), result.empty())
        with job.sending(self._step, "exchange"):
            home = lambda column: homes.owners_of(hashes_of(fields_of(column)[0]))  # noqa: E731
            keys, results = fields_of(
                concat([empty, *redistribute(job.team, self._partial, empty, home, job.memory.round)])
            )
        table = KeyTable(keys)
        parts = [Coded(table.codes(keys), results)]
        types = replace(reduction.types, value=result, form="list", gives=Result(result, many=False, batched=False))
        merging = Reduction(job, f"the merge= of {reduction.name}", _unless_alone(merge), types, Options())
        self._keep(table.keys, merging.of_grouped(Grouped(table.keys, parts)))


def _unless_alone(merge: Callable[[Any, list[Any]], Any]) -> Callable[[Any, list[Any]], Any]:
    return lambda key, results: merge(key, results) if len(results) > 1 else results[0]
