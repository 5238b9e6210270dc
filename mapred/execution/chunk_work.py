"""Chunks and input splits on their way through a pipeline's stages, as work that the scheduler can divide."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from mapred.columns.chunk import Chunk
from mapred.columns.column import BATCH_BYTES, Column, Ints
from mapred.columns.weights import estimated_bytes
from mapred.execution.saved_work import SplitLog
from mapred.io.source import Source
from mapred.kernels.work_range import WorkRange
from mapred.scheduling.work import Output, PackedItems, Work, WorkKind, claimed
from mapred.storage.store import Store
from mapred.udf import origins
from mapred.udf.task import Sharing, TaskContext


class ChunkMapping(NamedTuple):
    """The stages that the chunks of some work have yet to pass, and the context in which they run."""

    task: TaskContext
    through: Callable[[Iterator[Chunk], Sharing], Iterator[Column]]
    """Gives the results of the stages that are yet to come."""


class SplitReading(NamedTuple):
    """How the splits of one input are read in one pass."""

    mapping: ChunkMapping
    source: Source
    log: SplitLog | None


class InputSplits(Work):
    """Work whose items are the splits of a source."""

    def __init__(
        self, reading: SplitReading, kind: WorkKind, splits: Sequence[tuple[int, int]], sharing: Sharing
    ) -> None:
        """`splits` has the number and the size of each."""
        self._reading = reading
        self.kind = kind
        self._splits = splits
        self._sharing = sharing

    @staticmethod
    def unpacked(reading: SplitReading, kind: WorkKind, packed: PackedItems) -> "InputSplits":
        splits, sharing = packed.label
        return InputSplits(reading, kind, splits, Sharing(*sharing))

    def __len__(self) -> int:
        return len(self._splits)

    def packed(self, items: slice) -> PackedItems:
        return PackedItems((self._splits[items], self._sharing))

    def nbytes(self, items: slice) -> int:
        return 0

    @cached_property
    def sizes(self) -> Ints:
        return _at_least_mean([size for _, size in self._splits])

    def run(self, unstarted: WorkRange) -> Iterator[Output]:
        mapping, source, log = self._reading
        for item in claimed(unstarted, mapping.task.poll):
            split, size = self._splits[item]
            columns = partial(mapping.through, read_split(mapping.task, source, split, size))
            if log:
                for _, column, note in log.outputs(split, size, self._sharing, columns):
                    yield Output(item, column, note)
            else:
                yield from (Output(item, column) for column in columns(self._sharing))


def read_split(task: TaskContext, source: Source, split: int, size: int) -> Iterator[Chunk]:
    """Read a split's chunks, and advance the progress by the split's `size` as they come."""
    for chunk in source.read(split):
        weight = min(size, BATCH_BYTES // 2)  # About the bytes of a file that make one chunk.
        size -= weight
        task.progress.advance(weight, len(chunk.column))
        yield chunk
    task.progress.advance(size, 0)


class _ChunkWork(Work):
    """Work whose items are chunks. On another rank, it becomes `Chunks`."""

    def __init__(self, mapping: ChunkMapping, kind: WorkKind, sharing: Sharing) -> None:
        self._mapping = mapping
        self.kind = kind
        self._sharing = sharing

    def packed(self, items: slice) -> PackedItems:
        chunks = list(map(self._chunk, range(items.start, items.stop)))
        label = origins.form_of(chunks[0].origin), self._sharing
        return PackedItems(label, [chunk.column for chunk in chunks])

    def run(self, unstarted: WorkRange) -> Iterator[Output]:
        for item in claimed(unstarted, self._mapping.task.poll):
            for column in self._mapping.through(self._started(item), self._sharing):
                yield Output(item, column)

    @abstractmethod
    def _chunk(self, item: int) -> Chunk: ...

    def _started(self, item: int) -> Iterator[Chunk]:
        """Give the chunks to run for an item that starts on this rank: one, or none."""
        yield self._chunk(item)


class Chunks(_ChunkWork):
    """Work whose items are chunks in memory. If there are several, none has an origin."""

    def __init__(self, mapping: ChunkMapping, kind: WorkKind, chunks: Sequence[Chunk], sharing: Sharing) -> None:
        super().__init__(mapping, kind, sharing)
        self._chunks = chunks

    @staticmethod
    def unpacked(mapping: ChunkMapping, kind: WorkKind, packed: PackedItems) -> "Chunks":
        form, sharing = packed.label
        chunks = [Chunk(column, origins.stand_in(form, 0)) for column in packed.columns]
        return Chunks(mapping, kind, chunks, Sharing(*sharing))

    def __len__(self) -> int:
        return len(self._chunks)

    def nbytes(self, items: slice) -> int:
        return sum(estimated_bytes(chunk.column) for chunk in self._chunks[items])

    @cached_property
    def sizes(self) -> Ints:
        return _at_least_mean([len(chunk.column) for chunk in self._chunks])

    def located(self, text: str) -> str:
        return origins.filled_in(text, self._chunks[0].origin)

    def _chunk(self, item: int) -> Chunk:
        return self._chunks[item]


class StoredChunks(_ChunkWork):
    """Work whose items are the columns of a Store. Each is loaded only when it runs or moves."""

    def __init__(self, mapping: ChunkMapping, kind: WorkKind, store: Store, sharing: Sharing) -> None:
        super().__init__(mapping, kind, sharing)
        self._store = store
        self._rows, self._nbytes = store.sizes()

    def __len__(self) -> int:
        return len(self._store)

    def nbytes(self, items: slice) -> int:
        return int(self._nbytes[items].sum())

    @cached_property
    def sizes(self) -> Ints:
        return _at_least_mean(self._rows.tolist())

    def _chunk(self, item: int) -> Chunk:
        return Chunk(self._store[item])

    def _started(self, item: int) -> Iterator[Chunk]:
        self._mapping.task.progress.advance(int(self._nbytes[item]), int(self._rows[item]))
        if self._rows[item]:
            yield self._chunk(item)


def _at_least_mean(sizes: list[int]) -> Ints:
    """Raise the sizes that are under the mean to the mean.

    A small item's time is mostly fixed costs, from which that of a large one must not be extrapolated.
    """
    mean = sum(sizes) // max(1, len(sizes))
    return np.maximum(np.array(sizes, np.int64), mean)
