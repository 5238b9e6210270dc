"""PageRank, by power iteration.

In a round, each vertex shares its rank equally among its edges. A join takes the shares along the edges, and a reduce
adds up what each vertex receives. The rank of vertices with no edge out is spread over all.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from apps.graphs import declared_vertices
from mapred import Batch, Context, Dataset, Groups, JobError, job, mapper, pairs, reducer

Edge = tuple[int, int]


class Vertex(NamedTuple):
    """A vertex's number of edges out, its rank, and how far that moved in the last round."""

    degree: int
    rank: float
    change: float


class Totals(NamedTuple):
    """Sums over all vertices, which the driver needs for the next round."""

    dangling: float
    """The rank of vertices with no way out."""
    change: float


State = tuple[Dataset[tuple[int, Vertex]], Totals]


@mapper
def both_ways(edges: Batch[Edge]) -> Iterator[Batch[Edge]]:
    sources, targets = edges.unzip()
    yield edges
    yield pairs(targets, sources)


# A target counts 0, so that a vertex with no edge out gets a degree too.
@mapper
def ends(edges: Batch[Edge]) -> Iterator[Batch[tuple[int, int]]]:
    sources, targets = edges.unzip()
    yield pairs(sources, 1)
    yield pairs(targets, 0)


@mapper
def no_edges(vertices: Batch[tuple[int, int]]) -> Batch[tuple[int, int]]:
    return pairs(vertices.unzip()[0], 0)


@reducer(combinable=True)
def degree(groups: Groups[int, int]) -> Batch[int]:
    return groups.sum()


@mapper
def start(degrees: Batch[tuple[int, int]], *, rank: float) -> Batch[tuple[int, Vertex]]:
    ids, counts = degrees.unzip()
    return pairs(ids, Batch.of(Vertex, degree=counts, rank=rank, change=0.0))


# Each vertex is paired with what it sends along each of its edges.
@mapper
def shares(vertices: Batch[tuple[int, Vertex]]) -> Batch[tuple[int, float]]:
    ids, known = vertices.unzip()
    return pairs(ids, Batch.of(float, known["rank"].array / np.maximum(known["degree"].array, 1)))


# The join gives (source, (target, share)), and the share is for the target.
@mapper
def along_edge(joined: Batch[tuple[int, tuple[int, float]]]) -> Batch[tuple[int, float]]:
    return joined.unzip()[1]


@reducer(combinable=True)
def inflow(groups: Groups[int, float]) -> Batch[float]:
    return groups.sum()


# A vertex's new rank is the base that all get, plus the damped sum of what it has received.
@mapper
def update(
    joined: Batch[tuple[int, tuple[Vertex, float]]], *, base: float, damping: float
) -> Batch[tuple[int, Vertex]]:
    ids, both = joined.unzip()
    old, received = both.unzip()
    rank = base + damping * received.array
    return pairs(ids, Batch.of(Vertex, degree=old["degree"], rank=rank, change=abs(rank - old["rank"].array)))


@mapper
def totals(vertices: Batch[tuple[int, Vertex]]) -> Totals:
    known = vertices.unzip()[1]
    return Totals(known["rank"].array @ (known["degree"].array == 0), known["change"].array.sum())


@mapper
def ranks(vertices: Batch[tuple[int, Vertex]]) -> Batch[tuple[int, float]]:
    ids, known = vertices.unzip()
    return pairs(ids, known["rank"])


@mapper
def made_up(source: int) -> Iterator[Edge]:
    for target in np.random.default_rng(source).zipf(1.5, 8).tolist():
        yield source, target % 10_000


@job
def main(
    ctx: Context,
    edges: list[Path],
    *,
    iterations: int = 100,
    tolerance: float = 1e-9,
    damping: float = 0.85,
    undirected: bool = False,
    classic: bool = False,
) -> Dataset[tuple[int, float]]:
    """Rank the vertices of a graph. The ranks add up to 1. Gives a vertex and its rank.

    Args:
        edges: edge lists, Matrix Market or .npy files; by default, a made-up graph
        iterations: the most rounds
        tolerance: stop once the ranks change by less than this in all; 0 runs every round
        damping: the chance of following an edge
        undirected: follow each edge both ways
        classic: Brin and Page's form, which starts at 1 for each vertex and lets dangling rank drain away
    """
    if not 0 <= damping <= 1:
        raise JobError(f"--damping is a chance from 0 to 1, not {damping}")
    if not edges and ctx.rank == 0:
        print("No input, so ranking a made-up graph of 10,000 vertices.", file=sys.stderr)
    graph = ctx.read(edges, Edge) if edges else ctx.range(10_000).map(made_up)
    if undirected:
        graph = graph.map(both_ways)
    graph = graph.cache()

    degrees = graph.map(ends).reduce(degree)
    declared = declared_vertices(ctx, edges, degrees)
    if declared is not None:
        degrees = degrees.union(declared.map(no_edges)).reduce(degree)
    count = max(degrees.count(), 1)

    def step(state: State, round: int) -> tuple[State, bool]:
        vertices, (dangling, _) = state
        received = graph.join(vertices.map(shares)).map(along_edge).reduce(inflow)
        base = 1 - damping if classic else (1 - damping + damping * dangling) / count
        vertices = vertices.join(received, how="left", default=0.0).map(update, base=base, damping=damping).cache()
        found = vertices.map(totals).sum()
        return (vertices, found), found.change < tolerance

    first_rank = 1 if classic else 1 / count
    first = degrees.map(start, rank=first_rank).cache()
    last, _ = ctx.iterate(step, (first, first.map(totals).sum()), max_rounds=iterations)
    return last.map(ranks)
