"""Sorting numbers, against sorted()."""

import numpy as np
import pytest

from mapred.types.order import argsorted


@pytest.mark.parametrize("spread", [1, 2**40, 2**62])
def test_argsorted_is_stable_whatever_bits_it_drops(spread):
    chance = np.random.default_rng(0)
    numbers = chance.integers(-2, 2, 3000) * spread + chance.integers(0, 9, 3000)
    assert argsorted(numbers).tolist() == sorted(range(3000), key=numbers.__getitem__)
