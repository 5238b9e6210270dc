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
    ALARM = 1
    TURN = 2
    DATA = 3
    STEALING = 4
    RESULTS = 5
    WAITING = 6


class Message(NamedTuple):
    sender: int
    data: NDArray[np.uint8]


class _PendingMessage(NamedTuple):
    request: mpi.Request
    message: Message


class Messages:
    """Two threads may use this at once, if `mpi.allows_threads`."""

    def __init__(self, comm: mpi.Comm) -> None:
        self._comm = comm
        self._sent = np.zeros(comm.size, np.int64)
        self._received = 0
        self._in_flight: list[tuple[mpi.Request, int]] = []
        """Each send that is not complete, with its bytes."""
        self._arriving: dict[int, _PendingMessage] = {}
        """By its tag, a message of which only a part has come."""
        self.may_be_late = False
        """Whether some message was sent that its receiver need not wait for."""

    def send(self, rank: int, tag: Tag, data: bytes | NDArray[np.uint8] = b"", *, synchronous: bool = False) -> None:
        """Start sending. A `synchronous` message is in flight until its receiver takes it, however short it is."""
        start = self._comm.Issend if synchronous else self._comm.Isend
        with mpi.lock:
            self.delivered()
            self._in_flight.append((start([data, mpi.library().BYTE], rank, tag), len(data)))
            self._sent[rank] += 1
            self.may_be_late |= tag in (Tag.STEALING, Tag.WAITING)

    def send_to_all(self, tag: Tag) -> None:
        """An empty message to every other rank."""
        others = np.delete(np.arange(self._comm.size), self._comm.rank)
        with mpi.lock:
            self._in_flight += [(self._comm.Isend(b"", rank, tag), 0) for rank in others.tolist()]
            self._sent[others] += 1

    def delivered(self) -> bool:
        """Whether all that was sent has left. A long message moves only while its sender asks."""
        with mpi.lock:
            self._in_flight = [(request, nbytes) for request, nbytes in self._in_flight if not request.Test()]
            return not self._in_flight

    def bytes_in_flight(self) -> int:
        self.delivered()
        return sum(nbytes for _, nbytes in self._in_flight)

    def has_come(self, tag: Tag) -> bool:
        """Whether `try_receive` may have something to do. It takes much less time than that."""
        probe = self._comm.Iprobe
        with mpi.lock:
            return tag in self._arriving or probe(tag=tag) or probe(tag=tag)

    @property
    def is_sending(self) -> bool:
        """Whether `delivered` may have something to do."""
        return bool(self._in_flight)

    def try_receive(self, tag: int, sender: int | None = None) -> Message | None:
        """A message with this tag, if all of it has come. It does not wait for a sender that is busy."""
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
