"""enumerate, sample, split and shuffle."""

from collections import Counter
from itertools import pairwise

import pytest
from harness import full, on_ranks

from mapred import Context, JobError, UsageError
from mapred.api.context import job_of
from mapred.comm import mpi


def outcomes(data):
    parts = data.split([3, 0, 1], seed=4)
    return [each.collect() for each in (data.enumerate(), data.sample(0.25, seed=4), data.shuffle(seed=4), *parts)]


def on_one_rank(rows, t):
    with Context(mpi.library().COMM_SELF) as ctx:
        return outcomes(ctx.from_local(rows, t))


@pytest.mark.parametrize("memory", ["1M", full("1G")])
@on_ranks(3)
def test_only_the_seed_and_the_positions_count(memory):
    rows = list(range(400_000))
    numbered, sample, shuffled, most, none, rest = expected = on_one_rank(rows, int)
    assert numbered == list(enumerate(rows))
    assert sample == sorted(sample) and len(sample) == pytest.approx(100_000, abs=1500)
    assert sorted(most + rest) == rows and not none and len(rest) == pytest.approx(100_000, abs=1500)
    assert len(set(sample) & set(rest)) == pytest.approx(25_000, abs=1000)
    assert sorted(shuffled) == rows
    assert sum(a < b for a, b in pairwise(shuffled)) == pytest.approx(200_000, abs=1500)
    with Context(memory=memory) as ctx:
        front = ctx.range(900_000).filter(lambda i: i < 400_000)
        halves = ctx.range(1000).union(ctx.range(399_000).map(lambda i: i + 1000, int))
        for data in ctx.range(400_000), front, halves, ctx.from_local(rows if ctx.rank == 1 else [], int):
            assert outcomes(data) == expected
        assert len(front.shuffle(seed=1).collect_local()) < 1.1 * 400_000 / 3


@on_ranks(1)
def test_every_order_is_as_likely_as_any_other():
    with Context() as ctx:
        data = ctx.range(3).cache()
        orders = Counter(tuple(data.shuffle(seed=seed).collect()) for seed in range(-300, 300))
    assert len(orders) == 6 and min(orders.values()) > 70


@on_ranks(1)
def test_a_seed_gives_the_same_in_every_release():
    with Context() as ctx:
        assert ctx.range(8).shuffle(seed=1).collect() == [7, 3, 6, 5, 4, 2, 1, 0]
        assert ctx.range(8).sample(0.5, seed=1).collect() == [0, 1, 3, 7]


@on_ranks(3)
def test_the_ends_of_each_range():
    with Context() as ctx:
        assert outcomes(ctx.range(0)) == [[]] * 6
        assert ctx.range(50).sample(0, seed=1).count() == 0
        assert ctx.range(50).sample(1, seed=2**70).count() == 50
        assert [part.count() for part in ctx.range(50).split(iter([0, 1e308, 0]), seed=1)] == [0, 50, 0]


@on_ranks(3)
def test_the_functions_before_them_run_once():
    with Context(memory="1M") as ctx:
        calls = ctx.counter("calls")
        train, test = ctx.range(500_000).filter(lambda i: calls.add() is None).split([1, 1], seed=1)
        assert train.count() + test.count() == calls.value == 500_000


@on_ranks(3)
def test_a_sample_of_a_large_input_needs_no_scratch():
    with Context(memory="1M") as ctx:
        assert ctx.range(3_000_000).sample(0.001, seed=1).count() == pytest.approx(3000, abs=300)
        assert not job_of(ctx).memory.spilled


@on_ranks(3)
def test_wrong_arguments_are_refused():
    with Context() as ctx:
        data = ctx.range(5)
        for fraction in 10, -0.1, float("nan"), "0.5", True:
            with pytest.raises(UsageError, match="a fraction from 0 to 1"):
                data.sample(fraction, seed=1)
        for weights in 0.8, [], [0, 0], [1, -1], [1, float("inf")], {1, 2}, "12", {"train": 1}:
            with pytest.raises(UsageError, match="a list of weights"):
                data.split(weights, seed=1)
        with pytest.raises(UsageError, match="a seed is a whole number"):
            data.shuffle(seed=None)
        with pytest.raises(JobError, match="shuffle with other arguments"):
            data.shuffle(seed=ctx.rank)


@on_ranks(3)
def test_a_restart_on_other_ranks_keeps_the_split_of_a_join():
    def parts(comm):
        with Context(comm, checkpoint="saved") as ctx:
            pairs = ctx.range(3000).key_by(lambda i: i % 1000, int)
            return [part.collect() for part in pairs.cogroup(pairs).keys().split([1, 1], seed=1)]

    first = parts(mpi.world())
    if mpi.world().rank == 0:
        assert parts(mpi.library().COMM_SELF) == first
