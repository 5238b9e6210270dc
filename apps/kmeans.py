"""k-means, with means or with medoids."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from mapred import Batch, Context, Dataset, Groups, JobError, Part, Shape, job, mapper, pairs, reducer

Array = NDArray[np.float64]
Point = Annotated[Array, Shape(None)]
Candidate = tuple[float, Point, int]  # a point's summed distance to its cluster, the point, the cluster's size
State = tuple[Array, list[int]]  # the centres and the clusters' sizes


def blocks(points: Array, others: Array) -> Iterator[Array]:
    """So few points at a time that their distances to all the others stay in cache."""
    step = max(1, (1 << 16) // len(others))
    return (points[start : start + step] for start in range(0, len(points), step))


def closest(points: Array, centres: Array) -> NDArray[np.intp]:
    # The nearest centre c has the greatest x.c - c.c / 2. Measuring from a centre keeps that precise.
    xs, cs = points - centres[0], centres - centres[0]
    xs, cs = np.column_stack([xs, np.ones(len(xs))]), np.column_stack([cs, -np.square(cs).sum(axis=1) / 2])
    return np.concatenate([(some @ cs.T).argmax(axis=1) for some in blocks(xs, cs)])


@mapper
def nearest(points: Batch[Point], *, centres: Array) -> Batch[tuple[int, Point]]:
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
    return min(candidates, key=lambda candidate: (candidate[0], candidate[1].tolist()))


@reducer(cost=lambda n: n**2, merge=best)
def central(cluster: int, points: Part[Point]) -> Candidate:
    mine, axes = points.mine.array, points.all.array.T.copy()
    sums: list[float] = []
    for some in blocks(mine, points.all.array):
        squares = sum(np.square(own[:, None] - axis) for own, axis in zip(some.T, axes, strict=True))
        sums.extend(np.sqrt(squares).sum(axis=1))
    least = min(sums)
    return best(cluster, [(least, mine[i], len(points.all)) for i, found in enumerate(sums) if found == least])


@mapper
def finite(points: Batch[Point]) -> Batch[Point]:
    if not np.isfinite(points.array).all():
        bad = points.array[~np.isfinite(points.array).all(axis=1)][0]
        raise JobError(f"the point {bad} holds NaN or infinity; drop such points, or fill in their gaps")
    return points


def squared_distances(points: Array, centres: Array | None) -> Array:
    """From each point to the nearest centre. With no centres, all points count as equally far."""
    if centres is None:
        return np.ones(len(points))
    offsets = points - centres[closest(points, centres)]
    squares: Array = np.einsum("ij,ij->i", offsets, offsets)
    return squares


@mapper
def lottery(points: Batch[Point], *, centres: Array | None, count: int, seed: int) -> Batch[tuple[float, Point]]:
    """The highest tickets. A ticket's luck is a hash of its point, so any number of ranks draws the same winners."""
    hashes = np.random.default_rng([seed, centres is None]).integers(1 << 63, size=1).repeat(len(points))
    for bits in (*(points.array + 0.0).view(np.int64).T, 0, 0):  # The sum turns -0.0 into 0.0.
        hashes = (hashes ^ (hashes >> 31) ^ bits) * 0x2545F4914F6CDD1D
    luck = (hashes.view(np.uint64) + 1.0) / 2.0**64
    tickets, rows = np.unique(squared_distances(points.array, centres) / luck, return_index=True)
    return pairs(Batch.of(float, tickets[-count:]), points[rows[-count:]])


def sampled(data: Dataset[Point], centres: Array | None, count: int, seed: int) -> tuple[Array, float]:
    """Priority sampling of distinct points. A point's chance is its squared distance over the threshold given."""
    tickets, wanted = data.map(lottery, centres=centres, count=count + 1, seed=seed).cache(), count + 1
    # Equal points share a ticket, so it may take more tickets than points.
    while len(winners := dict(tickets.top(wanted))) <= count and wanted < tickets.count():
        wanted *= 4
    return np.array(list(winners.values())[:count]), [*winners, 0.0][min(count, len(winners))]


def greedy_centres(points: Array, weights: Array, k: int, chance: np.random.Generator) -> Array:
    """Greedy k-means++: each centre is the best of a few points, drawn by their squared distance from the others."""
    centres: list[Array] = []
    least, odds = np.full(len(points), np.inf), weights
    while len(centres) < k:
        if not odds.any():
            raise JobError(f"--k {k} is more than the number of distinct points")
        tried = points[chance.choice(len(points), 2 + int(np.log(k)), p=odds / odds.sum())]
        outcomes = [np.minimum(least, np.square(points - point).sum(axis=1)) for point in tried]
        winner = np.argmin([(weights * outcome).sum() for outcome in outcomes])
        least, odds = outcomes[winner], weights * outcomes[winner]
        centres.append(tried[winner])
    return np.array(centres)


def starting_centres(data: Dataset[Point], k: int, seed: int) -> Array:
    """Greedy k-means++ on a weighted sample, which takes two passes over the data where k-means++ takes k."""
    chance, count = np.random.default_rng(seed), 256 + 16 * k
    even, even_threshold = sampled(data, None, count, seed)
    rough = greedy_centres(even, np.ones(len(even)), k, chance)
    if not even_threshold:  # The sample is all of the data.
        return rough
    # An even sample misses small clusters. A second one favours the points that the first serves badly.
    far, far_threshold = sampled(data, rough, count, seed)
    points = np.unique(np.concatenate([even, far]), axis=0)
    squares = squared_distances(points, rough)
    far_chances = np.minimum(1, squares / far_threshold) if far_threshold else 1
    chances = 1 / even_threshold + (1 - 1 / even_threshold) * far_chances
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
    data = (ctx.read(points, Point).map(finite) if points else ctx.range(8).map(made_up)).cache()
    first = np.array(ctx.read(init, Point).map(finite).collect()) if init else starting_centres(data, k, seed)
    if not len(first):
        raise JobError(f"there are no centres to start from; check {init}")

    def step(state: State, round: int) -> tuple[State, bool]:
        centres, sizes = state[0].copy(), [0] * len(first)  # An empty cluster keeps its centre.
        members = data.map(nearest, centres=centres)
        if medoid:
            for cluster, (_, centre, size) in members.reduce(central).collect():
                centres[cluster], sizes[cluster] = centre, size
        else:
            for cluster, (total, size) in members.map(counted).reduce(added).collect():
                centres[cluster], sizes[cluster] = total / size, size
        return (centres, sizes), np.array_equal(centres, state[0])

    centres, sizes = ctx.iterate(step, (first, [0] * len(first)), max_rounds=iterations)
    rows = list(enumerate(zip(sizes, centres, strict=True)))
    return ctx.from_local(rows if ctx.rank == 0 else [], tuple[int, tuple[int, Point]])
