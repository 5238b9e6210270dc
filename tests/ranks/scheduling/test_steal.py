"""Idle ranks take work from a slow one."""

import time
from collections.abc import Iterator

import pytest
from harness import on_ranks

from mapred import Batch, Context, mapper, pairs, reducer


@pytest.mark.smoke
@on_ranks(3)
def test_thieves_take_splits_and_keys_and_results_go_home():
    @mapper
    def slowly(numbers: Batch[int]) -> Batch[tuple[int, int]]:
        time.sleep(0.1 if ctx.rank == 0 else 0)
        return pairs(numbers, ctx.rank)

    @reducer
    def who(key: int, mappers: list[int]) -> Iterator[tuple[int, int, int]]:
        time.sleep(0.05 if ctx.rank == 0 else 0)
        yield from ((turn, mappers[0], ctx.rank) for turn in range(2))

    @reducer
    def quickly(key: int, mappers: list[int]) -> int:
        return 0

    with Context(balancer="steal") as ctx:
        mapped = ctx.range(480).map(slowly).cache()
        result = mapped.reduce(who)
        rows = result.collect()
        assert sorted(key for key, _ in rows[::2]) == list(range(480))
        assert [turn for _, (turn, _, _) in rows] == [0, 1] * 480
        assert sum(by == 0 for _, (_, by, _) in rows[::2]) < 120
        assert sum(by == 0 for _, (_, _, by) in rows[::2]) < 80
        unstolen = mapped.reduce(quickly.using(balancer="auto")).collect_local()
        assert [key for key, _ in result.collect_local()[::2]] == [key for key, _ in unstolen]
