"""Packing costs onto ranks."""

import numpy as np
import pytest

from mapred.kernels import bin_packing


def test_items_go_to_the_least_loaded_rank():
    costs, loads, expected = np.sort(np.random.default_rng(0).random(200))[::-1].copy(), [0.0] * 7, []
    for cost in costs:
        expected.append(rank := loads.index(min(loads)))
        loads[rank] += cost
    owners = bin_packing.least_loaded(costs, np.ones(200, np.int64), 7)
    assert np.sort(np.bincount(owners, costs)) == pytest.approx(sorted(loads))


def test_swaps_mend_what_largest_first_leaves():
    costs = np.array([3.0, 3, 2, 2, 2])
    owners = bin_packing.least_loaded(costs, np.ones(5, np.int64), 2)
    loads = np.bincount(owners, costs)
    assert loads.max() == 7
    bin_packing.swap(costs, owners, loads, 6.0)
    assert loads.tolist() == np.bincount(owners, costs).tolist() == [6, 6]
