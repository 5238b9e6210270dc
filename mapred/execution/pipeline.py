"""Lazy data: where records come from, and the mappers they pass through. Running it needs no messages."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from mapred.batch.batch import Batch
from mapred.columns.column import BATCH_BYTES, Column, Fixed, Ints, offsets_of
from mapred.comm.communicator import Team
from mapred.errors import UsageError
from mapred.execution.job import Job
from mapred.io.source import Source
from mapred.shuffle import stealing
from mapred.storage.store import Store
from mapred.types.datatype import Codec
from mapred.types.scalars import INT

Batches: TypeAlias = Iterator[Batch[Any]]
Stage: TypeAlias = Callable[[Batches, Job], Batches]


@dataclass
class Held:
    """Records that only this rank has. `columns` can be iterated any number of times."""

    codec: Codec
    columns: Iterable[Column]
    nbytes: int


@dataclass
class Shared:
    """Records that any rank can read."""

    source: Source
    on_bad_record: str = ""
    """What is done with a bad record, as a verb, unless it is an error."""
    sizes: Ints | None = None


@dataclass(frozen=True)
class Lane:
    start: Held | Shared
    stages: tuple[Stage, ...] = ()

    def through_stages(self, batches: Batches, job: Job) -> Batches:
        for stage in self.stages:
            batches = stage(batches, job)
        return batches


@dataclass(frozen=True)
class Flow:
    codec: Codec
    lanes: tuple[Lane, ...]
    source: str = "the dataset holds"
    """How a message introduces the type, as in "words yields"."""

    @staticmethod
    def of(codec: Codec, store: Store, source: str = "the dataset holds") -> Flow:
        return Flow(codec, (Lane(Held(codec, store, store.nbytes)),), source)

    def then(self, stage: Stage, codec: Codec, source: str) -> Flow:
        return Flow(codec, tuple(replace(lane, stages=(*lane.stages, stage)) for lane in self.lanes), source)

    def beside(self, other: Flow) -> Flow:
        """The records of both, as this flow's type."""
        if not self.codec.fits(other.codec):
            raise UsageError(f"a union needs records of one type, not {self.codec.name} and {other.codec.name}")

        def adopted(batches: Batches, job: Job) -> Batches:
            return (Batch(self.codec, self.codec.adopt(b._codec, b._column), b._origin) for b in batches)

        lanes = other.lanes if other.codec == self.codec else other.then(adopted, self.codec, "").lanes
        return Flow(self.codec, (*self.lanes, *lanes), self.source)

    @property
    def store(self) -> Store | None:
        """The records, if they are simply stored."""
        start = self.lanes[0].start if len(self.lanes) == 1 and not self.lanes[0].stages else None
        return start.columns if isinstance(start, Held) and isinstance(start.columns, Store) else None

    def cached(self, job: Job) -> Flow:
        """Collective."""
        return self if self.store is not None else Flow.of(self.codec, self.stored(job, "cache"), self.source)

    def stored(self, job: Job, task: str) -> Store:
        """Collective: this rank's records, at no cost if they are already stored."""
        columns = self.columns(job, task)
        return Store(job.memory, columns) if self.store is None else self.store

    def columns(self, job: Job, task: str, balancer: str | None = None) -> Iterator[Column]:
        """Collective: this rank's records. Under the steal balancer, all ranks must read them to the end."""
        for lane in self.lanes:
            if job.saving and isinstance(lane.start, Held):
                job.saving.note_read(lane.start.columns)
        shared = [lane.start for lane in self.lanes if isinstance(lane.start, Shared)]
        for start in shared:
            if start.sizes is None:
                start.sizes = np.array(start.source.prepare(job.team), np.int64)
            if start.on_bad_record:
                job.unreported[start.source] = start.on_bad_record
        batches = _Run(self.lanes, job, task).batches(
            steal=bool(shared) and (balancer or job.settings.balancer) == "steal"
        )
        return (batch._column for batch in batches)


