"""One pass over a lazy dataset on one rank: its inputs, each with the stages that its records pass through."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import TypeAlias

import numpy as np

from mapred.columns.chunk import Chunk
from mapred.columns.column import BATCH_BYTES, Column, coalesced
from mapred.execution.job import Job
from mapred.io.source import Source
from mapred.shuffle import stealing
from mapred.shuffle.exchange import Outgoing, exchange_in_order
from mapred.storage.store import Store

Stage: TypeAlias = Callable[[Chunk], Iterator[Chunk]]
"""Turns a chunk that has rows into any number of such chunks. It does not communicate."""

_SHORT_CHAIN = 16
"""So many stages may each hold on to a chunk while the later ones work."""


@dataclass
class LocalInput:
    """Records that only this rank has. `columns` can be iterated any number of times."""

    columns: Iterable[Column]
    nbytes: int


@dataclass
class SplitInput:
    """Records in splits, each of which any rank can read."""

    source: Source
    on_bad_record: str = ""
    """What is done with a bad record, as a verb, unless it is an error."""
    per_rank: int = 0
    """How many splits each rank owns, once the source is prepared."""


@dataclass(frozen=True)
class Branch:
    """One input and its stages. A pipeline has several after a union."""

    input: LocalInput | SplitInput
    stages: tuple[Stage, ...] = ()

    def through_stages(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        pending = [chunks]  # What each stage has yet to pass on. Nested generators would limit their number.
        while pending:
            if (chunk := next(pending[-1], None)) is None:
                pending.pop()
            elif len(pending) > len(self.stages):
                yield chunk
            else:
                results = self.stages[len(pending) - 1](chunk)
                pending.append(results if len(pending) <= _SHORT_CHAIN else _read_ahead(results))


def _read_ahead(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """The same chunks. A stage that gives just one has ended, and let go of its input, before the next starts."""
    ahead = deque(islice(chunks, 2))
    while ahead:
        yield ahead.popleft()
    yield from chunks


class Scan:
    """One pass over a pipeline on one rank."""

    def __init__(self, branches: Sequence[Branch], job: Job, task: str) -> None:
        self._branches, self._job = branches, job
        self._queue: deque[tuple[int, int, int]] = deque()
        """The branch, number and size of each split that is yet to start."""
        self._split = 0
        """The one that is being read."""
        for index, branch in enumerate(branches):
            if isinstance(each := branch.input, SplitInput):
                mine = range(job.comm.rank * each.per_rank, (job.comm.rank + 1) * each.per_rank)
                self._queue += [(index, split, size) for split in mine if (size := each.source.size(split))]
        local = sum(branch.input.nbytes for branch in branches if isinstance(branch.input, LocalInput))
        job.progress.begin(task, local + sum(size for _, _, size in self._queue), "records")

    def own(self) -> Iterator[Column]:
        for index in range(len(self._branches)):
            yield from self._branch(index)

    def own_and_stolen(self) -> Iterator[Column]:
        with stealing.serving(self._job.comm, self._give):
            yield from self.own()
            yield from self._stolen()

    def own_with_help(self, empty: Column) -> Iterator[Column]:
        """What `own` gives. Idle ranks map some of it, a branch at a time, and send the results back."""
        waiting = self._queue
        for index, branch in enumerate(self._branches):
            self._queue = deque()
            while waiting and waiting[0][0] == index:
                self._queue.append(waiting.popleft())
            if isinstance(branch.input, SplitInput):
                yield from self._branch_with_help(index, branch.input.per_rank, empty)
            else:
                yield from self._branch(index)

    def _branch_with_help(self, index: int, per_rank: int, empty: Column) -> Iterator[Column]:
        comm, memory = self._job.comm, self._job.memory
        results, splits = Store(memory), []
        with stealing.serving(comm, self._give):
            yield from self._branch(index)  # Others steal from the back, so these come first.
            for split, columns in groupby(self._stolen(), lambda _: self._split):
                for column in coalesced(columns):
                    results.append(column)
                    splits.append(split)
        homeward = (
            Outgoing.to_one(comm, column, split // per_rank, split)
            for column, split in zip(results, splits, strict=True)
        )
        yield from exchange_in_order(comm, memory, homeward, empty)

    def _stolen(self) -> Iterator[Column]:
        for stolen in stealing.steal(self._job.comm):
            self._queue += zip(*stolen.view(np.int64).reshape(-1, 3).T.tolist(), strict=True)
            self._job.progress.task.total += sum(size for _, _, size in self._queue)
            while self._queue:
                yield from self._branch(self._queue[0][0])

    def _give(self) -> bytes:
        """The later half of the splits that are yet to start, for an idle rank."""
        taken = [self._queue.pop() for _ in range((len(self._queue) + 1) // 2)]
        return np.array(taken[::-1], np.int64).tobytes()

    def _branch(self, index: int) -> Iterator[Column]:
        branch, job = self._branches[index], self._job
        if isinstance(branch.input, LocalInput):
            chunks = self._local(branch.input)
        else:
            chunks = _first(job.settings.most_records, self._splits(branch.input.source, index))
        for chunk in branch.through_stages(chunks):
            job.comm.poll()
            yield chunk.column
        job.progress.advance(0, 0)

    def _local(self, local: LocalInput) -> Iterator[Chunk]:
        for column in filter(len, local.columns):
            self._job.progress.advance(column.nbytes, len(column))
            yield Chunk(column)

    def _splits(self, source: Source, branch: int) -> Iterator[Chunk]:
        progress = self._job.progress
        while self._queue and self._queue[0][0] == branch:
            _, self._split, left = self._queue.popleft()
            for chunk in source.read(self._split):
                weight = min(left, BATCH_BYTES // 2)  # About the bytes of a file that make one chunk.
                left -= weight
                progress.advance(weight, len(chunk.column))
                yield chunk
            progress.advance(left, 0)


def _first(count: int | None, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """The first `count` rows, or with None all."""
    if count is None:
        yield from chunks
        return
    for column, origin in chunks:
        yield Chunk(column[:count], origin)
        if (count := count - len(column)) <= 0:
            return
