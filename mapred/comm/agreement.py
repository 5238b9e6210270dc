"""The failure protocol.

Before every collective, all ranks agree on one small word: what they are about to do, and whether any has failed.
A rank that fails, wherever it is, goes straight to the next agreement, so nobody is left waiting for it. If the others
are slow to come, it sends them an alarm, which they see the next time they poll.
"""

from __future__ import annotations

import json
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

import numpy as np

from mapred.comm import mpi
from mapred.comm.messages import Messages, Tag
from mapred.errors import JobError, UsageError, wrap_error

_POLL_SECONDS = 0.001
_ALARM_SECONDS = 0.05
_GRACE_SECONDS = 2.0
_CLOSING = "the end of the job"


class _Interrupted(BaseException):
    """Another rank has failed. Not an Exception, so that user code does not swallow it."""


class Agreement:
    """One rank's side of the protocol."""

    def __init__(self, comm: mpi.Comm, messages: Messages) -> None:
        self._comm, self._messages = comm, messages
        self.rank, self.size = comm.rank, comm.size
        self.watchers: list[Callable[[], None]] = []
        """Called every few milliseconds, while the rank works and while it waits."""
        self.give_up: Callable[[JobError], NoReturn] | None = None
        """Called by one failed rank if others are stuck in user code, in place of waiting for them."""
        self._call = ""
        self._next_poll = 0.0
        self._alarms: set[int] = set()
        self._agreed: JobError | None = None  # The error now on its way up from an agreement.
        self._ended: JobError | None = None  # Set once some rank will take part in nothing more.

    @contextmanager
    def call(self, name: str) -> Iterator[None]:
        """Run a collective method: it ends on all ranks, or raises the same JobError on all."""
        outer, self._call = self._call, name
        try:
            yield
            self.agree()
        except _Interrupted:
            self.agree("after a failure")
        except (Exception, SystemExit) as error:
            if error is self._agreed or self._ended:
                raise
            try:
                self.agree(failure=wrap_error(error))
            except JobError as shared:
                raise shared from (error if shared is not error else error.__cause__)
        finally:
            # An outer call agrees on the error again, because some ranks may catch it on the way there.
            self._call, self._agreed = outer, None

    def close(self, error: BaseException | None = None) -> None:
        """Take part in no more agreements, telling the other ranks of the error that is the reason, if any."""
        if not self._ended:
            self._call = _CLOSING
            try:
                self.agree(failure=None if error is None else wrap_error(error))
            except JobError:
                if error is None:
                    raise
            finally:
                self._ended = self._ended or UsageError("this Context is closed")

    def poll(self) -> None:
        """Called often during local work, to notice another rank's failure and to serve the watchers."""
        if (now := time.monotonic()) >= self._next_poll:
            self._next_poll = now + _POLL_SECONDS
            self.heed_alarm()
            self._watch()

    def heed_alarm(self) -> None:
        if self._alarmed():
            raise _Interrupted

    def _alarmed(self) -> bool:
        while message := self._messages.try_receive(Tag.ALARM):
            self._alarms.add(message[0])
        return bool(self._alarms)

    def _watch(self) -> None:
        for watcher in self.watchers:
            watcher()

    def agree(self, operation: str = "", failure: JobError | None = None) -> None:
        """Wait for all ranks. Raises a JobError on all if one has failed or is doing something else."""
        if self._ended:
            raise self._ended
        doing = zlib.crc32(f"{self._call} {operation}".encode())
        word = np.array([doing, -doing, self.size - self.rank if failure else 0, self._call == _CLOSING], np.int64)
        request = self._comm.Iallreduce(mpi.library().IN_PLACE, word, mpi.library().MAX)
        mpi.wait(request.Test, self._raise_alarm(failure) if failure else self._watch)
        most, least, failed, closing = word.tolist()
        if failed or most != -least:
            self._messages.discard_all()
            self._alarms.clear()
            self._agreed = self._share(failure, self.size - failed) if failed else self._parted_ways()
            if closing or not failed:
                self._ended = self._agreed
            raise self._agreed

    def _raise_alarm(self, failure: JobError) -> Callable[[], None]:
        """What a failed rank does while it waits."""
        start = time.monotonic()
        if failure.rank is None:
            failure.rank = self.rank

        def idle() -> None:
            waited = time.monotonic() - start
            if waited > _ALARM_SECONDS and not self._alarmed():
                self._alarms.add(self.rank)
                for rank in set(range(self.size)) - {self.rank}:
                    self._messages.send(rank, Tag.ALARM)
            if waited > _GRACE_SECONDS and self.give_up and min(self._alarms) == self.rank:
                self.give_up(failure)

        return idle

    def _share(self, failure: JobError | None, first: int) -> JobError:
        """The failure of the lowest failed rank."""
        status, fields = json.loads(mpi.broadcast_bytes(self._comm, _packed(failure) if failure else b"", first))
        return (UsageError if status == UsageError.status else JobError)(**fields)

    def _parted_ways(self) -> JobError:
        first: dict[str, int] = {}
        for rank, call in enumerate(mpi.allgather_bytes(self._comm, self._call.encode())):
            first.setdefault(call.decode(), rank)
        calls = ", but ".join(f"rank {rank} is at {call}" for call, rank in first.items())
        differently = " with other arguments than another rank" if len(first) == 1 else ""
        return JobError(f"{calls}{differently}; every rank must call the same methods in the same order")


def _packed(failure: JobError) -> bytes:
    fields = {name: getattr(failure, name) for name in ("message", "rank", "function", "where", "traceback")}
    return json.dumps([failure.status, fields]).encode()  # Unlike msgpack, JSON takes a file name's lone surrogates.
