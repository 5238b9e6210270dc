"""Random points, and keys that follow Zipf's law."""

from typing import Annotated, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mapred import Batch, Context, Dataset, Shape, job
from mapred.generators.blocks import BLOCK, Ints, generated, require

Point: TypeAlias = Annotated[NDArray[np.float64], Shape(None)]


@job
def points(
    ctx: Context, *, count: int = 100_000, dimensions: int = 3, clusters: int = 0, spread: float = 0.05, seed: int = 0
) -> Dataset[Point]:
    """Points in the unit cube.

    Args:
        count: how many
        clusters: gather them around this many centres; with 0 they lie evenly
        spread: the standard deviation around a centre
    """
    require(1 <= dimensions <= BLOCK, f"--dimensions must be from 1 to {BLOCK}")
    require(0 <= clusters * dimensions <= 1 << 26, "--clusters times --dimensions must be from 0 to 67108864")
    require(spread >= 0, "--spread must not be negative")
    centres = np.random.default_rng(abs(seed)).random((clusters, dimensions))

    def make(chance: np.random.Generator, rows: Ints) -> Batch[Point]:
        if not clusters:
            return Batch.of(Point, chance.random((len(rows), dimensions)))
        cluster_of_row = chance.integers(clusters, size=len(rows))
        return Batch.of(Point, chance.normal(centres[cluster_of_row], spread))

    return generated(ctx, Point, count, seed, make, block=BLOCK // dimensions)


@job
def zipf(
    ctx: Context, *, count: int = 1_000_000, keys: int = 2000, exponent: float = 1.0, seed: int = 0
) -> Dataset[int]:
    """Keys from 1 up, of which key k comes in proportion to k to the power of minus the exponent.

    Args:
        count: how many to draw
        keys: how many there are to draw from
    """
    require(1 <= keys <= 1 << 26, "--keys must be from 1 to 67108864")
    require(exponent >= 0, "--exponent must not be negative")
    cumulative_weights = np.cumsum(np.arange(1.0, keys + 1) ** -exponent)

    def make(chance: np.random.Generator, rows: Ints) -> Batch[int]:
        draws = chance.random(len(rows)) * cumulative_weights[-1]
        return Batch.of(int, 1 + np.searchsorted(cumulative_weights, draws))

    return generated(ctx, int, count, seed, make)
