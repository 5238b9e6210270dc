"""The default balancer: heavy keys are placed one by one, split if they must and may be; light keys fill the rest."""

from dataclasses import replace

import numpy as np

from mapred.balance.census import Census
from mapred.balance.fine import local_tuples
from mapred.balance.heavy import place_heavy, room_left
from mapred.balance.prefix import filling
from mapred.balance.workload import Floats, Sizes
from mapred.metrics.steps import imbalance
from mapred.shuffle.plan import Plan, hash_plan

_GOOD_ENOUGH = 1.01  # Plain hashing is kept if it gives no rank more than this times the mean load.
_MOST_HEAVY = 1 << 20  # Every rank holds the place of each heavy key, at 12 bytes each.
_FEWEST_PER_RANK = 64
_MOST_PER_RANK = 256


def heavy_per_rank(ranks: int) -> int:
    """Give the most heavy keys that a rank can have on average. A key is heavy if it costs over `mean load / this`."""
    return min(max(_MOST_HEAVY // ranks, _FEWEST_PER_RANK), _MOST_PER_RANK)


def plan(census: Census, ranks: int) -> Plan:
    """Collective: place the heavy keys on rank 0, and then fill each rank's room with ranges of light keys."""
    comm = census.comm
    work = census.work
    hashed = hash_plan(ranks)
    if ranks == 1 or not _worth_planning(census, hashed):
        return hashed
    total = _least_total(census, ranks)
    if not total:
        return hashed

    mean_load = total / ranks
    threshold = mean_load / heavy_per_rank(ranks)

    def light_cost(sizes: Sizes) -> Floats:
        costs = work.cost(sizes)
        return np.where(costs > threshold, 0, costs)

    light_total = census.total(light_cost)
    heavy = _gather_heavy(census, threshold)
    room = np.zeros(ranks)  # Only rank 0 fills it in, so a sum gives it to all.

    def place() -> Plan:
        placed, loads = place_heavy(heavy["hash"], heavy["sizes"], light_total, work, ranks)
        room[:] = room_left(loads, light_total)
        return placed

    placed = Plan.broadcast(comm, place)
    if not light_total:
        return placed

    filled = filling(census, light_cost, comm.allreduce(room))
    return replace(placed, starts=filled.starts, owners=filled.owners)


def _worth_planning(census: Census, hashed: Plan) -> bool:
    """Collective: tell whether a plan may balance the ranks better than plain hashing does."""
    work = census.work
    if work.formula:
        return True
    if work.combined:  # Combining leaves no skew to speak of.
        return False
    if work.splittable:
        return True
    # With a cost of 1 a pair, a histogram shows what hashing would give.
    pairs_by_rank = census.comm.allreduce(local_tuples(census, hashed.starts)).sum(axis=1)
    return imbalance(pairs_by_rank) > _GOOD_ENOUGH


def _least_total(census: Census, ranks: int) -> float:
    """Collective: give the total cost once the keys that exceed the mean load are split.

    For a quadratic reducer over subsets, that is far smaller than the cost of the whole keys.
    """
    work = census.work
    total = census.total(work.cost)
    if not work.cuttable:
        return total
    mean_load = total / ranks

    def split_cost(sizes: Sizes) -> Floats:
        costs = work.cost(sizes)
        pieces = work.most_pieces(sizes, ranks)
        least_costs = np.minimum(costs, pieces * work.piece_cost(sizes, pieces))
        return np.where(costs > mean_load, least_costs, costs)

    return census.total(split_cost)


def _gather_heavy(census: Census, threshold: float) -> np.ndarray[tuple[int, ...], np.dtype[np.void]]:
    """Collective: give rank 0 the hashes and sizes of the keys that cost over the threshold, by rising hash."""
    dtype = np.dtype([("hash", np.uint64), ("sizes", np.float64, (census.sides,))])
    mine = []
    for hashes, sizes in census.exact():
        heavy = census.work.cost(sizes) > threshold
        rows = np.empty(np.count_nonzero(heavy), dtype)
        rows["hash"] = hashes[heavy]
        rows["sizes"] = sizes[heavy]
        mine.append(rows.tobytes())
    return np.frombuffer(census.comm.gather_bytes(b"".join(mine)), dtype)
