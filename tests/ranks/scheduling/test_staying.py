"""Work that belongs to its rank stays there, and the summary says what that cost."""

import json
import os
import random
import time
from pathlib import Path

import numpy as np
import pytest
from harness import app, mapred, on_ranks, succeeded
from harness.delays import counting_helpers, eager

from mapred import Batch, Context, borrow, mapper, reducer
from mapred.api.context import job_of


def slow(value):
    time.sleep(0.004)
    return value


def crowded(ctx):
    """Records that are all on rank 0, and may move."""
    return ctx.range(3000).filter(lambda i: i < 40)


def keyed(data):
    return data.map(lambda i: (i, i), tuple[int, int])


def own(ctx):
    return ctx.from_local(range(40 * (ctx.rank == 0)), int)


@reducer
def slowly(key: int, values: list[int]) -> int:
    return slow(key)


on_rank_0 = slowly.using(partition=lambda keys, ranks: np.zeros(len(keys), int))


def reading_its_rank(ctx):
    return crowded(ctx).map(lambda i: slow(ctx.rank), int)


def reading_what_differs(ctx):
    offset = 100 * ctx.rank
    return crowded(ctx).map(lambda i: slow(i + offset), int)


def with_a_side_input_that_differs(ctx):
    @mapper
    def shifted(i: int, *, table: dict[int, int]) -> int:
        return slow(i + table[0])

    return crowded(ctx).map(shifted, table={0: ctx.rank})


def changing_a_list_at_last(ctx):
    late = []
    return crowded(ctx).map(lambda i: slow(i) if i < 39 else late.append(i) or i, int)


def drawing_from_a_generator(ctx):
    chance = random.Random(1)
    return crowded(ctx).map(lambda i: slow(chance.randrange(9)), int)


def reading_what_a_later_stage_changes(ctx):
    seen = []
    return crowded(ctx).map(lambda i: slow(len(seen)), int).filter(lambda i: seen.append(i) or True)


STAYING = {
    "from_local": lambda ctx: own(ctx).map(slow, int),
    "cached from_local": lambda ctx: own(ctx).filter(bool).cache().map(slow, int),
    "sort key of from_local": lambda ctx: own(ctx).sort(key=slow),
    "looked up from_local": lambda ctx: keyed(own(ctx)).join(keyed(ctx.range(40))).keys().map(slow, int),
    "partition": lambda ctx: keyed(ctx.range(40)).cache().reduce(on_rank_0).keys().map(slow, int),
    **{
        job.__name__: job
        for job in (
            *(reading_its_rank, reading_what_differs, with_a_side_input_that_differs),
            *(changing_a_list_at_last, drawing_from_a_generator, reading_what_a_later_stage_changes),
        )
    },
}


@pytest.mark.parametrize("name", STAYING)
@on_ranks(3)
def test_work_stays(monkeypatch, name):
    eager(monkeypatch)
    with Context() as ctx:
        STAYING[name](ctx).count()
        assert not any(step.ranks["lent_seconds"].sum() > 0.03 for step in job_of(ctx).history.steps)


@pytest.mark.parametrize("balancer", ["hash", "prefix", "fine", "fragment"])
@on_ranks(3)
def test_nothing_moves_under_the_balancers_of_the_papers(monkeypatch, balancer):
    eager(monkeypatch)
    with Context(balancer=balancer) as ctx, counting_helpers(ctx) as helpers:
        keyed(crowded(ctx).map(slow, int)).reduce(slowly)
    assert not helpers


@on_ranks(3)
def test_what_is_borrowed_counts_as_equal(monkeypatch):
    @mapper
    def looked_up(i: int, *, table: dict[str, int]) -> int:
        return slow(i + table["one"])

    eager(monkeypatch)
    with Context() as ctx, counting_helpers(ctx) as helpers:
        assert crowded(ctx).map(looked_up, table=borrow({"one": 1, "process": os.getpid()})).sum() == 820
    assert helpers


@on_ranks(3)
def test_a_stage_that_stays_does_not_hold_the_others(monkeypatch):
    eager(monkeypatch)
    seen = []
    with Context() as ctx, counting_helpers(ctx) as helpers:
        ctx.range(3000).filter(lambda i: i < 40 and not seen.append(i)).map(slow, int).count()
        assert seen == list(range(40 * (ctx.rank == 0)))
    assert helpers


@on_ranks(3)
def test_a_ranks_own_array_comes_as_one_batch():
    @mapper
    def sizes(numbers: Batch[int]) -> int:
        return slow(len(numbers))

    with Context() as ctx:
        assert ctx.from_local(np.arange(500), int).map(sizes).collect() == [500] * 3


SKEWED = """
    def slow(i):
        time.sleep(0.025)
        return i

    @job
    def main(ctx: Context) -> None:
        mine = ctx.rank
        few = ctx.range(3000).filter(lambda i: i < 40)
        few.map(slow, int).write("out.tsv")
        few.map(lambda i: slow(i) + mine, int).count()
        ctx.from_local(range(40 * (mine == 1)), int).map(slow, int).sum()
"""


def test_the_summary_and_the_stats_show_what_moved_and_why_the_rest_did_not():
    said = succeeded(mapred("run", app(SKEWED), "--stats", "stats.json")).stderr
    written, counted, summed = (line for line in said.splitlines() if "times the best possible" in line)
    assert "write after slow: " in written and "other ranks took over" in written
    assert "count after map(lambda" in counted and "took over" not in counted + summed
    assert "depends on the variable mine, which differs between ranks" in said and "from_local; rebalance()" in said
    stats = json.loads(Path("stats.json").read_text())
    assert stats["steps"] == [] and [sum(each["moved_bytes"]) > 0 for each in stats["passes"]] == [True, False, False]
    assert stats["passes"][1]["elapsed_seconds"] > 2 * stats["passes"][1]["best_seconds"]
    assert min(stats["idle_seconds"]) > 0.8 and stats["idle_seconds"][2] > 1.8
