"""Refining splitters, for far more ranks than are running."""

import numpy as np
import pytest
from harness import full, on_ranks

from mapred import Context
from mapred.api.context import job_of
from mapred.columns.column import Primitive
from mapred.operators.splitters import KeySample, locate
from mapred.types.order import Order

DRAWS = {
    "skewed": lambda chance, rank, count: chance.pareto(0.5, count).view(np.uint64),
    "three values": lambda chance, rank, count: chance.integers(0, 3, count, np.uint64),
    "sorted": lambda chance, rank, count: np.arange(rank << 40, (rank << 40) + count, dtype=np.uint64),
}


@pytest.mark.parametrize("parts", [512, full(16_384)])
@pytest.mark.parametrize("name", DRAWS)
@on_ranks(3)
def test_every_part_is_within_the_tolerance_after_few_rounds(name, parts):
    with Context() as ctx:
        comm, order, count = job_of(ctx).comm, Order(lambda column: column), 50 * parts * (1 + ctx.rank)
        sample = KeySample(
            Primitive(DRAWS[name](np.random.default_rng(ctx.rank), ctx.rank, count)), np.arange(count), count
        )
        rounds, add_up = [], comm.allreduce
        comm.allreduce = lambda counts: rounds.append(len(counts)) or add_up(counts)
        splitters, _ = locate(comm, order, sample, 300 * parts, np.arange(1, parts) * 300, 3, 10**9)
        del comm.allreduce
        sizes = add_up(np.bincount(splitters.ranges(sample.keys, sample.rows), minlength=parts))
        assert abs(sizes - 300).max() <= 6 and len(rounds) <= 4 and max(rounds) <= 10 * parts + 3, rounds
