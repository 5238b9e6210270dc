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
"""With fewer pairs, counting every key takes no longer than the sketch."""


def summarized(comm: Communicator, local: Callable[[], Counts], multiplying: bool) -> Counts:
    """Collective: give this rank's keys in the buckets that may hold a heavy one, and stand-ins for the other buckets.

    A stand-in has its bucket's first hash, and the bucket's whole cost as its size on the left. The join is
    `multiplying` if a key gives a row for each combination of its left and right values.
    """
    # A key's sign is the lowest bit of its hash. Each bucket has a row for either sign, with a sum for each side.
    sums = np.zeros((2 * _BUCKETS, 2))
    for hashes, sizes in local():
        aggregate.add(sums, 2 * _bucket_of(hashes) + (hashes.astype(np.int32) & 1), sizes)
    plus, minus = comm.allreduce(sums).reshape(_BUCKETS, 2, 2).swapaxes(0, 1)
    pairs = (plus + minus).sum(axis=1)
    signed = plus - minus if multiplying else np.zeros((_BUCKETS, 2))
    is_light, costs = light_buckets(pairs, signed, comm.size)
    del pairs, signed

    if not is_light.all():
        for hashes, sizes in local():
            rows = np.flatnonzero(~is_light.take(_bucket_of(hashes)))
            yield hashes[rows], sizes[rows]

    # All ranks know the same costs, so each gives the stand-ins for its share of the buckets.
    buckets = np.flatnonzero(is_light & (costs > 0))[comm.rank :: comm.size]
    first_hashes = buckets.astype(np.uint64) << np.uint64(64 - _BITS)
    yield first_hashes, np.column_stack([costs[buckets], np.zeros(len(buckets))])


def light_buckets(pairs: Floats, signed: Floats, ranks: int) -> tuple[Bools, Floats]:
    """Tell for each bucket whether it can hardly hold a heavy key, and estimate the cost of each such light bucket.

    `pairs` has each bucket's pairs on both sides together, and `signed` its signed sum on each side.
    """
    products = signed[:, 0] * signed[:, 1]
    total = pairs.sum() + max(0, products.sum())
    heavy_cost = total / ranks / heavy_per_rank(ranks)

    # Other keys can cancel some of a key's signed size, by about as much as a usual bucket shows.
    median = np.sort(np.abs(signed), axis=0)[len(signed) // 2]
    largest_sizes = np.abs(signed) + 3 * median
    # The margin keeps a stand-in from passing for a heavy key, should the estimate of the total be too high.
    is_light = pairs + largest_sizes.prod(axis=1) <= heavy_cost / 2

    # A single estimate can be negative, but their sum has no bias. So the positive ones are scaled to that sum.
    positive = np.maximum(products, 0)
    result_rows = positive * max(0, products[is_light].sum()) / max(1, positive[is_light].sum())
    return is_light, pairs + result_rows


def _bucket_of(hashes: Hashes) -> GroupIds:
    return (hashes >> np.uint64(64 - _BITS)).astype(np.int32)
