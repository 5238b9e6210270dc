"""A thread that answers other ranks while this one is inside a long call of the user's function."""

from __future__ import annotations

import threading
from collections.abc import Callable

from mapred.comm import mpi

RESPONSE_SECONDS = 0.01
"""The usual time between two responses. Each takes the GIL from the main thread."""
_LINGERING_SECONDS = 0.5  # The thread outlives `stop` by this long, so that the steps of a loop share one thread.


class Responder:
    """Calls a function at intervals on a thread of its own, between `start` and `stop`."""

    def __init__(self, lock: threading.RLock, respond: Callable[[], float]) -> None:
        """The thread calls `respond` again and again under the lock. Each call gives the seconds until the next."""
        self._lock = lock
        self._respond = respond
        self._is_wanted = False
        self._thread: threading.Thread | None = None
        self._pause = RESPONSE_SECONDS
        self._pausing = threading.Lock()
        """The thread pauses on this lock, so releasing it ends a pause. An Event would take several times as long."""
        self.error: BaseException | None = None
        """What ended the thread, for the main one to raise."""

    def start(self) -> None:
        """Have the thread respond from now on, if the MPI library allows threads."""
        if self._is_wanted:
            return
        with self._lock:
            self._is_wanted = True
            if self._thread is None and mpi.allows_threads():
                self._thread = threading.Thread(target=self._run, name="mapred responder", daemon=True)
                self._thread.start()

    def hurry(self) -> None:
        """Have the thread respond from now on, and cut short any pause that is longer than usual."""
        self.start()
        with self._lock:
            if self._pause > RESPONSE_SECONDS and self._pausing.locked():
                self._pausing.release()

    def stop(self) -> None:
        """End the responses: none comes once this has returned. The thread ends a little later."""
        with self._lock:
            self._is_wanted = False
            self.error = None

    def _run(self) -> None:
        """Respond after each pause, until that fails or the thread has not been wanted for a while."""
        unwanted_seconds = 0.0
        while True:
            self._pausing.acquire(timeout=self._pause)
            with self._lock:
                if self._is_wanted:
                    unwanted_seconds = 0.0
                    try:
                        self._pause = self._respond()
                    except BaseException as error:
                        self.error = error
                else:
                    unwanted_seconds += self._pause
                    self._pause = RESPONSE_SECONDS

                if self.error or unwanted_seconds > _LINGERING_SECONDS:
                    self._thread = None
                    return
