"""Timing work, without the time in which it waited for a core.

Where ranks outnumber the cores, that time would make the cheapest call look long.
"""

import os
import threading
import time
import weakref
from functools import lru_cache

_FRESH_SECONDS = 0.003  # The wait is looked up no more often, as it cannot have grown by more.


class WorkClock:
    """The time of the thread that made this. It runs while that thread computes, sleeps or waits for input."""

    def __init__(self) -> None:
        self._looked = 0.0
        self._queued_seconds = 0.0
        self._statistics: int | None = None
        try:
            self._statistics = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
        except OSError:
            return  # Only Linux has it. Elsewhere this is the wall clock.
        weakref.finalize(self, os.close, self._statistics)

    def now(self) -> float:
        wall = time.perf_counter()
        while wall - self._looked > _FRESH_SECONDS and self._statistics is not None:
            self._looked = wall
            try:
                self._queued_seconds = int(os.pread(self._statistics, 80, 0).split()[1]) / 1e9
            except ProcessLookupError:  # The job has gone on in another thread.
                self._statistics = None
            wall = time.perf_counter()  # The look-up is itself a likely moment to lose the core.
        return wall - self._queued_seconds


def thread_clock() -> WorkClock:
    """This thread's clock. Its jobs share one, as each holds a file open and an ended job may be long uncollected."""
    return _clock_of(threading.get_native_id())


@lru_cache(maxsize=1)
def _clock_of(thread: int) -> WorkClock:
    return WorkClock()


class Stopwatch:
    """The time that a task has run. One thread starts and stops it, and any may read it."""

    def __init__(self) -> None:
        self._state: tuple[float, WorkClock | None] = 0.0, None
        """The seconds so far or, while it runs on a clock, what to add to that clock's time."""

    @property
    def seconds(self) -> float:
        seconds, clock = self._state
        return seconds + clock.now() if clock else seconds

    @property
    def clock(self) -> WorkClock | None:
        """The one that it runs on, unless it is stopped."""
        return self._state[1]

    def start(self, clock: WorkClock) -> None:
        self._state = self.seconds - clock.now(), clock

    def stop(self) -> float:
        """Stop it, and give its `seconds`."""
        seconds = max(0.0, self.seconds)
        self._state = seconds, None
        return seconds
