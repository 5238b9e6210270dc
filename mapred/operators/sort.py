"""The steps that lay rows out over the ranks: sort and rebalance."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mapred.columns.column import Column, Fixed, Ints, Struct, array_of, coalesced, concat, fields_of
from mapred.columns.group_ids import Codes
from mapred.errors import blame
from mapred.execution.job import Job
from mapred.execution.pipeline import Flow
from mapred.shuffle.exchange import allgathered, redistribute
from mapred.storage import external_sort as sorting
from mapred.storage.store import Store
from mapred.types.datatype import Codec
from mapred.types.order import places

_SAMPLE_PER_RANK, _LARGEST_SAMPLE = 1 << 12, 1 << 20


def order_by(codec: Codec, key: Callable[[Any], Any] | None, reverse: bool) -> sorting.Order:
    """The order that `sorted` gives with these arguments."""

    def by_key(column: Column) -> Ints:
        assert key is not None
        try:
            keys = list(map(key, codec.decode(column)))
            rows = sorted(range(len(column)), key=keys.__getitem__)
            rises = [keys[before] < keys[after] for before, after in zip(rows[:1] + rows, rows, strict=False)]
        except (Exception, SystemExit) as error:
            raise blame(error, "the sort key") from error
        found = np.empty(len(column), np.int64)
        found[rows] = np.cumsum(rises)
        return found

    return lambda column: (by_key(column) if key else places(codec, column)) * (-1 if reverse else 1)


def sort(job: Job, flow: Flow, order: sorting.Order) -> Store:
    """Collective: a sample sort. Rank 0 gets the first rows, rank 1 the next, and so on."""
    team, memory = job.team, job.memory
    with job.step("sort", "sample") as step:
        with step.phase("map"):
            store = flow.stored(job, "sort: map")
        step.mine["mapped"] = store.rows
        rows, nbytes = team.allreduce(np.array([store.rows, store.nbytes])).tolist()
        if rows and team.size > 1:
            with job.sending(step, "balance"):
                count = min(_SAMPLE_PER_RANK * team.size, _LARGEST_SAMPLE, sorting.affordable(rows, nbytes, memory))
                mine = concat([flow.codec.empty(), *sorting.sample(store, -(-count * store.rows // rows))])
                ranges = sorting.Splitters(allgathered(team, mine), team.size, order).ranges
            with job.sending(step, "exchange"):
                columns = job.progress.through("sort: exchange", store.rows, coalesced(store, memory.round // 4))
                store = Store(memory, redistribute(team, columns, flow.codec.empty(), ranges, memory.round))
        step.mine["pairs"] = store.rows
        with step.phase("group"):
            return Store(memory, job.progress.through("sort", store.rows, sorting.sort(store, order, memory)))


def rebalance(job: Job, codec: Codec, store: Store) -> Store:
    """Collective: the same rows in the same order, with as many on each rank as on any other, give or take one."""
    team, memory = job.team, job.memory
    total = team.total(store.rows)
    stops = np.array([total * (rank + 1) // team.size for rank in range(team.size)])

    def numbered(first: int) -> Iterator[Column]:
        for column in coalesced(store, memory.round):
            yield Struct(Fixed(np.arange(first, first := first + len(column))), column)

    def targets(column: Column) -> Codes:
        return np.searchsorted(stops, _numbers(column), "right").astype(np.int32)

    empty = Struct(Fixed(np.empty(0, np.int64)), codec.empty())
    mine = job.progress.through("rebalance", store.rows, numbered(int(team.sum_before(store.rows))))
    arrived = Store(memory, redistribute(team, mine, empty, targets, memory.round))
    return Store(memory, (fields_of(column)[1] for column in sorting.sort(arrived, _numbers, memory)))


def _numbers(column: Column) -> Ints:
    return array_of(fields_of(column)[0])
