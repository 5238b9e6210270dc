"""Collectives that give every rank the same answer about a dataset."""

from typing import Any

import numpy as np

from mapred.batch.batch import Batch
from mapred.batch.groups import Groups
from mapred.columns.column import Column, coalesced, concat
from mapred.columns.group_ids import Coded
from mapred.errors import UsageError
from mapred.execution.job import Job
from mapred.execution.pipeline import Flow
from mapred.shuffle.exchange import allgathered
from mapred.storage.external_sort import Order
from mapred.types.datatype import Codec

_IN_ORDER = "hash"  # Any balancer but steal keeps the input's order, and lets a rank stop reading early.


def count(job: Job, flow: Flow) -> int:
    return job.team.total(sum(map(len, flow.columns(job, "count"))))


def total(job: Job, flow: Flow) -> Any:
    try:
        codec = _sum(flow.codec, flow.codec.empty())._codec
    except TypeError:
        raise UsageError(
            f"sum needs numbers, or arrays or records of them, but {flow.source} {flow.codec.name}"
        ) from None
    sums = [_sum(flow.codec, column)._column for column in flow.columns(job, "sum")]
    mine = _sum(codec, concat(sums))._column if sums else codec.empty()
    return _sum(codec, allgathered(job.team, mine))[0]


def _sum(codec: Codec, column: Column) -> Batch[Any]:
    return Groups(Batch.of(str, ["sum()"]), codec, [Coded(np.zeros(len(column), np.int32), column)]).sum()


def collect(job: Job, flow: Flow) -> list[Any]:
    columns = [column.compact() for column in flow.columns(job, "collect", _IN_ORDER)]
    return flow.codec.decode(allgathered(job.team, concat([flow.codec.empty(), *columns])))


def take(job: Job, flow: Flow, wanted: int) -> list[Any]:
    columns, held = [flow.codec.empty()], 0
    for column in flow.columns(job, "take", _IN_ORDER):
        columns.append(column.compact())
        if (held := held + len(column)) >= wanted:
            break
    needed = max(0, wanted - int(job.team.sum_before(held)))
    return flow.codec.decode(allgathered(job.team, concat(columns)[:needed]))


def top(job: Job, flow: Flow, wanted: int, order: Order) -> list[Any]:
    def first(column: Column) -> Column:
        return column[np.argsort(order(column), kind="stable")[:wanted]].compact()

    best = flow.codec.empty()
    for column in coalesced(flow.columns(job, "top"), max(1 << 19, 16 * wanted)):
        best = first(concat([best, column]))
    return flow.codec.decode(first(allgathered(job.team, best)))
