"""Joins against nested loops."""

import random
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
import pytest
from harness import app, full, mapred, on_ranks, steps, succeeded
from harness.joins import filter_any_input, force

from mapred import Batch, Context, JobError, mapper, pairs, reducers
from mapred.api.context import job_of
from mapred.balance import auto
from mapred.operators.join import choice
from mapred.operators.join.choice import Choice
from mapred.operators.join.matching import LEFT, RIGHT
from mapred.shuffle.plan import KeySplit, hash_plan

EVERY_SHAPE = "all"
KINDS = "inner", "left", "outer", "semi", "anti"


def holds_none(key):
    return key is None or (isinstance(key, tuple) and any(map(holds_none, key)))


def oracle(left, right, how, default=None, nulls_match=True):
    matches, left_keys = defaultdict(list), {key for key, _ in left}
    for key, value in right:
        if nulls_match or not holds_none(key):
            matches[key].append(value)
    if how in ("semi", "anti"):
        return Counter(pair for pair in left if (pair[0] in matches) == (how == "semi"))
    rows = Counter((k, (v, w)) for k, v in left for w in matches.get(k, [] if how == "inner" else [default]))
    if how == "outer":
        rows.update((k, (None, w)) for k, w in right if k not in left_keys or k not in matches)
    return rows


def spread(ctx, left, right, left_key, right_key):
    """Rank 0 has none of the right side."""
    lefts = ctx.from_local(left[ctx.rank :: ctx.size], tuple[left_key, int])
    return lefts, ctx.from_local(right[ctx.rank - 1 :: ctx.size - 1] if ctx.rank else [], tuple[right_key, str])


def numbered(left_keys, right_keys):
    return [(key, i) for i, key in enumerate(left_keys)], [(key, f"v{i}") for i, key in enumerate(right_keys)]


def check(ctx, left, right, kinds):
    lefts, rights = spread(ctx, left, right, str, str)
    for how, default in kinds:
        found = lefts.join(rights, how=how, default=default).collect()
        assert ctx.rank or Counter(found) == oracle(left, right, how, default), how


# Between them, the short lists take each shape below but the last.
@pytest.mark.parametrize(
    ("balancer", "memory", "names"),
    [
        ("auto", "1M", ["empty", "no right", "no left", "unique right", "hot left", "hot right", "tiny"]),
        ("auto", "1G", ["empty", "small right", "hot right", "tiny"]),
        ("prefix", "1M", ["no right", "many to many"]),
        ("fragment", "1G", ["no left", "tiny"]),
        ("steal", "1G", ["empty", "many to many", "tiny"]),
        full("auto", "1M", EVERY_SHAPE),
        full("auto", "1G", EVERY_SHAPE),
        full("prefix", "1M", EVERY_SHAPE),
        full("fragment", "1G", EVERY_SHAPE),
        full("steal", "1G", EVERY_SHAPE),
    ],
)
@on_ranks(3)
def test_joins_of_many_shapes(balancer, memory, names):
    chance = random.Random(0)

    def keys(count, among):
        return [f"k{chance.randrange(among)}" for _ in range(count)]

    shapes = {
        "empty": ([], []),
        "no right": (keys(9, 5), []),
        "no left": ([], keys(9, 5)),
        "small right": (keys(20_000, 20_000), sorted(set(keys(1000, 20_000)))),
        "unique right": (keys(9000, 6000), sorted(set(keys(6000, 6000)))),
        "many to many": (keys(9000, 5000), keys(9000, 5000)),
        "hot left": (["hot"] * 50_000 + ["lonely"] * 30_000 + keys(99, 50), ["hot"] * 2 + keys(99, 50)),
        "hot right": (["hot"] * 2 + keys(99, 50), ["hot"] * 25_000 + ["lonely"] * 25_000 + keys(99, 50)),
        "tiny": (["a", "b"], ["a", "a"]),
        "large right": (keys(20_000, 20_000), sorted(set(keys(30_000, 20_000)))),
    }
    kinds = [*((how, None) for how in KINDS), ("left", "-")]
    with Context(balancer=balancer, memory=memory) as ctx:
        for name in shapes if names == EVERY_SHAPE else names:
            left, right = shapes[name]
            few = names != EVERY_SHAPE and len(left) + len(right) > 20_000
            check(ctx, *numbered(left, right), [("outer", None), ("anti", None)] if few else kinds)


