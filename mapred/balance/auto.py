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

_GOOD_ENOUGH = 1.01
_MOST_HEAVY = 1 << 20  # Every rank holds their places, at 12 bytes each.
_FEWEST_PER_RANK, _MOST_PER_RANK = 64, 256


def heavy_per_rank(ranks: int) -> int:
    """A key is heavy if it costs more than the mean load over this, so there are fewer than this many a rank."""
    return min(max(_MOST_HEAVY // ranks, _FEWEST_PER_RANK), _MOST_PER_RANK)


def plan(census: Census, ranks: int) -> Plan:
    comm, work, hashed = census.comm, census.work, hash_plan(ranks)
    if ranks == 1 or not _worth_planning(census, hashed):
        return hashed
    if not (total := _least_total(census, ranks)):
        return hashed
    threshold = total / ranks / heavy_per_rank(ranks)

    def light(sizes: Sizes) -> Floats:
        costs = work.cost(sizes)
        return np.where(costs > threshold, 0, costs)

    light_total, heavy = census.total(light), _gather_heavy(census, threshold)
    room = np.zeros(ranks)

    def place() -> Plan:
        placed, loads = place_heavy(heavy["hash"], heavy["sizes"], light_total, work, ranks)
        room[:] = room_left(loads, light_total)
        return placed

    placed = Plan.broadcast(comm, place)
    if not light_total:
        return placed
    filled = filling(census, light, comm.allreduce(room))
    return replace(placed, starts=filled.starts, owners=filled.owners)


def _worth_planning(census: Census, hashed: Plan) -> bool:
    """With a cost of 1 a pair, a histogram shows what hashing would give. Combining leaves no skew to speak of."""
    work = census.work
    if work.formula:
        return True
    if work.combined:
        return False
    if work.splittable:
        return True
    return imbalance(census.comm.allreduce(local_tuples(census, hashed.starts)).sum(axis=1)) > _GOOD_ENOUGH


def _least_total(census: Census, ranks: int) -> float:
    """The total cost once the giant keys are split, which a quadratic reducer over subsets makes far smaller."""
    work, total = census.work, census.total(census.work.cost)

    def split_cost(sizes: Sizes) -> Floats:
        costs, pieces = work.cost(sizes), work.most_pieces(sizes, ranks)
        return np.where(costs > total / ranks, np.minimum(costs, pieces * work.piece_cost(sizes, pieces)), costs)

    return census.total(split_cost) if work.cuttable else total


def _gather_heavy(census: Census, threshold: float) -> np.ndarray[tuple[int, ...], np.dtype[np.void]]:
    """On rank 0, the hashes and sizes of the heavy keys, by rising hash."""
    dtype = np.dtype([("hash", np.uint64), ("sizes", np.float64, (census.sides,))])
    mine = []
    for hashes, sizes in census.exact():
        heavy = census.work.cost(sizes) > threshold
        rows = np.empty(np.count_nonzero(heavy), dtype)
        rows["hash"], rows["sizes"] = hashes[heavy], sizes[heavy]
        mine.append(rows.tobytes())
    return np.frombuffer(census.comm.gather_bytes(b"".join(mine)), dtype)
