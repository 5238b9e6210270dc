"""Random graphs, as lists of edges."""

from typing import TypeAlias

import numpy as np

from mapred import Batch, Context, Dataset, job, pairs
from mapred.generators.blocks import Ints, generated, require
from mapred.kernels.strings import hash_words

Edge: TypeAlias = tuple[int, int]

_FEISTEL_ROUNDS = 6
_EDGES_PER_VERTEX = 16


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
        source = np.zeros(len(rows), np.int64)
        target = np.zeros(len(rows), np.int64)
        for _ in range(scale):  # Each choice of a quadrant gives one more bit of both vertices.
            draw = chance.random(len(rows))
            is_lower = draw >= a + b
            is_right = (draw >= a) ^ is_lower ^ (draw >= a + b + c)
            source = 2 * source + is_lower
            target = 2 * target + is_right
        return pairs(Batch.of(int, source), Batch.of(int, target))

    count = _EDGES_PER_VERTEX << scale if edges is None else edges
    return generated(ctx, Edge, count, seed, make)


@job
def gnm(ctx: Context, *, vertices: int = 1 << 16, edges: int | None = None, seed: int = 0) -> Dataset[Edge]:
    """An Erdős-Rényi graph: directed edges drawn evenly, with no loops and no repeats.

    Args:
        vertices: how many
        edges: how many; by default 16 for each vertex
    """
    possible = vertices * (vertices - 1)
    count = min(_EDGES_PER_VERTEX * vertices, possible) if edges is None else edges
    require(2 <= vertices <= 1 << 31, "--vertices must be from 2 to 2147483648")
    require(count <= possible, f"{vertices} vertices have at most {possible} edges")

    def make(chance: np.random.Generator, rows: Ints) -> Batch[Edge]:
        source, other = np.divmod(_permuted(rows, possible, seed), vertices - 1)
        target = other + (other >= source)  # `other` counts the vertices without the source, so there is no loop.
        return pairs(Batch.of(int, source), Batch.of(int, target))

    return generated(ctx, Edge, count, seed, make)


def _permuted(numbers: Ints, size: int, seed: int) -> Ints:
    """Map numbers by a random permutation of range(size).

    A Feistel network permutes a range of a power of two, and is applied again to any result that is not below `size`.
    """
    half_bits = np.uint64((size.bit_length() + 1) // 2)
    mask = (np.uint64(1) << half_bits) - np.uint64(1)
    salts = np.random.default_rng(seed).integers(1 << 63, size=_FEISTEL_ROUNDS, dtype=np.uint64)

    result = numbers.astype(np.uint64)
    pending = np.arange(len(numbers))
    while len(pending):
        left = result[pending] >> half_bits
        right = result[pending] & mask
        for salt in salts:
            mixed = left ^ (hash_words(right + salt) & mask)
            left = right
            right = mixed
        result[pending] = left << half_bits | right
        pending = pending[result[pending] >= size]
    return result.astype(np.int64)
