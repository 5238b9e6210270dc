"""The sketch of a large join, against the true sizes of its keys."""

from types import SimpleNamespace

import numpy as np
import pytest

from mapred.balance.join_sketch import summarized
from mapred.kernels.strings import hash_words


def cost(sizes):
    return sizes.prod(axis=1) + sizes.sum(axis=1)


def test_heavy_keys_keep_their_sizes_and_stand_ins_keep_the_cost_of_the_rest():
    sizes = np.random.default_rng(0).poisson(2, (400_000, 2)).astype(float)
    sizes[:4] = [9000, 0], [1, 20_000], [3000, 3], [150, 150]
    hashes = hash_words(np.arange(len(sizes), dtype=np.uint64))
    alone = SimpleNamespace(rank=0, size=1, allreduce=lambda array: array)
    parts = list(summarized(alone, lambda: [(hashes, sizes)], multiplying=True))
    found_hashes, found_sizes = map(np.concatenate, zip(*parts, strict=True))
    assert len(found_hashes) < len(hashes) / 5
    for row in 1, 2, 3:
        assert found_sizes[found_hashes == hashes[row]].tolist() == [sizes[row].tolist()]
    for low in np.arange(4, dtype=np.uint64):
        estimate = cost(found_sizes[found_hashes >> 62 == low]).sum()
        assert estimate == pytest.approx(cost(sizes[hashes >> 62 == low]).sum(), rel=0.03)
