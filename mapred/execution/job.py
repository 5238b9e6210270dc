"""What all the steps of one job share."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mapred.comm.communicator import Team
from mapred.errors import UsageError
from mapred.io.files import ReadOptions
from mapred.io.source import Source
from mapred.metrics.counters import Counters
from mapred.metrics.progress import Progress
from mapred.metrics.steps import Step
from mapred.shuffle.cache import Cache
from mapred.storage.memory import Memory, default_budget, keep_freed_pages

if TYPE_CHECKING:
    from mapred.checkpoint.checkpointer import Saving

log = logging.getLogger("mapred")


@dataclass(frozen=True)
class Settings:
    balancer: str = "auto"
    combine: bool = True
    memory: int | None = None
    scratch: Path | None = None
    checkpoint: Path | None = None
    arguments: dict[str, str] = field(default_factory=dict)
    """What a checkpoint must have been saved with."""
    must_stop: Callable[[], bool] = lambda: False
    """Asked at each saved point."""
    reading: ReadOptions = field(default_factory=ReadOptions)
    terminal: int = 0
    """The width of the terminal for a progress bar, or 0."""
    detailed: bool = False
    """Whether to find out what hashing would have given."""
    forecast: int | None = None
    """The rank count to predict each step for."""
    sample: int | None = None
    """The most records to take from each input."""
    audit: Callable[[Any, Any], None] | None = None
    """Shown each reduction and each portion of keys before it is reduced."""

    @property
    def rehearsal(self) -> bool:
        """Whether the job only runs to be looked at, and so must write nothing."""
        return self.forecast is not None or self.sample is not None


class Job:
    def __init__(self, team: Team, settings: Settings) -> None:
        """Collective."""
        self.team, self.settings = team, settings
        on_node = team.ranks_on_node()
        # Ranks must cut their data alike where they take turns, so all go by the smallest budget.
        budget = -int(team.allreduce(np.array([-(settings.memory or default_budget(on_node))]), "MAX")[0])
        if settings.scratch and not settings.scratch.is_dir():
            raise UsageError(f"{settings.scratch}: the scratch folder does not exist; make it, or name another")
        keep_freed_pages()
        self.memory = Memory(budget, settings.scratch)
        self.cache = Cache(self.memory.reuse)
        self.counters = Counters()
        self.saving: Saving | None = None
        self.steps: list[Step] = []
        self.progress = Progress(settings.terminal)
        self.iterating = False
        self.unreported: dict[Source, str] = {}
        """The inputs being read whose bad records have yet to be reported."""
        self._runs: dict[str, int] = {}
        self._warned: set[str] = set()
        if team.rank == 0:
            team.watchers.append(self.progress.show)

    @contextmanager
    def call(self, name: str) -> Iterator[None]:
        """Run one collective method of the API."""
        try:
            with self.team.call(name):
                self.team.agree()  # Ranks that have parted ways learn it before the work, not after.
                yield
                self._report_bad_records()
                self.counters.share(self.team)
        finally:
            self.progress.begin("", 0, "")

    @contextmanager
    def step(self, name: str, balancer: str) -> Iterator[Step]:
        """Collective: record a reduce, a join or a sort."""
        step, team = Step(name, balancer), self.team
        self._runs[name] = self._runs.get(name, 0) + 1
        spilled = self.memory.spilled
        yield step
        step.mine["spilled_bytes"] = self.memory.spilled - spilled
        rows = np.frombuffer(team.gather_bytes(np.array(list(step.mine.values()), np.float64).tobytes()))
        if team.rank == 0:
            step.ranks = dict(zip(step.mine, rows.reshape(team.size, -1).T, strict=True))
            self.steps.append(step)

    @contextmanager
    def sending(self, step: Step, phase: str) -> Iterator[None]:
        """Collective: the "balance" or the "exchange" phase of a step, without the wait for slower ranks."""
        with step.phase(None):
            self.team.agree(phase)
        before = self.team.bytes_sent
        with step.phase(phase):
            yield
        step.mine["balance_bytes" if phase == "balance" else "bytes_sent"] += self.team.bytes_sent - before

    def repeated(self, step: Step) -> bool:
        return self._runs[step.name] > 1

    def cache_for(self, step: Step) -> Cache | None:
        """Recording a grouping takes 4 bytes a pair, so it is done only for a step that is likely to run again."""
        return self.cache if self.iterating or self.repeated(step) else None

    def warn(self, about: str, message: str) -> None:
        """Log a warning on rank 0, once for each thing that it is about."""
        if self.team.rank == 0 and about not in self._warned:
            self._warned.add(about)
            log.warning("%s", message)

    def _report_bad_records(self) -> None:
        for source, verb in self.unreported.items():
            if count := self.team.total(source.bad_records):
                self.warn(
                    f"{id(source)} {count}", f"{verb} {count:,} bad record{'s' if count > 1 else ''} of the input"
                )
            source.bad_records = 0
        self.unreported.clear()
