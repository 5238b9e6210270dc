"""Collectives that give every rank the same answer about a dataset."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapred.batch import sums
from mapred.columns.column import Column, concat
from mapred.columns.group_ids import TaggedValues
from mapred.columns.shapes import row_shapes
from mapred.errors import UsageError
from mapred.execution.job import Job, Moves
from mapred.execution.pipeline import Pipeline
from mapred.scheduling.work import PackedItems
from mapred.shuffle.exchange import allgathered, exchange_all
from mapred.types.datatype import DataType
from mapred.udf.stage_node import Consumer

_GATHERED_BYTES = 1 << 20  # A rank holds about so many bytes of partial sums at once.
_FEWEST_GATHERED = 4  # However large they are, it gathers those of so many ranks at once.
_OBJECT_BYTES = 1 << 10  # About what the objects around a column take.


class _Count:
    """The number of rows so far, as an aggregate."""

    name = "count"
    closures = ()
    state_bytes = 0

    def __init__(self) -> None:
        self.rows = 0

    def state(self) -> list[PackedItems]:
        return [PackedItems(self.rows)]

    def merge(self, state: PackedItems) -> None:
        self.rows += state.label


class _PartialSums:
    """Partial sums of the rows so far, as an aggregate."""

    name = "sum"
    closures = ()

    def __init__(self, datatype: DataType) -> None:
        """`datatype` is that of the partial sums."""
        self._datatype = datatype
        self._held: list[Column] = []
        self.state_bytes = 0

    def add(self, partial_sum: Column) -> None:
        self._held.append(partial_sum)
        self.state_bytes += partial_sum.nbytes + _OBJECT_BYTES
        if self.state_bytes > _GATHERED_BYTES:
            self._held = [self.total()]
            self.state_bytes = 0

    def total(self) -> Column:
        """Give the one partial sum of all that it holds, or no row if it holds nothing."""
        if not self._held:
            return self._datatype.empty()
        return _added(self._datatype, self._held).column

    def state(self) -> list[PackedItems]:
        return [PackedItems(None, self._held)]

    def merge(self, state: PackedItems) -> None:
        for column in state.columns:
            self.add(column)


def count(job: Job, pipeline: Pipeline) -> int:
    """Collective: count the records of all ranks."""
    counted = _Count()
    for column in pipeline.columns(job, "count", aggregate=counted, consumer=Consumer("nothing")):
        counted.rows += len(column)
    return job.comm.allreduce_sum(counted.rows)


def total(job: Job, pipeline: Pipeline) -> Any:
    """Collective: add up all records. Only the sum has to fit their type, and not what lies on any one rank."""
    try:
        datatype, _ = _added(pipeline.datatype, [pipeline.datatype.empty()])
    except TypeError:
        raise UsageError(
            f"sum needs numbers, or arrays or records of them, but {pipeline.producer} {pipeline.datatype.name}"
        ) from None

    summed = _PartialSums(datatype)
    for column in pipeline.columns(job, "sum", aggregate=summed):
        summed.add(_added(pipeline.datatype, [column]).column)
    mine = summed.total()

    if row_shapes(pipeline.datatype.empty()):  # The records hold arrays, so partial sums may be large.
        mine = _summed_onto_few_ranks(job, datatype, mine)
    else:
        mine = mine.map_rows(_without_width)
    of_all_ranks = _added(datatype, [allgathered(job.comm, mine)])
    result = sums.totals(of_all_ranks.datatype, of_all_ranks.column, lambda _: "the sum")
    return result.datatype.decode(result.column)[0]


def _added(datatype: DataType, columns: Sequence[Column]) -> sums.Typed:
    """Add up all rows, which may be partial sums already, into one partial sum."""
    as_one_group = [TaggedValues(np.zeros(len(column), np.int32), column) for column in columns]
    return sums.partials(datatype, as_one_group, 1)


def _without_width(array: NDArray[Any]) -> NDArray[Any]:
    """Give a scalar's carry, of width 0 or 1, as one number. The ranks then need no collective to agree on a width."""
    return array.sum(axis=1) if array.ndim == 2 else array


def _summed_onto_few_ranks(job: Job, datatype: DataType, mine: Column) -> Column:
    """Collective: add up partial sums of arrays along a tree, until one rank has room for all that are left."""
    comm = job.comm
    rows, nbytes = comm.allreduce(np.array([len(mine), mine.nbytes])).tolist()
    if not rows:
        return mine
    fan_in = max(_FEWEST_GATHERED, _GATHERED_BYTES * rows // max(1, nbytes))
    parent = comm.rank // fan_in

    holders = comm.size  # Only the ranks below this can still have a partial sum.
    while holders > fan_in:
        counts = np.where(np.arange(comm.size) == parent, len(mine), 0)
        mine = exchange_all(comm, mine, counts, job.memory.round)
        if len(mine):
            mine = _added(datatype, [mine]).column
        holders = -(-holders // fan_in)
    return mine


def collect(job: Job, pipeline: Pipeline, *, local: bool = False) -> Column:
    """Collective: give the records of all ranks or, if `local`, only this rank's."""
    columns = [column.compact() for column in pipeline.columns(job, "collect")]
    mine = concat([pipeline.datatype.empty(), *columns])
    return mine if local else allgathered(job.comm, mine)


def take(job: Job, pipeline: Pipeline, wanted: int) -> Column:
    """Collective: give every rank the first `wanted` records. Each rank stops its pass once it has so many."""
    columns = [pipeline.datatype.empty()]
    held = 0
    moves: Moves = "nothing" if job.moves() == "nothing" else "due calls"
    for column in pipeline.columns(job, "take", moves, consumer=Consumer(may_end_early=True)):
        columns.append(column.compact())
        held += len(column)
        if held >= wanted:
            break

    on_lower_ranks = int(job.comm.exscan(held))
    needed = max(0, wanted - on_lower_ranks)
    return allgathered(job.comm, concat(columns)[:needed])
