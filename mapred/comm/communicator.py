"""The collectives. Each starts with an agreement, so none can hang on a rank that has failed.

Small sums and broadcasts are that agreement's payload, and need nothing more.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import AbstractContextManager
from itertools import pairwise
from typing import Any, Literal, TypeAlias, TypeVar

import msgpack  # type: ignore[import-untyped, unused-ignore]
import numpy as np
from numpy.typing import NDArray

from mapred.comm import mpi, payload
from mapred.comm.agreement import PAYLOAD_WORDS, Agreement
from mapred.comm.hosts import PLACE, Hosts, own_place
from mapred.comm.messages import Messages, Tag
from mapred.comm.ring import Ring
from mapred.comm.stragglers import Stragglers

S = TypeVar("S", bound=np.generic)
T = TypeVar("T")
Bytes: TypeAlias = NDArray[np.uint8]
Ints: TypeAlias = NDArray[np.int64]

_SHORT_BROADCAST = 400  # bytes, which leave some of the payload for others
_SHORT_ALLGATHER = 120  # bytes a rank, which travel with their length
_RANKS_AHEAD = 64  # A waiting rank sleeps for up to a millisecond, so rank 0 wakes it before it needs its messages.


class Communicator:
    """The ranks of one job, on a duplicate of the MPI communicator that it is given."""

    def __init__(self, comm: mpi.Comm) -> None:
        mpi.require_own_launcher(comm)
        self._comm = comm.Dup()
        self.rank, self.size = comm.rank, comm.size
        self.messages = Messages(self._comm)
        self.agreement = Agreement(self._comm, self.messages)
        self.hosts, self.ring = self._meet()
        self.stragglers: Stragglers | None = None
        if self.hosts.are_several:
            self.agreement.host = self.hosts.name_of(self.rank)
            self.stragglers = Stragglers(self.agreement, self.messages, self.hosts)
        self.bytes_sent = 0
        """What this rank has handed to collectives for other ranks."""
        self.exchange = "auto"
        """How rows travel between the ranks: "direct", over a "grid", or by whichever suits their size."""

    def _meet(self) -> tuple[Hosts, Ring | None]:
        """Collective: learn where the other ranks are, and start to watch the neighbours."""
        place = own_place()
        ring = Ring(place) if self.size > 1 else None
        places = np.empty(self.size, PLACE)
        mpi.complete(self._comm.Iallgather, place.view(np.uint8), places.view(np.uint8))
        hosts = Hosts(places, self.rank)
        if ring:
            ring.join(places, hosts, self.rank)
        return hosts, ring

    def call(self, name: str, finish: Callable[[], None] | None = None) -> AbstractContextManager[None]:
        """Run a collective method: it ends on all ranks, or raises the same JobError on all.

        `finish` is a collective that takes the place of the agreement at the end.
        """
        return self.agreement.call(name, finish)

    def agree(self, operation: str = "") -> None:
        """A barrier that raises a JobError on all ranks if one has failed, or names another operation."""
        self.agreement.agree(operation)

    def poll(self) -> None:
        """Call this often during local work, so that another rank's failure is noticed."""
        self.agreement.poll()

    def close(self, error: BaseException | None = None) -> None:
        """Leave for good, telling the other ranks of the error that is the reason, if any."""
        try:
            self.agreement.close(error)
        finally:
            if self.ring:
                self.ring.leave()
        if self._comm:
            self._comm.Free()

    def _start(self, operation: str, nbytes: int) -> None:
        self.agree(operation)
        self.bytes_sent += nbytes if self.size > 1 else 0

    def _carried(self, words: payload.Words) -> Callable[[], payload.Words]:
        self.agreement.carry(words)

        def sums() -> payload.Words:
            if self.agreement.is_carrying(words):
                self.agree()
            return words

        return sums

    def iallreduce(self, array: NDArray[S]) -> Callable[[], NDArray[S]]:
        """Start a sum, and give what returns it. A small one is free if another collective comes first."""
        if payload.words_for(array) > PAYLOAD_WORDS:
            result = self.allreduce(array)
            return lambda: result
        sums = self._carried(payload.from_numbers(array))
        self.bytes_sent += array.nbytes if self.size > 1 else 0
        return lambda: payload.to_numbers(sums(), array)

    def iany(self, flag: bool) -> Callable[[], bool]:
        """`any`, started as `iallreduce` is."""
        sums = self._carried(np.array([flag], np.float64))
        return lambda: bool(sums()[0])

    def isame(self, data: bytes | NDArray[Any]) -> Callable[[], bool]:
        """Whether all ranks have the same data, started as `iallreduce` is."""
        mine = payload.fingerprint(data)
        sums = self._carried(mine.copy())
        return lambda: bool((sums() == mine * self.size).all())

    def allreduce(self, array: NDArray[S], op: Literal["SUM", "MAX", "BOR"] = "SUM") -> NDArray[S]:
        if op == "SUM" and payload.words_for(array) <= PAYLOAD_WORDS:
            return self.iallreduce(array)()
        result = np.array(array, order="C")
        settled = self.isame(result) if op != "SUM" else lambda: False
        self._start(f"allreduce {op} {result.shape}", result.nbytes)
        if not settled():
            mpi.complete(self._comm.Iallreduce, mpi.library().IN_PLACE, result, getattr(mpi.library(), op))
        return result

    def allreduce_sum(self, number: int) -> int:
        return int(self.allreduce(np.array([number], np.int64))[0])

    def any(self, flag: bool) -> bool:
        return self.iany(flag)()

    def exscan(self, number: float) -> float:
        """The exclusive prefix sum: the total of the lower ranks' numbers."""
        return float(self.exscan_each(np.array([number], np.float64))[0])

    def exscan_each(self, numbers: NDArray[S]) -> NDArray[S]:
        """Do as `exscan`, for each of as many numbers on every rank."""
        self._start(f"exscan {numbers.shape}", numbers.nbytes)
        before = np.zeros_like(numbers)
        mpi.complete(self._comm.Iexscan, numbers, before)
        return before if self.rank else np.zeros_like(numbers)

    def broadcast(self, compute: Callable[[], T]) -> T:
        """What `compute` gives on rank 0, on every rank. It travels as msgpack, so tuples arrive as lists."""
        data = msgpack.packb(compute()) if self.rank == 0 else b""
        sums = self._carried(payload.from_bytes(data, _SHORT_BROADCAST))
        self._start("broadcast", len(data))
        length, head = payload.to_bytes(sums())
        found = bytearray(head if len(head) == length else data or length)
        if len(head) < length:
            mpi.broadcast(self._comm, found, root=0)
        result: T = msgpack.unpackb(found, strict_map_key=False)
        return result

    def allgather(self, value: Any) -> list[Any]:
        """Every rank's value, which msgpack must be able to carry."""
        joined, _ = self.allgatherv(np.frombuffer(msgpack.packb(value), np.uint8))
        header = msgpack.Packer().pack_array_header(self.size)
        values: list[Any] = msgpack.unpackb(header + joined.tobytes(), strict_map_key=False)
        return values

    def allgather_bytes(self, data: bytes) -> list[bytes]:
        joined, offsets = self.allgatherv(np.frombuffer(data, np.uint8))
        whole = joined.tobytes()
        return [whole[start:stop] for start, stop in pairwise(offsets.tolist())]

    def allgatherv(self, data: Bytes, operation: str = "") -> tuple[Bytes, Ints]:
        """All ranks' bytes end to end, where each rank's start, and where the last one's stop."""
        slot = np.dtype([("length", np.int64), ("head", np.uint8, _SHORT_ALLGATHER)])
        mine, slots = np.zeros(1, slot), np.empty(self.size, slot)
        mine["length"], mine["head"][0, : len(data)] = len(data), data[:_SHORT_ALLGATHER]
        self._start(f"allgather {operation}", len(data))
        mpi.complete(self._comm.Iallgather, mine.view(np.uint8), slots.view(np.uint8))
        lengths = slots["length"]
        offsets, longest = np.append(0, lengths.cumsum()), lengths.max()
        if longest <= _SHORT_ALLGATHER:
            return slots["head"][:, :longest][np.arange(longest) < lengths[:, None]], offsets
        joined = np.empty(offsets[-1], np.uint8)
        if len(joined) > mpi.MESSAGE_BYTES:  # Some rank may have found no room for so much.
            self.agree("allocated")
        for start in range(0, len(joined), mpi.MESSAGE_BYTES):
            window = offsets.clip(start, start + mpi.MESSAGE_BYTES)
            sending = data[max(0, start - offsets[self.rank]) :][: window[self.rank + 1] - window[self.rank]]
            mpi.complete(self._comm.Iallgatherv, sending, [joined[start : window[-1]], np.diff(window)])
        return joined, offsets

    def gather(self, array: NDArray[S]) -> NDArray[S]:
        """On rank 0, all ranks' arrays, of one shape, along a new first axis. On the others, that axis is empty."""
        result = np.empty((0 if self.rank else self.size, *array.shape), array.dtype)
        array = np.ascontiguousarray(array)
        self._start(f"gather {array.shape}", array.nbytes if self.rank else 0)
        mpi.complete(self._comm.Igather, array, None if self.rank else result)
        return result

    def gather_bytes(self, data: bytes) -> bytes:
        """On rank 0, all ranks' bytes end to end, which must be under 2 GiB. On the others, nothing."""
        sizes = self.gather(np.array([len(data)], np.int64)).reshape(-1)
        joined = np.empty(sizes.sum(), np.uint8)
        self.bytes_sent += len(data) if self.rank else 0
        mpi.complete(self._comm.Igatherv, np.frombuffer(data, np.uint8), None if self.rank else [joined, sizes])
        return joined.tobytes()

    def alltoall(self, rows: NDArray[S]) -> NDArray[S]:
        """Send row i to rank i."""
        rows, result = np.ascontiguousarray(rows), np.empty(rows.shape, rows.dtype)
        self._start(f"alltoall {rows.shape}", rows.nbytes - rows.nbytes // self.size)
        mpi.complete(self._comm.Ialltoall, rows, result)
        return result

    def alltoallv(self, buffers: Sequence[Bytes], sending: Ints, receiving: Ints) -> list[Bytes]:
        """Of each buffer j, send `sending[i, j]` bytes to rank i and take `receiving[i, j]` from it.

        A buffer must be under 2 GiB. This rank's own share is copied, and does not pass through MPI.
        """
        results, calls = [], []
        for buffer, out, coming in zip(buffers, sending.T.copy(), receiving.T.copy(), strict=True):
            results.append(result := np.empty(coming.sum(), np.uint8))
            starts, places, own = out.cumsum() - out, coming.cumsum() - coming, out[self.rank]
            result[places[self.rank] :][:own] = buffer[starts[self.rank] :][:own]
            out[self.rank] = coming[self.rank] = 0
            calls.append(([buffer, (out.tolist(), starts.tolist())], [result, (coming.tolist(), places.tolist())]))
        self._start(f"alltoallv {len(calls)}", int(sending.sum() - sending[self.rank].sum()))
        for call in calls:
            mpi.complete(self._comm.Ialltoallv, *call)
        return results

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
        """This rank's items, then `filler` until every rank has run out, for a loop that holds collectives.

        The loop runs at least once. If `items` has a length on all ranks, then finding its end is free.
        """
        pending, left = iter(items), len(items) if isinstance(items, Sized) else math.inf
        item = next(pending, filler)
        while True:
            more = self.iany((left := left - 1) > 0)
            yield item
            if not (more() and self.any((item := next(pending, filler)) is not filler)):
                return

    def stream_to_root(self, messages: Iterable[Bytes]) -> Iterator[Bytes]:
        """On rank 0, every rank's non-empty messages in rank order, one at a time. On the others, nothing."""
        self.agree("stream to root")
        if self.rank == 0:
            asked = 1
            yield from messages
            for rank in range(1, self.size):
                for later in range(asked, asked := min(rank + _RANKS_AHEAD, self.size)):
                    self.messages.send(later, Tag.TURN)
                while len(message := self.receive(Tag.DATA, rank)):
                    self.messages.send(rank, Tag.TURN)
                    yield message
            return
        # Each message is answered with a turn. The empty one at the end does not wait for that, so a rank with one
        # message has said all before rank 0 comes to it.
        self.receive(Tag.TURN)
        unanswered = False
        for message in filter(len, messages):
            if unanswered:
                self.receive(Tag.TURN)
            self.send(0, Tag.DATA, message)
            unanswered = True
        self.send(0, Tag.DATA, b"")
        if unanswered:
            self.receive(Tag.TURN)

    def send(self, rank: int, tag: Tag, data: bytes | Bytes) -> None:
        """Send to a rank that is waiting for the message, and stay until it has left."""
        self.messages.send(rank, tag, data)
        mpi.wait(self.messages.delivered, self.agreement.heed_alarm)

    def receive(self, tag: Tag, sender: int | None = None) -> Bytes:
        """Wait for a message with this tag, by default from any rank."""
        found: list[Bytes] = []

        def arrived() -> bool:
            if message := self.messages.try_receive(tag, sender):
                found.append(message[1])
            return bool(found)

        with self.agreement.waiting():
            mpi.wait(arrived, self.poll)
        return found[0]

    def duplicate(self) -> mpi.Comm:
        self.agree("duplicate")
        return self._comm.Dup()
