"""The local balancer brings each key together, mostly where it already is."""

import numpy as np
import pytest
from harness import full, on_ranks

from mapred import Batch, Context, Groups, pairs, reducer

KEYS = {
    "heavy": lambda chance, rank: 40 * rank + chance.integers(0, 44, 30_000),
    "light": lambda chance, rank: 5000 * rank + chance.integers(0, 5500, 30_000),
    "on one rank": lambda chance, rank: chance.integers(0, 9000, 60_000 * (rank == 1)),
    "anywhere": lambda chance, rank: (chance.random(30_000) ** 2 * 3000).astype(int),
}


@pytest.mark.parametrize(
    ("name", "memory", "least"),
    [
        ("heavy", "1G", 0.8),
        ("light", "1G", 0.85),
        ("light", "1M", 0.45),
        ("on one rank", "1G", 0.32),
        full("anywhere", "1G", 0.35),
        full("anywhere", "1M", 0.33),
    ],
)
@on_ranks(3)
def test_keys_stay_and_ranks_are_even(name, memory, least):
    @reducer
    def size(groups: Groups[int, int]) -> Batch[int]:
        return groups.sum()

    held = [KEYS[name](np.random.default_rng(rank), rank) for rank in range(3)]
    totals = np.bincount(np.concatenate(held))
    with Context(balancer="local", memory=memory) as ctx:
        sizes = ctx.from_local(pairs(Batch.of(int, held[ctx.rank]), 1), tuple[int, int]).reduce(size)
        assert sorted(sizes.collect()) == [(key, total) for key, total in enumerate(totals) if total]
        mine = [key for key, _ in sizes.collect_local()]
        assert totals[mine].sum() <= 1.02 * totals.sum() / 3
        assert ctx.comm.allreduce(np.isin(held[ctx.rank], mine).sum()) >= least * totals.sum()


@on_ranks(3)
def test_both_sides_of_a_join_meet():
    with Context(balancer="local") as ctx:
        left = ctx.from_local([(100 * ctx.rank + i % 120, i) for i in range(360)], tuple[int, int])
        right = ctx.from_local([(i, 0) for i in range(0, 320, 2)], tuple[int, int])
        assert left.join(right).count() == 3 * 180 * 3
