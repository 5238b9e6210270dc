"""Collectives that give every rank the same answer about a dataset."""

from typing import Any

import numpy as np

from mapred.batch.groups import sum_of_rows
from mapred.columns.column import Column, concat
from mapred.columns.shapes import row_shapes
from mapred.errors import UsageError
from mapred.execution.job import Job
from mapred.execution.pipeline import Pipeline
from mapred.shuffle.exchange import allgathered, exchange_all
from mapred.types.datatype import DataType

_GATHERED_BYTES, _FEWEST_GATHERED = 1 << 20, 4  # Of partial sums, on one rank at once.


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
    if row_shapes(mine):
        mine = _summed_onto_few_ranks(job, datatype, mine)
    return datatype.decode(sum_of_rows(datatype, allgathered(job.comm, mine))[1])[0]


def _summed_onto_few_ranks(job: Job, datatype: DataType, mine: Column) -> Column:
    """Collective: partial sums of arrays, added up along a tree until one rank has room for all that are left."""
    comm, holders = job.comm, job.comm.size
    rows, nbytes = comm.allreduce(np.array([len(mine), mine.nbytes])).tolist()
    fan_in = max(_FEWEST_GATHERED, _GATHERED_BYTES * rows // max(1, nbytes))
    while rows and holders > fan_in:
        counts = len(mine) * (np.arange(comm.size) == comm.rank // fan_in)
        mine, holders = exchange_all(comm, mine, counts, job.memory.round), -(-holders // fan_in)
        mine = sum_of_rows(datatype, mine)[1] if len(mine) else mine
    return mine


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
