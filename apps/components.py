"""Connected components, in a number of rounds that grows with the logarithm of the graph.

Each vertex has a label: the least vertex that it knows to be in its component. In a round, it takes the least label of
its neighbours, and passes that on to the vertex that its old label names. Then it jumps to its label's label, which
halves every chain. This is hooking and shortcutting, as in Shiloach and Vishkin, "An O(log n) parallel connectivity
algorithm" (1982).
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from apps.graphs import declared_vertices
from mapred import Context, Counter, Dataset, job, mapper, reducers

Edge = tuple[int, int]
Labels = Dataset[tuple[int, int]]


@mapper
def both_ways(edge: Edge) -> Iterator[Edge]:
    source, target = edge
    yield source, target
    yield target, source


@mapper
def hooked(joined: tuple[int, tuple[int, int]], *, changes: Counter) -> Iterator[tuple[int, int]]:
    """Give the labels that a vertex proposes, from its own and the least that its neighbours offer."""
    vertex, (label, offer) = joined
    yield vertex, min(label, offer)
    if offer < label:
        changes.add()
        yield label, offer


def components(ctx: Context, edges: Dataset[Edge]) -> Labels:
    """Pair each vertex that has an edge with the least vertex in its component."""
    graph = edges.map(both_ways).cache()
    changes = ctx.counter("label changes")

    def step(labels: Labels, round: int) -> tuple[Labels, bool]:
        before = changes.value
        offers = graph.join(labels).values().reduce(reducers.min)
        labels = labels.join(offers).map(hooked, changes=changes).reduce(reducers.min)
        by_label = labels.map(lambda pair: (pair[1], pair[0]), tuple[int, int])
        return by_label.join(labels).values(), changes.value == before

    own_labels = graph.map(lambda edge: (edge[0], edge[0]), tuple[int, int]).reduce(reducers.min)
    return ctx.iterate(step, own_labels, max_rounds=own_labels.count())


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
    graph = ctx.read(edges, Edge) if edges else ctx.range(1000).map(made_up)
    labels = components(ctx, graph)
    declared = declared_vertices(ctx, edges, labels)
    if declared is not None:
        return labels.union(declared).reduce(reducers.min)
    return labels
