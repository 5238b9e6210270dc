"""Sorting across ranks."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from mapred.columns.column import Column
from mapred.columns.group_ids import GroupIds, counting_sort
from mapred.execution.job import Job
from mapred.execution.pipeline import Pipeline
from mapred.metrics.steps import Step
from mapred.operators.splitters import KeySample, Splitters, even_splitters
from mapred.shuffle.exchange import exchange_all, redistribute
from mapred.storage import external_sort
from mapred.storage.store import Store
from mapred.types.order import Order
from mapred.udf import call_ids
from mapred.udf.sort_key import SortKey

_SMALLEST_BATCH = 2 << 20  # bytes that are routed at once, as far as the budget allows
_BATCH_PER_RANK = 1 << 16  # On many ranks, a batch grows to have so many bytes for each.


class Sorting(NamedTuple):
    """How a store is sorted."""

    order: Order
    empty: Column
    """A column of no rows, of the type that the store holds."""
    may_drain: bool
    """Whether nothing else needs the store."""


class _Totals(NamedTuple):
    """The size of all ranks' rows together."""

    rows: int
    nbytes: int
    weight: int
    """The memory that it would take to sort them at once."""

    @property
    def expansion(self) -> float:
        """The weight of each byte."""
        return self.weight / max(1, self.nbytes)


def sort(job: Job, pipeline: Pipeline, function: Callable[[Any], Any] | None, *, reverse: bool) -> Store:
    """Collective: sort the records by a sample sort. Rank 0 gets the first ones, rank 1 the next, and so on."""
    key = SortKey(job.task, pipeline.datatype, function, reverse=reverse)
    prepare_keys(job, pipeline, key)
    with job.step("sort", "sample") as step:
        step.pinned = pipeline.pinned
        with step.phase("map"):
            has_key = function is not None
            store = _with_keys(job, pipeline, key) if has_key else pipeline.stored(job, "sort: map")
        sorting = Sorting(key.order, key.empty(), may_drain=store is not pipeline.store)
        return sorted_across_ranks(job, step, store, sorting)


def sorted_across_ranks(job: Job, step: Step, store: Store, sorting: Sorting) -> Store:
    """Collective: sort the rows of all ranks' stores, and give this rank's part of them."""
    step.mine["mapped"] = store.rows
    weight = external_sort.weight_of(store, sorting.order, job.memory)
    totals = _Totals(*job.comm.allreduce(np.array([store.rows, store.nbytes, weight])).tolist())
    if not totals.rows:
        return Store(job.memory)

    ranges = _partitioned(job, step, store, sorting, totals)
    step.mine["pairs"] = ranges.rows
    with step.phase("group"):
        return Store(job.memory, job.progress.through("sort", ranges.rows, ranges.sorted()))


def prepare_keys(job: Job, pipeline: Pipeline, key: SortKey) -> None:
    """Collective: let the calls of a key function move, and be saved."""
    if key.work_kind is None:
        return
    if job.moves() != "nothing" and not pipeline.pinned:
        job.scheduler.share(key.work_kind)
    job.save_calls(key.name, [key.work_kind], pipeline.datatype)


def records_to_key(job: Job, pipeline: Pipeline, key: SortKey, task: str) -> Iterable[Column]:
    """Collective: give this rank's records. After another number of ranks, it sees them all to ask for saved keys."""
    log = job.logs.get(key.work_kind) if key.work_kind else None
    if not (log and log.is_elsewhere()):
        return pipeline.columns(job, task)
    records = pipeline.stored(job, task)
    log.fetch(map(call_ids.of_records, records))
    return records


def _with_keys(job: Job, pipeline: Pipeline, key: SortKey) -> Store:
    """Collective: store this rank's records with their keys, in the type of key that all ranks agree on."""
    store = key.stored(records_to_key(job, pipeline, key, "sort: map"))
    own_type = key.key_type
    key.agree(job.comm)
    if own_type == key.key_type:
        return store
    return Store(job.memory, key.widened(store.drain(), own_type))


def _partitioned(job: Job, step: Step, store: Store, sorting: Sorting, totals: _Totals) -> external_sort.SortRanges:
    """Collective: find splitters, send each row to its rank, and cut the rows that arrive here into ranges."""
    comm = job.comm
    memory = job.memory
    order = sorting.order
    mean_weight = totals.weight // comm.size
    room = min(memory.round, int(memory.working / totals.expansion))
    batch_bytes = min(room, max(_SMALLEST_BATCH, _BATCH_PER_RANK * comm.size))
    # Ranks start at different places, or files that are each sorted would all go to one rank after another.
    first = len(store) * comm.rank // comm.size if store.nbytes > batch_bytes else 0

    def stored() -> Iterator[Column]:
        """Give an empty column, and then the store's columns in the order of `store.drain(first)`."""
        positions = chain(range(first, len(store)), range(first))
        return chain([sorting.empty], map(store.__getitem__, positions))

    columns = store.drain(first) if sorting.may_drain else stored()
    with job.sending(step, "balance"):
        affordable = external_sort.affordable(totals.rows, totals.weight, memory)
        shares = store.rows * comm.size / totals.rows
        sample = KeySample.of(stored(), store.rows, shares, most=affordable, order=order, seed=comm.rank)
        keys = sample.keys
        if comm.size > 1:
            splitters = even_splitters(comm, order, sample, totals.rows, affordable)
            if external_sort.range_count(mean_weight, memory) > 1:
                keys = _sample_of_arrivals(job, sample, splitters)
            batches = external_sort.batches(columns, batch_bytes, room)
            columns = _routed(job, job.progress.through("sort: exchange", store.rows, batches), splitters, sorting)
        del sample

    with job.sending(step, "exchange"):
        return external_sort.SortRanges(columns, keys, mean_weight, order, memory, totals.expansion)


def _sample_of_arrivals(job: Job, sample: KeySample, splitters: Splitters) -> Column:
    """Collective: give the keys of all ranks' samples that fall to this rank."""
    rows, counts = counting_sort(splitters.ranges(sample.keys, sample.rows), job.comm.size)
    return exchange_all(job.comm, sample.keys[rows], counts, job.memory.round)


def _routed(job: Job, columns: Iterable[Column], splitters: Splitters, sorting: Sorting) -> Iterator[Column]:
    """Collective: send these rows to their ranks, and give those that arrive."""
    sent = 0

    def ranks(column: Column) -> GroupIds:
        nonlocal sent
        first = sent
        sent += len(column)
        return splitters.ranges(sorting.order.keys(column), np.arange(first, sent))

    return redistribute(job.comm, columns, sorting.empty, ranks, job.memory.round)
