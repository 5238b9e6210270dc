"""Timing work, without the time in which it waited for a core.

Where ranks outnumber the cores, that time would make the cheapest call look long.
"""

import os
import threading
import time
import weakref
from functools import lru_cache

_FRESH_SECONDS = 0.003  # The wait is looked up at most this often. In between, it cannot grow by more than this.
_STATISTICS_BYTES = 80


class WorkClock:
    """A clock for the thread that made it. It runs while that thread computes, sleeps or waits for input."""

    def __init__(self) -> None:
        self._looked = 0.0
        """When `_queued_seconds` was last looked up."""
        self._queued_seconds = 0.0
        """How long the thread has waited for a core in all."""
        self._statistics: int | None = None
        """The descriptor of the kernel's file that tells of that wait."""
        try:
            self._statistics = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
        except OSError:
            return  # Only Linux has it. Elsewhere this is the wall clock.
        weakref.finalize(self, os.close, self._statistics)

    def now(self) -> float:
        """Give the wall clock's time in seconds, less all the time that the thread has waited for a core."""
        wall = time.perf_counter()
        while wall - self._looked > _FRESH_SECONDS and self._statistics is not None:
            self._looked = wall
            try:
                fields = os.pread(self._statistics, _STATISTICS_BYTES, 0).split()
                queued_nanoseconds = int(fields[1])
                self._queued_seconds = queued_nanoseconds / 1e9
            except ProcessLookupError:  # The job has gone on in another thread.
                self._statistics = None
            wall = time.perf_counter()  # The look-up is itself a likely moment to lose the core.
        return wall - self._queued_seconds


def thread_clock() -> WorkClock:
    """Give this thread's clock.

    Its jobs share one, because a clock holds a file open and an ended job may stay uncollected for long.
    """
    return _clock_of(threading.get_native_id())


@lru_cache(maxsize=1)
def _clock_of(thread: int) -> WorkClock:
    """Make a clock for the calling thread. `thread` is only the key of the cache."""
    return WorkClock()


class Stopwatch:
    """The time that a task has run. One thread starts and stops it, and any may read it."""

    def __init__(self) -> None:
        self._state: tuple[float, WorkClock | None] = 0.0, None
        """While stopped, the seconds so far and None. While running, what to add to a clock's time, and that clock.

        They are one tuple so that another thread never reads one without the other.
        """

    @property
    def seconds(self) -> float:
        seconds, clock = self._state
        return seconds + clock.now() if clock else seconds

    @property
    def clock(self) -> WorkClock | None:
        """The clock that this stopwatch runs on, or None while it is stopped."""
        return self._state[1]

    def start(self, clock: WorkClock) -> None:
        self._state = self.seconds - clock.now(), clock

    def stop(self) -> float:
        """Stop the stopwatch, and give its `seconds`."""
        seconds = max(0.0, self.seconds)
        self._state = seconds, None
        return seconds
