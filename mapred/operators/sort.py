"""Sorting across ranks."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mapred.columns.column import Column, Ints, concat
from mapred.errors import user_code
from mapred.execution.job import Job
from mapred.execution.pipeline import Pipeline
from mapred.shuffle.exchange import allgathered, redistribute
from mapred.storage import external_sort
from mapred.storage.store import Store
from mapred.types.datatype import DataType
from mapred.types.order import dense_rank

_SAMPLE_PER_RANK, _LARGEST_SAMPLE = 1 << 12, 1 << 20


def order_by(datatype: DataType, key: Callable[[Any], Any] | None, reverse: bool) -> external_sort.Order:
    """The order that `sorted` gives with these arguments."""

    def by_key(column: Column) -> Ints:
        assert key is not None
        with user_code("the sort key"):
            keys = list(map(key, datatype.decode(column)))
            rows = sorted(range(len(column)), key=keys.__getitem__)
            rises = [keys[before] < keys[after] for before, after in zip(rows[:1] + rows, rows, strict=False)]
        found = np.empty(len(column), np.int64)
        found[rows] = np.cumsum(rises)
        return found

    return lambda column: (by_key(column) if key else dense_rank(datatype, column)) * (-1 if reverse else 1)


def sort(job: Job, pipeline: Pipeline, order: external_sort.Order) -> Store:
    """Collective: a sample sort. Rank 0 gets the first rows, rank 1 the next, and so on."""
    comm, memory = job.comm, job.memory
    with job.step("sort", "sample") as step:
        with step.phase("map"):
            store = pipeline.stored(job, "sort: map")
        step.mine["mapped"] = store.rows
        weight = external_sort.weight_of(store, order, memory)
        rows, nbytes, weight = comm.allreduce(np.array([store.rows, store.nbytes, weight])).tolist()
        expansion = weight / max(1, nbytes)
        if rows and comm.size > 1:
            with job.sending(step, "balance"):
                count = min(
                    _SAMPLE_PER_RANK * comm.size, _LARGEST_SAMPLE, external_sort.affordable(rows, weight, memory)
                )
                mine = concat([pipeline.datatype.empty(), *external_sort.sample(store, -(-count * store.rows // rows))])
                ranges = external_sort.Splitters(allgathered(comm, mine), comm.size, order).ranges
            with job.sending(step, "exchange"):
                batches = external_sort.batches(store, min(memory.sort_round, int(memory.working / expansion)))
                columns = job.progress.through("sort: exchange", store.rows, batches)
                store = Store(memory, redistribute(comm, columns, pipeline.datatype.empty(), ranges, memory.round))
        step.mine["pairs"] = store.rows
        with step.phase("group"):
            columns = external_sort.sort(store, order, memory, expansion)
            return Store(memory, job.progress.through("sort", store.rows, columns))
