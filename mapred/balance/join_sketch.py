"""A short census for a large join, in which only the keys that may be heavy are counted one by one.

Each side is summed into buckets of hashes, once plainly and once with a random sign for each key. The product of the
two sides' signed sums estimates the rows that a bucket's keys give (Cormode and Garofalakis's Fast-AGMS sketch).
"""

from collections.abc import Callable

import numpy as np

from mapred.balance.auto import heavy_per_rank
from mapred.balance.workload import Counts, Floats
from mapred.columns.column import Bools
from mapred.columns.group_ids import GroupIds
from mapred.columns.keys import Hashes
from mapred.comm.communicator import Communicator
from mapred.kernels import aggregate

_BITS = 16
_BUCKETS = 1 << _BITS
FEWEST_PAIRS = 8 * _BUCKETS
"""With fewer, counting every key takes no longer than the sketch."""


def summarized(comm: Communicator, local: Callable[[], Counts], multiplying: bool) -> Counts:
    """Collective: this rank's keys in the buckets that may hold a heavy one, and stand-ins for the other buckets.

    A stand-in has its bucket's first hash, and the bucket's whole cost as its size on the left.
    """
    sums = np.zeros((2 * _BUCKETS, 2))
    for hashes, sizes in local():
        aggregate.add(sums, 2 * _bucket_of(hashes) + (hashes.astype(np.int32) & 1), sizes)
    even, odd = comm.allreduce(sums).reshape(_BUCKETS, 2, 2).swapaxes(0, 1)
    light, costs = light_buckets((even + odd).sum(axis=1), (even - odd) * multiplying, comm.size)
    for hashes, sizes in () if light.all() else local():
        rows = np.flatnonzero(~light.take(_bucket_of(hashes)))
        yield hashes[rows], sizes[rows]
    mine = np.flatnonzero(light & (costs > 0))[comm.rank :: comm.size]
    yield mine.astype(np.uint64) << np.uint64(64 - _BITS), np.column_stack([costs[mine], np.zeros(len(mine))])


def light_buckets(pairs: Floats, signed: Floats, ranks: int) -> tuple[Bools, Floats]:
    """The buckets that can hardly hold a heavy key, and the estimated cost of each of those."""
    products = signed[:, 0] * signed[:, 1]
    # Other keys can cancel some of a key's signed size, by about as much as a usual bucket shows.
    largest = np.abs(signed) + 3 * np.sort(np.abs(signed), axis=0)[len(signed) // 2]
    total = pairs.sum() + max(0, products.sum())
    # The margin keeps a stand-in from passing for a heavy key, should the estimate of the total be too high.
    light = pairs + largest.prod(axis=1) <= total / ranks / heavy_per_rank(ranks) / 2
    # A single estimate can be negative, but their sum has no bias.
    positive = np.maximum(products, 0)
    return light, pairs + positive * max(0, products[light].sum()) / max(1, positive[light].sum())


def _bucket_of(hashes: Hashes) -> GroupIds:
    return (hashes >> np.uint64(64 - _BITS)).astype(np.int32)
