"""Gufler's dynamic fragmentation: fine partitioning, with the partitions that grew large cut finer.

Ranks still hold their pairs when the plan is made, so they cut by the global counts, and nothing is sent twice. One
rank's own counts would be mostly noise where there are many more partitions than it has keys.
"""

import numpy as np
from numpy.typing import NDArray

from mapred.balance import fine
from mapred.balance.census import Census
from mapred.balance.workload import Floats
from mapred.columns.keys import Hashes
from mapred.shuffle.plan import Plan, even_starts

_FRAGMENTS = 8


def oversized(tuples: Floats) -> NDArray[np.bool_]:
    """The partitions to cut: those over twice the mean."""
    return tuples > 2 * float(tuples.mean())


def refined(starts: Hashes, cut: NDArray[np.bool_]) -> Hashes:
    steps = even_starts(_FRAGMENTS)[1:] // np.uint64(len(starts))
    return np.sort(np.concatenate([starts, (starts[cut, None] + steps).reshape(-1)]))


def plan(census: Census, ranks: int) -> Plan:
    starts = even_starts(fine.PARTITIONS_PER_RANK * ranks)
    cut = oversized(census.comm.allreduce(census.work.size(fine.local_tuples(census, starts))))
    return fine.plan_partitions(census, refined(starts, cut), ranks)
