"""Which keys stay on their holders."""

import numpy as np
import pytest

from mapred.balance import local


def keys_of(costs, holders, shares=1.0):
    keys = np.zeros(len(costs), local.KEY)
    keys["hash"] = np.random.default_rng(1).integers(0, 2**64, len(costs), np.uint64)
    keys["cost"], keys["holder"], keys["share"] = costs, holders, shares
    return keys


def test_heavy_keys_stay_if_that_is_even():
    keys = keys_of([5, 5, 4, 6, 10], [2, 2, 0, 0, 1])
    assert local.place_near_holders(keys, 30, 3).tolist() == [2, 2, 0, 0, 1]


def test_a_full_holder_keeps_the_keys_that_it_has_most_of():
    keys = keys_of([1, 1, 1, 1], 0, [0.6, 1, 0.5, 0.9])
    assert local.place_near_holders(keys, 4, 2).tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize("seed", range(5))
def test_keeping_keys_costs_little_balance(seed):
    chance = np.random.default_rng(seed)
    costs = np.concatenate([[90, 80, 70], chance.uniform(0.5, 6, 200)])
    keys = keys_of(costs, np.append([0, 0, 0], chance.integers(0, 8, 200)), chance.random(203))
    owners = local.place_near_holders(keys, costs.sum(), 8)
    assert np.bincount(owners, costs).max() <= 1.021 * costs.sum() / 8
    assert (owners == keys["holder"]).mean() > 0.3


def test_light_keys_stay_as_far_as_there_is_room():
    keys = keys_of(np.ones(30_000), np.arange(30_000) % 3, np.tile(np.repeat([1, 0.4], 3), 5000))
    staying = local.may_stay(keys, np.array([10_000.0, 7000, 0]), lambda costs: costs)
    all_of_them, some, none = np.bincount(keys["holder"], staying)
    assert (all_of_them, none) == (10_000, 0) and 6950 < some <= 7000
    assert staying[(keys["holder"] == 1) & (keys["share"] == 1)].all()


def test_a_giant_key_moves_only_the_keys_of_its_holder():
    keys = keys_of([60, 5, 5, 5, 5, 5, 5], [0, 0, 0, 1, 1, 2, 2], [0.4, 1, 1, 1, 1, 1, 1])
    owners = local.place_near_holders(keys, 90, 3)
    assert owners[[0, 3, 4, 5, 6]].tolist() == [0, 1, 1, 2, 2] and 0 not in owners[1:]
