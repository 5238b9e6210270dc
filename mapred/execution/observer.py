"""How code outside the engine looks into a running job."""

from collections.abc import Sequence

from mapred.balance.census import Census
from mapred.columns.grouping import GroupedValues
from mapred.metrics.steps import Skew
from mapred.shuffle.plan import Plan
from mapred.shuffle.writer import ShuffleWriter
from mapred.udf.reducer import ReducerRunner


class Observer:
    """Is shown each plan and each partition of keys. This base class does nothing with them; a subclass may."""

    ranks: int | None = None
    """The number of ranks for which joins choose their way, if not for those that are running."""
    tally_every_run = False
    """Whether each key's pairs before combining must be counted in every run of a step, and not only in the first."""

    def planned(self, skew: Skew, census: Census, plan: Plan | None, writers: Sequence[ShuffleWriter]) -> None:
        """Collective: a step's pairs are about to move, by this plan unless the user placed them. Add to `skew`."""

    def reducing(self, runner: ReducerRunner, keys: GroupedValues) -> None:
        """These whole keys are about to be reduced on this rank."""
