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
    """The message that follows the last results of a task, with what the task measured and counted."""

    stop: int
    """The number at home of the item after the task's last."""
    effort: Effort
    timed: list[tuple[int, float]]
    """The task's costly items, each with its seconds."""
    counts: dict[str, int]
    """What the task added to counters."""


class _MessageHeader(NamedTuple):
    """The first words of a message."""

    number: int
    """The number of the `WaitingResults` at home."""
    first: int
    """The number at home of the task's first item."""
    content: int
    """What the body holds: _OUTPUTS, _RECEIPT or _FAILURE."""


_OUTPUTS, _RECEIPT, _FAILURE = range(3)
_HEADER_BYTES = 8 * len(_MessageHeader._fields)


def _message(task: Task, content: int, body: Bytes | bytes) -> Bytes:
    header = np.array(_MessageHeader(number=task.home.number, first=task.at_home.start, content=content), np.int64)
    return np.concatenate([header.view(np.uint8), np.frombuffer(body, np.uint8)])


def output_messages(task: Task, outputs: Iterable[Output]) -> Iterator[Bytes]:
    """Pack the results of a task into messages. Columns are not joined, because their bounds may show in later sums."""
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
    """Give the number of the `WaitingResults` that a message is for."""
    return _header(message).number


def _header(message: Bytes) -> _MessageHeader:
    return _MessageHeader(*message[:_HEADER_BYTES].view(np.int64).tolist())


class WaitingResults:
    """The results of consecutive works that are ready before their turn. They spill if memory is short.

    Items are numbered through all these works, from the first item of the first.
    """

    def __init__(self, home: Home, memory: Memory) -> None:
        self.home = home
        self.position = 0
        """The item whose results are due next."""
        self.length = 0
        """How many items all works so far have."""
        self.failure: Failure | None = None
        self._memory = memory
        self._messages: dict[int, Store] = {}
        self._receipts: dict[int, Receipt] = {}
        """The key of both the messages and the receipts is the first item of their task."""
        self._works: list[Work] = []
        """The works that are not yet done."""
        self._offsets: list[int] = []
        """The number of the first item of each of those works."""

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
        """Give the work that an item is in, and the number of that work's first item."""
        index = bisect_right(self._offsets, item) - 1
        return self._works[index], self._offsets[index]

    def advance(self, position: int) -> None:
        """Note that the results of all items before this one have been passed on."""
        self.position = position
        while self._works and self._offsets[0] + len(self._works[0]) <= position:
            del self._works[0], self._offsets[0]

    def receive(self, message: Bytes) -> None:
        """Take in a message with a task's results, its receipt or its failure."""
        _, first, content = _header(message)
        body = message[_HEADER_BYTES:]
        if content == _FAILURE:
            self._receive_failure(first, body)
        elif content == _OUTPUTS:
            self._messages.setdefault(first, Store(self._memory)).append(Primitive(body))
        else:
            self._receive_receipt(first, body)

    def _receive_failure(self, first: int, body: Bytes) -> None:
        """Keep the first failure that arrives. Only a crash replaces it."""
        failure = unpacked_error(body.tobytes())
        if isinstance(failure, JobError):
            work, _ = self.work_of(first)
            locate(failure, work)
        if isinstance(failure, Crash) or not self.failure:
            self.failure = failure

    def _receive_receipt(self, first: int, body: Bytes) -> None:
        stop, effort, timed, counts = json.loads(body.tobytes())
        work, _ = self.work_of(first)
        # The count of a rejected record has that record's place in its name.
        located = {work.located(name): number for name, number in counts.items()}
        self._receipts[first] = Receipt(stop, Effort(**effort), timed, located)

    @property
    def next_receipt(self) -> Receipt | None:
        """The receipt of the task whose results are due next, if they have all come."""
        return self._receipts.get(self.position)

    def take_next(self) -> Iterator[Output]:
        """Remove and yield the results that `next_receipt` is for."""
        del self._receipts[self.position]
        for message in self._messages.pop(self.position, Store(self._memory)).drain():
            labels, columns = from_message(array_of(message))
            for (item, note), column in zip(labels, columns, strict=True):
                yield Output(item, column, note)


def locate(error: JobError, work: Work) -> None:
    """Fill in the files and lines of an error that another rank has met in some of this work."""
    error.message = work.located(error.message)
    error.args = (error.message,)
    if error.where:
        error.where = work.located(error.where)
