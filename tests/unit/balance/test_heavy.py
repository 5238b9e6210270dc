"""Placing heavy keys, and filling up with light ones."""

import numpy as np
import pytest

from mapred.balance.heavy import place_heavy, room_left
from mapred.balance.workload import Workload
from mapred.shuffle.plan import even_starts


def test_light_keys_fill_the_emptiest_ranks_to_one_level():
    assert room_left(np.array([10.0, 1, 3]), 6).tolist() == [0, 4, 2]


@pytest.mark.parametrize("seed", range(10))
def test_heavy_keys_are_placed_within_a_percent_and_pieces_go_to_different_ranks(seed):
    chance = np.random.default_rng(seed)
    ranks = int(chance.integers(2, 200))
    sizes = np.ceil(100 * chance.pareto(0.8, (6 * ranks, 1)))
    plan, loads = place_heavy(even_starts(len(sizes)), sizes, 0, Workload(cuttable=(0,)), ranks)
    assert loads.sum() == pytest.approx(sizes.sum()) and loads.max() <= 1.01 * loads.mean()
    assert plan.splits and all(len(set(split.ranks)) == len(split.ranks) for split in plan.splits.values())
