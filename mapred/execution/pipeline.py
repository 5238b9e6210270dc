"""Lazy datasets: where records come from, and the stages that they pass through on the same rank."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from mapred.columns.chunk import Chunk
from mapred.columns.column import BATCH_BYTES, Column, Ints, offsets_of
from mapred.errors import UsageError
from mapred.execution.job import Job
from mapred.io.source import Source
from mapred.shuffle import stealing
from mapred.storage.store import Store
from mapred.types.datatype import DataType

Stage: TypeAlias = Callable[[Chunk], Iterator[Chunk]]
"""Turns a chunk that has rows into any number of such chunks. It does not communicate."""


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
    sizes: Ints | None = None
    """The size of each split, once the source is prepared."""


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
                pending.append(self.stages[len(pending) - 1](chunk))


@dataclass(frozen=True)
class Pipeline:
    datatype: DataType
    branches: tuple[Branch, ...]
    producer: str = "the dataset holds"
    """How a message introduces the type, as in "words yields"."""

    @staticmethod
    def of(datatype: DataType, store: Store, producer: str = "the dataset holds") -> Pipeline:
        return Pipeline(datatype, (Branch(LocalInput(store, store.nbytes)),), producer)

    def then(self, stage: Stage, datatype: DataType, producer: str) -> Pipeline:
        branches = tuple(replace(branch, stages=(*branch.stages, stage)) for branch in self.branches)
        return Pipeline(datatype, branches, producer)

    def union(self, other: Pipeline) -> Pipeline:
        """The records of both, as this pipeline's type."""
        wanted, given = self.datatype, other.datatype
        if not wanted.compatible(given):
            raise UsageError(f"a union needs records of one type, not {wanted.name} and {given.name}")

        def cast(chunk: Chunk) -> Iterator[Chunk]:
            yield Chunk(wanted.cast(given, chunk.column), chunk.origin)

        branches = other.branches if given == wanted else other.then(cast, wanted, "").branches
        return Pipeline(wanted, (*self.branches, *branches), self.producer)

    @property
    def store(self) -> Store | None:
        """The records, if they are simply stored."""
        only = self.branches[0].input if len(self.branches) == 1 and not self.branches[0].stages else None
        return only.columns if isinstance(only, LocalInput) and isinstance(only.columns, Store) else None

    def cached(self, job: Job) -> Pipeline:
        """Collective: the same records, worked out and stored."""
        return self if self.store is not None else Pipeline.of(self.datatype, self.stored(job, "cache"), self.producer)

    def stored(self, job: Job, task: str) -> Store:
        """Collective: this rank's records, at no cost if they are already stored."""
        columns = self.columns(job, task)
        return Store(job.memory, columns) if self.store is None else self.store

    def columns(self, job: Job, task: str, balancer: str | None = None) -> Iterator[Column]:
        """Collective: this rank's records. Under the steal balancer, all ranks must read them to the end."""
        inputs = [branch.input for branch in self.branches]
        for each in inputs:
            if isinstance(each, LocalInput):
                job.checkpointer.note_read(each.columns)
                continue
            if each.sizes is None:
                each.sizes = np.array(each.source.prepare(job.comm), np.int64)
            if each.on_bad_record:
                job.unreported[each.source] = each.on_bad_record
        steal = (balancer or job.settings.balancer) == "steal" and any(isinstance(each, SplitInput) for each in inputs)
        scan = _Scan(self.branches, job, task)
        return scan.own_and_stolen() if steal else scan.own()


class _Scan:
    """One pass over a pipeline on one rank."""

    def __init__(self, branches: Sequence[Branch], job: Job, task: str) -> None:
        self._branches, self._job = branches, job
        self._queue: deque[tuple[int, int, int]] = deque()
        """The branch, number and size of each split that is yet to start."""
        for index, branch in enumerate(branches):
            if isinstance(branch.input, SplitInput) and (sizes := branch.input.sizes) is not None:
                self._queue += [(index, split, int(sizes[split])) for split in self._my_splits(sizes)]
        local = sum(branch.input.nbytes for branch in branches if isinstance(branch.input, LocalInput))
        job.progress.begin(task, local + sum(size for _, _, size in self._queue), "records")

    def _my_splits(self, sizes: Ints) -> list[int]:
        """Consecutive splits: those whose midpoints fall in this rank's share."""
        comm, ends = self._job.comm, offsets_of(np.maximum(sizes, 1))
        owners = (ends[:-1] + ends[1:]) / 2 * comm.size // max(1, ends[-1])
        return np.flatnonzero(owners == comm.rank).tolist()

    def own(self) -> Iterator[Column]:
        for index in range(len(self._branches)):
            yield from self._branch(index)

    def own_and_stolen(self) -> Iterator[Column]:
        with stealing.serving(self._job.comm, self._give):
            yield from self.own()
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
            _, split, left = self._queue.popleft()
            for chunk in source.read(split):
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
