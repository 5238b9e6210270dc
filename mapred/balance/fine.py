"""Gufler's fine partitioning: many more partitions than ranks, placed by a cost estimated from small sketches."""

import numpy as np
from numpy.typing import NDArray

from mapred.balance.census import Census
from mapred.balance.workload import Floats, Sizes, Workload
from mapred.columns.column import Ints
from mapred.columns.group_ids import GroupIds
from mapred.columns.keys import Hashes
from mapred.kernels import aggregate, bin_packing
from mapred.shuffle.plan import Plan, even_starts

PARTITIONS_PER_RANK = 16
_FEWEST_BITS, _MOST_BITS, _ALL_BITS = 1 << 10, 1 << 16, 1 << 22
_BLOCK_BYTES = 4 << 20  # The vectors are joined a block at a time, because that takes two copies of them.


def estimated_keys(zeros: Ints, bits: int, tuples: Floats) -> Floats:
    """Linear Counting. A full vector says only "many", so it counts as if half a bit were still clear."""
    keys: Floats = np.round(bits * np.log(bits / np.maximum(zeros, 0.5))).clip(1, np.maximum(tuples, 1))
    return keys


def estimated_costs(tuples: Sizes, zeros: Ints, bits: int, work: Workload) -> Floats:
    """A partition costs what its keys would if they were all of the mean size."""
    filled = tuples.any(axis=1)
    keys = estimated_keys(zeros[filled], bits, tuples[filled].sum(axis=1))
    costs = np.zeros(len(tuples))
    costs[filled] = keys * work.cost(tuples[filled] / keys[:, None])
    return costs


def largest_first(costs: Floats, ranks: int) -> GroupIds:
    """Each partition in turn, from the dearest, onto the least loaded rank."""
    order, owners = np.argsort(-costs, kind="stable"), np.empty(len(costs), np.int32)
    owners[order] = bin_packing.least_loaded(costs[order], np.ones(len(costs), np.int64), ranks)
    return owners


def plan(census: Census, ranks: int) -> Plan:
    return plan_partitions(census, even_starts(PARTITIONS_PER_RANK * ranks), ranks)


def plan_partitions(census: Census, starts: Hashes, ranks: int) -> Plan:
    """Collective: sketch the partitions that start at these hashes, and place them."""
    bits = min(max(_FEWEST_BITS, _ALL_BITS // len(starts) // 8 * 8), _MOST_BITS)
    vectors: NDArray[np.uint8] = np.zeros((len(starts), bits // 8), np.uint8)
    for hashes, _ in census.local():
        bit = (hashes % np.uint64(bits)).astype(np.int64)
        at = partition_of(hashes, starts) * (bits // 8) + bit // 8
        np.bitwise_or.at(vectors.reshape(-1), at, (1 << bit % 8).astype(np.uint8))
    tuples = census.comm.allreduce(local_tuples(census, starts))
    blocks = np.array_split(vectors, -(-vectors.nbytes // _BLOCK_BYTES))
    ones = [np.bitwise_count(census.comm.allreduce(block, "BOR")).sum(axis=1, dtype=np.int64) for block in blocks]
    zeros = bits - np.concatenate(ones)
    return Plan.broadcast(
        census.comm, lambda: Plan(starts, largest_first(estimated_costs(tuples, zeros, bits, census.work), ranks))
    )


def partition_of(hashes: Hashes, starts: Hashes) -> Ints:
    return aggregate.range_of(starts, hashes).astype(np.int64)


def local_tuples(census: Census, starts: Hashes) -> Sizes:
    """This rank's number of pairs in each partition."""
    tuples = np.zeros((len(starts), census.sides))
    for hashes, sizes in census.local():
        partitions = partition_of(hashes, starts)
        tuples += np.column_stack([np.bincount(partitions, side, len(starts)) for side in sizes.T])
    return tuples
