"""The runs of one step, added up as they come, so that a long loop takes no more memory than a short one."""

from collections import Counter
from collections.abc import Iterable

from mapred.metrics.steps import PHASES, Floats, Forecast, HeavyKey, Step


class Series:
    """All the runs of the steps with one name, balancer and place."""

    def __init__(self, first: Step) -> None:
        self.name = first.name
        self.balancer = first.balancer
        self.place = first.place
        self.skipped: Counter[str] = Counter()
        self.runs: list[list[float]] = []
        """For each run, the seconds of the slowest rank in each phase."""
        self.is_pass = first.is_pass
        self.static_balancer = first.static_balancer
        self.elapsed = 0.0
        """The seconds of all runs."""
        self.best = 0.0
        """The least that those could have been."""
        self.pinned = ""
        self.obstacle = ""
        self.reused = 0
        self.worst = first
        """The run in which the fullest rank was furthest over the mean."""
        self.forecast: Forecast | None = None
        """The forecast for the run which hashing would spread worst."""
        self.heaviest: list[HeavyKey] = []
        self.warning = ""
        """The first advice that a plan gave."""
        self._totals: dict[str, Floats] = {}

    def add(self, step: Step) -> None:
        skew = step.skew
        self.runs.append([float(step.ranks[phase].max()) for phase in PHASES])
        self.elapsed += step.seconds
        self.best += step.best_seconds
        self.pinned = self.pinned or step.pinned
        self.obstacle = self.obstacle or step.obstacle
        self.skipped.update(step.skipped)
        self.reused += step.plan_reused
        self.worst = max(self.worst, step, key=lambda step: float(step.load.max() - step.load.mean()))
        forecasts = filter(None, (self.forecast, skew.forecast))
        self.forecast = max(forecasts, key=lambda forecast: forecast.balancers["hash"], default=None)
        self.heaviest = max(self.heaviest, skew.heaviest, key=lambda keys: keys[0].cost if keys else -1)
        self.warning = self.warning or skew.advice
        self._totals = {name: self._totals.get(name, 0) + values for name, values in step.ranks.items()}

    @property
    def title(self) -> str:
        """What the summary calls the series, as in "total (auto, 3 times, 2 with a reused plan)"."""
        details = [] if self.is_pass else [self.balancer]
        if len(self.runs) > 1:
            details.append(f"{len(self.runs)} times")
            if not self.is_pass:
                details.append(f"{self.reused} with a reused plan")
        return f"{self.name} ({', '.join(details)})" if details else self.name

    @property
    def over_best(self) -> float:
        """The time of all runs over the best possible."""
        return max(1.0, self.elapsed / self.best) if self.best else 1.0

    def total(self, measure: str) -> Floats:
        """Give each rank's sum of a measure over all runs."""
        return self._totals[measure]

    def seconds(self, phase: str) -> float:
        """Give the time in a phase, as the sum over the runs of the slowest rank's."""
        return sum(run[PHASES.index(phase)] for run in self.runs)


def by_name(steps: Iterable[Step], earlier: Iterable[Series] = ()) -> list[Series]:
    """Add each step to the series of its name, balancer and place, and give all series, with the earlier ones."""
    found = {(series.name, series.balancer, series.place): series for series in earlier}
    for step in steps:
        key = step.name, step.balancer, step.place
        found.setdefault(key, Series(step)).add(step)
    return list(found.values())