class _Run:
    """One pass over a flow on one rank."""

    def __init__(self, lanes: Sequence[Lane], job: Job, task: str) -> None:
        self._lanes, self._job = lanes, job
        self._queue: deque[tuple[int, int, int]] = deque()
        """The lane, number and size of each split that is yet to start."""
        for index, lane in enumerate(lanes):
            if isinstance(lane.start, Shared) and (sizes := lane.start.sizes) is not None:
                self._queue += [(index, split, int(sizes[split])) for split in self._my_splits(sizes)]
        held = sum(lane.start.nbytes for lane in lanes if isinstance(lane.start, Held))
        job.progress.begin(task, held + sum(size for _, _, size in self._queue), "records")

    def _my_splits(self, sizes: Ints) -> list[int]:
        """Consecutive splits: those whose midpoints fall in this rank's share."""
        team, ends = self._job.team, offsets_of(np.maximum(sizes, 1))
        owners = (ends[:-1] + ends[1:]) / 2 * team.size // max(1, ends[-1])
        return np.flatnonzero(owners == team.rank).tolist()

    def batches(self, steal: bool) -> Batches:
        if not steal:
            yield from self._own()
            return
        with stealing.sharing(self._job.team, self._give):
            yield from self._own()
            for loot in stealing.steal(self._job.team):
                self._queue += zip(*loot.view(np.int64).reshape(-1, 3).T.tolist(), strict=True)
                self._job.progress.task.total += sum(size for _, _, size in self._queue)
                while self._queue:
                    yield from self._lane(self._queue[0][0])

    def _give(self) -> bytes:
        taken = [self._queue.pop() for _ in range((len(self._queue) + 1) // 2)]
        return np.array(taken[::-1], np.int64).tobytes()

    def _own(self) -> Batches:
        for index in range(len(self._lanes)):
            yield from self._lane(index)

    def _lane(self, index: int) -> Batches:
        lane, job = self._lanes[index], self._job
        batches = self._held(lane.start) if isinstance(lane.start, Held) else self._splits(lane.start.source, index)
        if job.settings.sample is not None and isinstance(lane.start, Shared):
            batches = _first(job.settings.sample, batches)
        for batch in lane.through_stages(batches, job):
            job.team.tick()
            yield batch
        job.progress.piece(0, 0)

    def _held(self, held: Held) -> Batches:
        for column in filter(len, held.columns):
            self._job.progress.piece(column.nbytes, len(column))
            yield Batch(held.codec, column)

    def _splits(self, source: Source, lane: int) -> Batches:
        progress = self._job.progress
        while self._queue and self._queue[0][0] == lane:
            _, split, left = self._queue.popleft()
            for batch in filter(len, source.read(split)):
                weight = min(left, BATCH_BYTES // 2)
                left -= weight
                progress.piece(weight, len(batch))
                yield batch
            progress.piece(left, 0)


def _first(count: int, batches: Batches) -> Batches:
    for batch in batches:
        yield Batch(batch._codec, batch._column[:count], batch._origin)
        if (count := count - len(batch)) <= 0:
            return


class Numbers(Source):
    """The integers from 0 up to a stop."""

    _SPLITS_PER_RANK = 16

    def __init__(self, stop: int) -> None:
        self._stop = max(0, stop)

    def prepare(self, team: Team) -> Sequence[int]:
        team.agree(f"range({self._stop})")
        count = max(1, min(self._stop, self._SPLITS_PER_RANK * team.size))
        self._cuts = [self._stop * i // count for i in range(count + 1)]
        return [min(8 * (stop - start), 1 << 40) for start, stop in pairwise(self._cuts)]

    def read(self, split: int) -> Batches:
        step, stop = BATCH_BYTES // 16, self._cuts[split + 1]
        for start in range(self._cuts[split], stop, step):
            yield Batch(INT, Fixed(np.arange(start, min(start + step, stop))))
