"""Progress on long work. It follows rank 0, whose share stands for the whole, so it costs no messages."""

import logging
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from mapred.report.units import amount, duration

_log = logging.getLogger("mapred")
_LINE_SECONDS, _BAR_SECONDS, _BAR_DELAY = 3.0, 0.2, 1.0


class Progress:
    """Draws a bar on a terminal `columns` wide or, with 0, logs a line every few seconds."""

    def __init__(self, columns: int = 0) -> None:
        self._columns, self._drawn = columns, False
        self._due = time.monotonic() + (_BAR_DELAY if columns else _LINE_SECONDS)
        self.context = ""
        """Such as the round, shown before each task."""
        self.begin("", 0, "")

    def begin(self, task: str, total: float, unit: str) -> None:
        self._task, self.total, self._unit, self._start = task, total, unit, time.monotonic()
        self._done = self._weight = self._items = self._count = 0.0
        self._position: Callable[[], float] | None = None

    def piece(self, weight: float, items: int) -> None:
        """The last piece of work is done, and one with this share of the total and so many items starts."""
        self._done, self._items = self._done + self._weight, self._items + self._count
        self._weight, self._count, self._position = weight, items, None

    def follow(self, position: Callable[[], float]) -> None:
        """Say how to find the fraction of the piece that is done. Of a chain of mappers, the first one's holds."""
        self._position = self._position or position

    def show(self) -> None:
        now = time.monotonic()
        if now < self._due or not self._task:
            return
        self._due = now + (_BAR_SECONDS if self._columns else _LINE_SECONDS)
        within = max(0.0, self._position()) if self._position else 0.0
        fraction = min(1.0, (self._done + within * self._weight) / self.total) if self.total else 1.0
        elapsed = max(now - self._start, 1e-6)
        rate = f"{amount((self._items + within * self._count) / elapsed)} {self._unit}/s a rank"
        left = f"{duration(elapsed * (1 - fraction) / fraction)} left" if fraction else "starting"
        task, figures = self.context + self._task, f"{fraction:.0%}, {rate}, {left}"
        if fraction >= 1:
            figures = "waiting for other ranks"
        if not self._columns:
            _log.info("%s: %s", task, figures)
            return
        width = min(30, max(5, self._columns - len(task) - 55))
        self._draw(f"{task} [{'#' * round(width * fraction):.<{width}}] {figures}"[: self._columns - 1])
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
