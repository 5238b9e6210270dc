"""Reduces in every form, under every balancer, in memory and spilled, against a dict."""

from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from typing import Annotated

import numpy as np
import pytest
from harness import full, on_ranks

from mapred import Batch, Context, Digits, Groups, JobError, Part, mapper, pairs, reducer
from mapred.api.context import job_of
from mapred.balance import BALANCERS
from mapred.kernels import strings
from mapred.udf import combiner


def add(key, results):
    assert len(results) > 1
    return sum(results)


def of_list(key: str, values: list[int]) -> int:
    return sum(values)


def of_batch(key: str, values: Batch[int]) -> int:
    return values.array.sum()


def of_stream(key: str, values: Iterator[int]) -> int:
    return sum(values)


def of_part(key: str, values: Part[int]) -> int:
    return values.mine.array.sum()


def of_groups(groups: Groups[str, int]) -> Batch[int]:
    return groups.sum()


def in_halves(key: str, values: list[int]) -> Iterator[int]:
    yield sum(values[::2])
    yield sum(values[1::2])


def in_order(key: str, values: Iterator[int]) -> int:
    found = list(values)
    assert found == sorted(found)
    return sum(found)


WHOLE = (of_list, of_batch, of_stream, of_groups)
REDUCERS = [
    *map(reducer, (*WHOLE, in_halves)),
    *map(reducer(combinable=True), (*WHOLE, in_halves)),
    *map(reducer(merge=add, cost=lambda n: n**1.5), (*WHOLE, of_part)),
    reducer(ordered=True)(in_order),
]


def skewed(ctx, count):
    """A dataset in which one key has a third of the pairs, and each key's sum."""
    chance = np.random.default_rng(0)
    keys = [f"key {k}" for k in chance.zipf(1.4, count) % 5000]
    rows, sums = list(zip(keys, chance.integers(-99, 999, count).tolist(), strict=True)), defaultdict(int)
    for key, value in rows:
        sums[key] += value
    return ctx.from_local(rows[ctx.rank - 1 :: ctx.size - 1] if ctx.rank else [], tuple[str, int]), sums


def check_reducers(ctx, count, reducers=REDUCERS):
    data, expected = skewed(ctx, count)
    for function in reducers:
        rows, found = data.reduce(function).collect(), defaultdict(int)
        for key, value in rows:
            found[key] += value
        assert found == expected, function
        assert len(rows) == len(expected) or function.__name__ == "in_halves"


@pytest.mark.smoke
@pytest.mark.parametrize("balancer", [name if name in ("auto", "fine", "steal") else full(name) for name in BALANCERS])
@on_ranks(5)
def test_in_memory(balancer):
    with Context(balancer=balancer) as ctx:
        for count in 0, 2, 6000:
            check_reducers(ctx, count)


@pytest.mark.parametrize("balancer", BALANCERS)
@pytest.mark.parametrize("stride", [3, full(1)])
@on_ranks(3)
def test_spilled(balancer, stride):
    # Each balancer starts at another reducer, so that between them they take all.
    reducers = REDUCERS[list(BALANCERS).index(balancer) % stride :: stride]
    with Context(balancer=balancer, memory="1M") as ctx:
        check_reducers(ctx, 120_000, reducers)
        assert ctx.comm.allreduce(job_of(ctx).memory.spilled) > 10e6 / stride


@pytest.mark.parametrize("memory", [full("1M"), "1G"])
@on_ranks(3)
def test_keys_that_share_a_hash_stay_apart(memory, monkeypatch):
    true_hash = strings.hash_spans
    monkeypatch.setattr(strings, "hash_spans", lambda *column: true_hash(*column) & np.uint64(0x3F << 58))
    with Context(memory=memory) as ctx:
        check_reducers(ctx, 100_000)


@on_ranks(3)
def test_combining_leaves_one_value_a_key_on_each_rank_even_from_constant_columns(monkeypatch):
    @mapper
    def ones(numbers: Batch[int]) -> Batch[tuple[str, int]]:
        return pairs(Batch.of(str, (numbers.array % 500).astype(str)), 1 + int(numbers[0]) // 150_000)

    monkeypatch.setattr(combiner, "_COMBINE_BYTES", 10_000)
    with Context() as ctx:
        data = ctx.range(300_000).map(ones).cache()
        for function in map(reducer(combinable=True), WHOLE):
            assert dict(data.reduce(function).collect()) == {str(key): 900 for key in range(500)}
        assert all(step.ranks["pairs"].sum() == 3 * 500 for step in job_of(ctx).steps)


@pytest.mark.parametrize("period", [1, 7])
@on_ranks(1)
def test_a_combinable_list_reducer_takes_a_key_that_would_not_fit_as_one_list(period):
    @mapper
    def one_key(numbers: Batch[int]) -> Batch[tuple[int, int]]:
        return pairs(Batch.of(int, 0 * numbers.array), Batch.of(int, 1 + numbers.array % period))

    @reducer(combinable=True)
    def total(key: int, values: list[int]) -> int:
        return sum(values)

    with Context(memory="64M") as ctx:
        found = ctx.range(2_100_000).map(one_key).reduce(total).collect()
        assert found == [(0, 2_100_000 * (period + 1) // 2)]


@on_ranks(1)
def test_a_repeated_integer_is_summed_exactly_or_refused():
    @mapper
    def repeated(numbers: Batch[int], *, value: int) -> Batch[tuple[str, int]]:
        return pairs(Batch.of(str, (numbers.array % 2).astype(str)), value)

    with Context() as ctx:
        for value in -3, 2**63 // 500:
            found = ctx.range(1000).map(repeated, value=value).reduce(reducer(combinable=True)(of_groups)).collect()
            assert dict(found) == {"0": 500 * value, "1": 500 * value}
        with pytest.raises(JobError, match="overflows"):
            ctx.range(1000).map(repeated, value=2**60).reduce(reducer(combinable=True)(of_groups)).collect()


@on_ranks(3)
def test_a_partition_places_keys_and_is_checked():
    @reducer
    def where(key: int, values: list[int]) -> int:
        return ctx.rank

    with Context() as ctx:
        data = ctx.from_local([(key, 0) for key in range(20)], tuple[int, int])
        placed = data.reduce(where.using(partition=lambda keys, ranks: keys.array % ranks))
        assert sorted(placed.collect()) == [(key, key % 3) for key in range(20)]
        with pytest.raises(JobError, match="partition= of where: it gave 3 for key 3, but the ranks are 0 to 2"):
            data.reduce(where.using(partition=lambda keys, ranks: keys.array))


@pytest.mark.parametrize("in_groups", [False, True])
@pytest.mark.parametrize("money", [False, True])
@on_ranks(3)
def test_a_combinable_sum_that_fits_may_overflow_on_each_rank(in_groups, money):
    kind, most = (Annotated[Decimal, Digits(4, 2)], Decimal(99)) if money else (int, 2**62)

    def of_list(key: int, values: list[kind]) -> kind:
        return sum(values)

    def of_groups(groups: Groups[int, kind]) -> Batch[kind]:
        return groups.sum()

    total = reducer(combinable=True)(of_groups if in_groups else of_list)
    with Context() as ctx:
        mine = [(0, most * (ctx.rank - 1)), (1, 1)] * 5
        assert ctx.from_local(mine, tuple[int, kind]).reduce(total).sort().collect() == [(0, 0), (1, 15)]
        with pytest.raises(JobError, match="key 0"):
            ctx.from_local([(0, most)] * 5, tuple[int, kind]).reduce(total)
