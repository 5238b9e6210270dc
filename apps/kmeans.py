"""k-means, with means or with medoids.

In a round, each point goes to its nearest centre, and each centre moves to the mean or the medoid of its points. A
medoid costs the square of its cluster's size, so its reducer declares that cost and lets a large cluster be split.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mapred import Batch, Context, Dataset, Groups, JobError, Part, Shape, job, mapper, pairs, reducer

Array = NDArray[np.float64]
Point = Annotated[Array, Shape(None)]
Candidate = tuple[float, Point, int]
"""A possible medoid: its summed distance to its cluster, the point itself, and the cluster's size."""
State = tuple[Array, list[int]]
"""The centres, and the sizes of their clusters."""

DISTANCES_IN_CACHE = 1 << 16
HASH_MULTIPLIER = 0x2545F4914F6CDD1D


class Sample(NamedTuple):
    """Some distinct points. Each was drawn with the chance of its squared distance over the threshold."""

    points: Array
    threshold: float
    """The threshold is 0 if every point that had any chance was drawn."""


def blocks(points: Array, others: Array) -> Iterator[Array]:
    """Give so few points at a time that their distances to all the others stay in cache."""
    step = max(1, DISTANCES_IN_CACHE // len(others))
    return (points[start : start + step] for start in range(0, len(points), step))


def closest(points: Array, centres: Array) -> NDArray[np.intp]:
    """Give the index of each point's nearest centre."""
    # For a point x, the nearest centre c has the greatest x.c - c.c / 2. Measuring from a centre keeps that precise.
    xs = points - centres[0]
    cs = centres - centres[0]
    # With one more column each, that is a single product of matrices.
    xs = np.column_stack([xs, np.ones(len(xs))])
    cs = np.column_stack([cs, -np.square(cs).sum(axis=1) / 2])
    return np.concatenate([(some @ cs.T).argmax(axis=1) for some in blocks(xs, cs)])


@mapper
def nearest(points: Batch[Point], *, centres: Array) -> Batch[tuple[int, Point]]:
    """Key each point by the number of its cluster."""
    if points.array.shape[1] != centres.shape[1]:
        raise JobError(f"the points have {points.array.shape[1]} numbers, but those of --init have {centres.shape[1]}")
    return pairs(Batch.of(int, closest(points.array, centres)), points)


@mapper
def counted(members: Batch[tuple[int, Point]]) -> Batch[tuple[int, tuple[Point, int]]]:
    clusters, points = members.unzip()
    return pairs(clusters, pairs(points, 1))


@reducer(combinable=True)
def added(groups: Groups[int, tuple[Point, int]]) -> Batch[tuple[Point, int]]:
    return groups.sum()


def best(cluster: int, candidates: list[Candidate]) -> Candidate:
    """Pick the candidate with the least summed distance. Ties go to the least point, on any number of ranks."""
    return min(candidates, key=lambda candidate: (candidate[0], candidate[1].tolist()))


@reducer(cost=lambda n: n**2, merge=best)
def central(cluster: int, points: Part[Point]) -> Candidate:
    """Find the best medoid among this piece of a cluster."""
    mine = points.mine.array
    axes = points.all.array.T.copy()
    sums: list[float] = []
    for some in blocks(mine, points.all.array):
        squares = sum(np.square(own[:, None] - axis) for own, axis in zip(some.T, axes, strict=True))
        sums.extend(np.sqrt(squares).sum(axis=1))
    least = min(sums)
    size = len(points.all)
    tied = [(least, point, size) for point, distance in zip(mine, sums, strict=True) if distance == least]
    return best(cluster, tied)


@mapper
def finite(points: Batch[Point]) -> Batch[Point]:
    """Pass the points on, unless one holds NaN or infinity."""
    if not np.isfinite(points.array).all():
        bad = points.array[~np.isfinite(points.array).all(axis=1)][0]
        raise JobError(f"the point {bad} holds NaN or infinity; drop such points, or fill in their gaps")
    return points


def squared_distances(points: Array, centres: Array | None) -> Array:
    """Give each point's squared distance to its nearest centre. With no centres, all count as equally far."""
    if centres is None:
        return np.ones(len(points))
    offsets = points - centres[closest(points, centres)]
    squares: Array = np.einsum("ij,ij->i", offsets, offsets)
    return squares


@mapper
def highest_priorities(
    points: Batch[Point], *, centres: Array | None, count: int, seed: int
) -> Batch[tuple[float, Point]]:
    """Give the `count` points of highest priority: the squared distance over a random number from 0 to 1.

    That number is a hash of the point, so any number of ranks draws the same sample.
    """
    salt = np.random.default_rng([seed, centres is None]).integers(1 << 63, size=1)
    hashes = salt.repeat(len(points))
    coordinates = (points.array + 0.0).view(np.int64).T  # The sum turns -0.0 into 0.0.
    for bits in (*coordinates, 0, 0):  # Two more rounds mix the last coordinate in.
        hashes = (hashes ^ (hashes >> 31) ^ bits) * HASH_MULTIPLIER
    uniform = (hashes.view(np.uint64) + 1.0) / 2.0**64
    priorities, rows = np.unique(squared_distances(points.array, centres) / uniform, return_index=True)
    return pairs(Batch.of(float, priorities[-count:]), points[rows[-count:]])


def sampled(data: Dataset[Point], centres: Array | None, count: int, seed: int) -> Sample:
    """Draw `count` distinct points by priority sampling. The threshold is the priority of the next one."""
    wanted = count + 1
    candidates = data.map(highest_priorities, centres=centres, count=wanted, seed=seed).cache()
    by_priority = dict(candidates.top(wanted))
    while len(by_priority) <= count and wanted < candidates.count():  # Equal points share a priority.
        wanted *= 4
        by_priority = dict(candidates.top(wanted))
    points = np.array(list(by_priority.values())[:count])
    threshold = list(by_priority)[count] if len(by_priority) > count else 0.0
    return Sample(points, threshold)


def greedy_centres(points: Array, weights: Array, k: int, chance: np.random.Generator) -> Array:
    """Greedy k-means++: each centre is the best of a few points, drawn by their squared distance from the others."""
    centres: list[Array] = []
    least = np.full(len(points), np.inf)  # Each point's squared distance to the nearest centre so far.
    odds = weights
    tries = 2 + int(np.log(k))
    while len(centres) < k:
        if not odds.any():
            raise JobError(f"--k {k} is more than the number of distinct points")
        tried = points[chance.choice(len(points), tries, p=odds / odds.sum())]
        outcomes = [np.minimum(least, np.square(points - point).sum(axis=1)) for point in tried]
        winner = np.argmin([(weights * outcome).sum() for outcome in outcomes])
        least = outcomes[winner]
        odds = weights * least
        centres.append(tried[winner])
    return np.array(centres)


def starting_centres(data: Dataset[Point], k: int, seed: int) -> Array:
    """Greedy k-means++ on a weighted sample, which takes two passes over the data where k-means++ takes k."""
    chance = np.random.default_rng(seed)
    count = 256 + 16 * k
    even = sampled(data, None, count, seed)
    rough = greedy_centres(even.points, np.ones(len(even.points)), k, chance)
    if not even.threshold:  # The sample is all of the data.
        return rough

    # An even sample misses small clusters. A second one favours the points that the first serves badly.
    far = sampled(data, rough, count, seed)
    points = np.unique(np.concatenate([even.points, far.points]), axis=0)

    # A point stands for as many as the inverse of its chance to be in either sample.
    squares = squared_distances(points, rough)
    even_chance = 1 / even.threshold
    far_chances = np.minimum(1, squares / far.threshold) if far.threshold else 1
    chances = even_chance + (1 - even_chance) * far_chances
    return greedy_centres(points, np.ones(len(points)) / chances, k, chance)


@mapper
def made_up(blob: int) -> Batch[Point]:
    chance = np.random.default_rng(blob)
    return Batch.of(Point, chance.normal(chance.random(2), 0.03, (1000, 2)))


@job
def main(
    ctx: Context,
    points: list[Path],
    *,
    k: int = 8,
    iterations: int = 20,
    seed: int = 0,
    init: Path | None = None,
    medoid: bool = False,
) -> Dataset[tuple[int, tuple[int, Point]]]:
    """Cluster points of any dimension. Gives a cluster's number, its size and its centre.

    Args:
        points: text with a point on each line, or .npy files; by default, made-up points
        k: the number of clusters
        iterations: the most rounds; it stops earlier if no centre moves
        seed: for k-means++, which picks the points that the centres start at
        init: a file of starting centres, which sets k
        medoid: centre each cluster on its member with the least summed distance to the others
    """
    if not init and (k < 1 or seed < 0):
        raise JobError(f"--k must be at least 1 and --seed at least 0, not {k} and {seed}")
    if not points and ctx.rank == 0:
        print("No input, so clustering 8,000 made-up points.", file=sys.stderr)
    data = ctx.read(points, Point).map(finite) if points else ctx.range(8).map(made_up)
    data = data.cache()
    if init:
        given = ctx.read(init, Point).map(finite)
        first = np.array(given.collect())
    else:
        first = starting_centres(data, k, seed)
    if not len(first):
        raise JobError(f"there are no centres to start from; check {init}")

    def step(state: State, round: int) -> tuple[State, bool]:
        earlier, _ = state
        centres = earlier.copy()  # An empty cluster keeps its centre.
        sizes = [0] * len(first)
        members = data.map(nearest, centres=centres)
        if medoid:
            for cluster, (_, centre, size) in members.reduce(central).collect():
                centres[cluster] = centre
                sizes[cluster] = size
        else:
            for cluster, (total, size) in members.map(counted).reduce(added).collect():
                centres[cluster] = total / size
                sizes[cluster] = size
        return (centres, sizes), np.array_equal(centres, earlier)

    centres, sizes = ctx.iterate(step, (first, [0] * len(first)), max_rounds=iterations)
    rows = list(enumerate(zip(sizes, centres, strict=True)))
    return ctx.from_local(rows if ctx.rank == 0 else [], tuple[int, tuple[int, Point]])
