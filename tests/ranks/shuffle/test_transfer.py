"""Choosing how rows travel, as a user does."""

import pytest
from harness import on_ranks

from mapred import Context, UsageError, reducers


@on_ranks(5)
def test_a_job_gives_the_same_rows_in_the_same_order_over_a_grid():
    found = []
    for exchange in "direct", "grid":
        with Context(exchange=exchange, memory="1M") as ctx:
            pairs = ctx.from_local([(f"key {i * i % 5003}", i / 7) for i in range(6000 * ctx.rank)], tuple[str, float])
            found.append([pairs.reduce(reducers.sum).collect_local(), pairs.rebalance().collect_local()])
    assert found[0] == found[1] and all(found[0])


@on_ranks(3)
def test_an_exchange_must_exist_and_be_the_same_on_all_ranks():
    with pytest.raises(UsageError, match="no exchange 'ring'; choose from auto, direct, grid"):
        Context(exchange="ring")
    with Context() as ctx, pytest.raises(UsageError, match="differ in their exchange"):
        Context(exchange="grid" if ctx.rank else "direct")
