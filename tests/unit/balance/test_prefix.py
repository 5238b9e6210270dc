"""The prefix sum rule."""

import numpy as np

from mapred.balance import prefix


def test_sanders_rule():
    assert prefix.targets(np.array([0.0, 3, 4, 9, 11]), 12, 3).tolist() == [0, 0, 1, 2, 2]
