"""Reusing a shuffle's plan and grouping from round to round."""

from collections import defaultdict

import pytest
from harness import full, on_ranks

from mapred import Batch, Context, Groups, reducer
from mapred.api.context import job_of


def of_groups(groups: Groups[str, int]) -> Batch[int]:
    return groups.sum()


@pytest.mark.smoke
@pytest.mark.parametrize("balancer", [full("hash"), full("prefix"), "auto"])
@on_ranks(3)
def test_reuse_moves_only_values_and_is_never_stale(balancer):
    total = reducer(of_groups)
    keys = [f"a long key, number {i % 700}" for i in range(60_000)]
    changes = {3: lambda: [*keys[:-1], "new"], 5: lambda: keys[:-1], 6: lambda: keys[::-1], 7: lambda: []}

    def step(state, round):
        shares = [changes[round]() if rank == 1 and round in changes else keys for rank in range(3)]
        expected = defaultdict(int)
        for share in shares:
            for i, key in enumerate(share):
                expected[key] += i * round
        rows = [(key, i * round) for i, key in enumerate(shares[ctx.rank])]
        assert dict(ctx.from_local(rows, tuple[str, int]).reduce(total).collect()) == expected
        return state, False

    with Context(balancer=balancer) as ctx:
        ctx.iterate(step, None, max_rounds=9)
        if steps := job_of(ctx).steps:
            assert [i for i, step in enumerate(steps) if step.plan_reused] == [1, 2, 4, 8]
            assert steps[1].ranks["balance_bytes"].sum() == 0
            assert steps[1].ranks["bytes_sent"].sum() < steps[0].ranks["bytes_sent"].sum() - 700 * 2 * 20
