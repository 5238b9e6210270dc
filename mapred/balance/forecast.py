"""What each balancer would do with any number of ranks, from the code that plans a real run."""

import numpy as np

from mapred.balance import PLANNERS, planner
from mapred.balance.census import Census
from mapred.balance.workload import Counts, Floats
from mapred.columns.column import Ints
from mapred.metrics.steps import Forecast, imbalance


def forecast(census: Census, ranks: int, seen_online: float) -> Forecast:
    """Collective. `seen_online` is the share of the pairs from which the online balancer would plan."""
    total = census.total(census.work.cost)
    mine = max((census.work.cost(sizes).max() for _, sizes in census.exact()), default=0.0)
    heaviest = float(census.comm.allreduce(np.array([mine]), "MAX")[0])
    loads = {name: census.loads(planner(name)(census, ranks), ranks) for name in PLANNERS}
    loads["online"] = loads["auto"]
    if seen_online < 1:
        loads["online"] = census.loads(planner("online")(_sampled(census, seen_online), ranks), ranks)
    return Forecast(
        lower_bound=max(1.0, heaviest * ranks / total) if total else 1.0,
        balancers={name: imbalance(load) for name, load in loads.items()},
        useful_ranks=int(np.ceil(total / heaviest)) if heaviest else 1,
        splittable=census.work.splittable,
        load=loads["auto"],
        hash_load=loads["hash"],
        staying=_staying(census) if census.comm.size > 1 else None,
    )


def _sampled(census: Census, share: float) -> Census:
    """The census of a random share of one side's pairs."""

    def local() -> Counts:
        chance = np.random.default_rng(census.comm.rank)
        for hashes, sizes in census.local():
            kept = chance.binomial(sizes[:, 0].astype(np.int64), share)
            rows = np.flatnonzero(kept)
            yield hashes[rows], sizes[rows] / sizes[rows, :1] * kept[rows, None]

    return Census(census.comm, census.memory, census.work, local, census.sides)


def _staying(census: Census) -> float:
    """Collective. Where pairs would lie on other ranks is not known, so this is for the ranks that are running."""
    plan, sums = planner("local")(census, census.comm.size), np.zeros(2)
    for hashes, sizes in census.local():
        size = census.work.size(sizes)
        sums += size[plan.owners_of(hashes) == census.comm.rank].sum(), size.sum()
    staying, total = census.comm.allreduce(sums)
    return float(staying / total) if total else 1.0


def combined_sizes(tally: Ints, sizes: Ints, stands_for: float) -> Floats:
    """The values that combining would leave of each key, if this rank's pairs lay at random on so many ranks."""
    holders = stands_for * (1 - (1 - 1 / stands_for) ** tally) if stands_for > 1 else stands_for
    return np.minimum(holders * sizes, tally).astype(np.float64)
