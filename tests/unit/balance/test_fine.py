"""The cost estimates of fine partitioning."""

import numpy as np

from mapred.balance import fine
from mapred.balance.workload import Workload

QUADRATIC = Workload(lambda sizes: sizes[:, 0] ** 2)


def test_guflers_example():
    zeros = 5 - (0b01011 | 0b10011).bit_count()
    assert fine.estimated_keys(np.array([zeros]), 5, np.array([31.0 + 17])) == [8]
    assert fine.estimated_costs(np.array([[31.0 + 17]]), np.array([zeros]), 5, QUADRATIC) == [288]


def test_a_full_or_an_empty_bit_vector_has_a_finite_cost():
    full, empty = fine.estimated_costs(np.array([[1e6], [0]]), np.array([0, 1024]), 1024, QUADRATIC)
    assert 1e6 < full < 1e12 / 1024 and empty == 0
