"""The source behind `Context.range`."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from mapred.columns.chunk import Chunk
from mapred.columns.column import BATCH_BYTES, Primitive
from mapred.comm.communicator import Communicator
from mapred.io.source import SPLITS_PER_RANK, Source


class RangeSource(Source):
    """The integers from 0 up to a stop."""

    def __init__(self, stop: int) -> None:
        self._stop = max(0, stop)

    def prepare(self, comm: Communicator) -> Sequence[int]:
        comm.agree(f"range({self._stop})")
        count = max(1, min(self._stop, SPLITS_PER_RANK * comm.size))
        self._cuts = [self._stop * i // count for i in range(count + 1)]
        return [min(8 * (stop - start), 1 << 40) for start, stop in pairwise(self._cuts)]

    def read(self, split: int) -> Iterator[Chunk]:
        step, stop = BATCH_BYTES // 16, self._cuts[split + 1]
        for start in range(self._cuts[split], stop, step):
            yield Chunk(Primitive(np.arange(start, min(start + step, stop))))
