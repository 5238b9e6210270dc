"""The few lines that end a run. The rounds of a step are added up, so their number does not matter."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mapred.metrics.steps import PHASES, Floats, Forecast, HeavyKey, Step, imbalance
from mapred.metrics.units import amount, duration

_UNEVEN = 1.25
_NOTICEABLE_SECONDS = 1.0


@dataclass
class Series:
    """All the runs of one step."""

    steps: list[Step]

    @property
    def title(self) -> str:
        first, reused = self.steps[0], sum(step.plan_reused for step in self.steps)
        times = f", {len(self.steps)} times, {reused} with a reused plan" if len(self.steps) > 1 else ""
        return f"{first.name} ({first.balancer}{times})"

    def total(self, measure: str) -> Floats:
        """For each rank."""
        totals: Floats = np.sum([step.ranks[measure] for step in self.steps], axis=0)
        return totals

    def seconds(self, phase: str) -> float:
        """Of the slowest rank in each run."""
        return float(sum(step.ranks[phase].max() for step in self.steps))

    @cached_property
    def worst(self) -> Step:
        """The run in which the fullest rank was furthest over the mean."""
        return max(self.steps, key=lambda step: float(step.load.max() - step.load.mean()))

    @cached_property
    def forecast(self) -> Forecast | None:
        """That of the run which hashing would spread worst."""
        found = [step.skew.forecast for step in self.steps if step.skew.forecast]
        return max(found, key=lambda forecast: forecast.balancers["hash"], default=None)

    @cached_property
    def heaviest(self) -> list[HeavyKey]:
        found = [step.skew.heaviest for step in self.steps if step.skew.heaviest]
        return max(found, key=lambda keys: keys[0].cost, default=[])

    @cached_property
    def advice(self) -> list[str]:
        found = [step.skew.advice for step in self.steps if step.skew.advice][:1]
        balancer = self.steps[0].balancer
        uneven = imbalance(self.worst.load) > _UNEVEN
        if not found and uneven and balancer in ("hash", "prefix", "fine", "fragment") and self._slow("reduce"):
            found.append("the load is uneven; try --balancer auto")
        elif not uneven and balancer != "steal" and self._slow("reduce") and self._lopsided("reduce"):
            found.append("some ranks reduce far longer than planned; give the reducer a cost=, or try --balancer steal")
        if balancer != "steal" and self._slow("map") and self._lopsided("map"):
            found.append("some ranks map far longer than others; try --balancer steal, or rebalance() the input")
        if self.total("spilled_bytes").any():
            found.append("data went to scratch; more --memory or more nodes would be faster")
        return found

    def _slow(self, phase: str) -> bool:
        return self.seconds(phase) > _NOTICEABLE_SECONDS

    def _lopsided(self, phase: str) -> bool:
        return imbalance(self.total(phase)) > _UNEVEN


def by_name(steps: list[Step]) -> list[Series]:
    found: dict[tuple[str, str], Series] = {}
    for step in steps:
        found.setdefault((step.name, step.balancer), Series([])).steps.append(step)
    return list(found.values())


def summary(steps: list[Step], counters: dict[str, int]) -> list[str]:
    lines = []
    for series in by_name(steps):
        mapped, moved, spilled = (series.total(name).sum() for name in ("mapped", "pairs", "spilled_bytes"))
        spills = f", {amount(spilled, 'B')} spilled" if spilled else ""
        balance = f"balance {imbalance(series.worst.load):.3f}"
        lines.append(f"{series.title}: {amount(mapped)} pairs, {amount(moved)} shuffled, {balance}{spills}")
        lines.append("  " + ", ".join(f"{phase} {duration(series.seconds(phase))}" for phase in PHASES))
        lines += [f"  heaviest key: {described(key)}" for key in series.heaviest[:1]]
        lines += [f"  advice: {advice}" for advice in series.advice]
    return lines + [f"counter {name}: {value:,}" for name, value in counters.items()]


def described(key: HeavyKey) -> str:
    split = f", split in {key.pieces}" if key.pieces > 1 else ""
    return f"{key.label}, {key.pairs:,} pair{'' if key.pairs == 1 else 's'}{split}"
