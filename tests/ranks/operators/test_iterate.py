"""Loops over datasets and plain values."""

import pytest
from harness import on_ranks

from mapred import Context, JobError, mapper


@on_ranks(3)
def test_iterate():
    @mapper
    def doubled(n: int) -> int:
        return 2 * n

    def step(state, round):
        numbers, rounds = state
        return (numbers.map(doubled), [*rounds, round]), numbers.sum() > 20

    with Context() as ctx:
        numbers, rounds = ctx.iterate(step, (ctx.range(3), []), max_rounds=9)
        assert (numbers.collect(), rounds) == ([0, 16, 32], [0, 1, 2, 3])
        assert ctx.iterate(step, (ctx.range(3), []), max_rounds=2)[1] == [0, 1]
        with pytest.raises(JobError, match="1 of 3 ranks are done"):
            ctx.iterate(lambda state, round: (state, ctx.rank == 0), None, max_rounds=2)