class Place(NamedTuple):
    town: str | None
    floor: int


@pytest.mark.parametrize("repeats", [1, 2])
@on_ranks(3)
def test_keys_that_hold_none(monkeypatch, repeats):
    filter_any_input(monkeypatch)
    plain, places = [1, 2, 3], [Place("a", 1), Place(None, 1), Place("b", 0)]
    with Context() as ctx:
        for left_key, left_keys, right_key, right_keys in [
            (int | None, [None, 0, 1], int | None, [None, 1, 5]),
            (int | None, [None, 0, 1], int, [0, *plain]),
            (int, [0, *plain], int | None, [None, 1, 5]),
            (Place, places, Place | None, [None, *places[:2]]),
            (tuple[int | None, str], [(None, ""), (0, "")], tuple[int, str | None], [(0, None), (0, "")]),
            (tuple[int | None, ...], [(), (0, None), (0, 0)], tuple[int | None, ...], [(), (0, None), (0, 0)]),
        ]:
            left, right = numbered(left_keys * 2, right_keys * repeats)
            lefts, rights = spread(ctx, left, right, left_key, right_key)
            for how in KINDS:
                for nulls_match in True, False:
                    found = lefts.join(rights, how=how, nulls_match=nulls_match).collect()
                    assert Counter(found) == oracle(left, right, how, nulls_match=nulls_match), (left_key, how)


@on_ranks(5)
def test_a_piece_of_a_split_key_that_lacks_one_side_does_not_call_the_other_unmatched():
    def splitting_everything(census, ranks):
        hashes = {each for some, _ in census.local() for each in some.tolist()}
        hashes = sorted({each for some in census.comm.allgather(list(hashes)) for each in some})
        plan = hash_plan(ranks)
        plan.splits.update({each: KeySplit([3, 1, 4, 0], each % 2) for each in hashes})
        return plan

    left, right = numbered([*range(0, 20), *range(10)], [*range(5, 30), *range(5, 30)])
    with pytest.MonkeyPatch.context() as patch, Context() as ctx:
        patch.setattr(auto, "plan", splitting_everything)
        lefts, rights = spread(ctx, left, right, int, int)
        for how in "inner", "left", "outer":
            assert Counter(lefts.join(rights, how=how).collect()) == oracle(left, right, how)


