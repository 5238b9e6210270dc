"""The collectives. Each starts with an agreement, so none can hang on a rank that has failed."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypeVar

import msgpack  # type: ignore[import-untyped, unused-ignore]
import numpy as np
from numpy.typing import NDArray

from mapred.comm import mpi
from mapred.comm.agreement import Agreement
from mapred.comm.launchers import launched
from mapred.comm.messages import Messages, Tag

S = TypeVar("S", bound=np.generic)
T = TypeVar("T")
Bytes: TypeAlias = NDArray[np.uint8]

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class Communicator:
    """The ranks of one job, on a duplicate of the MPI communicator that it is given."""

    def __init__(self, comm: mpi.Comm) -> None:
        mpi.require_own_launcher(comm)
        self._comm = comm.Dup()
        self.rank, self.size = comm.rank, comm.size
        self.messages = Messages(self._comm)
        self.agreement = Agreement(self._comm, self.messages)
        self.bytes_sent = 0
        """What this rank has handed to collectives for other ranks."""

    def call(self, name: str) -> AbstractContextManager[None]:
        """Run a collective method: it ends on all ranks, or raises the same JobError on all."""
        return self.agreement.call(name)

    def agree(self, operation: str = "") -> None:
        """A barrier that raises a JobError on all ranks if one has failed, or names another operation."""
        self.agreement.agree(operation)

    def poll(self) -> None:
        """Call this often during local work, so that another rank's failure is noticed."""
        self.agreement.poll()

    def close(self, error: BaseException | None = None) -> None:
        """Leave for good, telling the other ranks of the error that is the reason, if any."""
        self.agreement.close(error)
        if self._comm:
            self._comm.Free()

    def _start(self, operation: str, nbytes: int) -> None:
        self.agree(operation)
        self.bytes_sent += nbytes if self.size > 1 else 0

    def allreduce(self, array: NDArray[S], op: Literal["SUM", "MAX", "BOR"] = "SUM") -> NDArray[S]:
        result = np.array(array, order="C")
        self._start(f"allreduce {op} {result.shape}", result.nbytes)
        mpi.wait(self._comm.Iallreduce(mpi.library().IN_PLACE, result, getattr(mpi.library(), op)).Test)
        return result

    def allreduce_sum(self, number: int) -> int:
        return int(self.allreduce(np.array([number], np.int64))[0])

    def any(self, flag: bool) -> bool:
        return self.allreduce_sum(flag) > 0

    def exscan(self, number: float) -> float:
        """The exclusive prefix sum: the total of the lower ranks' numbers."""
        self._start("exscan", 8)
        mine, before = np.array([number], np.float64), np.zeros(1)
        mpi.wait(self._comm.Iexscan(mine, before).Test)
        return float(before[0]) if self.rank else 0.0

    def broadcast(self, compute: Callable[[], T]) -> T:
        """What `compute` gives on rank 0, on every rank. It travels as msgpack, so tuples arrive as lists."""
        data = msgpack.packb(compute()) if self.rank == 0 else b""
        self._start("broadcast", len(data))
        result: T = msgpack.unpackb(mpi.broadcast_bytes(self._comm, data, root=0), strict_map_key=False)
        return result

    def allgather(self, value: Any) -> list[Any]:
        """Every rank's value, which msgpack must be able to carry."""
        return [msgpack.unpackb(data, strict_map_key=False) for data in self.allgather_bytes(msgpack.packb(value))]

    def allgather_bytes(self, data: bytes) -> list[bytes]:
        self._start("allgather", len(data))
        return mpi.allgather_bytes(self._comm, data)

    def gather_bytes(self, data: bytes) -> bytes:
        """On rank 0, all ranks' bytes end to end, which must be under 2 GiB. On the others, nothing."""
        self._start("gather", len(data) if self.rank else 0)
        sizes = np.zeros(self.size, np.int64)
        mpi.wait(self._comm.Igather(np.array([len(data)], np.int64), sizes).Test)
        joined = np.empty(sizes.sum(), np.uint8)
        mpi.wait(self._comm.Igatherv(np.frombuffer(data, np.uint8), [joined, sizes]).Test)
        return joined.tobytes()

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

    def share_of(self, items: Sequence[T]) -> Sequence[T]:
        """This rank's consecutive share of items that all ranks have. It does not communicate."""
        return items[len(items) * self.rank // self.size : len(items) * (self.rank + 1) // self.size]

    def parallel_map(self, work: Callable[[T], Any], items: Sequence[T]) -> list[Any]:
        """`work` of every item, on every rank. Each rank works out its share, and the results travel as msgpack."""
        results = []
        for item in self.share_of(items):
            results.append(work(item))
            self.poll()
        return [result for share in self.allgather(results) for result in share]

    def lockstep(self, items: Iterable[T], filler: T) -> Iterator[T]:
        """This rank's items, then `filler` until every rank has run out, for a loop that holds collectives."""
        pending = iter(items)
        while self.any((item := next(pending, filler)) is not filler):
            yield item

    def stream_to_root(self, messages: Iterable[Bytes]) -> Iterator[Bytes]:
        """On rank 0, every rank's non-empty messages in rank order, one at a time. On the others, nothing."""
        self.agree("stream to root")
        if self.rank == 0:
            yield from messages
            for rank in range(1, self.size):
                self.messages.send(rank, Tag.TURN)
                while len(message := self.receive(Tag.DATA)):
                    self.messages.send(rank, Tag.TURN)
                    yield message
        else:
            for message in filter(len, messages):
                self.receive(Tag.TURN)
                self.send(0, Tag.DATA, message)
            self.receive(Tag.TURN)
            self.send(0, Tag.DATA, b"")

    def send(self, rank: int, tag: Tag, data: bytes | Bytes) -> None:
        """Send to a rank that is waiting for the message, and stay until it has left."""
        self.messages.send(rank, tag, data)
        mpi.wait(self.messages.delivered, self.agreement.heed_alarm)

    def receive(self, tag: Tag) -> Bytes:
        """Wait for a message with this tag from any rank."""
        found: list[Bytes] = []

        def arrived() -> bool:
            if message := self.messages.try_receive(tag):
                found.append(message[1])
            return bool(found)

        mpi.wait(arrived, self.poll)
        return found[0]

    def duplicate(self) -> mpi.Comm:
        self.agree("duplicate")
        return self._comm.Dup()

    def ranks_on_node(self) -> int:
        """How many ranks share this one's memory. Only the launcher knows of those outside this communicator."""
        # MPI may take containers on one node for separate nodes, but they run on one kernel.
        node = _BOOT_ID.read_bytes() if os.access(_BOOT_ID, os.R_OK) else os.fsencode(os.uname().nodename)
        launch = launched()
        return max(self.allgather_bytes(node).count(node), launch.local_size if launch else 1)
