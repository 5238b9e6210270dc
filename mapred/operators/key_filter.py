"""A Bloom filter of the keys of one side of a join, which drops most pairs of the other side that cannot match."""

from collections.abc import Iterable, Iterator

import numpy as np

from mapred.columns.column import BATCH_BYTES, Column, coalesced, fields_of
from mapred.columns.keys import hashes_of
from mapred.execution.shuffle import Shuffle
from mapred.kernels import aggregate

_KEYS_PER_WORD = 4  # About one other key in 200 then passes.
_LARGEST_BYTES = 8 << 20  # Every rank holds the whole filter, and all share it in one allreduce.
_MOST_PASSING = 0.75  # If more of a column passes, copying the rest would cost more than it saves.
_LONGEST_PAUSE = 16  # columns


class KeyFilter:
    def __init__(self, shuffle: Shuffle, keys: Iterable[Column], count: int) -> None:
        """Collective. `keys` are this rank's, and `count` is how many all ranks have."""
        self._shuffle = shuffle
        words = np.zeros(count // _KEYS_PER_WORD + 1, np.uint64)
        for column in keys:
            aggregate.bloom_add(words, hashes_of(shuffle.keys.encode(column)))
        self._words = shuffle.job.comm.allreduce(words, "BOR")

    @staticmethod
    def fits(shuffle: Shuffle, count: int) -> bool:
        return 8 * count // _KEYS_PER_WORD <= min(_LARGEST_BYTES, shuffle.job.memory.lookup_keys)

    def passing(self, columns: Iterable[Column]) -> Iterator[Column]:
        """Give the pairs that may match, in order."""
        return coalesced(self._filtered(columns), BATCH_BYTES // 2)

    def _filtered(self, columns: Iterable[Column]) -> Iterator[Column]:
        """While few pairs are dropped, ever fewer columns are looked at."""
        pause = 0
        untested = 0
        for pairs in columns:
            if untested:
                untested -= 1
                yield pairs
                continue
            hashes = hashes_of(self._shuffle.keys.encode(fields_of(pairs)[0]))
            rows = np.flatnonzero(aggregate.bloom_find(self._words, hashes))
            if len(rows) > _MOST_PASSING * len(pairs):
                untested = pause
                pause = min(2 * pause + 1, _LONGEST_PAUSE)
                yield pairs
            else:
                pause = 0
                self._shuffle.step.mine["mapped"] += len(pairs) - len(rows)
                yield pairs[rows]
