"""The failure protocol.

An agreement is one allreduce of a fixed size, in which the ranks say what they are about to do and whether they have
failed. It has room for a small payload, so most sums, flags and broadcasts need no other collective. Any other comes
straight after an agreement, with no user code in between.

A rank that fails, wherever it is, goes straight to the next agreement, so nobody is left waiting for it. If the others
are slow to come, it sends them an alarm, which they see the next time they poll.
"""

from __future__ import annotations

import math
import random
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import NoReturn

import numpy as np

from mapred.comm import mpi
from mapred.comm.messages import Messages, Tag
from mapred.comm.payload import Words, fingerprint
from mapred.errors import Crash, Failure, JobError, Stopped, UsageError, as_failure, packed_error, unpacked_error

PAYLOAD_WORDS = 124
HEADER_WORDS = 4  # With the payload 1 KB, which takes a network little longer than one word does.
_POLL_SECONDS = 0.002
_ALARM_SECONDS, _STAGGER_SECONDS = 0.05, 0.02
_GRACE_SECONDS = 2.0
_LENGTH_BITS, _NAME_BYTES = 40, 200
CLOSING = "the end of the job"
"""The name of a call that nothing follows. A failure that reaches it on any rank is final on all."""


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
        self.waiting: Callable[[], AbstractContextManager[None]] = nullcontext
        """Gives a block to be around each wait for other ranks."""
        self.while_waiting: Callable[[], None] = lambda: None
        """Called again and again in an agreement. It may work for a rank that has not yet come, and may poll."""
        self.on_failure: Callable[[], None] = lambda: None
        """Called when this rank has failed, or learns that the agreement has. No message may be sent after it."""
        self.interrupt: Callable[[], None] = lambda: None
        """Called at each poll. It may raise Stopped."""
        self.defers_alarm: Callable[[], bool] = lambda: False
        """Asked at each poll after an alarm: whether this rank goes on for a moment, to save its work."""
        self.host: str | None = None
        """This rank's host, if the job has several."""
        self.waiting_since: float | None = None
        """When this rank came to the agreement that it is in, if it is in one and has not failed."""
        self.count = 0
        """How many agreements have ended."""
        self.in_step = False
        """Whether the ranks have agreed since the innermost call began."""
        self._call, self._depth = "", 0
        self._payload: list[Words] = []
        self._next_poll = 0.0
        self._alarms: set[int] = set()
        self._agreed: Failure | None = None  # The error now on its way up from an agreement.
        self._ended: Failure | None = None  # Set once some rank will take part in nothing more.

    @contextmanager
    def call(self, name: str, finish: Callable[[], None] | None = None) -> Iterator[None]:
        """Run a collective method: it ends on all ranks, or raises the same JobError on all.

        `finish` is a collective that takes the place of the agreement at the end.
        """
        outer, self._call, self.in_step = self._call, name, False
        self._depth += 1
        try:
            yield
            (finish or self.agree)()
        except _Interrupted:
            self.agree("after a failure")
        except (Exception, SystemExit, Stopped) as error:
            if error is self._agreed or self._ended:
                raise
            try:
                self.agree(failure=as_failure(error))
            except (JobError, Stopped) as shared:
                raise shared from (error if shared is not error else error.__cause__)
        finally:
            # An outer call agrees on the error again, because some ranks may catch it on the way there.
            self._call, self._depth, self._agreed = outer, self._depth - 1, None

    @property
    def has_ended(self) -> bool:
        """Whether some rank will take part in nothing more."""
        return self._ended is not None

    def close(self, error: BaseException | None = None) -> None:
        """Take part in no more agreements, telling the other ranks of the error that is the reason, if any."""
        if not self._ended:
            self._call = CLOSING
            any_sent = np.array([self._messages.may_be_late], np.float64)
            try:
                self.carry(any_sent)
                self.agree(failure=None if error is None else as_failure(error))
                if any_sent[0]:  # A later communicator might take the place of this one, and get its late messages.
                    self._messages.discard_all()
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
            self.interrupt()

    def heed_alarm(self) -> None:
        if self._alarmed() and not self.defers_alarm():
            raise _Interrupted

    @property
    def has_seen_alarm(self) -> bool:
        return bool(self._alarms)

    def _alarmed(self) -> bool:
        while self._messages.has_come(Tag.ALARM) and (message := self._messages.try_receive(Tag.ALARM)):
            self._alarms.add(message.sender)
        return bool(self._alarms)

    def _watch(self) -> None:
        for watcher in self.watchers:
            watcher()

    def _use_spare_time(self) -> None:
        self._watch()
        if not self._alarmed():
            with suppress(_Interrupted, Stopped):  # The agreement will tell of the one, and a later poll of the other.
                self.while_waiting()

    def carry(self, words: Words) -> None:
        """Collective: have the next agreement replace up to PAYLOAD_WORDS words with their sums over all ranks."""
        if len(words) + sum(map(len, self._payload)) > PAYLOAD_WORDS:
            self.agree()
        self._payload.append(words)

    def is_carrying(self, words: Words) -> bool:
        """Whether these words still wait for an agreement."""
        return any(each is words for each in self._payload)

    def agree(self, operation: str = "", failure: Failure | None = None) -> None:
        """Wait for all ranks. Raises a JobError on all if one has failed or is doing something else."""
        if self._ended:
            raise self._ended
        if isinstance(failure, Crash):
            print(f"mapred: {failure}", file=sys.stderr)
            mpi.abort(failure.status)
        payload, self._payload = self._payload, []
        doing = fingerprint(ascii([self._call, operation, *map(len, payload)]).encode())
        words = np.concatenate([doing, (failure is not None, self._call == CLOSING), *payload])
        sums = np.zeros(HEADER_WORDS + PAYLOAD_WORDS)
        sums[: len(words)] = words
        if failure:
            self.on_failure()
        idle = self._raise_alarm(failure) if failure else self._use_spare_time
        self.waiting_since = None if failure else time.monotonic()
        with self.waiting():
            mpi.complete(self._comm.Iallreduce, mpi.library().IN_PLACE, sums, idle=idle)
        self.waiting_since = None
        self.count += 1
        *done, failed, closing = sums[:HEADER_WORDS].tolist()
        if failed or done != (doing * self.size).tolist():
            self.on_failure()
            mpi.complete(self._comm.Ibarrier, idle=idle)  # A rank may have agreed, and still be working for another.
            self._messages.discard_all()
            self._alarms.clear()
            self._agreed = self._share(failure) if failed else self._parted_ways()
            if closing or not failed:
                self._ended = self._agreed
            elif self._depth < -self._least(-self._depth):
                self.agree(failure=self._agreed)  # Other ranks are in an inner call, and will agree again in this one.
            raise self._agreed
        self.in_step, sums = True, sums[HEADER_WORDS:]
        for words in payload:
            words[:], sums = sums[: len(words)], sums[len(words) :]

    def _raise_alarm(self, failure: Failure) -> Callable[[], None]:
        """What a failed rank does while it waits."""
        start = time.monotonic()
        if isinstance(failure, JobError) and failure.rank is None:
            failure.rank = self.rank
            failure.host = self.host
        # With each step of the delay twice as many ranks are due, so however many fail, only a few alarm all others.
        due = _ALARM_SECONDS + _STAGGER_SECONDS * math.log2(1 + random.Random(self.rank).random() * self.size)

        def idle() -> None:
            waited = time.monotonic() - start
            if waited > due and not self._alarmed():
                self._alarms.add(self.rank)
                self._messages.send_to_all(Tag.ALARM)
            is_late = waited > _GRACE_SECONDS and min(self._alarms) == self.rank
            if is_late and self.give_up and isinstance(failure, JobError):
                self.give_up(failure)

        return idle

    def _share(self, failure: Failure | None) -> Failure:
        """The error of the lowest rank that has one, or else the stop."""
        mine = packed_error(failure) if failure else b""
        priority = 2 if failure is None else isinstance(failure, Stopped)
        # The length rides below the rank, so that the least word names both.
        word = (priority * self.size + self.rank) << _LENGTH_BITS | len(mine)
        first, length = divmod(self._least(word), 1 << _LENGTH_BITS)
        first %= self.size
        found = bytearray(mine if self.rank == first else length)
        mpi.broadcast(self._comm, found, first)
        return unpacked_error(found)

    def _least(self, number: int) -> int:
        least = np.array([number], np.int64)
        mpi.complete(self._comm.Iallreduce, mpi.library().IN_PLACE, least, mpi.library().MIN)
        return int(least[0])

    def _parted_ways(self) -> JobError:
        first: dict[str, int] = {}
        mine = np.array([self._call.encode(errors="replace")], f"S{_NAME_BYTES}")
        names = np.empty(self.size, mine.dtype)
        mpi.complete(self._comm.Iallgather, mine.view(np.uint8), names.view(np.uint8))
        for rank, call in enumerate(names.tolist()):
            first.setdefault(call.decode(errors="replace"), rank)
        calls = ", but ".join(f"rank {rank} is at {call}" for call, rank in first.items())
        differently = " with other arguments than another rank" if len(first) == 1 else ""
        return JobError(f"{calls}{differently}; every rank must call the same methods in the same order")
