"""Results on their way home, and putting them back in the order of their items."""

import json
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from mapred.columns.column import BATCH_BYTES, Bytes, Primitive, array_of
from mapred.errors import Crash, Failure, JobError, packed_error, unpacked_error
from mapred.metrics.timeline import Effort
from mapred.scheduling.task import Home, Task
from mapred.scheduling.wire import from_message, to_message
from mapred.scheduling.work import Output, Work
from mapred.storage.memory import Memory
from mapred.storage.store import Store

_OBJECT_BYTES = 256  # About what a column's header takes.


class Receipt(NamedTuple):
    """What follows the results of a task."""

    stop: int
    """The item at home that it ended before."""
    effort: Effort
    timed: list[tuple[int, float]]
    """Its costly items, each with its seconds."""
    counts: dict[str, int]
    """What it added to counters."""


class _MessageHeader(NamedTuple):
    """The first words of a message."""

    number: int
    """The number of the `WaitingResults` at home."""
    first: int
    """The task's first item there."""
    content: int


_OUTPUTS, _RECEIPT, _FAILURE = range(3)
_HEADER_BYTES = 8 * len(_MessageHeader._fields)


def _message(task: Task, content: int, body: Bytes | bytes) -> Bytes:
    header = np.array(_MessageHeader(task.home.number, task.at_home.start, content), np.int64)
    return np.concatenate([header.view(np.uint8), np.frombuffer(body, np.uint8)])


def output_messages(task: Task, outputs: Iterable[Output]) -> Iterator[Bytes]:
    """The results of a task in messages. Each column stays as it is, because its bounds may show in later sums."""
    held: list[Output] = []
    nbytes = 0

    def message() -> Bytes:
        labels = [(output.item, output.note) for output in held]
        return _message(task, _OUTPUTS, to_message(labels, [output.column for output in held]))

    for output in outputs:
        held.append(output)
        nbytes += output.column.nbytes + _OBJECT_BYTES
        if nbytes >= BATCH_BYTES:
            yield message()
            held.clear()
            nbytes = 0
    if held:
        yield message()


def receipt_message(task: Task, receipt: Receipt) -> Bytes:
    return _message(task, _RECEIPT, json.dumps(receipt, default=vars).encode())


def failure_message(task: Task, error: Failure) -> Bytes:
    return _message(task, _FAILURE, packed_error(error))


def addressee(message: Bytes) -> int:
    """The number of the `WaitingResults` that a message is for."""
    return _header(message).number


def _header(message: Bytes) -> _MessageHeader:
    return _MessageHeader(*message[:_HEADER_BYTES].view(np.int64).tolist())


class WaitingResults:
    """The results of consecutive works that are ready before their turn. They spill."""

    def __init__(self, home: Home, memory: Memory) -> None:
        self.home = home
        self.position = 0
        """The item whose results are due next."""
        self.length = 0
        self.failure: Failure | None = None
        self._memory = memory
        self._messages: dict[int, Store] = {}
        self._receipts: dict[int, Receipt] = {}
        """The messages and the receipts go by the first item of their task."""
        self._works: list[Work] = []
        """The works that are not yet done."""
        self._offsets: list[int] = []

    def add(self, work: Work) -> int:
        """Expect the results of a further work, and give the number of its first item."""
        self._works.append(work)
        self._offsets.append(self.length)
        self.length += len(work)
        return self._offsets[-1]

    @property
    def open_works(self) -> int:
        """How many works have results that are yet to be passed on."""
        return len(self._works)

    def work_of(self, item: int) -> tuple[Work, int]:
        """The work that an item is in, and the number of that work's first item."""
        index = bisect_right(self._offsets, item) - 1
        return self._works[index], self._offsets[index]

    def advance(self, position: int) -> None:
        """Note that the results of all items before this one have been passed on."""
        self.position = position
        while self._works and self._offsets[0] + len(self._works[0]) <= position:
            del self._works[0], self._offsets[0]

    def receive(self, message: Bytes) -> None:
        _, first, content = _header(message)
        body = message[_HEADER_BYTES:]
        if content == _FAILURE:
            failure = unpacked_error(body.tobytes())
            if isinstance(failure, JobError):
                locate(failure, self.work_of(first)[0])
            self.failure = failure if isinstance(failure, Crash) else self.failure or failure
            return
        if content == _OUTPUTS:
            self._messages.setdefault(first, Store(self._memory)).append(Primitive(body))
        else:
            stop, effort, timed, counts = json.loads(body.tobytes())
            work, _ = self.work_of(first)
            located = {work.located(name): number for name, number in counts.items()}  # A reject names its place.
            self._receipts[first] = Receipt(stop, Effort(**effort), timed, located)

    @property
    def next_receipt(self) -> Receipt | None:
        """The receipt of the task whose results are due next, if they have all come."""
        return self._receipts.get(self.position)

    def take_next(self) -> Iterator[Output]:
        """The results that `next_receipt` is for."""
        del self._receipts[self.position]
        for message in self._messages.pop(self.position, Store(self._memory)).drain():
            labels, columns = from_message(array_of(message))
            for (item, note), column in zip(labels, columns, strict=True):
                yield Output(item, column, note)


def locate(error: JobError, work: Work) -> None:
    """Fill in the files and lines of an error that another rank has met in some of this work."""
    error.message = work.located(error.message)
    error.args = (error.message,)
    error.where = error.where and work.located(error.where)
