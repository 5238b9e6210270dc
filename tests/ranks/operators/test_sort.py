"""Sorting, the top and rebalancing, in memory and spilled."""

import heapq
import math
import random
from fractions import Fraction

import pytest
from harness import full, on_ranks
from harness.random_types import sort_key

from mapred import Context, JobError
from mapred.api.context import job_of


def spread(ctx, rows, t):
    return ctx.from_local(rows[len(rows) * ctx.rank // ctx.size : len(rows) * (ctx.rank + 1) // ctx.size], t)


@pytest.mark.parametrize("memory", ["1M", "1G"])
@on_ranks(3)
def test_sort_and_rebalance(memory):
    chance = random.Random(0)
    rows = [(chance.choice(["same", f"{chance.random()}"]), chance.randrange(2)) for _ in range(60_000)]
    with Context(memory=memory) as ctx:
        data = ctx.from_local(rows if ctx.rank == 1 else [], tuple[str, int])
        ordered = data.sort()
        assert ordered.collect() == sorted(rows)
        assert len(ordered.collect_local()) < 1.1 * len(rows) / 3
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


KEYS = {
    "widening": lambda i, n: None if i == 40 else math.nan if i % 1000 == 999 and i > n / 2 else i * 37 % 101,
    "objects on one rank": lambda i, n: (i % 3, Fraction(1, 2) if i == n - 1 else None if i % 50 == 0 else i % 7),
    "one field": lambda i, n: (50 - i % 101 if i < n / 2 else i % 101 / 2 - 9,),
    "tuples that grow": lambda i, n: (i % 2 - 1, None if i == 700 else i % 7, 0.5)[: 3 if i == n - 1 else 2],
    "a type for each rank": lambda i, n: [None, i % 5, i % 9 / 2][3 * i // n],
}


@pytest.mark.parametrize(("memory", "count"), [("1G", 3000), full("1M", 90_000)])
@pytest.mark.parametrize("name", KEYS)
@on_ranks(3)
def test_a_key_follows_the_total_order(name, memory, count):
    def key(i):
        return KEYS[name](i, count)

    def total(i):
        return sort_key(key(i))

    with Context(memory=memory) as ctx:
        data = spread(ctx, range(count), int)
        for reverse in False, True:
            found = data.sort(key=key, reverse=reverse).collect()
            assert sorted(found) == list(range(count))
            assert list(map(total, found)) == sorted(map(total, found), reverse=reverse)
        for wanted in 0, 7, count // 4, count + 1:
            assert data.top(wanted, key=key) == heapq.nlargest(wanted, range(count), total)


def mostly_compiled(i):
    """Compiled code leaves the rows whose product passes 64 bits to the interpreter."""
    return int((i * 2**62 if i % 1000 == 7 else i) / 1) % 5, None if i % 11 == 0 else -(i % 13) / 2


@pytest.mark.parametrize("count", [6000, full(600_000)])
@on_ranks(3)
def test_a_compiled_key_gives_the_same_order_even_of_ties(count, monkeypatch):
    found = []
    for mode in "never", "always":
        monkeypatch.setenv("MAPRED_COMPILE", mode)
        with Context(memory="1G") as ctx:
            found.append(ctx.range(count).sort(key=mostly_compiled).collect())
            (stats,) = job_of(ctx).compiler.functions.values()
    assert stats.reason is None and 0 < stats.interpreted_records <= count // 1000, stats
    assert found[0] == found[1] and sorted(found[0]) == list(range(count))
    keys = [sort_key(mostly_compiled(i)) for i in found[0]]
    assert keys == sorted(keys)


@on_ranks(3)
def test_a_key_is_called_once_a_record_so_it_may_be_random():
    calls = []
    with Context(memory="1M") as ctx:
        found = ctx.range(60_000).sort(key=lambda i: calls.append(i) or random.random()).collect()
        assert sorted(found) == list(range(60_000)) != found
        assert calls == ctx.range(60_000).collect_local()


@on_ranks(3)
def test_a_long_top_is_cut_before_it_is_gathered():
    rows = [i * 7919 % 1000 + i // 100 for i in range(90_000)]
    with Context() as ctx:
        assert spread(ctx, rows, int).top(25_000) == sorted(rows, reverse=True)[:25_000]


@on_ranks(3)
def test_few_or_no_records():
    with Context() as ctx:
        for count in range(5):
            assert ctx.range(count).sort(key=lambda i: -i).collect() == list(range(count))[::-1]
            assert ctx.range(count).top(2, key=lambda i: ()) == list(range(count))[:2]


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (lambda i: 1 / (i - 70), "record 70: the sort key raised ZeroDivisionError"),
        (lambda i: next(iter(range(i, 99))), "record 99: the sort key: it raised StopIteration"),
        (lambda i: str(i) if i > 80 else i, "the sort key raised TypeError: '<' not supported"),
    ],
    ids=["raises", "stops", "cannot be compared"],
)
def test_a_key_that_fails(key, message):
    with pytest.raises(JobError, match=message), Context() as ctx:
        ctx.range(100).sort(key=key)
