"""Messages between two ranks, counted so that none is left in flight after a failure."""

from __future__ import annotations

from enum import IntEnum
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mapred.comm import mpi

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Tag(IntEnum):
    """What a message is about."""

    ALARM = 1  # A rank has failed.
    TURN = 2  # The receiver may send its next DATA.
    DATA = 3
    STEALING = 4  # The scheduler's protocol for moving work.
    RESULTS = 5  # The results of work that has moved.
    WAITING = 6  # A rank has waited long in an agreement.


class Message(NamedTuple):
    """A message that has been received."""

    sender: int
    data: NDArray[np.uint8]


class _PendingMessage(NamedTuple):
    """A message that is being received. Its data is whole once the request is complete."""

    request: mpi.Request
    message: Message


class Messages:
    """One rank's sends and receives. Two threads may use it at once, if `mpi.allows_threads`."""

    def __init__(self, comm: mpi.Comm) -> None:
        self._comm = comm
        self._sent = np.zeros(comm.size, np.int64)
        """How many messages have been sent to each rank."""
        self._received = 0
        self._in_flight: list[tuple[mpi.Request, int]] = []
        """Each send that is not complete, with its bytes."""
        self._arriving: dict[int, _PendingMessage] = {}
        """The message of which only a part has come, for each tag that has one."""
        self.may_be_late = False
        """Whether some message was sent that its receiver need not wait for."""

    def send(self, rank: int, tag: Tag, data: bytes | NDArray[np.uint8] = b"", *, synchronous: bool = False) -> None:
        """Start sending. A `synchronous` message is in flight until its receiver takes it, however short it is."""
        start = self._comm.Issend if synchronous else self._comm.Isend
        with mpi.lock:
            self.delivered()
            request = start([data, mpi.library().BYTE], rank, tag)
            self._in_flight.append((request, len(data)))
            self._sent[rank] += 1
            if tag in (Tag.STEALING, Tag.WAITING):
                self.may_be_late = True

    def send_to_all(self, tag: Tag) -> None:
        """Start sending an empty message to every other rank."""
        others = np.delete(np.arange(self._comm.size), self._comm.rank)
        with mpi.lock:
            self._in_flight += [(self._comm.Isend(b"", rank, tag), 0) for rank in others.tolist()]
            self._sent[others] += 1

    def delivered(self) -> bool:
        """Tell whether all that was sent has left. A long message moves only while its sender calls this."""
        with mpi.lock:
            self._in_flight = [(request, nbytes) for request, nbytes in self._in_flight if not request.Test()]
            return not self._in_flight

    def bytes_in_flight(self) -> int:
        """Give the bytes of the messages that have not yet left."""
        self.delivered()
        return sum(nbytes for _, nbytes in self._in_flight)

    def has_come(self, tag: Tag) -> bool:
        """Tell whether `try_receive` may have something to do. This takes much less time than calling it."""
        probe = self._comm.Iprobe
        with mpi.lock:
            # A probe that finds nothing still takes in what has arrived, and the second one sees it.
            return tag in self._arriving or probe(tag=tag) or probe(tag=tag)

    @property
    def is_sending(self) -> bool:
        """Whether `delivered` may have something to do."""
        return bool(self._in_flight)

    def try_receive(self, tag: int, sender: int | None = None) -> Message | None:
        """Give a message with this tag, if all of one has come. It does not wait for a sender that is busy."""
        with mpi.lock:
            transfer = self._arriving.pop(tag, None) or self._start_receiving(tag, sender)
            if transfer is None:
                return None
            if not transfer.request.Test():
                self._arriving[tag] = transfer
                return None
            self._received += 1
            return transfer.message

    def _start_receiving(self, tag: int, sender: int | None) -> _PendingMessage | None:
        """Start to receive a message with this tag, if one has begun to come."""
        library = mpi.library()
        status = library.Status()
        source = library.ANY_SOURCE if sender is None else sender
        # A probe that finds nothing still takes in what has arrived, and the second one sees it.
        found = self._comm.Improbe(source, tag, status) or self._comm.Improbe(source, tag, status)
        if found is None:
            return None
        data = np.empty(status.Get_count(), np.uint8)
        return _PendingMessage(found.Irecv([data, library.BYTE]), Message(status.source, data))

    def discard_all(self) -> None:
        """Collective: take and drop every message that was sent and never received."""
        expected = np.zeros(1, np.int64)
        mpi.complete(self._comm.Ireduce_scatter_block, self._sent, expected)
        for tag in list(self._arriving):
            mpi.wait(partial(self.try_receive, tag))
        while self._received < expected[0]:
            mpi.wait(lambda: self.try_receive(mpi.library().ANY_TAG))
        mpi.wait(self.delivered)
        self.may_be_late = False
