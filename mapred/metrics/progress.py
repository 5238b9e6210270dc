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

_LINE_SECONDS = 3.0
_BAR_SECONDS = 0.2
_SHORT_SECONDS = 0.5  # A task is not shown before it has run for so long.
_NARROWEST_BAR = 5
_WIDEST_BAR = 30
_FIGURES_WIDTH = 55


@dataclass
class ProgressTask:
    """Some work whose progress is shown: a pass, a phase of a step, or the rounds of a loop."""

    name: str
    total: float
    unit: str
    start: float = field(default_factory=time.monotonic)
    done: float = 0
    items: float = 0
    """What the rate counts. `done` is a part of `total`."""

    def figures(self, done: float, items: float) -> tuple[float, str]:
        """Give the fraction that is done, and a text with that, the rate and the time left."""
        elapsed = max(time.monotonic() - self.start, 1e-6)
        fraction = min(1.0, done / self.total) if self.total else 1.0
        if fraction >= 1:
            left = "finishing"
        elif fraction:
            left = f"{duration(elapsed * (1 - fraction) / fraction)} left"
        else:
            left = "starting"
        return fraction, f"{fraction:.0%}, {amount(items / elapsed)} {self.unit}, {left}"


class Progress:
    """Draws a bar on a terminal `columns` wide or, with 0, logs a line every few seconds."""

    def __init__(self, columns: int = 0, awaited: Callable[[], str] = str) -> None:
        """`awaited` gives the hosts that this rank has long been waiting for, if any."""
        self._awaited = awaited
        self._columns = columns
        self._drawn = False
        self._due = time.monotonic() + (_SHORT_SECONDS if columns else _LINE_SECONDS)
        self.rounds: ProgressTask | None = None
        """The loop in progress, which is shown in place of tasks that are too short to follow."""
        self._is_aside = False
        self.begin("", 0, "")

    def begin(self, name: str, total: float, unit: str) -> None:
        self.task = ProgressTask(name, total, f"{unit}/s a rank")
        self._weight = 0.0  # The share of the total that the current unit of work has.
        self._count = 0.0  # The items in that unit.
        self._position: Callable[[], float] | None = None

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Leave a block out of the task, because its work is another rank's."""
        outer = self._is_aside
        self._is_aside = True
        try:
            yield
        finally:
            self._is_aside = outer

    def advance(self, weight: float, items: int) -> None:
        """Count the last unit of work as done, and start one with this share of the total and so many items."""
        if self._is_aside:
            return
        self.task.done += self._weight
        self.task.items += self._count
        self._weight = weight
        self._count = items
        self._position = None

    @property
    def reached(self) -> float:
        """About the fraction of the task that is done."""
        if self._is_aside:
            return 1.0
        within = max(0.0, self._position()) if self._position else 1.0
        if not self.task.total:
            return 1.0
        return min(1.0, (self.task.done + within * self._weight) / self.task.total)

    def through(self, name: str, total: int, batches: Iterable[S]) -> Iterator[S]:
        """Pass batches on, as a task that is done once they have had `total` rows."""
        self.begin(name, total, "rows")
        for batch in batches:
            self.advance(len(batch), len(batch))
            yield batch

    def follow(self, position: Callable[[], float]) -> None:
        """Say how to find the fraction of the current unit that is done. In a chain of mappers, the first holds."""
        if not self._is_aside:
            self._position = self._position or position

    def show(self) -> None:
        """Draw the bar or log a line, if one is due."""
        now = time.monotonic()
        if now < self._due:
            return
        task = self.task
        rounds = self.rounds
        hosts = self._awaited()
        if hosts:
            name = (rounds or task).name or "the job"
            fraction = 1.0
            figures = f"waiting for {hosts}"
        elif task.name and now - task.start >= _SHORT_SECONDS:
            within = max(0.0, self._position()) if self._position else 0.0
            name = f"{rounds.name}: {task.name}" if rounds else task.name
            fraction, figures = task.figures(task.done + within * self._weight, task.items + within * self._count)
        elif rounds:
            name = rounds.name
            fraction, figures = rounds.figures(rounds.done, rounds.done)
        else:
            return

        if self._columns:
            self._due = now + _BAR_SECONDS
            self._draw_bar(printable(name), fraction, figures)
        else:
            self._due = now + _LINE_SECONDS
            log.info("%s: %s", name, figures)

    def _draw_bar(self, name: str, fraction: float, figures: str) -> None:
        room = self._columns - len(name) - _FIGURES_WIDTH
        width = min(_WIDEST_BAR, max(_NARROWEST_BAR, room))
        filled = "#" * round(width * fraction)
        line = f"{name} [{filled.ljust(width, '.')}] {figures}"
        self._draw(line[: self._columns - 1])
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
