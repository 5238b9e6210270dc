"""Joins against nested loops."""

import random
from collections import Counter, defaultdict

import numpy as np
import pytest
from harness import full, on_ranks

from mapred import Batch, Context, JobError, mapper, pairs

EVERY_SHAPE = "all"


def oracle(left, right, unmatched):
    matches = defaultdict(list)
    for key, value in right:
        matches[key].append(value)
    return Counter((key, (value, other)) for key, value in left for other in matches.get(key, unmatched))


def check(ctx, left, right):
    lefts = ctx.from_local(left[ctx.rank :: ctx.size], tuple[str, int])
    rights = ctx.from_local(right[ctx.rank - 1 :: ctx.size - 1] if ctx.rank else [], tuple[str, str])
    assert Counter(lefts.join(rights).collect()) == oracle(left, right, [])
    assert Counter(lefts.join(rights, how="left").collect()) == oracle(left, right, [None])
    assert Counter(lefts.join(rights, how="left", default="-").collect()) == oracle(left, right, ["-"])


# Between them, the short lists take each shape below at least once.
@pytest.mark.parametrize(
    ("balancer", "memory", "which"),
    [
        ("auto", "1M", [0, 1, 2, 4, 6, 8]),
        ("auto", "1G", [0, 3, 7, 8]),
        ("prefix", "1M", [1, 5]),
        ("fragment", "1G", [2, 8]),
        ("steal", "1G", [0, 5, 8]),
        full("auto", "1M", EVERY_SHAPE),
        full("auto", "1G", EVERY_SHAPE),
        full("prefix", "1M", EVERY_SHAPE),
        full("fragment", "1G", EVERY_SHAPE),
        full("steal", "1G", EVERY_SHAPE),
    ],
)
@on_ranks(3)
def test_joins_of_many_shapes(balancer, memory, which):
    chance = random.Random(0)

    def keys(count, among):
        return [f"k{chance.randrange(among)}" for _ in range(count)]

    shapes = [
        ([], []),
        (keys(9, 5), []),
        ([], keys(9, 5)),
        (keys(40_000, 20_000), sorted(set(keys(1000, 20_000)))),
        (keys(20_000, 20_000), sorted(set(keys(30_000, 20_000)))),
        (keys(20_000, 9000), keys(20_000, 9000)),
        (["hot"] * 60_000 + ["lonely"] * 40_000 + keys(99, 50), ["hot"] * 2 + keys(99, 50)),
        (["hot"] * 2 + keys(99, 50), ["hot"] * 40_000 + keys(99, 50)),
        (["a", "b"], ["a", "a"]),
    ]
    with Context(balancer=balancer, memory=memory) as ctx:
        for left, right in shapes if which == EVERY_SHAPE else [shapes[i] for i in which]:
            check(ctx, [(key, i) for i, key in enumerate(left)], [(key, f"v{i}") for i, key in enumerate(right)])


@on_ranks(3)
def test_against_unique_keys_the_left_side_stays_and_a_second_round_reuses():
    with Context() as ctx:
        mine = [(i % 50, ctx.rank) for i in range(90_000)]
        left = ctx.from_local(mine, tuple[int, int])
        for round, first in enumerate([0, 0, 1]):
            right = ctx.from_local([(key, key * round) for key in range(first, 50)][ctx.rank :: 3], tuple[int, int])
            expected = [(key, (rank, key * round)) for key, rank in mine if key >= first]
            assert left.join(right).collect_local() == expected
        if steps := ctx._job.steps:
            assert [step.plan_reused for step in steps] == [False, True, False]
            assert all(step.ranks["bytes_sent"].sum() < 10_000 for step in steps)


@on_ranks(5)
def test_a_hot_key_is_split_and_its_product_streams():
    @mapper
    def size(joined: Batch[tuple[int, tuple[int, int]]]) -> int:
        assert len(joined) < 1 << 18
        return len(joined)

    with Context(memory="8M") as ctx:
        sides = [ctx.from_local(pairs(Batch.of(int, np.zeros(n, int)), 1), tuple[int, int]) for n in (2000, 400)]
        mine = sum(sides[0].join(sides[1]).map(size).collect_local())
        assert mine == 10_000 * 2000 // 5


@on_ranks(1)
def test_a_join_that_cannot_work_is_refused():
    with Context() as ctx:
        numbers, words = ctx.from_local([(1, 1)], tuple[int, int]), ctx.from_local([("a", 1)], tuple[str, int])
        for join, complaint in [
            (lambda: numbers.join(words), "int on its left and str on its right"),
            (lambda: numbers.join(ctx.range(3)), "takes pairs"),
            (lambda: numbers.join(numbers, how="outer"), "how='outer'"),
            (lambda: numbers.join(numbers, how="left", default=0.5), "default .* 0.5"),
        ]:
            with pytest.raises(JobError, match=complaint):
                join()
