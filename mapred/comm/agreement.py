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
from enum import IntEnum
from typing import NoReturn

import numpy as np

from mapred.comm import mpi
from mapred.comm.messages import Messages, Tag
from mapred.comm.payload import Words, fingerprint
from mapred.errors import Crash, Failure, JobError, Stopped, UsageError, as_failure, packed_error, unpacked_error

PAYLOAD_WORDS = 124
HEADER_WORDS = 4  # With the payload 1 KB, which takes a network little longer than one word does.
_POLL_SECONDS = 0.002
_ALARM_SECONDS = 0.05  # A failed rank waits at least so long before it sends an alarm.
_STAGGER_SECONDS = 0.02  # With each step of so long after that, twice as many failed ranks are due to send one.
_GRACE_SECONDS = 2.0  # After so long, a failed rank may give up waiting for the others.
_LENGTH_BITS = 40  # for the length of a packed error
_NAME_BYTES = 200  # of the name of a call, when the ranks compare those
CLOSING = "the end of the job"
"""The name of a call that nothing follows. A failure that reaches it on any rank is final on all."""


class _RankOutcome(IntEnum):
    """How a rank has come to an agreement that fails. All ranks raise the failure of one with the least outcome."""

    FAILED = 0
    STOPPED = 1
    SUCCEEDED = 2


class _Interrupted(BaseException):
    """Another rank has failed. Not an Exception, so that user code does not swallow it."""


