"""Lazy datasets: where records come from, and the stages that they pass through on the same rank."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from typing import TypeAlias

import numpy as np

from mapred.columns.chunk import Chunk
from mapred.columns.column import BATCH_BYTES, Column, coalesced
from mapred.errors import UsageError
from mapred.execution.job import Job
from mapred.io.source import Source
from mapred.shuffle import stealing
from mapred.shuffle.exchange import Outgoing, exchange_in_order
from mapred.storage.store import Store
from mapred.types.datatype import DataType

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
            raise UsageError(
                f"a union needs records of one type, not {wanted.name} and {given.name}; convert one with map(f, T)"
            )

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

    def columns(self, job: Job, task: str, *, to_the_end: bool = True) -> Iterator[Column]:
        """Collective: this rank's records, in order. With `to_the_end`, all ranks must read them all."""
        scan = self._scan(job, task)
        helped = to_the_end and self._can_steal(job, job.settings.balancer)
        return scan.own_with_help(self.datatype.empty()) if helped else scan.own()

    def in_any_order(self, job: Job, task: str, balancer: str | None = None) -> Iterator[Column]:
        """Collective: each record on some rank, which under the steal balancer is whichever had time to map it.

        All ranks must read them to the end.
        """
        scan = self._scan(job, task)
        return scan.own_and_stolen() if self._can_steal(job, balancer or job.settings.balancer) else scan.own()

    def _can_steal(self, job: Job, balancer: str) -> bool:
        if balancer != "steal" or job.comm.size == 1 or job.settings.most_records is not None:
            return False
        return any(isinstance(branch.input, SplitInput) for branch in self.branches)

    def _scan(self, job: Job, task: str) -> _Scan:
        for each in (branch.input for branch in self.branches):
            if isinstance(each, LocalInput):
                job.checkpointer.note_read(each.columns)
                continue
            each.per_rank = each.per_rank or each.source.prepare(job.comm)
            if each.on_bad_record:
                job.unreported[each.source] = each.on_bad_record
        job.before_work()
        return _Scan(self.branches, job, task)


class _Scan:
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
