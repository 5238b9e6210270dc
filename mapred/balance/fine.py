"""Gufler's fine partitioning: many more partitions than ranks, placed by a cost estimated from small sketches.

The sketch of a partition is its number of pairs (Gufler's tuples), and a bit vector in which each key sets one bit.
"""

import numpy as np
from numpy.typing import NDArray

from mapred.balance.census import Census
from mapred.balance.workload import Floats, Sizes, Workload
from mapred.columns.column import Ints
from mapred.columns.group_ids import GroupIds
from mapred.columns.keys import Hashes
from mapred.comm.communicator import Communicator
from mapred.kernels import aggregate, bin_packing
from mapred.shuffle.plan import Plan, even_starts

PARTITIONS_PER_RANK = 16
_FEWEST_BITS = 1 << 10  # in one partition's vector
_MOST_BITS = 1 << 16
_ALL_BITS = 1 << 22  # in all vectors together, as far as those two bounds allow
_BLOCK_BYTES = 4 << 20  # The vectors are joined a block at a time, because that takes two copies of them.


def estimated_keys(zeros: Ints, bits: int, tuples: Floats) -> Floats:
    """Estimate each partition's distinct keys by Linear Counting: `bits * ln(bits / zeros)`.

    `zeros` is the number of clear bits in its vector. It has at least one key, and no more keys than tuples.
    """
    clear = np.maximum(zeros, 0.5)  # A full vector says only "many", so it counts as if half a bit were still clear.
    estimate = bits * np.log(bits / clear)
    keys: Floats = np.round(estimate).clip(1, np.maximum(tuples, 1))
    return keys


def estimated_costs(tuples: Sizes, zeros: Ints, bits: int, work: Workload) -> Floats:
    """Estimate each partition's cost as `keys * cost(tuples / keys)`, as if its keys were all of the mean size."""
    filled = tuples.any(axis=1)
    keys = estimated_keys(zeros[filled], bits, tuples[filled].sum(axis=1))
    mean_sizes = tuples[filled] / keys[:, None]
    costs = np.zeros(len(tuples))
    costs[filled] = keys * work.cost(mean_sizes)
    return costs


def largest_first(costs: Floats, ranks: int) -> GroupIds:
    """Put each partition in turn, from the costliest, on the least loaded rank. Give the rank of each."""
    order = np.argsort(-costs, kind="stable")
    owners = np.empty(len(costs), np.int32)
    owners[order] = bin_packing.least_loaded(costs[order], np.ones(len(costs), np.int64), ranks)
    return owners


def plan(census: Census, ranks: int) -> Plan:
    """Collective: cut the hashes into equal partitions, and place them by their estimated costs."""
    return plan_partitions(census, even_starts(PARTITIONS_PER_RANK * ranks), ranks)


def plan_partitions(census: Census, starts: Hashes, ranks: int) -> Plan:
    """Collective: sketch the partitions that start at these hashes, and place them."""
    even_share = _ALL_BITS // len(starts) // 8 * 8  # in whole bytes
    bits = min(max(_FEWEST_BITS, even_share), _MOST_BITS)
    vectors = _local_vectors(census, starts, bits)
    tuples = census.comm.allreduce(local_tuples(census, starts))
    zeros = bits - _count_ones(census.comm, vectors)

    def place() -> Plan:
        costs = estimated_costs(tuples, zeros, bits, census.work)
        return Plan(starts, largest_first(costs, ranks))

    return Plan.broadcast(census.comm, place)


def _local_vectors(census: Census, starts: Hashes, bits: int) -> NDArray[np.uint8]:
    """Give a bit vector for each partition, in which each of this rank's keys has set bit `hash % bits`."""
    vector_bytes = bits // 8
    vectors = np.zeros((len(starts), vector_bytes), np.uint8)
    for hashes, _ in census.local():
        bit = (hashes % np.uint64(bits)).astype(np.int64)
        byte = partition_of(hashes, starts) * vector_bytes + bit // 8
        np.bitwise_or.at(vectors.reshape(-1), byte, (1 << (bit % 8)).astype(np.uint8))
    return vectors


def _count_ones(comm: Communicator, vectors: NDArray[np.uint8]) -> Ints:
    """Collective: count the bits of each partition's vector that any rank has set."""
    block_count = -(-vectors.nbytes // _BLOCK_BYTES)
    ones = [
        np.bitwise_count(comm.allreduce(block, "BOR")).sum(axis=1, dtype=np.int64)
        for block in np.array_split(vectors, block_count)
    ]
    return np.concatenate(ones)


def partition_of(hashes: Hashes, starts: Hashes) -> Ints:
    return aggregate.range_of(starts, hashes).astype(np.int64)


def local_tuples(census: Census, starts: Hashes) -> Sizes:
    """Count this rank's pairs in each partition, with a column for each side."""
    tuples = np.zeros((len(starts), census.sides))
    for hashes, sizes in census.local():
        partitions = partition_of(hashes, starts)
        tuples += np.column_stack([np.bincount(partitions, side, len(starts)) for side in sizes.T])
    return tuples
