"""The online balancer: a plan from the first part of the map."""

from collections.abc import Iterator

import numpy as np
import pytest
from harness import on_ranks

from mapred import Batch, Context, mapper, pairs, reducer
from mapred.api.context import job_of
from mapred.metrics.steps import imbalance

CHUNKS, ROWS = 90, 500


@reducer
def size(key: int, values: Iterator[bytes]) -> int:
    return sum(map(len, values))


def run(keys_of):
    """The step that gives each key its bytes, on rank 0."""

    @mapper
    def emit(i: int) -> Batch[tuple[int, bytes]]:
        return pairs(Batch.of(int, keys_of(i)), bytes(200))

    with Context(balancer="online", memory="8M") as ctx:
        found = dict(ctx.range(CHUNKS).map(emit).reduce(size).collect())
    keys, counts = np.unique(np.concatenate(list(map(keys_of, range(CHUNKS)))), return_counts=True)
    assert found == dict(zip(keys.tolist(), (200 * counts).tolist(), strict=True))
    return job_of(ctx).steps[0] if ctx.rank == 0 else None


@pytest.mark.smoke
@on_ranks(3)
def test_it_is_even_and_spills_a_pair_once():
    if step := run(lambda i: (np.random.default_rng(i).random(ROWS) ** 3 * 500).astype(int)):
        assert imbalance(step.ranks["pairs"]) < 1.05 and not step.skew.advice
        assert 0.8 < step.ranks["spilled_bytes"].sum() / (200 * CHUNKS * ROWS) < 1.25


@on_ranks(3)
def test_it_says_when_the_start_was_unlike_the_rest():
    def keys_of(i):
        # Each rank's later chunks have two keys that its first ones lack, and neither is over a rank's share.
        return np.arange(ROWS) if i % 30 < 16 else np.arange(ROWS) % 2 * 3 + 1000

    if step := run(keys_of):
        assert imbalance(step.ranks["pairs"]) > 1.2 and "uneven" in step.skew.advice
