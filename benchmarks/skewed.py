"""The jobs of `benchmarks.skew`. Run one under mpiexec, by its name, for its time over the best possible.

None declares a cost. The best possible time is the larger of all work over the ranks' speed and the longest call.
"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from apps import kmeans
from mapred import Batch, Context, Part, mapper, pairs, reducer, reducers

FILES = 600
LINES = 4800
ROUNDS = 8
CLUSTERS = 64
SLOW_RANK, SLOWNESS = 5, 4
_NICENESS = os.nice(0)


class Case(NamedTuple):
    title: str
    ranks: int
    phases: Callable[[int], list[list[float]]]
    """For a number of ranks: the seconds of each call, in phases that must follow each other."""
    run: Callable[[Context, list[list[float]]], list[list[float]] | None]
    """If its calls compute, it gives the phases with the seconds that they have taken in this very run."""
    computed: Callable[[int], float] | None = None
    """The call for an item, which gives its seconds. Other cases sleep, so that 16 ranks fit on two cores."""
    has_slow_rank: bool = False


def sleep(seconds):
    """A slow rank is a process that is nicer than the others, so that no variable differs there."""
    time.sleep(seconds * (1 + os.nice(0) - _NICENESS))


def slow_down(rank):
    if rank == SLOW_RANK:
        os.nice(SLOWNESS - 1)


def scaled(weights, seconds):
    """Costs in these proportions that add up to so many seconds."""
    return (np.asarray(weights, float) / np.sum(weights) * seconds).tolist()


def in_order(ctx, phases):
    (costs,) = phases
    assert ctx.range(len(costs)).map(lambda i: sleep(costs[i]) or i, int).collect() == list(range(len(costs)))


def files(ctx, phases):
    (costs,) = phases

    @mapper
    def analysed(path: Path) -> tuple[int, int]:
        number = int(path.read_text())
        sleep(costs[number])
        return number % 7, 1

    assert ctx.read("files", Path).map(analysed).reduce(reducers.sum).values().sum() == FILES


def archive(ctx, phases):
    (costs,) = phases
    lines = ctx.read("lines.txt.gz", str)
    assert lines.map(lambda line: sleep(costs[int(line)]) or 1, int).sum() == LINES


def after_filter(ctx, phases):
    (costs,) = phases
    first = 200_000 - len(costs)
    recent = ctx.range(200_000).sort().filter(lambda i: i >= first)
    assert recent.map(lambda i: sleep(costs[i - first]) or i, int).collect() == list(range(first, 200_000))


def key_sizes():
    return (2000 / np.arange(1, 801) ** 0.3).astype(int)


def keyed(sizes):
    """A job whose keys have these sizes, and cost what its one phase says."""

    def run(ctx, phases):
        (costs,) = phases

        @mapper
        def members(key: int) -> Batch[tuple[int, int]]:
            return pairs(Batch.of(int, np.full(sizes[key], key)), 1)

        @reducer
        def size(key: int, values: list[int]) -> int:
            sleep(costs[key])
            return len(values)

        assert ctx.range(len(sizes)).map(members).reduce(size).values().sum() == sum(sizes)

    return run


def map_and_reduce(ctx, phases):
    mapping, reducing = phases

    @reducer
    def size(key: int, values: list[int]) -> int:
        sleep(reducing[key])
        return len(values)

    found = ctx.range(len(mapping)).map(lambda i: sleep(mapping[i]) or (i, i), tuple[int, int]).reduce(size)
    assert found.values().sum() == len(mapping)


def rounds(ctx, phases):
    costs = phases[0]

    @reducer
    def moved(key: int, values: list[int]) -> int:
        sleep(costs[key])
        return values[0] + 1

    first = ctx.range(len(costs)).map(lambda i: (i, 0), tuple[int, int])
    last = ctx.iterate(lambda state, _: (state.reduce(moved), False), first, max_rounds=len(phases))
    assert last.values().sum() == len(costs) * len(phases)


def orbits(row):
    """The Mandelbrot iterations along one row of an image. Rows near the real axis, which come last, take longest."""
    total = 0
    for column in range(400):
        point = complex(column / 160 - 2, 1.2 - row / 400)
        value = 0j
        turns = 0
        while abs(value) < 2 and turns < 1500:
            value = value * value + point
            turns += 1
        total += turns
    return total


def seconds_of(function, *arguments):
    """The processor time of a call. Reading the clock also keeps mapred from compiling it, as the queue cannot."""
    start = time.thread_time()
    function(*arguments)
    return time.thread_time() - start


def timed_orbits(row):
    return seconds_of(orbits, row)


def mandelbrot(ctx, phases):
    return [ctx.range(len(phases[0])).map(timed_orbits, float).collect()]


def cluster_sizes():
    """Zipf's law, with no cluster over a rank's share of the work on two ranks."""
    return (100_000 / np.arange(3, 3 + CLUSTERS)).astype(int)


def cluster(number):
    return np.random.default_rng(number).normal(10 * number, 1, (cluster_sizes()[number], 2))


@reducer
def timed_central(number: int, points: Part[kmeans.Point]) -> float:
    """The quadratic reducer of the bundled k-means, without its `cost=` and `merge=`."""
    return seconds_of(kmeans.central, number, points)


def medoid(number):
    return timed_central(number, Part(Batch.of(kmeans.Point, cluster(number))))


def medoids(ctx, phases):
    """A round of the bundled k-means with medoids."""

    @mapper
    def points(number: int) -> Batch[kmeans.Point]:
        return Batch.of(kmeans.Point, cluster(number))

    centres = np.repeat(10.0 * np.arange(CLUSTERS), 2).reshape(CLUSTERS, 2)
    members = ctx.range(CLUSTERS).map(points).map(kmeans.nearest, centres=centres)
    return [members.reduce(timed_central).values().collect()]


def _hidden(ranks):
    return [scaled(np.where(np.random.default_rng(1).random(1000) < 0.08, 40, 1), 4 * ranks)]


def _rounds(ranks):
    return [scaled(np.random.default_rng(2).permutation(np.arange(1, 201) ** -0.45), 0.8 * ranks)] * ROUNDS


def _files(ranks):
    return [scaled([12 if 100 <= i < 200 else 1 for i in range(FILES)], 4 * ranks)]


CASES = {
    "even": Case("even work", 16, lambda ranks: [[0.02] * 200 * ranks], in_order),
    "sweep": Case("later tasks cost more", 16, lambda ranks: [scaled(np.arange(1, 1201) ** 3.0, 4 * ranks)], in_order),
    "files": Case("costly files side by side", 16, _files, files),
    "one-archive": Case("one compressed file", 16, lambda _: [[0.01] * LINES], archive),
    "after-filter": Case("a filter leaves all on one rank", 16, lambda ranks: [[0.02] * 200 * ranks], after_filter),
    "quadratic": Case(
        "a quadratic reducer", 16, lambda ranks: [scaled(key_sizes() ** 2, 4 * ranks)], keyed(key_sizes())
    ),
    "hidden-cost": Case("keys whose cost is in their values", 16, _hidden, keyed([10] * 1000)),
    "slow-rank": Case(
        "one slow rank", 16, lambda ranks: [[0.02] * 100 * ranks] * 2, map_and_reduce, has_slow_rank=True
    ),
    "rounds": Case("rounds with the same costly keys", 16, _rounds, rounds),
    "mandelbrot": Case("Mandelbrot rows, computed", 2, lambda _: [[0.0] * 480], mandelbrot, timed_orbits),
    "medoids": Case("k-means with medoids, computed", 2, lambda _: [[0.0] * CLUSTERS], medoids, medoid),
}


def best_seconds(case, phases):
    speed = case.ranks - case.has_slow_rank * (1 - 1 / SLOWNESS)
    return sum(max(sum(costs) / speed, max(costs)) for costs in phases)


def main(name):
    case = CASES[name]
    phases = case.phases(case.ranks)
    with Context() as ctx:
        if case.has_slow_rank:
            slow_down(ctx.rank)
        ctx.range(64).map(lambda i: (i, 1), tuple[int, int]).reduce(reducers.sum).count()  # Start-up is left out.
        start = time.perf_counter()
        phases = case.run(ctx, phases) or phases
        if ctx.rank == 0:
            print((time.perf_counter() - start) / best_seconds(case, phases))


if __name__ == "__main__":
    main(sys.argv[1])
