"""Collectives that give every rank the same answer about a dataset."""

from typing import Any

from mapred.batch.groups import sum_of_rows
from mapred.columns.column import Column, concat
from mapred.errors import UsageError
from mapred.execution.job import Job
from mapred.execution.pipeline import Pipeline
from mapred.shuffle.exchange import allgathered


def count(job: Job, pipeline: Pipeline) -> int:
    return job.comm.allreduce_sum(sum(map(len, pipeline.in_any_order(job, "count"))))


def total(job: Job, pipeline: Pipeline) -> Any:
    try:
        datatype, _ = sum_of_rows(pipeline.datatype, pipeline.datatype.empty())
    except TypeError:
        raise UsageError(
            f"sum needs numbers, or arrays or records of them, but {pipeline.producer} {pipeline.datatype.name}"
        ) from None
    sums = [sum_of_rows(pipeline.datatype, column)[1] for column in pipeline.in_any_order(job, "sum")]
    mine = sum_of_rows(datatype, concat(sums))[1] if sums else datatype.empty()
    return datatype.decode(sum_of_rows(datatype, allgathered(job.comm, mine))[1])[0]


def collect(job: Job, pipeline: Pipeline, *, local: bool = False) -> Column:
    """All the records, or only this rank's."""
    columns = [column.compact() for column in pipeline.columns(job, "collect")]
    mine = concat([pipeline.datatype.empty(), *columns])
    return mine if local else allgathered(job.comm, mine)


def take(job: Job, pipeline: Pipeline, wanted: int) -> list[Any]:
    columns, held = [pipeline.datatype.empty()], 0
    for column in pipeline.columns(job, "take", to_the_end=False):
        columns.append(column.compact())
        if (held := held + len(column)) >= wanted:
            break
    needed = max(0, wanted - int(job.comm.exscan(held)))
    return pipeline.datatype.decode(allgathered(job.comm, concat(columns)[:needed]))
