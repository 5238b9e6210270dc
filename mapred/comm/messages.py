"""Messages between two ranks, counted so that none is left in flight after a failure."""

from __future__ import annotations

from enum import IntEnum
from typing import TYPE_CHECKING

import numpy as np

from mapred.comm import mpi

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Tag(IntEnum):
    ALARM = 1
    TURN = 2
    DATA = 3
    ASK = 4
    GRANT = 5


class Messages:
    def __init__(self, comm: mpi.Comm) -> None:
        self._comm = comm
        self._sent = np.zeros(comm.size, np.int64)
        self._received = 0
        self._in_flight: list[mpi.Request] = []

    def send(self, rank: int, tag: Tag, data: bytes | NDArray[np.uint8] = b"") -> None:
        self.delivered()
        self._in_flight.append(self._comm.Isend([data, mpi.library().BYTE], rank, tag))
        self._sent[rank] += 1

    def send_to_all(self, tag: Tag) -> None:
        """An empty message to every other rank."""
        others = np.delete(np.arange(self._comm.size), self._comm.rank)
        self._in_flight += [self._comm.Isend(b"", rank, tag) for rank in others.tolist()]
        self._sent[others] += 1

    def delivered(self) -> bool:
        """Whether all that was sent has left. A long message moves only while its sender asks."""
        self._in_flight = [request for request in self._in_flight if not request.Test()]
        return not self._in_flight

    def try_receive(self, tag: int, sender: int | None = None) -> tuple[int, NDArray[np.uint8]] | None:
        """The sender and the content of a message with this tag, if one has come."""
        status, source = mpi.library().Status(), mpi.library().ANY_SOURCE if sender is None else sender
        # A probe that finds nothing still takes in what has arrived, and the second one sees it.
        message = self._comm.Improbe(source, tag, status) or self._comm.Improbe(source, tag, status)
        if message is None:
            return None
        data = np.empty(status.Get_count(), np.uint8)
        mpi.wait(message.Irecv([data, mpi.library().BYTE]).Test)
        self._received += 1
        return status.source, data

    def discard_all(self) -> None:
        """Collective: take and drop every message that was sent and never received."""
        expected = np.zeros(1, np.int64)
        mpi.wait(self._comm.Ireduce_scatter_block(self._sent, expected).Test)
        while self._received < expected[0]:
            mpi.wait(lambda: self.try_receive(mpi.library().ANY_TAG))
        mpi.wait(self.delivered)
