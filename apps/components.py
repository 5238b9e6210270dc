"""Connected components."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from apps.graphs import declared_vertices
from mapred import Batch, Context, Counter, Dataset, Groups, job, mapper, pairs, reducer

Edge = tuple[int, int]
Labels = Dataset[tuple[int, int]]


@mapper
def both_ways(edges: Batch[Edge]) -> Iterator[Batch[Edge]]:
    sources, targets = edges.unzip()
    yield edges
    yield pairs(targets, sources)


@mapper
def own_label(edges: Batch[Edge]) -> Batch[tuple[int, int]]:
    sources, _ = edges.unzip()
    return pairs(sources, sources)


@mapper
def passed_on(joined: Batch[tuple[int, tuple[int, int]]]) -> Batch[tuple[int, int]]:
    return joined.unzip()[1]


@reducer(combinable=True)
def least(groups: Groups[int, int]) -> Batch[int]:
    return groups.min()


@mapper
def improved(joined: Batch[tuple[int, tuple[int, int]]], *, changes: Counter) -> Batch[tuple[int, int]]:
    vertices, both = joined.unzip()
    own, offered = (labels.array for labels in both.unzip())
    changes.add(np.count_nonzero(offered < own))
    return pairs(vertices, Batch.of(int, np.minimum(own, offered)))


@mapper
def made_up(vertex: int) -> Edge:
    return vertex, vertex * vertex % 1000


@job
def main(ctx: Context, edges: list[Path]) -> Labels:
    """Find the connected components of a graph, ignoring direction. Gives a vertex and the least one in its component.

    Args:
        edges: edge lists, Matrix Market or .npy files; by default, a made-up graph
    """
    if not edges and ctx.rank == 0:
        print("No input, so using a made-up graph of 1,000 vertices.", file=sys.stderr)
    graph = (ctx.read(edges, Edge) if edges else ctx.range(1000).map(made_up)).map(both_ways).cache()
    changes = ctx.counter("label changes")

    def step(labels: Labels, round: int) -> tuple[Labels, bool]:
        before = changes.value
        offers = graph.join(labels).map(passed_on).reduce(least)
        labels = labels.join(offers).map(improved, changes=changes).cache()
        return labels, changes.value == before

    first = graph.map(own_label).reduce(least)
    if declared := declared_vertices(ctx, edges, first):
        graph, first = graph.union(declared).cache(), declared  # A loop keeps a vertex in every round.
    return ctx.iterate(step, first, max_rounds=first.count())
