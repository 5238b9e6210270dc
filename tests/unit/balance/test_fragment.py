"""Which partitions dynamic fragmentation cuts."""

import numpy as np

from mapred.balance import fine, fragment
from mapred.shuffle.plan import even_starts


def test_a_partition_over_twice_the_mean_is_cut():
    cut = fragment.oversized(np.array([1.0, 9, 1, 1]))
    starts = fragment.refined(even_starts(4), cut)
    assert cut.tolist() == [False, True, False, False]
    assert np.bincount(fine.partition_of(starts, even_starts(4))).tolist() == [1, 8, 1, 1]
