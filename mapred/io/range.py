"""The source behind `Context.range`."""

from collections.abc import Iterator

import numpy as np

from mapred.columns.chunk import Chunk
from mapred.columns.column import BATCH_BYTES, Primitive
from mapred.comm.communicator import Communicator
from mapred.io.source import SPLITS_PER_RANK, Source

_SPLIT_NUMBERS = 1 << 22  # A checkpoint saves quick work only by whole splits.
_MOST_SPLITS_PER_RANK = 1 << 14
_NUMBER_BYTES = 8
_CHUNK_NUMBERS = BATCH_BYTES // 16
# The sizes that a range reports are capped, however long it is.
_LARGEST_TOTAL_SIZE = 1 << 56
_LARGEST_SPLIT_SIZE = 1 << 40


class RangeSource(Source):
    """The integers from 0 up to a stop."""

    def __init__(self, stop: int) -> None:
        self._stop = max(0, stop)
        self._splits = 0

    def share_bytes(self, comm: Communicator) -> int:
        return min(_NUMBER_BYTES * self._stop, _LARGEST_TOTAL_SIZE) // comm.size

    def prepare(self, comm: Communicator, splits: int | None = None) -> int:
        if self._splits:
            return self._splits
        comm.agree(f"range({self._stop})")
        wanted_per_rank = self._stop // (comm.size * _SPLIT_NUMBERS)
        per_rank = min(max(SPLITS_PER_RANK, wanted_per_rank), _MOST_SPLITS_PER_RANK)
        self._splits = splits or per_rank * comm.size
        return self._splits

    def _numbers(self, split: int) -> tuple[int, int]:
        """Give the start and the stop of a split's numbers."""
        start = self._stop * split // self._splits
        stop = self._stop * (split + 1) // self._splits
        return start, stop

    def size(self, split: int) -> int:
        start, stop = self._numbers(split)
        return min(_NUMBER_BYTES * (stop - start), _LARGEST_SPLIT_SIZE)

    def read(self, split: int) -> Iterator[Chunk]:
        first, stop = self._numbers(split)
        for start in range(first, stop, _CHUNK_NUMBERS):
            yield Chunk(Primitive(np.arange(start, min(start + _CHUNK_NUMBERS, stop))))
