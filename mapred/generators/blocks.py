"""Making rows in blocks. Each block has a random stream of its own, so any rank count gives the same data."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mapred import Batch, Context, Dataset, mapper
from mapred.errors import UsageError

Ints: TypeAlias = NDArray[np.int64]

BLOCK = 1 << 16
"""The rows in a block, by default. A block of points has this many numbers instead."""


def generated(
    ctx: Context,
    t: Any,
    count: int,
    seed: int,
    make: Callable[[np.random.Generator, Ints], Any],
    block: int = BLOCK,
    stream: int = 0,
) -> Dataset[Any]:
    """Give a dataset of `count` rows of the type `t`, which are made in blocks of `block` rows.

    `make` gets a block's random generator and the numbers of its rows, and gives a batch. Datasets that share a seed
    get other random numbers if they differ in `stream`.
    """
    require(0 <= count < 1 << 63 and 0 <= seed < 1 << 63, "the count and --seed must be from 0 to 2**63 - 1")

    @mapper
    def generate(number: int) -> Batch[t]:
        rows = np.arange(number * block, min((number + 1) * block, count))
        made: Batch[t] = make(np.random.default_rng([seed, number + 1, stream]), rows)
        return made

    block_count = -(-count // block)  # Rounded up.
    return ctx.range(block_count).map(generate)


def require(holds: bool, rule: str) -> None:
    """Raise a UsageError that states the `rule`, unless it holds."""
    if not holds:
        raise UsageError(rule)
