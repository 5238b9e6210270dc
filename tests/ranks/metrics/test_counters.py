"""Counters that ranks know in different orders, or that only some know."""

from harness import on_ranks

from mapred import Context


@on_ranks(3)
def test_counters_add_up_whoever_has_them():
    with Context() as ctx:
        names = [f"n{i}" for i in range(40)]
        for turn in range(1, 4):
            for name in names[:: 1 if ctx.rank else -1]:
                ctx.counter(name).add(int(name[1:]) - ctx.rank)
            ctx.counter(f"rank {ctx.rank} in turn {turn}").add(turn)
            ctx.counter("large").add(2**63 - 1)
            ctx.range(1).count()
            assert [ctx.counter(name).value for name in names] == [turn * (3 * i - 3) for i in range(40)]
            assert [ctx.counter(f"rank {rank} in turn {turn}").value for rank in range(3)] == [turn] * 3
            assert ctx.counter("large").value == 3 * turn * (2**63 - 1)
