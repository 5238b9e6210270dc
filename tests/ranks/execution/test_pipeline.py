"""The order of records under stealing, and long chains."""

import time
from collections.abc import Iterator
from pathlib import Path

import pytest
from harness import on_ranks

from mapred import Context, JobError, mapper


@mapper
def slow_at_first(i: int) -> Iterator[tuple[int, int]]:
    time.sleep(0.004 * (i < 16))
    yield from ((i, copy) for copy in range(i % 3))


@mapper
def first(pair: tuple[int, int]) -> int:
    return pair[0]


@on_ranks(3)
def test_stealing_leaves_every_record_where_it_would_be():
    def results(balancer):
        with Context(balancer=balancer) as ctx:

            def data():
                mapped = ctx.range(48).map(slow_at_first).map(first)
                return mapped.union(ctx.from_local([-ctx.rank], int)).union(mapped)

            data().write("out.tsv")
            return [
                data().collect_local(),
                data().cache().collect_local(),
                data().rebalance().collect_local(),
                data().collect(),
                data().top(5, key=lambda i: 0),
                ctx.iterate(lambda state, _: (state, True), data(), max_rounds=1).collect_local(),
                ctx.read("out.tsv", int).collect(),
            ]

    assert results("steal") == results("hash")


@mapper
def more(i: int) -> int:
    return i + 1


@mapper
def picky(i: int) -> int:
    return 1 // (i - 1020)


@on_ranks(3)
def test_a_thousand_maps_or_unions():
    with Context() as ctx:
        if ctx.rank == 0:
            Path("in.txt").write_text("10\n20\n30\n")
        ctx.comm.Barrier()
        chain = ctx.read("in.txt", int)
        one = unions = ctx.range(2)
        for _ in range(1000):
            chain, unions = chain.map(more), unions.union(one)
        assert chain.collect() == [1010, 1020, 1030] and unions.sum() == 1001
        with pytest.raises(JobError, match=r"in\.txt:2: picky raised ZeroDivisionError"):
            chain.map(picky).count()
