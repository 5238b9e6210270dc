"""Random graphs, as lists of edges."""

from typing import TypeAlias

import numpy as np

from mapred import Batch, Context, Dataset, job, pairs
from mapred.generators.blocks import Ints, generated, require
from mapred.kernels.strings import hash_words

Edge: TypeAlias = tuple[int, int]

_FEISTEL_ROUNDS = 6


@job
def rmat(
    ctx: Context,
    *,
    scale: int = 16,
    edges: int | None = None,
    a: float = 0.57,
    b: float = 0.19,
    c: float = 0.19,
    seed: int = 0,
) -> Dataset[Edge]:
    """An R-MAT graph, by default with the parameters of Graph 500. Edges may repeat.

    Args:
        scale: the vertices are numbered below 2 to this power
        edges: how many; by default 16 for each vertex
        a: the chance of the upper left quadrant
        b: that of the upper right
        c: that of the lower left
    """
    require(1 <= scale <= 58, "--scale must be from 1 to 58")
    require(min(a, b, c) >= 0 and a + b + c <= 1, "--a, --b and --c are chances, so they add up to at most 1")

    def make(chance: np.random.Generator, rows: Ints) -> Batch[Edge]:
        source, target = np.zeros((2, len(rows)), np.int64)
        for _ in range(scale):
            draw = chance.random(len(rows))
            lower = draw >= a + b
            source, target = 2 * source + lower, 2 * target + ((draw >= a) ^ lower ^ (draw >= a + b + c))
        return pairs(Batch.of(int, source), Batch.of(int, target))

    return generated(ctx, Edge, 16 << scale if edges is None else edges, seed, make)


@job
def gnm(ctx: Context, *, vertices: int = 1 << 16, edges: int | None = None, seed: int = 0) -> Dataset[Edge]:
    """An Erdős-Rényi graph: directed edges drawn evenly, with no loops and no repeats.

    Args:
        vertices: how many
        edges: how many; by default 16 for each vertex
    """
    possible = vertices * (vertices - 1)
    count = min(16 * vertices, possible) if edges is None else edges
    require(2 <= vertices <= 1 << 31, "--vertices must be from 2 to 2147483648")
    require(count <= possible, f"{vertices} vertices have at most {possible} edges")

    def make(chance: np.random.Generator, rows: Ints) -> Batch[Edge]:
        source, other = np.divmod(_permuted(rows, possible, seed), vertices - 1)
        return pairs(Batch.of(int, source), Batch.of(int, other + (other >= source)))

    return generated(ctx, Edge, count, seed, make)


def _permuted(numbers: Ints, size: int, seed: int) -> Ints:
    """Where a random permutation of range(size) takes these: a Feistel network, walked until it lands in range."""
    half = np.uint64((size.bit_length() + 1) // 2)
    mask, salts = (
        (np.uint64(1) << half) - np.uint64(1),
        np.random.default_rng(seed).integers(1 << 63, size=_FEISTEL_ROUNDS, dtype=np.uint64),
    )
    result, walking = numbers.astype(np.uint64), np.arange(len(numbers))
    while len(walking):
        left, right = result[walking] >> half, result[walking] & mask
        for salt in salts:
            left, right = right, left ^ (hash_words(right + salt) & mask)
        result[walking] = left << half | right
        walking = walking[result[walking] >= size]
    return result.astype(np.int64)
