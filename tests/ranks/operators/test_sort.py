"""Sorting and rebalancing, in memory and spilled."""

import random

import pytest
from harness import full, on_ranks

from mapred import Context


@pytest.mark.parametrize("memory", ["1M", "1G"])
@on_ranks(3)
def test_sort_and_rebalance(memory):
    chance = random.Random(0)
    rows = [(chance.choice(["same", f"{chance.random()}"]), chance.randrange(2)) for _ in range(60_000)]
    with Context(memory=memory) as ctx:
        data = ctx.from_local(rows if ctx.rank == 1 else [], tuple[str, int])
        ordered = data.sort()
        assert ordered.collect() == sorted(rows)
        assert len(ordered.collect_local()) < 0.5 * len(rows)
        assert data.sort(reverse=True).collect() == sorted(rows, reverse=True)
        assert data.sort(key=lambda row: row[::-1]).collect() == sorted(rows, key=lambda row: row[::-1])
        assert ordered.rebalance().collect_local() == sorted(rows)[20_000 * ctx.rank :][:20_000]


@pytest.mark.parametrize("counts", [(2, 3, 4, 7, 12, 29), full(range(2, 30))])
@on_ranks(3)
def test_rows_that_each_nearly_fill_the_budget_are_sorted(counts):
    with Context(memory="1M") as ctx:
        for count in counts:
            rows = [(i * 7 % 11, bytes(300_000)) for i in range(count)]
            data = ctx.from_local(rows if ctx.rank == 0 else [], tuple[int, bytes])
            assert data.rebalance().sort().collect() == sorted(rows)
