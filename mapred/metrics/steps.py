"""What is recorded of each step."""

import time
from collections.abc import Callable, Iterator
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
    staying: float | None = None
    """The part of the pairs that `local` leaves where they are, on the ranks that are running if there are several."""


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
    start: float = 0.0
    end: float = 0.0
    """With `start`, in seconds since the job began."""
    clock: Callable[[], float] = time.perf_counter
    """What times the phases."""
    _phase: str | None = None
    _since: float = 0.0

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Charge the time inside to a phase, and not to the one around it."""
        outer = self._switch(name)
        try:
            yield
        finally:
            self._switch(outer)

    def _switch(self, name: str | None) -> str | None:
        now, outer = self.clock(), self._phase
        if outer:
            self.mine[outer] += now - self._since
        self._phase, self._since = name, now
        return outer

    @property
    def load(self) -> Floats:
        if self.balancer == "lookup":  # The work stays where the left side is.
            return self.ranks["mapped"]
        return self.ranks["pairs"] if self.skew.load is None else self.skew.load

    def stats(self) -> dict[str, object]:
        """Its entry in the stats file."""
        return {
            "name": self.name,
            "balancer": self.balancer,
            "plan_reused": self.plan_reused,
            "start": round(self.start, 6),
            "end": round(self.end, 6),
            **{name: self.ranks[name].astype(np.int64).tolist() for name in MEASURES if name != "mapped"},
            "seconds": {name: self.ranks[name].round(6).tolist() for name in PHASES},
        }


def imbalance(loads: Floats) -> float:
    """The most loaded rank over the mean."""
    return float(loads.max() / loads.mean()) if loads.any() else 1.0
