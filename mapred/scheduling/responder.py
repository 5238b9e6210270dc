"""A thread that answers other ranks while this one is inside a long call of the user's function."""

from __future__ import annotations

import random
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from mapred.comm import mpi

_LINGERING_SECONDS = 0.5  # The steps of a loop then share one thread.
_RESTING_SECONDS = 0.01
_WATCHED_SECONDS = 0.05, 0.25
_MOSTLY_WAITING = 0.2


class _Clocks(NamedTuple):
    wall: float
    processor: float


class Responder:
    def __init__(self, lock: threading.RLock, respond: Callable[[], float], prepare: Callable[[], None]) -> None:
        """The thread calls `respond` again and again under the lock. That gives the seconds until the next time.

        Now and then, if the process mostly waits and so leaves its core free, it calls `prepare` without the lock.
        """
        self._prepare = prepare
        self._lock = lock
        self._respond = respond
        self._is_wanted = False
        self._thread: threading.Thread | None = None
        self._clocks = _Clocks(time.monotonic(), time.process_time())
        self._watched_seconds = random.Random().uniform(*_WATCHED_SECONDS)  # The ranks of a node then take turns.
        self.error: BaseException | None = None
        """What ended the thread, for the main one to raise."""

    def start(self) -> None:
        """Have it respond from now on, if the MPI library allows that."""
        if self._is_wanted:
            return
        with self._lock:
            self._is_wanted = True
            self._clocks = _Clocks(time.monotonic(), time.process_time())
            if self._thread is None and mpi.allows_threads():
                self._thread = threading.Thread(target=self._run, name="mapred responder", daemon=True)
                self._thread.start()

    def stop(self) -> None:
        """Once this returns, it responds no more. The thread ends a little later."""
        with self._lock:
            self._is_wanted = False
            self.error = None

    def _is_core_free(self) -> bool:
        """Whether this process has mostly waited since the last look, which must lie some time back."""
        now = _Clocks(time.monotonic(), time.process_time())
        seconds = now.wall - self._clocks.wall
        if seconds < self._watched_seconds:
            return False
        is_free = now.processor - self._clocks.processor < _MOSTLY_WAITING * seconds
        self._clocks = now
        return is_free

    def _run(self) -> None:
        rested = 0.0
        pause = _RESTING_SECONDS
        while True:
            time.sleep(pause)
            with self._lock:
                rested = 0.0 if self._is_wanted else rested + pause
                try:
                    pause = self._respond() if self._is_wanted else _RESTING_SECONDS
                except BaseException as error:
                    self.error = error
                if self.error or rested > _LINGERING_SECONDS:
                    self._thread = None
                    return
            if self._is_wanted and self._is_core_free():
                self._prepare()
