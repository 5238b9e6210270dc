"""The jobs that the benchmarks run beside the bundled apps: `python -m mapred run benchmarks/jobs.py KIND`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from apps import kmeans, pagerank
from mapred import Batch, Context, Groups, job, mapper, pairs, reducer


class Sale(NamedTuple):
    city: str
    units: int


@mapper
def by_city(sales: Batch[Sale]) -> Batch[tuple[str, int]]:
    return pairs(sales["city"], sales["units"])


@mapper
def words(line: str) -> Iterator[tuple[str, int]]:
    for word in line.split():
        yield word, 1


@reducer(combinable=True)
def tally(word: str, counts: list[int]) -> int:
    return sum(counts)


@reducer(combinable=True)
def total(groups: Groups[str, int]) -> Batch[int]:
    return groups.sum()


@mapper
def address(n: int) -> tuple[str, int]:
    return f"page/{n}", 1


@mapper
def listed(n: int) -> tuple[int, list[int]]:
    return n % 100_000, [n, 1, 2]


@reducer
def lengths(key: int, values: list[list[int]]) -> int:
    return sum(map(len, values))


@mapper
def kilobytes(n: int, *, keys: int) -> Batch[tuple[int, bytes]]:
    return pairs(Batch.of(int, (1000 * n + np.arange(1000)) % keys), Batch.of(bytes, [bytes(1000)] * 1000))


@reducer
def size(key: int, values: Iterator[bytes]) -> int:
    return sum(map(len, values))


@mapper
def once(keys: Batch[int]) -> Batch[tuple[int, int]]:
    return pairs(keys, 1)


@mapper
def targets(edges: Batch[pagerank.Edge]) -> Batch[int]:
    return edges.unzip()[1]


@mapper
def clusters(points: Batch[kmeans.Point], *, centres: kmeans.Array) -> Batch[int]:
    from scipy.spatial import KDTree

    return Batch.of(int, KDTree(centres).query(points.array)[1])


@job
def main(
    ctx: Context,
    kind: Literal["sales", "records", "distinct", "msgpack", "bulk", "far", "targets", "clusters", "keys"],
    inputs: list[Path],
    *,
    count: int = 0,
    keys: int = 1,
    power: int = 1,
    to: Path = Path("ours.tsv"),
) -> None:
    @reducer(cost=None if power == 1 else lambda n: n**power)
    def work(groups: Groups[int, int]) -> Batch[int]:
        return groups.count()

    def mapped(function, **side_inputs):
        return ctx.range(count).map(function, **side_inputs)

    if kind == "sales":
        ctx.read(inputs, Sale).map(by_city).reduce(total).write(to)
    elif kind == "records":
        ctx.read(inputs, str).map(words).reduce(tally).write(to)
    elif kind == "distinct":
        assert mapped(address).reduce(tally).count() == count
    elif kind == "msgpack":
        mapped(listed).reduce(lengths)
    elif kind in ("bulk", "far"):
        placed = size.using(partition=lambda keys, ranks: [ranks - 1] * len(keys)) if kind == "far" else size
        assert sum(n for _, n in mapped(kilobytes, keys=keys).reduce(placed).collect()) == count * 10**6
    elif kind == "targets":
        ctx.read(inputs, pagerank.Edge).map(targets).map(once).reduce(work)
    elif kind == "clusters":
        points = ctx.read(inputs, kmeans.Point)
        points.map(clusters, centres=np.array(points.take(keys))).map(once).reduce(work)
    else:
        ctx.read(inputs, int).map(once).reduce(work)
