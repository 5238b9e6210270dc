"""Finding the largest records, without sorting the others."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mapred.columns.column import Column, coalesced, concat
from mapred.execution.job import Job
from mapred.execution.pipeline import Pipeline
from mapred.operators.sort import prepare_keys, records_to_key
from mapred.operators.splitters import KeySample, locate
from mapred.shuffle.exchange import allgathered
from mapred.types.order import Order
from mapred.udf.sort_key import SortKey

_MOST_GATHERED = 1 << 16  # candidates for the top, past which the ranks first agree on where to cut them


def top(job: Job, pipeline: Pipeline, wanted: int, function: Callable[[Any], Any] | None) -> list[Any]:
    """Collective: give the largest records, from the largest down. Of equal ones, the earlier comes first."""
    comm = job.comm
    key = SortKey(job.task, pipeline.datatype, function, reverse=True)
    prepare_keys(job, pipeline, key)

    def best_of(columns: list[Column]) -> Column:
        column = concat(columns)
        return column[key.order.sorted_rows(column)[:wanted]].compact()

    held = [key.empty()]  # The first column is the best so far, in order.
    unsorted = 0  # the rows in the other columns
    key_type = key.key_type
    for rows in key.rows(coalesced(records_to_key(job, pipeline, key, "top"))):
        if key.key_type != key_type:  # These rows needed a wider type of key than the earlier ones.
            held = list(key.widened(held, key_type))
        key_type = key.key_type
        if len(held[0]) == wanted:
            rows = _ahead_of(held[0][-1:], rows, key.order)
        if len(rows):
            held.append(rows.compact())
            unsorted += len(rows)
            if unsorted >= wanted:
                held = [best_of(held)]
                unsorted = 0

    key.agree(comm)
    best = best_of(list(key.widened(held, key_type)))
    if wanted * comm.size > _MOST_GATHERED:
        best = _contenders(job, best, wanted, key.order)
    records = key.order.kept(best_of([allgathered(comm, best)]))
    return pipeline.datatype.decode(records)


def _ahead_of(bound: Column, rows: Column, order: Order) -> Column:
    """Give the rows that come strictly before the one row in `bound`."""
    return rows[np.flatnonzero(order.search(order.keys(bound), order.keys(rows)) == 0)]


def _contenders(job: Job, best: Column, wanted: int, order: Order) -> Column:
    """Collective: keep those of this rank's rows that are among about the first `1.5 * wanted` of all ranks'."""
    total = job.comm.allreduce_sum(len(best))
    if total <= 2 * wanted:
        return best

    everything = KeySample(order.keys(best), rows=np.arange(len(best)), total=len(best))
    margin = wanted // 2
    cut, before = locate(
        job.comm, order, everything, total, targets=np.array([wanted + margin]), tolerance=margin, most_probes=total
    )
    if before[0] < wanted:  # The cut would drop some of the rows that are wanted.
        return best
    return best[np.flatnonzero(cut.ranges(everything.keys, everything.rows) == 0)]
