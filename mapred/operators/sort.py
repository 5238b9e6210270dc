"""Sorting across ranks, and finding the largest records."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from mapred.columns.column import Column, coalesced, concat
from mapred.columns.group_ids import GroupIds, counting_sort
from mapred.execution.job import Job
from mapred.execution.pipeline import Pipeline
from mapred.metrics.steps import Step
from mapred.operators.splitters import Sample, Splitters, even_splitters, locate
from mapred.shuffle.exchange import allgathered, exchange_all, redistribute
from mapred.storage import external_sort
from mapred.storage.store import Store
from mapred.types.order import Order
from mapred.udf.sort_key import SortKey

_MOST_GATHERED = 1 << 16  # candidates for the top, past which the ranks first agree on where to cut them


class _Totals(NamedTuple):
    """Of all ranks' rows."""

    rows: int
    nbytes: int
    weight: int
    """The memory that it would take to sort them at once."""

    @property
    def expansion(self) -> float:
        return self.weight / max(1, self.nbytes)


def sort(job: Job, pipeline: Pipeline, function: Callable[[Any], Any] | None, reverse: bool) -> Store:
    """Collective: a sample sort. Rank 0 gets the first rows, rank 1 the next, and so on."""
    comm, memory, key = job.comm, job.memory, SortKey(job.task, pipeline.datatype, function, reverse)
    with job.step("sort", "sample") as step:
        with step.phase("map"):
            store = pipeline.stored(job, "sort: map") if function is None else _with_keys(job, pipeline, key)
        step.mine["mapped"] = rows = store.rows
        weight = external_sort.weight_of(store, key.order, memory)
        totals = _Totals(*comm.allreduce(np.array([rows, store.nbytes, weight])).tolist())
        if totals.rows and comm.size > 1:
            ranges = _exchanged(job, step, store, key, totals)
            rows, columns = ranges.rows, ranges.sorted()
        else:
            columns = external_sort.sort(store, key.order, memory, totals.expansion)
        del store
        step.mine["pairs"] = rows
        with step.phase("group"):
            return Store(memory, job.progress.through("sort", rows, columns))


def _with_keys(job: Job, pipeline: Pipeline, key: SortKey) -> Store:
    """Collective: this rank's rows, with keys of the kind that all ranks agree on."""
    store, kind = Store(job.memory), key.kind
    for rows in key.rows(pipeline.columns(job, "sort: map")):
        if kind != key.kind:
            store, kind = Store(job.memory, key.widened(store, kind)), key.kind
        store.extend(rows)
    key.agree(job.comm)
    return store if kind == key.kind else Store(job.memory, key.widened(store, kind))


def _exchanged(job: Job, step: Step, store: Store, key: SortKey, totals: _Totals) -> external_sort.Ranges:
    """Collective: the rows of this rank's part of the order. If they are too many, they are partitioned on arrival."""
    comm, memory, order = job.comm, job.memory, key.order
    batch = min(memory.round, int(memory.working / totals.expansion))
    # Ranks start at different places, or files that are each sorted would all go to one rank after another.
    first = len(store) * comm.rank // comm.size if store.nbytes > batch else 0

    def columns() -> Iterator[Column]:
        yield key.empty()
        yield from map(store.__getitem__, range(first - len(store), first))

    with job.sending(step, "balance"):
        affordable = external_sort.affordable(totals.rows, totals.weight, memory)
        shares = store.rows * comm.size / totals.rows
        sample = Sample.of(columns(), store.rows, shares, affordable, order, seed=comm.rank)
        splitters = even_splitters(comm, order, sample, totals.rows, affordable)
    with job.sending(step, "exchange"):
        weight, keys = totals.weight // comm.size, sample.keys[:0]
        if weight > memory.sort:
            rows, counts = counting_sort(splitters.ranges(sample.keys, sample.rows), comm.size)
            keys = exchange_all(comm, sample.keys[rows], counts, memory.round)
        del sample
        batches = job.progress.through("sort: exchange", store.rows, external_sort.batches(columns(), batch))
        arriving = redistribute(comm, batches, key.empty(), _router(splitters, order), memory.round)
        return external_sort.Ranges(arriving, keys, weight, order, memory, totals.expansion)


def _router(splitters: Splitters, order: Order) -> Callable[[Column], GroupIds]:
    """Gives the rank for each of this rank's rows, which it must be shown in turn."""
    shown = 0

    def ranks(column: Column) -> GroupIds:
        nonlocal shown
        return splitters.ranges(order.keys(column), np.arange(shown, shown := shown + len(column)))

    return ranks


def top(job: Job, pipeline: Pipeline, wanted: int, function: Callable[[Any], Any] | None) -> list[Any]:
    """Collective: the largest records, from the largest down. Of equal ones, the earlier comes first."""
    comm, key = job.comm, SortKey(job.task, pipeline.datatype, function, reverse=True)

    def best_of(columns: list[Column]) -> Column:
        column = concat(columns)
        return column[key.order.sorted_rows(column)[:wanted]].compact()

    held, kind, unsorted = [key.empty()], key.kind, 0  # The first column is the best so far, in order.
    for rows in key.rows(coalesced(pipeline.columns(job, "top"))):
        held, kind, order = held if kind == key.kind else list(key.widened(held, kind)), key.kind, key.order
        if len(held[0]) == wanted:
            rows = rows[np.flatnonzero(order.search(order.keys(held[0][-1:]), order.keys(rows)) == 0)]
        if len(rows):
            held.append(rows.compact())
            if (unsorted := unsorted + len(rows)) >= wanted:
                held, unsorted = [best_of(held)], 0
    key.agree(comm)
    best = best_of(list(key.widened(held, kind)))
    if wanted * comm.size > _MOST_GATHERED:
        best = _contenders(job, best, wanted, key.order)
    return pipeline.datatype.decode(key.order.kept(best_of([allgathered(comm, best)])))


def _contenders(job: Job, best: Column, wanted: int, order: Order) -> Column:
    """Collective: this rank's rows among about the first `1.5 * wanted` of all ranks'."""
    if (total := job.comm.allreduce_sum(len(best))) <= 2 * wanted:
        return best
    everything = Sample(order.keys(best), np.arange(len(best)), len(best))
    cut, before = locate(job.comm, order, everything, total, np.array([wanted + wanted // 2]), wanted // 2, total)
    return best[np.flatnonzero(cut.ranges(everything.keys, everything.rows) == 0)] if before[0] >= wanted else best
