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


@mapper
def nearest(points: Batch[Point], *, centres: Array) -> Batch[tuple[int, Point]]:
    if points.array.shape[1] != centres.shape[1] or not np.isfinite(points.array).all():
        raise ValueError(f"every point must be {centres.shape[1]} finite numbers, as the centres are")
    # The nearest centre c has the greatest x.c - c.c / 2. Measuring from a centre keeps that precise.
    xs, cs = points.array - centres[0], centres - centres[0]
    xs, cs = np.column_stack([xs, np.ones(len(xs))]), np.column_stack([cs, -np.square(cs).sum(axis=1) / 2])
    found = [(some @ cs.T).argmax(axis=1) for some in blocks(xs, cs)]
    return pairs(Batch.of(int, np.concatenate(found)), points)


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
def lottery(points: Batch[Point], *, k: int, seed: int) -> Batch[tuple[int, Point]]:
    """The k highest tickets. A ticket is a hash of its point, so any number of ranks draws the same winners."""
    hashes = np.random.default_rng(seed).integers(1 << 63, size=1).repeat(len(points))
    for bits in (*points.array.view(np.int64).T, 0, 0):
        hashes = (hashes ^ (hashes >> 31) ^ bits) * 0x2545F4914F6CDD1D
    tickets, rows = np.unique(hashes, return_index=True)
    return pairs(Batch.of(int, tickets[-k:]), points[rows[-k:]])


def drawn(data: Dataset[Point], k: int, seed: int) -> list[Point]:
    """k distinct points. Equal ones share a ticket, so it may take more than k tickets."""
    tickets, wanted = data.map(lottery, k=k, seed=seed).cache(), k
    while len(winners := dict(tickets.top(wanted))) < k:
        if wanted >= tickets.count():
            raise JobError(f"--k {k} is more than the number of distinct points")
        wanted *= 2
    return list(winners.values())[:k]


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
        seed: picks the points that the centres start at
        init: a file of starting centres, which sets k
        medoid: centre each cluster on its member with the least summed distance to the others
    """
    if not points and ctx.rank == 0:
        print("No input, so clustering 8,000 made-up points.", file=sys.stderr)
    data = (ctx.read(points, Point) if points else ctx.range(8).map(made_up)).cache()
    first = ctx.read(init, Point).collect() if init else drawn(data, max(k, 0), seed)
    if not first:
        raise JobError(f"there are no centres to start from; check {init or '--k'}")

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

    centres, sizes = ctx.iterate(step, (np.array(first), [0] * len(first)), max_rounds=iterations)
    rows = list(enumerate(zip(sizes, centres, strict=True)))
    return ctx.from_local(rows if ctx.rank == 0 else [], tuple[int, tuple[int, Point]])
