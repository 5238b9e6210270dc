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

_FRAGMENTS = 8  # that an oversized partition is cut into


def oversized(tuples: Floats) -> NDArray[np.bool_]:
    """Tell for each partition whether it is to be cut, which it is if it has over twice the mean number of tuples."""
    return tuples > 2 * float(tuples.mean())


def refined(starts: Hashes, cut: NDArray[np.bool_]) -> Hashes:
    """Give the starts of equal partitions, once those that `cut` marks have been cut into equal fragments."""
    offsets_in_partition = even_starts(_FRAGMENTS)[1:] // np.uint64(len(starts))
    fragment_starts = (starts[cut, None] + offsets_in_partition).reshape(-1)
    return np.sort(np.concatenate([starts, fragment_starts]))


def plan(census: Census, ranks: int) -> Plan:
    """Collective: cut the oversized partitions into fragments, and place all as fine partitioning does."""
    starts = even_starts(fine.PARTITIONS_PER_RANK * ranks)
    tuples_here = census.work.size(fine.local_tuples(census, starts))
    cut = oversized(census.comm.allreduce(tuples_here))
    return fine.plan_partitions(census, refined(starts, cut), ranks)
