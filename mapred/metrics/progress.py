"""Progress on long work. It follows rank 0, whose share stands for the whole, so it costs no messages."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TypeVar

from mapred.errors import printable
from mapred.metrics.log import log
from mapred.metrics.units import amount, duration

S = TypeVar("S", bound=Sized)

_LINE_SECONDS, _BAR_SECONDS, _SHORT_SECONDS = 3.0, 0.2, 0.5


@dataclass
class ProgressTask:
    name: str
    total: float
    unit: str
    start: float = field(default_factory=time.monotonic)
    done: float = 0
    items: float = 0
    """What the rate counts. `done` is a part of `total`."""

    def figures(self, done: float, items: float) -> tuple[float, str]:
        """The fraction that is done, and that with the rate and the time left in words."""
        elapsed, fraction = max(time.monotonic() - self.start, 1e-6), min(1.0, done / self.total) if self.total else 1.0
        left = f"{duration(elapsed * (1 - fraction) / fraction)} left" if fraction else "starting"
        return (
            fraction,
            f"{fraction:.0%}, {amount(items / elapsed)} {self.unit}, {left if fraction < 1 else 'finishing'}",
        )


class Progress:
    """Draws a bar on a terminal `columns` wide or, with 0, logs a line every few seconds."""

    def __init__(self, columns: int = 0, awaited: Callable[[], str] = str) -> None:
        """`awaited` gives the hosts that this rank has long been waiting for, if any."""
        self._awaited = awaited
        self._columns, self._drawn = columns, False
        self._due = time.monotonic() + (_SHORT_SECONDS if columns else _LINE_SECONDS)
        self.rounds: ProgressTask | None = None
        """Shown in place of tasks that are too short to follow."""
        self._is_aside = False
        self.begin("", 0, "")

    def begin(self, name: str, total: float, unit: str) -> None:
        self.task = ProgressTask(name, total, f"{unit}/s a rank")
        self._weight = self._count = 0.0
        self._position: Callable[[], float] | None = None

    @contextmanager
    def aside(self) -> Iterator[None]:
        """A block whose work is another rank's, and so no part of the task."""
        outer = self._is_aside
        self._is_aside = True
        try:
            yield
        finally:
            self._is_aside = outer

    def advance(self, weight: float, items: int) -> None:
        """The last unit of work is done, and one with this share of the total and so many items starts."""
        if self._is_aside:
            return
        self.task.done += self._weight
        self.task.items += self._count
        self._weight, self._count, self._position = weight, items, None

    @property
    def reached(self) -> float:
        """About the fraction of the task that is done."""
        if self._is_aside:
            return 1.0
        within = max(0.0, self._position()) if self._position else 1.0
        return min(1.0, (self.task.done + within * self._weight) / self.task.total) if self.task.total else 1.0

    def through(self, name: str, total: int, batches: Iterable[S]) -> Iterator[S]:
        """A task that is done once batches with so many rows in all have passed."""
        self.begin(name, total, "rows")
        for batch in batches:
            self.advance(len(batch), len(batch))
            yield batch

    def follow(self, position: Callable[[], float]) -> None:
        """Say how to find the fraction of the current unit that is done. In a chain of mappers, the first holds."""
        if not self._is_aside:
            self._position = self._position or position

    def show(self) -> None:
        now, task, rounds = time.monotonic(), self.task, self.rounds
        if now < self._due:
            return
        if hosts := self._awaited():
            shown = rounds or task
            name, fraction, figures = shown.name or "the job", 1.0, f"waiting for {hosts}"
        elif task.name and now - task.start >= _SHORT_SECONDS:
            within = max(0.0, self._position()) if self._position else 0.0
            name = f"{rounds.name}: {task.name}" if rounds else task.name
            fraction, figures = task.figures(task.done + within * self._weight, task.items + within * self._count)
        elif rounds:
            name, (fraction, figures) = rounds.name, rounds.figures(rounds.done, rounds.done)
        else:
            return
        self._due = now + (_BAR_SECONDS if self._columns else _LINE_SECONDS)
        if not self._columns:
            log.info("%s: %s", name, figures)
            return
        name = printable(name)
        width = min(30, max(5, self._columns - len(name) - 55))
        self._draw(f"{name} [{'#' * round(width * fraction):.<{width}}] {figures}"[: self._columns - 1])
        self._drawn = True

    def clear(self) -> None:
        """Take the bar away, so that other text starts on a clean line."""
        if self._drawn:
            self._draw("")
            self._drawn = False

    def _draw(self, line: str) -> None:
        with suppress(OSError):  # A terminal that went away is no reason to fail the job.
            sys.stderr.write(f"\r\x1b[K{line}")
            sys.stderr.flush()
