"""A dataset's actions and lazy steps."""

from typing import Annotated

import numpy as np
import pytest
from harness import on_ranks
from numpy.typing import NDArray

from mapred import Batch, Context, Counter, Groups, JobError, Shape, mapper, reducer

Vector = Annotated[NDArray[np.float64], Shape(None)]


@mapper
def keyed(n: int, *, modulus: list[int]) -> tuple[int, int]:
    return n % modulus[0], n


@reducer(combinable=True)
def total(groups: Groups[int, int]) -> Batch[int]:
    return groups.sum()


@pytest.mark.parametrize("n", [0, 2, 100_003])
@on_ranks(5)
def test_actions_give_every_rank_the_same(n):
    with Context() as ctx:
        numbers = ctx.range(n)
        assert (numbers.count(), numbers.sum(), numbers.collect()) == (n, sum(range(n)), list(range(n)))
        assert numbers.take(30_000) == list(range(n))[:30_000]
        assert numbers.take(0) == numbers.top(0) == []
        assert numbers.top(3) == list(range(n))[:-4:-1]
        assert numbers.top(3, key=lambda x: -x) == list(range(n))[:3]
        assert sorted(numbers.union(ctx.range(3)).collect()) == sorted([*range(n), 0, 1, 2])


@on_ranks(3)
def test_sums_of_vectors_with_an_empty_rank():
    with Context() as ctx:
        rows = np.ones((ctx.rank, 4))
        data = ctx.from_local(rows, Vector)
        rows[:] = 7
        assert data.sum().tolist() == [3] * 4
        with pytest.raises(JobError, match="sum needs numbers"):
            ctx.from_local(["a"], str).sum()
        with pytest.raises(JobError, match="one width"):
            ctx.from_local(np.ones((1, ctx.rank + 1)), Vector).collect()


@on_ranks(3)
def test_map_is_lazy_and_side_inputs_are_snapshots():
    @mapper
    def noted(n: int, *, seen: Counter) -> int:
        seen.add()
        return n

    with Context() as ctx:
        seen, modulus = ctx.counter("seen"), [2]
        lazy = ctx.range(10).map(noted, seen=seen)
        mapped = lazy.map(keyed, modulus=modulus)
        modulus[0] = 5
        assert seen.value == 0
        assert sorted(mapped.reduce(total).collect()) == [(0, 20), (1, 25)]
        cached = lazy.cache()
        assert (cached.count(), cached.count(), seen.value) == (10, 10, 20)
        with pytest.raises(JobError, match="keyed cannot take these side inputs"):
            lazy.map(keyed, modulos=[2])
