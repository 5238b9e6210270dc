"""What is recorded of each step."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]

PHASES = ("map", "balance", "exchange", "group", "reduce")
MEASURES = ("pairs", "bytes_sent", "balance_bytes", "spilled_bytes", "mapped")
STATS_FORMAT = 1


class HeavyKey(NamedTuple):
    label: str
    pairs: int
    """Before any combining."""
    cost: float
    pieces: int


class Forecast(NamedTuple):
    """A step as it would go on some number of ranks."""

    lower_bound: float
    balancers: dict[str, float]
    useful_ranks: int
    splittable: bool
    load: Floats
    hash_load: Floats


@dataclass
class Skew:
    """What a step's plan found. A step that reuses the plan shares it."""

    heaviest: list[HeavyKey] = field(default_factory=list)
    load: Floats | None = None
    """The planned cost on each rank, where that is not just its pairs."""
    hash_load: Floats | None = None
    forecast: Forecast | None = None
    advice: str = ""


@dataclass
class Step:
    """A reduce, a join or a sort. Rank 0 keeps it, with a number for each rank under every measure and phase."""

    name: str
    balancer: str
    plan_reused: bool = False
    skew: Skew = field(default_factory=Skew)
    mine: dict[str, float] = field(default_factory=lambda: dict.fromkeys((*MEASURES, *PHASES), 0.0))
    ranks: dict[str, Floats] = field(default_factory=dict)
    _phase: str | None = None
    _since: float = 0.0

    @contextmanager
    def phase(self, name: str | None) -> Iterator[None]:
        """Charge the time inside to a phase, and not to the one around it. None is for waiting."""
        outer = self._switch(name)
        try:
            yield
        finally:
            self._switch(outer)

    def _switch(self, name: str | None) -> str | None:
        now, outer = time.perf_counter(), self._phase
        if outer:
            self.mine[outer] += now - self._since
        self._phase, self._since = name, now
        return outer

    @property
    def load(self) -> Floats:
        if self.balancer == "lookup":  # The work stays where the left side is.
            return self.ranks["mapped"]
        return self.ranks["pairs"] if self.skew.load is None else self.skew.load


def imbalance(loads: Floats) -> float:
    """The most loaded rank over the mean."""
    return float(loads.max() / loads.mean()) if loads.any() else 1.0


def stats(steps: list[Step], ranks: int) -> dict[str, object]:
    """The content of the stats file."""
    return {
        "format": STATS_FORMAT,
        "ranks": ranks,
        "steps": [
            {
                "name": step.name,
                "balancer": step.balancer,
                "plan_reused": step.plan_reused,
                **{name: step.ranks[name].astype(np.int64).tolist() for name in MEASURES if name != "mapped"},
                "seconds": {name: step.ranks[name].round(6).tolist() for name in PHASES},
            }
            for step in steps
        ],
    }
