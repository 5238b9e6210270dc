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
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import NoReturn

import numpy as np

from mapred.comm import mpi
from mapred.comm.messages import Messages, Tag
from mapred.comm.payload import Words, fingerprint
from mapred.errors import JobError, UsageError, packed_error, unpacked_error, wrap_error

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
        self.count = 0
        """How many agreements have ended."""
        self.in_step = False
        """Whether the ranks have agreed since the innermost call began."""
        self._call, self._depth = "", 0
        self._payload: list[Words] = []
        self._next_poll = 0.0
        self._alarms: set[int] = set()
        self._agreed: JobError | None = None  # The error now on its way up from an agreement.
        self._ended: JobError | None = None  # Set once some rank will take part in nothing more.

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
        except (Exception, SystemExit) as error:
            if error is self._agreed or self._ended:
                raise
            try:
                self.agree(failure=wrap_error(error))
            except JobError as shared:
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
                self.agree(failure=None if error is None else wrap_error(error))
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

    def heed_alarm(self) -> None:
        if self._alarmed():
            raise _Interrupted

    def _alarmed(self) -> bool:
        while self._messages.has_come(Tag.ALARM) and (message := self._messages.try_receive(Tag.ALARM)):
            self._alarms.add(message.sender)
        return bool(self._alarms)

    def _watch(self) -> None:
        for watcher in self.watchers:
            watcher()

    def _use_spare_time(self) -> None:
        self._watch()
        if not self._alarms:
            with suppress(_Interrupted):  # The agreement is about to tell of that failure.
                self.while_waiting()

    def carry(self, words: Words) -> None:
        """Collective: have the next agreement replace up to PAYLOAD_WORDS words with their sums over all ranks."""
        if len(words) + sum(map(len, self._payload)) > PAYLOAD_WORDS:
            self.agree()
        self._payload.append(words)

    def is_carrying(self, words: Words) -> bool:
        """Whether these words still wait for an agreement."""
        return any(each is words for each in self._payload)

    def agree(self, operation: str = "", failure: JobError | None = None) -> None:
        """Wait for all ranks. Raises a JobError on all if one has failed or is doing something else."""
        if self._ended:
            raise self._ended
        payload, self._payload = self._payload, []
        doing = fingerprint(ascii([self._call, operation, *map(len, payload)]).encode())
        words = np.concatenate([doing, (failure is not None, self._call == CLOSING), *payload])
        sums = np.zeros(HEADER_WORDS + PAYLOAD_WORDS)
        sums[: len(words)] = words
        if failure:
            self.on_failure()
        idle = self._raise_alarm(failure) if failure else self._use_spare_time
        with self.waiting():
            mpi.wait(self._comm.Iallreduce(mpi.library().IN_PLACE, sums).Test, idle)
        self.count += 1
        *done, failed, closing = sums[:HEADER_WORDS].tolist()
        if failed or done != (doing * self.size).tolist():
            self.on_failure()
            mpi.wait(self._comm.Ibarrier().Test, idle)  # A rank may have agreed, and still be working for another.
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

    def _raise_alarm(self, failure: JobError) -> Callable[[], None]:
        """What a failed rank does while it waits."""
        start = time.monotonic()
        if failure.rank is None:
            failure.rank = self.rank
        # With each step of the delay twice as many ranks are due, so however many fail, only a few alarm all others.
        due = _ALARM_SECONDS + _STAGGER_SECONDS * math.log2(1 + random.Random(self.rank).random() * self.size)

        def idle() -> None:
            waited = time.monotonic() - start
            if waited > due and not self._alarmed():
                self._alarms.add(self.rank)
                self._messages.send_to_all(Tag.ALARM)
            if waited > _GRACE_SECONDS and self.give_up and min(self._alarms) == self.rank:
                self.give_up(failure)

        return idle

    def _share(self, failure: JobError | None) -> JobError:
        """The failure of the lowest failed rank."""
        mine = packed_error(failure) if failure else b""
        # The length rides below the rank, so that the least word names both.
        word = (self.rank if failure else self.size) << _LENGTH_BITS | len(mine)
        first, length = divmod(self._least(word), 1 << _LENGTH_BITS)
        found = bytearray(mine if self.rank == first else length)
        mpi.broadcast(self._comm, found, first)
        return unpacked_error(found)

    def _least(self, number: int) -> int:
        least = np.array([number], np.int64)
        mpi.wait(self._comm.Iallreduce(mpi.library().IN_PLACE, least, mpi.library().MIN).Test)
        return int(least[0])

    def _parted_ways(self) -> JobError:
        first: dict[str, int] = {}
        mine = np.array([self._call.encode(errors="replace")], f"S{_NAME_BYTES}")
        names = np.empty(self.size, mine.dtype)
        mpi.wait(self._comm.Iallgather(mine.view(np.uint8), names.view(np.uint8)).Test)
        for rank, call in enumerate(names.tolist()):
            first.setdefault(call.decode(errors="replace"), rank)
        calls = ", but ".join(f"rank {rank} is at {call}" for call, rank in first.items())
        differently = " with other arguments than another rank" if len(first) == 1 else ""
        return JobError(f"{calls}{differently}; every rank must call the same methods in the same order")
