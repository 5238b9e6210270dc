"""The collectives. Each starts with an agreement, so none can hang on a rank that has failed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, TypeAlias, TypeVar

import msgpack  # type: ignore[import-untyped, unused-ignore]
import numpy as np
from numpy.typing import NDArray

from mapred.comm import mpi
from mapred.comm.agreement import Agreement
from mapred.comm.messages import Tag

S = TypeVar("S", bound=np.generic)
T = TypeVar("T")
Bytes: TypeAlias = NDArray[np.uint8]


class Team(Agreement):
    """The ranks of one job, on a communicator of their own."""

    bytes_sent = 0
    """What this rank has handed to collectives for other ranks."""

    def _start(self, operation: str, nbytes: int) -> None:
        self.agree(operation)
        self.bytes_sent += nbytes if self.size > 1 else 0

    def allreduce(self, array: NDArray[S], op: Literal["SUM", "MAX", "BOR"] = "SUM") -> NDArray[S]:
        result = np.array(array, order="C")
        self._start(f"allreduce {op} {result.shape}", result.nbytes)
        mpi.wait(self._comm.Iallreduce(mpi.library().IN_PLACE, result, getattr(mpi.library(), op)).Test)
        return result

    def total(self, number: int) -> int:
        return int(self.allreduce(np.array([number], np.int64))[0])

    def any(self, flag: bool) -> bool:
        return self.total(flag) > 0

    def sum_before(self, number: float) -> float:
        """The exclusive prefix sum: the total of the lower ranks' numbers."""
        self._start("exscan", 8)
        mine, before = np.array([number], np.float64), np.zeros(1)
        mpi.wait(self._comm.Iexscan(mine, before).Test)
        return float(before[0]) if self.rank else 0.0

    def allgather(self, value: Any) -> list[Any]:
        """Every rank's value, which msgpack must be able to carry."""
        return [msgpack.unpackb(data, strict_map_key=False) for data in self.allgather_bytes(msgpack.packb(value))]

    def allgather_bytes(self, data: bytes) -> list[bytes]:
        self._start("allgather", len(data))
        return self._allgather(data)

    def gather_bytes(self, data: bytes) -> bytes:
        """On rank 0, all ranks' bytes end to end, which must be under 2 GiB. On the others, nothing."""
        self._start("gather", len(data) if self.rank else 0)
        sizes = np.zeros(self.size, np.int64)
        mpi.wait(self._comm.Igather(np.array([len(data)], np.int64), sizes).Test)
        joined = np.empty(sizes.sum(), np.uint8)
        mpi.wait(self._comm.Igatherv(np.frombuffer(data, np.uint8), [joined, sizes]).Test)
        return joined.tobytes()

    def in_step(self, items: Iterable[T], filler: T) -> Iterator[T]:
        """This rank's items, then `filler` until every rank has run out, for a loop that holds collectives."""
        pending = iter(items)
        while self.any((item := next(pending, filler)) is not filler):
            yield item

    def from_root(self, compute: Callable[[], T]) -> T:
        """What `compute` gives on rank 0, on every rank. It travels as msgpack, so tuples arrive as lists."""
        result: T = self.allgather(compute() if self.rank == 0 else None)[0]
        return result

    def alltoall(self, rows: NDArray[S]) -> NDArray[S]:
        """Send row i to rank i."""
        self._start(f"alltoall {rows.shape}", rows.nbytes - rows.nbytes // self.size)
        rows, result = np.ascontiguousarray(rows), np.empty(rows.shape, rows.dtype)
        mpi.wait(self._comm.Ialltoall(rows, result).Test)
        return result

    def alltoallv(self, data: Bytes, sending: NDArray[np.int64], receiving: NDArray[np.int64]) -> Bytes:
        """Send `sending[i]` bytes to rank i and take `receiving[i]` from it. Either total must be under 2 GiB."""
        result = np.empty(receiving.sum(), np.uint8)
        self._start("alltoallv", len(data) - int(sending[self.rank]))
        mpi.wait(self._comm.Ialltoallv([data, sending], [result, receiving]).Test)
        return result

    def funnel(self, messages: Iterable[Bytes]) -> Iterator[Bytes]:
        """On rank 0, every rank's non-empty messages in rank order, one at a time. On the others, nothing."""
        self.agree("funnel")
        if self.rank == 0:
            yield from messages
            for rank in range(1, self.size):
                self.mail.post(rank, Tag.TURN)
                while len(message := self.receive(Tag.DATA)):
                    self.mail.post(rank, Tag.TURN)
                    yield message
        else:
            for message in filter(len, messages):
                self.receive(Tag.TURN)
                self.send(0, Tag.DATA, message)
            self.receive(Tag.TURN)
            self.send(0, Tag.DATA, b"")

    def send(self, rank: int, tag: Tag, data: bytes | Bytes) -> None:
        """Mail a rank that is waiting for it, and stay until it has left."""
        self.mail.post(rank, tag, data)
        mpi.wait(self.mail.delivered, self.heed_alarm)

    def receive(self, tag: Tag) -> Bytes:
        """Wait for mail."""
        found: list[Bytes] = []

        def arrived() -> bool:
            if message := self.mail.fetch(tag):
                found.append(message[1])
            return bool(found)

        mpi.wait(arrived, self.tick)
        return found[0]

    def duplicate(self) -> mpi.Comm:
        self.agree("duplicate")
        return self._comm.Dup()

    def ranks_on_node(self) -> int:
        self.agree("node")
        node = self._comm.Split_type(mpi.library().COMM_TYPE_SHARED)
        count = node.size
        node.Free()
        return count
