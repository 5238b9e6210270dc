"""The balancers' bounds, and explain against real runs."""

import json

import numpy as np
import pytest
from harness import app, failure, full, mapred, steps, succeeded, table

from mapred.balance import PLANNERS

JOB = """
    def add(key: int, results: list[int]) -> int:
        return sum(results)

    @reducer({options})
    def work(key: int, values: Batch[int]) -> int:
        return {result}

    @job
    def main(ctx: Context) -> Dataset[tuple[int, int]]:
        global RANK
        RANK, sizes = ctx.rank, np.load("sizes.npy")
        keys = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))[ctx.rank :: ctx.size]
        return ctx.from_local(pairs(Batch.of(int, keys), 1), tuple[int, int]).reduce(work)
"""


def sized(sizes, options="", result="RANK"):
    np.save("sizes.npy", np.maximum(np.round(sizes), 1).astype(int))
    return app(JOB.format(options=options, result=result))


def zipf(keys, exponent, pairs):
    weights = np.arange(1.0, keys + 1) ** -exponent
    return pairs * weights / weights.sum()


def explained(job, at, *flags, ranks=3):
    done = succeeded(mapred("explain", job, "--ranks", at, "--json", *flags, ranks=ranks))
    return json.loads(done.stdout)["steps"][0]


@pytest.mark.parametrize(
    ("sizes", "options", "at"),
    [
        (np.random.default_rng(2).gamma(5.5, 4, 2**15), "", 512),
        (np.random.default_rng(2).gamma(5.5, 4, 2**15), "cost=lambda n: n**2", 4096),
        (zipf(2000, 0.5, 4e5), "cost=lambda n: n**2", 8),
        (zipf(50_000, 1, 5e5), "", 7),
        (zipf(50_000, 1, 5e5), "", 64),
    ],
)
def test_auto_is_within_a_percent_of_the_lower_bound(sizes, options, at):
    step = explained(sized(sizes, options), at)
    assert step["lower_bound"] <= step["balancers"]["auto"] <= 1.01 * step["lower_bound"]
    assert step["balancers"]["auto"] < step["balancers"]["hash"]
    assert step["heaviest"][0]["pairs"] == round(sizes.max())


@pytest.mark.parametrize("memory", [full("1M"), "1G"])
def test_explain_predicts_real_runs(memory):
    job = sized(zipf(20_000, 0.4, 2e5), "cost=lambda n: n**2")
    predicted = explained(job, 5, "--memory", memory, ranks=5)["balancers"]
    for balancer in PLANNERS:
        placed = table(job, "--balancer", balancer, "--memory", memory, ranks=5)
        load = np.bincount([placed[key] for key in range(20_000)], np.load("sizes.npy") ** 2.0, 5)
        assert load.max() / load.mean() == pytest.approx(predicted[balancer]), balancer
    assert predicted["auto"] < 1.01


def test_prefix_keeps_the_bound_of_the_thesis():
    table(sized(sizes := 1 + np.arange(3000) % 10), "--balancer", "prefix", "--stats", "stats.json", ranks=7)
    assert max(steps()[0]["pairs"]) < sizes.sum() / 7 + 10


def test_a_giant_key_is_split_if_it_can_be_and_named_if_not():
    sizes = [100_000] + [100] * 500
    job = sized(sizes, "merge=add", "len(values)")
    assert table(job, "--stats", "stats.json", ranks=5) == dict(enumerate(sizes))
    assert max(steps()[0]["pairs"]) <= 1.01 * sum(sizes) / 5
    assert explained(job, 64)["balancers"]["auto"] < 1.01
    said = succeeded(mapred("run", sized(sizes), "--quiet")).stderr
    assert "key 0 is 67% of the work" in said and "merge=" in said


def test_explain_in_words_writes_no_output():
    said = succeeded(mapred("explain", sized([1000] + [10] * 400), "--ranks", 10)).stdout
    assert "lower bound     2.000" in said and "Past 5 ranks" in said and "heavy key: 0, 1,000 pairs" in said
    assert "\t" not in said


@pytest.mark.parametrize("cost", ["-n", "n / 0", "n[:1].tolist() * 999", "len(n) // 0"])
def test_a_cost_that_cannot_work_is_named(cost):
    assert "the cost= of work" in failure(sized([5] * 50, f"cost=lambda n: {cost}"))


WEIGHED = """
    def add(key: int, results: list[list[tuple[int, int]]]) -> list[tuple[int, int]]:
        return sum(results, [])

    @reducer(weigh={weigh!r}, merge=add)
    def work(key: int, values: list[list[str]]) -> list[tuple[int, int]]:
        return [(RANK, sum(len(text) for value in values for text in value))]

    @job
    def main(ctx: Context) -> Dataset[tuple[int, list[tuple[int, int]]]]:
        global RANK
        RANK = ctx.rank
        rows = [(i, ["x" * (20_000 if i % 50 == 0 else 5)] * 2) for i in range(1, 900)] + [(0, ["x" * 9000])] * 90
        return ctx.from_local(rows[ctx.rank :: ctx.size], tuple[int, list[str]]).reduce(work)
"""


@pytest.mark.parametrize("flags", [(), full(("--memory", "1M")), full(("--balancer", "online"))])
def test_bytes_are_balanced_and_a_key_of_many_bytes_is_split(flags):
    placed = table(app(WEIGHED.format(weigh="bytes")), *flags)
    ranks, sizes = np.array([piece for pieces in placed.values() for piece in pieces]).T
    assert len(placed[0]) > 1 and np.bincount(ranks, sizes).max() <= 1.03 * sizes.sum() / 3


def test_explain_weighs_bytes_and_says_what_local_leaves_in_place():
    step = explained(app(WEIGHED.format(weigh="bytes")), 8)
    assert step["heaviest"][0] == {"key": "0", "pairs": 90, "cost": 90 * 9000 + 3 * 8}
    assert step["balancers"]["auto"] < 1.1 < 4 < step["lower_bound"] and 0.45 < step["staying"] < 0.55
    assert 'give "values" or "bytes"' in failure(app(WEIGHED.format(weigh="rows")))


def test_explain_predicts_what_online_loses_by_planning_from_a_sample():
    job = sized(zipf(3000, 0.5, 2e6), "cost=lambda n: n**2")
    roomy, tight = (explained(job, 7, "--memory", memory)["balancers"] for memory in ("1G", "1M"))
    assert roomy["online"] == roomy["auto"]
    assert tight["auto"] < tight["online"] < 1.2 < tight["hash"]


def test_the_plans_traffic_does_not_grow_when_the_map_spills():
    source = """
        @reducer
        def total(groups: Groups[int, int]) -> Batch[int]:
            return groups.sum()

        @mapper
        def keyed(numbers: Batch[int]) -> Batch[tuple[int, int]]:
            return pairs(Batch.of(int, numbers.array * 7919 % 2003), numbers)

        @job
        def main(ctx: Context) -> int:
            return ctx.range(900_000).map(keyed).reduce(total).count()
    """
    sent = []
    for memory in "1G", "2M":
        succeeded(mapred("run", app(source), "--memory", memory, "--balancer", "prefix", "--stats", "stats.json"))
        sent.append(sum(steps()[0]["balance_bytes"]))
    assert sum(steps()[0]["spilled_bytes"]) > 0 and sent[1] < 1.5 * sent[0]
