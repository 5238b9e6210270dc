"""Ordering rows by their group."""

import numpy as np

from mapred.columns.group_ids import counting_sort
from mapred.kernels import aggregate


def test_ordering_by_code_is_stable():
    codes = np.random.default_rng(0).integers(0, 50, 5000, np.int32)
    order, sizes = counting_sort(codes, 60)
    assert order.tolist() == sorted(range(5000), key=codes.__getitem__)
    assert sizes.tolist() == [codes.tolist().count(code) for code in range(60)]
    assert aggregate.ranges(np.array([5, 0, 9]), np.array([2, 0, 3])).tolist() == [5, 6, 9, 10, 11]
