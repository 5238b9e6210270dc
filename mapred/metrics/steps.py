"""What is recorded of each step."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mapred.metrics.skipped import Skipped

Floats: TypeAlias = NDArray[np.float64]

PHASES = ("map", "balance", "exchange", "group", "reduce")
MEASURES = ("pairs", "bytes_sent", "balance_bytes", "spilled_bytes", "mapped")
SCHEDULING = ("elapsed", "busy", "lent_seconds", "longest_call", "moved_bytes")
"""A rank's time in a step, the part of that spent on its own work, and the fields of that work's `Effort`."""
STATS_FORMAT = 1


class HeavyKey(NamedTuple):
    """One of a step's heaviest keys, with the number of pieces that the plan has split it into."""

    label: str
    pairs: int
    """The key's number of values before any combining."""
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
    """A reduce, a join, a sort or a pass. Rank 0 keeps it, with each rank's figures."""

    name: str
    balancer: str
    is_pass: bool = False
    """Whether it only maps, for an action or a cache."""
    static_balancer: str = ""
    """The balancer that it runs under, if that lets no work move."""
    pinned: str = ""
    """Why some of its records must stay on their ranks, if they must."""
    obstacle: str = ""
    """Why an idle rank was refused some work: by this rank or, once the step is gathered, by any."""
    place: str = ""
    """The file and line of the call that it ran in."""
    skipped: Counter[str] = field(default_factory=Counter)
    """What was not read of its input, as a Pushdown counts it: on this rank or, once it is gathered, on all."""
    join: str = ""
    """For a join, the way that it went."""
    plan_reused: bool = False
    skew: Skew = field(default_factory=Skew)
    mine: dict[str, float] = field(default_factory=lambda: dict.fromkeys((*MEASURES, *PHASES, *SCHEDULING), 0.0))
    """This rank's figure for each measure and phase."""
    ranks: dict[str, Floats] = field(default_factory=dict)
    """On rank 0 once the step is gathered, the same figures with an entry for each rank."""
    start: float = 0.0
    end: float = 0.0
    """The end, like `start` in seconds since the job began. Once the step is gathered, it is the slowest rank's."""
    clock: Callable[[], float] = time.perf_counter
    """The clock that times the phases."""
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
        """Charge the time so far to the current phase, enter another, and give the one that is left."""
        now = self.clock()
        outer = self._phase
        if outer:
            self.mine[outer] += now - self._since
        self._phase = name
        self._since = now
        return outer

    @property
    def load(self) -> Floats:
        """Each rank's share of the work: its planned cost, or else its pairs."""
        if self.balancer == "lookup":  # The work stays where the left side is.
            return self.ranks["mapped"]
        return self.ranks["pairs"] if self.skew.load is None else self.skew.load

    @property
    def seconds(self) -> float:
        """The step's time, until the last rank had all its results."""
        return float(self.ranks["elapsed"].max())

    @property
    def best_seconds(self) -> float:
        """The time that the step would have taken with its work spread evenly, or its longest call if that is more."""
        work = self.ranks["busy"] + self.ranks["lent_seconds"]
        return float(max(work.mean(), self.ranks["longest_call"].max()))

    def stats(self) -> dict[str, object]:
        """Give the step's entry in the stats file."""
        entry: dict[str, object] = {
            "name": self.name,
            "place": self.place,
            "skipped": Skipped.of(self.skipped)._asdict(),
            "start": round(self.start, 6),
            "end": round(self.end, 6),
            "elapsed_seconds": round(self.seconds, 6),
            "best_seconds": round(self.best_seconds, 6),
            "lent_seconds": self.ranks["lent_seconds"].round(6).tolist(),
            "moved_bytes": self.ranks["moved_bytes"].astype(np.int64).tolist(),
        }
        if self.is_pass:
            return entry
        entry["balancer"] = self.balancer
        if self.join:
            entry["join"] = self.join
        entry["plan_reused"] = self.plan_reused
        for name in MEASURES:
            if name != "mapped":
                entry[name] = self.ranks[name].astype(np.int64).tolist()
        entry["seconds"] = {name: self.ranks[name].round(6).tolist() for name in PHASES}
        return entry


def imbalance(loads: Floats) -> float:
    """Give the load of the fullest rank over the mean."""
    return float(loads.max() / loads.mean()) if loads.any() else 1.0
