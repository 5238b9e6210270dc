"""What each balancer would do with any number of ranks, from the code that plans a real run."""

import numpy as np

from mapred.balance import PLANNERS, planner
from mapred.balance.census import Census
from mapred.balance.workload import Counts, Floats
from mapred.columns.column import Ints
from mapred.metrics.steps import Forecast, imbalance


def forecast(census: Census, ranks: int, seen_online: float) -> Forecast:
    """Collective: plan the step for so many ranks with each planner, and give the imbalance of each plan.

    `seen_online` is the share of the pairs from which the online balancer would plan.
    """
    total = census.total(census.work.cost)
    heaviest_here = max((census.work.cost(sizes).max() for _, sizes in census.exact()), default=0.0)
    heaviest = float(census.comm.allreduce(np.array([heaviest_here]), "MAX")[0])

    loads = {name: census.loads(planner(name)(census, ranks), ranks) for name in PLANNERS}
    if seen_online < 1:
        loads["online"] = census.loads(planner("online")(_sampled(census, seen_online), ranks), ranks)
    else:
        loads["online"] = loads["auto"]

    lower_bound = max(1.0, heaviest * ranks / total) if total else 1.0
    useful_ranks = int(np.ceil(total / heaviest)) if heaviest else 1
    staying = _staying(census) if census.comm.size > 1 else None
    return Forecast(
        lower_bound=lower_bound,
        balancers={name: imbalance(load) for name, load in loads.items()},
        useful_ranks=useful_ranks,
        splittable=census.work.splittable,
        load=loads["auto"],
        hash_load=loads["hash"],
        staying=staying,
    )


def _sampled(census: Census, share: float) -> Census:
    """Give the census of a random share of the pairs, for a step with one side."""

    def local() -> Counts:
        chance = np.random.default_rng(census.comm.rank)
        for hashes, sizes in census.local():
            kept = chance.binomial(sizes[:, 0].astype(np.int64), share)
            rows = np.flatnonzero(kept)
            # Any bytes of a key shrink in proportion to its pairs.
            yield hashes[rows], sizes[rows] / sizes[rows, :1] * kept[rows, None]

    return Census(census.comm, census.memory, census.work, local, census.sides)


def _staying(census: Census) -> float:
    """Collective: give the share of the pairs that the `local` balancer would leave on their ranks.

    Where pairs would lie on another number of ranks is not known, so this is for the ranks that are running.
    """
    plan = planner("local")(census, census.comm.size)
    sums = np.zeros(2)
    for hashes, sizes in census.local():
        size = census.work.size(sizes)
        stays = plan.owners_of(hashes) == census.comm.rank
        sums += size[stays].sum(), size.sum()
    staying, total = census.comm.allreduce(sums)
    return float(staying / total) if total else 1.0


def combined_sizes(tally: Ints, sizes: Ints, stands_for: float) -> Floats:
    """Estimate the values that combining would leave of each key, if this rank's pairs lay on `stands_for` ranks.

    A key has `tally` pairs here, which combine into `sizes` values. The pairs are taken to be spread at random.
    """
    holders: Floats | float = stands_for  # the ranks that would have some of each key
    if stands_for > 1:
        # Each of those ranks gets none of a key's pairs with probability (1 - 1 / stands_for) ** tally.
        holders = stands_for * (1 - (1 - 1 / stands_for) ** tally)
    return np.minimum(holders * sizes, tally).astype(np.float64)