class Agreement:
    """One rank's side of the protocol."""

    def __init__(self, comm: mpi.Comm, messages: Messages) -> None:
        self._comm = comm
        self._messages = messages
        self.rank = comm.rank
        self.size = comm.size
        self.watchers: list[Callable[[], None]] = []
        """Called every few milliseconds, while the rank works and while it waits."""
        self.give_up: Callable[[JobError], NoReturn] | None = None
        """Called by one failed rank if others are stuck in user code, in place of waiting for them."""
        self.waiting: Callable[[], AbstractContextManager[None]] = nullcontext
        """Gives a context manager that is entered around each wait for other ranks."""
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
        self._call = ""  # The name of the innermost call.
        self._depth = 0  # How many calls this rank is inside.
        self._payload: list[Words] = []
        self._next_poll = 0.0
        self._alarms: set[int] = set()  # The ranks that are known to have sent an alarm.
        self._agreed: Failure | None = None  # The error now on its way up from an agreement.
        self._ended: Failure | None = None  # Set once some rank will take part in nothing more.

    @contextmanager
    def call(self, name: str, finish: Callable[[], None] | None = None) -> Iterator[None]:
        """Run a collective method: it ends on all ranks, or raises the same JobError on all.

        `finish` is a collective that takes the place of the agreement at the end.
        """
        outer_call = self._call
        self._call = name
        self.in_step = False
        self._depth += 1
        try:
            yield
            if finish:
                finish()
            else:
                self.agree()
        except _Interrupted:
            self.agree("after a failure")
        except (Exception, SystemExit, Stopped) as error:
            if error is self._agreed or self._ended:
                raise
            try:
                self.agree(failure=as_failure(error))
            except (JobError, Stopped) as shared:
                cause = error.__cause__ if shared is error else error
                raise shared from cause
        finally:
            # An outer call agrees on the error again, because some ranks may catch it on the way there.
            self._call = outer_call
            self._agreed = None
            self._depth -= 1

    @property
    def has_ended(self) -> bool:
        """Whether some rank will take part in nothing more."""
        return self._ended is not None

    def close(self, error: BaseException | None = None) -> None:
        """Take part in no more agreements, telling the other ranks of the error that is the reason, if any."""
        if self._ended:
            return

        self._call = CLOSING
        any_sent = np.array([self._messages.may_be_late], np.float64)
        try:
            self.carry(any_sent)
            failure = None if error is None else as_failure(error)
            self.agree(failure=failure)
            if any_sent[0]:  # A later communicator might take the place of this one, and get its late messages.
                self._messages.discard_all()
        except JobError:
            if error is None:
                raise
        finally:
            self._ended = self._ended or UsageError("this Context is closed")

    def poll(self) -> None:
        """Notice another rank's failure, and call the watchers. Local work calls this often."""
        now = time.monotonic()
        if now >= self._next_poll:
            self._next_poll = now + _POLL_SECONDS
            self.heed_alarm()
            self._watch()
            self.interrupt()

    def heed_alarm(self) -> None:
        """Break off this rank's work if another has sent an alarm, unless this one defers it."""
        if self._alarmed() and not self.defers_alarm():
            raise _Interrupted

    @property
    def has_seen_alarm(self) -> bool:
        """Whether this rank has received or sent an alarm. It does not look for new ones."""
        return bool(self._alarms)

    def _alarmed(self) -> bool:
        """Receive any alarms that have come, and tell whether there has been one."""
        while self._messages.has_come(Tag.ALARM):
            message = self._messages.try_receive(Tag.ALARM)
            if message is None:
                break
            self._alarms.add(message.sender)
        return bool(self._alarms)

    def _watch(self) -> None:
        for watcher in self.watchers:
            watcher()

    def _use_spare_time(self) -> None:
        """Call the watchers and `while_waiting`.

        A rank that has not failed does this while it waits in an agreement.
        """
        self._watch()
        if not self._alarmed():
            # The agreement will tell of another rank's failure, and a later poll of a stop.
            with suppress(_Interrupted, Stopped):
                self.while_waiting()

    def carry(self, words: Words) -> None:
        """Collective: have the next agreement replace up to PAYLOAD_WORDS words with their sums over all ranks."""
        if len(words) + sum(map(len, self._payload)) > PAYLOAD_WORDS:
            self.agree()
        self._payload.append(words)

    def is_carrying(self, words: Words) -> bool:
        """Tell whether these words still wait for an agreement."""
        return any(each is words for each in self._payload)

    def agree(self, operation: str = "", failure: Failure | None = None) -> None:
        """Collective: wait for all ranks. Raise a JobError on all if one has failed or is doing something else."""
        if self._ended:
            raise self._ended
        if isinstance(failure, Crash):
            print(f"mapred: {failure}", file=sys.stderr)
            mpi.abort(failure.status)

        payload = self._payload
        self._payload = []
        doing = fingerprint(ascii([self._call, operation, *map(len, payload)]).encode())
        has_failed = failure is not None
        is_closing = self._call == CLOSING
        words = np.concatenate([doing, (has_failed, is_closing), *payload])
        sums = np.zeros(HEADER_WORDS + PAYLOAD_WORDS)
        sums[: len(words)] = words

        idle: Callable[[], None]
        if failure:
            self.on_failure()
            idle = self._raise_alarm(failure)
            self.waiting_since = None
        else:
            idle = self._use_spare_time
            self.waiting_since = time.monotonic()
        with self.waiting():
            mpi.complete(self._comm.Iallreduce, mpi.library().IN_PLACE, sums, idle=idle)
        self.waiting_since = None
        self.count += 1

        *doing_sums, failed_ranks, closing_ranks = sums[:HEADER_WORDS].tolist()
        if failed_ranks or doing_sums != (doing * self.size).tolist():
            self._fail_together(failure, idle, any_failed=bool(failed_ranks), any_closing=bool(closing_ranks))

        self.in_step = True
        start = HEADER_WORDS
        for words in payload:
            words[:] = sums[start : start + len(words)]
            start += len(words)

    def _fail_together(
        self, failure: Failure | None, idle: Callable[[], None], *, any_failed: bool, any_closing: bool
    ) -> NoReturn:
        """Collective: raise the same error on all ranks, after an agreement that has failed.

        Unless `any_failed`, the reason is that the ranks are at different calls. `failure` is this rank's own.
        """
        self.on_failure()
        mpi.complete(self._comm.Ibarrier, idle=idle)  # A rank may have agreed, and still be working for another.
        self._messages.discard_all()
        self._alarms.clear()

        self._agreed = self._share(failure) if any_failed else self._parted_ways()
        if any_closing or not any_failed:
            self._ended = self._agreed
        else:
            greatest_depth = -self._least(-self._depth)
            if self._depth < greatest_depth:
                self.agree(failure=self._agreed)  # Other ranks are in an inner call, and will agree again in this one.
        raise self._agreed

    def _raise_alarm(self, failure: Failure) -> Callable[[], None]:
        """Give the function that a failed rank calls while it waits, which sends the alarm once that is due.

        That function may also give up. The failure gets this rank's number and host, if it names no rank yet.
        """
        start = time.monotonic()
        if isinstance(failure, JobError) and failure.rank is None:
            failure.rank = self.rank
            failure.host = self.host

        # With each step of the delay twice as many ranks are due, so however many fail, only a few alarm all others.
        place_in_line = random.Random(self.rank).random() * self.size
        due = _ALARM_SECONDS + _STAGGER_SECONDS * math.log2(1 + place_in_line)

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
        """Collective: give the error of the lowest rank that has one, or else the Stopped of the lowest rank."""
        mine = packed_error(failure) if failure else b""
        if failure is None:
            outcome = _RankOutcome.SUCCEEDED
        elif isinstance(failure, Stopped):
            outcome = _RankOutcome.STOPPED
        else:
            outcome = _RankOutcome.FAILED

        # A word has the outcome, the rank and the length, from its high bits down. So the least word tells all three.
        priority = outcome * self.size + self.rank
        least_word = self._least(priority << _LENGTH_BITS | len(mine))
        least_priority, length = divmod(least_word, 1 << _LENGTH_BITS)
        root = least_priority % self.size

        found = bytearray(mine) if self.rank == root else bytearray(length)
        mpi.broadcast(self._comm, found, root)
        return unpacked_error(found)

    def _least(self, number: int) -> int:
        """Collective: give the least of all ranks' numbers."""
        least = np.array([number], np.int64)
        mpi.complete(self._comm.Iallreduce, mpi.library().IN_PLACE, least, mpi.library().MIN)
        return int(least[0])

    def _parted_ways(self) -> JobError:
        """Collective: give the error for ranks that are at different calls. It names the lowest rank at each."""
        mine = np.array([self._call.encode(errors="replace")], f"S{_NAME_BYTES}")
        names = np.empty(self.size, mine.dtype)
        mpi.complete(self._comm.Iallgather, mine.view(np.uint8), names.view(np.uint8))

        lowest_rank_at: dict[str, int] = {}
        for rank, call in enumerate(names.tolist()):
            lowest_rank_at.setdefault(call.decode(errors="replace"), rank)
        calls = ", but ".join(f"rank {rank} is at {call}" for call, rank in lowest_rank_at.items())
        differently = " with other arguments than another rank" if len(lowest_rank_at) == 1 else ""
        return JobError(f"{calls}{differently}; every rank must call the same methods in the same order")
