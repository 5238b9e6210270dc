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
_ALLGATHER_SLOT = np.dtype([("length", np.int64), ("head", np.uint8, _SHORT_ALLGATHER)])
_RANKS_AHEAD = 64  # A waiting rank sleeps for up to a millisecond, so rank 0 wakes it before it needs its messages.


class Communicator:
    """The ranks of one job, on a duplicate of the MPI communicator that it is given."""

    def __init__(self, comm: mpi.Comm) -> None:
        mpi.require_own_launcher(comm)
        self._comm = comm.Dup()
        self.rank = comm.rank
        self.size = comm.size
        self.messages = Messages(self._comm)
        self.agreement = Agreement(self._comm, self.messages)
        self.hosts, self.ring = self._meet()
        self.stragglers: Stragglers | None = None
        if self.hosts.are_several:
            self.agreement.host = self.hosts.name_of(self.rank)
            self.stragglers = Stragglers(self.agreement, self.messages, self.hosts)
        self.bytes_sent = 0
        """The bytes that this rank has handed to collectives for other ranks."""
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
        """Collective: wait for all ranks, and raise a JobError on all if one has failed or names another operation."""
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
        """Collective: hold the agreement before another collective, and count the bytes that this rank sends."""
        self.agree(operation)
        if self.size > 1:
            self.bytes_sent += nbytes

    def _carried(self, words: payload.Words) -> Callable[[], payload.Words]:
        """Collective: add words to the next agreement's payload, and give a function that returns their sums.

        That function holds an agreement itself if none has come in between.
        """
        self.agreement.carry(words)

        def sums() -> payload.Words:
            if self.agreement.is_carrying(words):
                self.agree()
            return words

        return sums

    def iallreduce(self, array: NDArray[S]) -> Callable[[], NDArray[S]]:
        """Collective: start a sum over all ranks, and give a function that returns it.

        A small sum is free if another collective comes first.
        """
        if payload.words_for(array) > PAYLOAD_WORDS:
            result = self.allreduce(array)
            return lambda: result
        sums = self._carried(payload.from_numbers(array))
        if self.size > 1:
            self.bytes_sent += array.nbytes
        return lambda: payload.to_numbers(sums(), array)

    def iany(self, flag: bool) -> Callable[[], bool]:
        """Collective: start `any`, and give a function that returns its result, as `iallreduce` does."""
        sums = self._carried(np.array([flag], np.float64))
        return lambda: bool(sums()[0])

    def isame(self, data: bytes | NDArray[Any]) -> Callable[[], bool]:
        """Collective: start to compare all ranks' data, and give a function that tells whether it is all the same."""
        mine = payload.fingerprint(data)
        sums = self._carried(mine.copy())
        return lambda: bool((sums() == mine * self.size).all())

    def allreduce(self, array: NDArray[S], op: Literal["SUM", "MAX", "BOR"] = "SUM") -> NDArray[S]:
        """Collective: combine all ranks' arrays, element by element."""
        if op == "SUM" and payload.words_for(array) <= PAYLOAD_WORDS:
            return self.iallreduce(array)()

        result = np.array(array, order="C")
        # The maximum or the bitwise or of equal arrays is that array, and the agreement can tell whether they are.
        are_equal = None if op == "SUM" else self.isame(result)
        self._start(f"allreduce {op} {result.shape}", result.nbytes)
        if are_equal is None or not are_equal():
            mpi.complete(self._comm.Iallreduce, mpi.library().IN_PLACE, result, getattr(mpi.library(), op))
        return result

    def allreduce_sum(self, number: int) -> int:
        """Collective: give the sum of all ranks' numbers."""
        return int(self.allreduce(np.array([number], np.int64))[0])

    def any(self, flag: bool) -> bool:
        """Collective: tell whether the flag is set on any rank."""
        return self.iany(flag)()

    def exscan(self, number: float) -> float:
        """Collective: give the exclusive prefix sum, which is the total of the lower ranks' numbers."""
        return float(self.exscan_each(np.array([number], np.float64))[0])

    def exscan_each(self, numbers: NDArray[S]) -> NDArray[S]:
        """Collective: do as `exscan` for each element of an array, which has the same shape on every rank."""
        self._start(f"exscan {numbers.shape}", numbers.nbytes)
        before = np.zeros_like(numbers)
        mpi.complete(self._comm.Iexscan, numbers, before)
        if self.rank == 0:  # MPI leaves its result undefined.
            return np.zeros_like(numbers)
        return before

    def broadcast(self, compute: Callable[[], T]) -> T:
        """Collective: give every rank what `compute` gives on rank 0.

        It travels as msgpack, so tuples arrive as lists.
        """
        data = msgpack.packb(compute()) if self.rank == 0 else b""
        sums = self._carried(payload.from_bytes(data, _SHORT_BROADCAST))
        self._start("broadcast", len(data))

        length, head = payload.to_bytes(sums())
        if len(head) == length:
            found = bytearray(head)
        else:
            found = bytearray(data) if self.rank == 0 else bytearray(length)
            mpi.broadcast(self._comm, found, root=0)
        result: T = msgpack.unpackb(found, strict_map_key=False)
        return result

    def allgather(self, value: Any) -> list[Any]:
        """Collective: give every rank's value, which msgpack must be able to carry."""
        joined, _ = self.allgatherv(np.frombuffer(msgpack.packb(value), np.uint8))
        header = msgpack.Packer().pack_array_header(self.size)
        values: list[Any] = msgpack.unpackb(header + joined.tobytes(), strict_map_key=False)
        return values

    def allgather_bytes(self, data: bytes) -> list[bytes]:
        """Collective: give every rank's bytes."""
        joined, offsets = self.allgatherv(np.frombuffer(data, np.uint8))
        whole = joined.tobytes()
        return [whole[start:stop] for start, stop in pairwise(offsets.tolist())]

    def allgatherv(self, data: Bytes, operation: str = "") -> tuple[Bytes, Ints]:
        """Collective: give all ranks' bytes end to end, and the offsets at which they start and the last ones stop."""
        mine = np.zeros(1, _ALLGATHER_SLOT)
        mine["length"] = len(data)
        mine["head"][0, : len(data)] = data[:_SHORT_ALLGATHER]
        slots = np.empty(self.size, _ALLGATHER_SLOT)
        self._start(f"allgather {operation}", len(data))
        mpi.complete(self._comm.Iallgather, mine.view(np.uint8), slots.view(np.uint8))

        lengths = slots["length"]
        offsets = np.append(0, lengths.cumsum())
        longest = lengths.max()
        if longest <= _SHORT_ALLGATHER:  # All the bytes have come with their lengths.
            is_data = np.arange(longest) < lengths[:, None]
            return slots["head"][:, :longest][is_data], offsets
        return self._allgather_long(data, offsets), offsets

    def _allgather_long(self, data: Bytes, offsets: Ints) -> Bytes:
        """Collective: give all ranks' bytes end to end, at these offsets. Each call of MPI fills one window of them."""
        joined = np.empty(offsets[-1], np.uint8)
        if len(joined) > mpi.MESSAGE_BYTES:  # Some rank may have found no room for so much.
            self.agree("allocated")
        for start in range(0, len(joined), mpi.MESSAGE_BYTES):
            window = offsets.clip(start, start + mpi.MESSAGE_BYTES)
            sent = max(0, start - offsets[self.rank])
            size = window[self.rank + 1] - window[self.rank]
            sending = data[sent : sent + size]
            mpi.complete(self._comm.Iallgatherv, sending, [joined[start : window[-1]], np.diff(window)])
        return joined

    def gather(self, array: NDArray[S]) -> NDArray[S]:
        """Collective: give rank 0 all ranks' arrays, of one shape, along a new first axis.

        On the other ranks, that axis is empty.
        """
        is_root = self.rank == 0
        rows = self.size if is_root else 0
        result = np.empty((rows, *array.shape), array.dtype)
        array = np.ascontiguousarray(array)

        nbytes = 0 if is_root else array.nbytes
        self._start(f"gather {array.shape}", nbytes)
        receiving = result if is_root else None
        mpi.complete(self._comm.Igather, array, receiving)
        return result

    def gather_bytes(self, data: bytes) -> bytes:
        """Collective: give rank 0 all ranks' bytes end to end, which must be under 2 GiB. The other ranks get none."""
        is_root = self.rank == 0
        sizes = self.gather(np.array([len(data)], np.int64)).reshape(-1)
        joined = np.empty(sizes.sum(), np.uint8)
        if not is_root:
            self.bytes_sent += len(data)
        receiving = [joined, sizes] if is_root else None
        mpi.complete(self._comm.Igatherv, np.frombuffer(data, np.uint8), receiving)
        return joined.tobytes()

    def alltoall(self, rows: NDArray[S]) -> NDArray[S]:
        """Collective: send row i to rank i, and give the row that each rank has sent to this one."""
        result = np.empty(rows.shape, rows.dtype)
        rows = np.ascontiguousarray(rows)
        self._start(f"alltoall {rows.shape}", rows.nbytes - rows.nbytes // self.size)
        mpi.complete(self._comm.Ialltoall, rows, result)
        return result

    def alltoallv(self, buffers: Sequence[Bytes], sending: Ints, receiving: Ints) -> list[Bytes]:
        """Collective: of each buffer j, send `sending[i, j]` bytes to rank i and take `receiving[i, j]` from it.

        A buffer must be under 2 GiB. This rank's own share is copied, and does not pass through MPI.
        """
        results = []
        calls = []
        for buffer, send_sizes, receive_sizes in zip(buffers, sending.T.copy(), receiving.T.copy(), strict=True):
            result = np.empty(receive_sizes.sum(), np.uint8)
            results.append(result)
            send_starts = send_sizes.cumsum() - send_sizes
            receive_starts = receive_sizes.cumsum() - receive_sizes

            own_size = send_sizes[self.rank]
            result[receive_starts[self.rank] :][:own_size] = buffer[send_starts[self.rank] :][:own_size]
            send_sizes[self.rank] = 0
            receive_sizes[self.rank] = 0

            outgoing = [buffer, (send_sizes.tolist(), send_starts.tolist())]
            incoming = [result, (receive_sizes.tolist(), receive_starts.tolist())]
            calls.append((outgoing, incoming))

        self._start(f"alltoallv {len(calls)}", int(sending.sum() - sending[self.rank].sum()))
        for call in calls:
            mpi.complete(self._comm.Ialltoallv, *call)
        return results

    def share_of(self, items: Sequence[T]) -> Sequence[T]:
        """Give this rank's consecutive share of items that all ranks have. It does not communicate."""
        start = len(items) * self.rank // self.size
        stop = len(items) * (self.rank + 1) // self.size
        return items[start:stop]

    def parallel_map(self, work: Callable[[T], Any], items: Sequence[T]) -> list[Any]:
        """Collective: give every rank the `work` of every item.

        Each rank works out its share, and the results travel as msgpack.
        """
        results = []
        for item in self.share_of(items):
            results.append(work(item))
            self.poll()
        return [result for share in self.allgather(results) for result in share]

    def lockstep(self, items: Iterable[T], filler: T) -> Iterator[T]:
        """Collective: give this rank's items, and then `filler` until every rank has run out.

        This is for a loop that holds collectives. The loop runs at least once. If `items` has a length on all ranks,
        then finding its end is free.
        """
        pending = iter(items)
        left = len(items) if isinstance(items, Sized) else math.inf
        item = next(pending, filler)
        while True:
            left -= 1
            any_may_have_more = self.iany(left > 0)
            yield item
            if not any_may_have_more():
                return
            item = next(pending, filler)
            if not self.any(item is not filler):
                return

    def stream_to_root(self, messages: Iterable[Bytes]) -> Iterator[Bytes]:
        """Collective: give rank 0 every rank's non-empty messages in rank order, one at a time.

        The other ranks get none.
        """
        self.agree("stream to root")
        if self.rank == 0:
            yield from messages
            yield from self._receive_streams()
        else:
            self._send_stream(messages)

    def _receive_streams(self) -> Iterator[Bytes]:
        """On rank 0, give the messages that the other ranks stream, and answer each with a turn."""
        first_unasked = 1
        for rank in range(1, self.size):
            ask_up_to = min(rank + _RANKS_AHEAD, self.size)
            for later in range(first_unasked, ask_up_to):
                self.messages.send(later, Tag.TURN)
            first_unasked = ask_up_to

            while True:
                message = self.receive(Tag.DATA, rank)
                if not len(message):
                    break
                self.messages.send(rank, Tag.TURN)
                yield message

    def _send_stream(self, messages: Iterable[Bytes]) -> None:
        """Send rank 0 these messages, each when it has given this rank a turn, and then an empty one."""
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
            message = self.messages.try_receive(tag, sender)
            if message is not None:
                found.append(message.data)
            return bool(found)

        with self.agreement.waiting():
            mpi.wait(arrived, self.poll)
        return found[0]

    def duplicate(self) -> mpi.Comm:
        """Collective: give a new MPI communicator of the same ranks."""
        self.agree("duplicate")
        return self._comm.Dup()
