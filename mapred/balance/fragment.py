"""Gufler's dynamic fragmentation: fine partitioning, with the partitions that grew large cut finer.

Ranks still hold their pairs when the plan is made, so one rank's cut can hold for all, and nothing is sent twice.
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
    """The partitions that one rank wants cut: those over twice its mean."""
    return tuples > 2 * float(tuples.mean())


def refined(starts: Hashes, cut: NDArray[np.bool_]) -> Hashes:
    steps = even_starts(_FRAGMENTS)[1:] // np.uint64(len(starts))
    return np.sort(np.concatenate([starts, (starts[cut, None] + steps).reshape(-1)]))


def plan(census: Census, ranks: int) -> Plan:
    starts = even_starts(fine.PARTITIONS_PER_RANK * ranks)
    wanted = oversized(fine.local_tuples(census, starts).sum(axis=1))
    cut = census.comm.allreduce(wanted.astype(np.uint8), "BOR").astype(bool)
    return fine.plan_partitions(census, refined(starts, cut), ranks)
