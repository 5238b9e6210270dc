"""Observers that work out the figures which the report page and `explain` show, and a plain run does not need."""

from collections.abc import Sequence
from functools import partial

from mapred.balance.census import Census
from mapred.balance.forecast import combined_sizes, forecast
from mapred.execution.observer import Observer
from mapred.execution.skew import local_sizes
from mapred.metrics.steps import Skew
from mapred.shuffle.plan import Plan, hash_plan
from mapred.shuffle.writer import ShuffleWriter


class LoadObserver(Observer):
    """Records each rank's load under a step's plan, and what hashing would have given it."""

    def planned(self, skew: Skew, census: Census, plan: Plan | None, writers: Sequence[ShuffleWriter]) -> None:
        ranks = census.comm.size
        if plan and skew.load is None:
            skew.load = census.loads(plan, ranks)
        skew.hash_load = census.loads(hash_plan(ranks), ranks)


class ForecastObserver(LoadObserver):
    """Records the loads as LoadObserver does, and also plans each step again for another number of ranks."""

    tally_every_run = True

    def __init__(self, ranks: int) -> None:
        self.ranks: int = ranks

    def planned(self, skew: Skew, census: Census, plan: Plan | None, writers: Sequence[ShuffleWriter]) -> None:
        super().planned(skew, census, plan, writers)
        if census.work.combined:
            size = partial(combined_sizes, stands_for=self.ranks / census.comm.size)
            census = Census(census.comm, census.memory, census.work, partial(local_sizes, writers, size), census.sides)
        skew.forecast = forecast(census, self.ranks, self._seen_online(census, writers))

    def _seen_online(self, census: Census, writers: Sequence[ShuffleWriter]) -> float:
        """Collective: estimate the share of a step's data that the online balancer would see before it plans.

        After combining, and with two sides, online plans as auto does, and so sees all.
        """
        if census.work.combined or len(writers) > 1:
            return 1
        total_bytes = census.comm.allreduce_sum(writers[0].nbytes)
        return self.ranks * census.memory.online / max(1, total_bytes)