@pytest.mark.parametrize(("memory", "keys"), [("1G", 40), ("1M", 4000)])
@on_ranks(3)
def test_other_values_under_the_same_keys_reuse_the_lookup(memory, keys):
    with Context(memory=memory) as ctx:
        for how in "outer", "semi":
            for round in range(2):
                left = [(key << 20, key + round) for key in range(keys // 2, 2 * keys)]  # Too sparse for a bitmap.
                right = [(key << 20, f"{key}-{round}") for key in range(keys)]
                lefts, rights = spread(ctx, left, right, int, int)
                assert Counter(lefts.join(rights, how=how).collect()) == oracle(left, right, how)
        found = [(step.balancer, step.plan_reused) for step in job_of(ctx).steps]
        assert ctx.rank or found == [("lookup", False), ("lookup", True)] * 2


@on_ranks(3)
def test_a_lookup_of_left_keys_that_hardly_repeat_and_then_do():
    keys = [*range(0, 90_000, 2), *range(30), *(key % 700 for key in range(60_000)), *range(1, 90_000, 4)]
    left, right = numbered(keys, range(60_000, -500, -1))
    with Context(memory="64M") as ctx:
        lefts, rights = spread(ctx, left, right, int, int)
        found = lefts.join(rights, how="outer").collect()
        assert ctx.rank or Counter(found) == oracle(left, right, "outer")
        assert ctx.rank or job_of(ctx).steps[0].balancer == "lookup"


@on_ranks(3)
def test_a_long_value_is_fetched_once_though_a_sample_misses_that_its_key_repeats():
    keys = [7 if i % 20_000 < 3 else i for i in range(120_000)]
    left, right = numbered(keys, range(60_000))
    right[7] = 7, "x" * 1_000_000
    with Context(memory="64M") as ctx:
        lefts, rights = spread(ctx, left, right, int, int)
        found = lefts.join(rights).collect()
        assert ctx.rank or Counter(found) == oracle(left, right, "inner")
        assert ctx.rank or job_of(ctx).steps[0].ranks["bytes_sent"].sum() < 10_000_000


@on_ranks(3)
def test_semi_and_anti_joins_send_no_right_values(monkeypatch):
    with Context(memory="1M") as ctx:
        left = ctx.from_local([(1, 1), (-1, 1)], tuple[int, int])
        for keys, method in (10, "broadcast"), (15_000, "shuffle"):
            force(monkeypatch, Choice(method))
            right = ctx.from_local([(i % keys, "x" * 1000) for i in range(15_000)], tuple[int, str])
            assert [left.join(right, how=how).collect() for how in ("semi", "anti")] == [[(1, 1)] * 3, [(-1, 1)] * 3]
        assert ctx.rank or [step.balancer for step in job_of(ctx).steps] == ["lookup", "lookup", "auto", "auto"]
        assert all(step.ranks["bytes_sent"].max() < 200_000 for step in job_of(ctx).steps)


@on_ranks(3)
def test_against_unique_keys_the_left_side_stays_and_a_second_round_reuses():
    with Context() as ctx:
        mine = [(i % 50, ctx.rank) for i in range(90_000)]
        left = ctx.from_local(mine, tuple[int, int])
        for round, first in enumerate([0, 0, 1]):
            right = ctx.from_local([(key, key * round) for key in range(first, 50)][ctx.rank :: 3], tuple[int, int])
            expected = [(key, (rank, key * round)) for key, rank in mine if key >= first]
            assert left.join(right).collect_local() == expected
        if steps := job_of(ctx).steps:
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
def test_a_join_that_cannot_work_is_refused_before_any_input_is_read():
    @mapper
    def never(i: int) -> tuple[int, int]:
        raise AssertionError

    with Context() as ctx:
        numbers, words = ctx.range(3).map(never), ctx.from_local([("a", 1)], tuple[str | None, int])
        for join, complaint in [
            (lambda: numbers.join(words), r"a join .* int on its left and str \| None on its right; convert"),
            (lambda: numbers.cogroup(words), r"a cogroup .* int on its left and str \| None on its right; convert"),
            (lambda: numbers.join(ctx.range(3)), r"tuple\[int, int\] on its left and int on its right; .* key_by"),
            (lambda: numbers.join(numbers, how="right"), "how='right'; choose from 'inner', 'left', 'outer'"),
            (lambda: numbers.join(numbers, how="outer", default=0), "only with how='left'"),
            (lambda: numbers.join(numbers, nulls_match="no"), "nulls_match is 'no'"),
            (lambda: numbers.join(numbers, how="left", default=0.5), "default .* 0.5"),
        ]:
            with pytest.raises(JobError, match=complaint):
                join()


@pytest.mark.parametrize("how", ["outer", full("inner"), full("left")])
@on_ranks(3)
def test_a_large_join_with_heavy_keys_on_either_side_is_even(how):
    chance, count = np.random.default_rng(0), 400_000
    left, right = chance.integers(2, count // 2, (2, count))
    left[:150_000], right[:3], left[-2:], right[-200_000:] = 0, 0, 1, 1
    lefts, rights = np.bincount(left, minlength=count), np.bincount(right, minlength=count)
    unmatched = {"inner": 0, "left": lefts[rights == 0].sum()}
    unmatched["outer"] = unmatched["left"] + rights[lefts == 0].sum()
    with Context() as ctx:
        sides = [
            ctx.from_local(pairs(Batch.of(int, keys[ctx.rank :: 3]), 1), tuple[int, int]) for keys in (left, right)
        ]
        assert sides[0].join(sides[1], how=how).count() == lefts @ rights + unmatched[how]
        for step in job_of(ctx).steps:
            assert step.load.max() < 1.02 * step.load.mean()
            assert step.load.sum() == pytest.approx(lefts @ rights + 2 * count, rel=0.03)
            assert [key.label for key in step.skew.heaviest[:2]] in (["0", "1"], ["1", "0"])


@pytest.mark.parametrize("how", ["inner", "left", "outer"])
@on_ranks(3)
def test_a_small_right_side_with_repeated_keys_is_broadcast_if_that_leaves_the_ranks_even(how):
    chance = random.Random(0)
    right_keys = [*(chance.randrange(-20, 80) for _ in range(300)), *[-99] * 3000]
    even = [chance.randrange(100) for _ in range(12_000)]
    with Context() as ctx:
        for round, keys in enumerate([even, even, [*even, *[-99, 0, 0] * 5]]):
            left, right = numbered(keys, right_keys)
            lefts, rights = spread(ctx, left, right := [(k, f"{v}-{round}") for k, v in right], int, int)
            found = lefts.join(rights, how=how).collect()
            assert ctx.rank or Counter(found) == oracle(left, right, how)
        steps = [(step.balancer, step.plan_reused) for step in job_of(ctx).steps]
        assert ctx.rank or steps == [("lookup", False), ("lookup", True), ("auto", False)]


FORCED = [
    Choice("shuffle"),
    Choice("broadcast", RIGHT, keys_may_repeat=True),
    Choice("broadcast", LEFT, keys_may_repeat=True),
    Choice("partitioned", RIGHT, most_keys=64),
    Choice("partitioned", LEFT, most_keys=64, may_ask_twice=True),
]


@pytest.mark.parametrize("forced", FORCED, ids=lambda forced: f"{forced.method}-{forced.side}")
@pytest.mark.parametrize("first", [LEFT, full(RIGHT)])
@on_ranks(3)
def test_every_way_gives_the_same_rows(monkeypatch, forced, first):
    force(monkeypatch, forced, first)
    filter_any_input(monkeypatch)
    chance = random.Random(0)
    unique = chance.sample(range(-200, 900), 300)
    with Context() as ctx:
        for others in [chance.randrange(600) for _ in range(900)], []:
            left, right = numbered(*([unique, others] if forced.side == LEFT else [others, unique]))
            lefts, rights = spread(ctx, left, right, int, int)
            for how, default in [("left", "none"), *((how, None) for how in KINDS)]:
                if forced.side == RIGHT or how not in ("semi", "anti"):
                    found = lefts.join(rights, how=how, default=default).collect()
                    assert Counter(found) == oracle(left, right, how, default), how
        assert ctx.rank or job_of(ctx).steps[0].join.startswith(forced.method)


def lazy_pairs(ctx, count, keys):
    return ctx.range(count).map(lambda i: (i % keys, i), tuple[int, int])


@pytest.mark.parametrize("how", ["inner", "left", "outer"])
@on_ranks(3)
def test_a_small_left_side_is_the_build_side(how):
    with Context() as ctx:
        joined = lazy_pairs(ctx, 100, 100).join(lazy_pairs(ctx, 30_000, 90), how=how)
        left, right = [(i, i) for i in range(100)], [(i % 90, i) for i in range(30_000)]
        assert Counter(joined.collect()) == oracle(left, right, how)
        for step in job_of(ctx).steps:
            assert step.join == "broadcast left side" and step.ranks["bytes_sent"].sum() < 20_000


@on_ranks(3)
def test_unique_left_keys_are_built_on_if_a_right_side_of_that_size_repeats(monkeypatch):
    monkeypatch.setattr(choice, "_LARGEST_REPEATING", 1000)
    with Context() as ctx:
        joined = lazy_pairs(ctx, 3000, 3000).join(lazy_pairs(ctx, 3000, 90), how="left")
        left, right = [(i, i) for i in range(3000)], [(i % 90, i) for i in range(3000)]
        assert Counter(joined.collect()) == oracle(left, right, "left")
        assert all(step.join == "broadcast left side" for step in job_of(ctx).steps)


@on_ranks(1)
def test_a_filtered_side_is_read_first():
    with Context() as ctx:
        order = []
        left = lazy_pairs(ctx, 3, 3).filter(lambda pair: order.append("left"))
        left.join(ctx.range(3).key_by(lambda i: order.append("right") or i, int))
        assert order == 3 * ["left"] + 3 * ["right"]


@on_ranks(3)
def test_a_small_left_side_keeps_its_order_against_unique_keys_and_its_ranks_if_it_must():
    with Context() as ctx:
        small = ctx.range(50).map(lambda i: (999 - i, i), tuple[int, int])
        assert small.join(lazy_pairs(ctx, 200_000, 10**6)).keys().collect() == list(range(999, 949, -1))
        pinned = ctx.from_local([(ctx.rank, 0)], tuple[int, int])
        assert set(pinned.join(lazy_pairs(ctx, 60_000, 3)).keys().collect()) == {0, 1, 2}
        assert all("left" not in step.join and step.ranks["bytes_sent"].sum() < 10**6 for step in job_of(ctx).steps)


@on_ranks(3)
def test_a_large_probe_side_streams_past_a_broadcast_and_is_shuffled_if_that_is_uneven(monkeypatch):
    monkeypatch.setattr(choice, "ALWAYS_RECORDED", 0)
    filter_any_input(monkeypatch)
    monkeypatch.setattr("mapred.operators.join.side._SAMPLE", 1)  # It misses the repeats.
    left = [(i, i) for i in range(9000)]
    for keys, way in (500, "broadcast right side"), (2, "shuffle of both sides"):
        with Context() as ctx:
            right = [(i % keys, i) for i in range(500)]
            joined = lazy_pairs(ctx, 9000, 9000).join(lazy_pairs(ctx, 500, keys))
            assert Counter(joined.collect()) == oracle(left, right, "inner")
            assert ctx.rank or job_of(ctx).steps[-1].join == way


@pytest.mark.parametrize("keys", [[-(2**63), 5 - 2**63], [2**63 - 1, 2**63 - 65], [-64, 0, 63], [-(2**63), 2**63 - 1]])
@on_ranks(3)
def test_a_filter_of_keys_is_right_at_the_ends_of_their_range(monkeypatch, keys):
    filter_any_input(monkeypatch)
    near = [key + step for key in [*keys, 0] for step in (-64, -1, 0, 1, 64) if -(2**63) <= key + step < 2**63]
    left, right = numbered(near, keys)
    with Context() as ctx:
        lefts, rights = spread(ctx, left, right, int, int)
        for how in KINDS:
            assert Counter(lefts.filter(bool).join(rights, how=how).collect()) == oracle(left, right, how), how


@on_ranks(3)
def test_the_result_of_a_reduce_is_already_where_a_partitioned_join_needs_it(monkeypatch):
    force(monkeypatch, Choice("partitioned", RIGHT, most_keys=64))
    with Context() as ctx:
        totals = lazy_pairs(ctx, 60_000, 30_000).reduce(reducers.sum)
        assert lazy_pairs(ctx, 3, 3).join(totals, how="outer").count() == 30_000
        assert ctx.rank or job_of(ctx).steps[-1].ranks["bytes_sent"].sum() < 5000


@pytest.mark.parametrize(("left", "way"), [(900_000, "broadcast right side"), full(300_000, "partitioned right side")])
def test_explain_on_one_rank_names_the_way_of_a_run_on_several(left, way):
    job = app(f"""
        @job
        def main(ctx: Context) -> None:
            left, right = (ctx.range(n).map(lambda i: (i % 200_000, i), tuple[int, int]) for n in ({left}, 200_000))
            left.join(right)
    """)
    succeeded(mapred("run", job, "--stats", "stats.json", ranks=3))
    assert steps()[0]["join"] == way
    assert way in succeeded(mapred("explain", job, "--ranks", 3, ranks=1)).stdout
