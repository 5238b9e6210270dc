"""The keys of one side of a join as a few bits each, which drop most pairs of the other side that cannot match."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import BATCH_BYTES, Column, Ints, Primitive, array_of, coalesced, fields_of
from mapred.columns.keys import Hashes, encode_keys, hashes_of
from mapred.execution.shuffle import Shuffle
from mapred.kernels import join as kernels
from mapred.types.scalars import INT
from mapred.types.temporal import DATE

_KEYS_PER_WORD = 4  # in a Bloom filter. About one other key in 200 then passes.
_LARGEST_BYTES = 8 << 20  # Every rank holds the whole filter, and all share it in one allreduce.
_BITMAP_BITS_PER_KEY = 1024  # A sparser bitmap would take longer to share than it saves.
_MOST_PASSING = 0.75  # If more of a column passes, copying the rest would cost more than it saves.
_LONGEST_PAUSE = 16  # columns
_ODD_FACTOR = np.uint64(0x9E3779B97F4A7C15)


class KeyFilter(NamedTuple):
    """A bitmap with a bit for each integer in the keys' range or, if that would be too large, a Bloom filter."""

    shuffle: Shuffle
    words: NDArray[np.uint64]
    least: int | None
    """The key of a bitmap's first bit, or None for a Bloom filter."""
    key_range: tuple[Any, Any] | None
    """The least and the greatest key, if they are ints or dates."""

    @staticmethod
    def of(shuffle: Shuffle, keys: Callable[[], Iterable[Column]], count: int) -> "KeyFilter | None":
        """Collective: build the filter for the `count` keys of all ranks, or give None if those are too many."""
        most_words = min(_LARGEST_BYTES, shuffle.job.memory.lookup_keys) // 8
        key_range = None
        first_bit = None
        word_count = count // _KEYS_PER_WORD + 1
        datatype = shuffle.keys.datatype
        if count and datatype in (INT, DATE):
            least, greatest = _ends(shuffle, keys())
            key_range = datatype.restore(least), datatype.restore(greatest)
            bitmap_words = (greatest - least) // 64 + 1
            if bitmap_words <= min(most_words, _BITMAP_BITS_PER_KEY * count // 64):
                first_bit = least
                word_count = bitmap_words
        if word_count > most_words:
            return None

        words = np.zeros(word_count, np.uint64)
        for column in keys():
            if first_bit is None:
                kernels.bloom_add(words, _hashes(shuffle, column))
            else:
                kernels.bitmap_add(words, first_bit, _integers(column))
        return KeyFilter(shuffle, shuffle.job.comm.allreduce(words, "BOR"), least=first_bit, key_range=key_range)

    @property
    def is_exact(self) -> bool:
        """Whether only the keys that were added pass it."""
        return self.least is not None

    def rows_in(self, pairs: Column, *, are_found: bool = True) -> Ints:
        """Find the pairs whose keys may have been added. Without `are_found`, an exact filter finds all other pairs."""
        keys = fields_of(pairs)[0]
        if self.least is None:
            return kernels.bloom_find(self.words, _hashes(self.shuffle, keys))
        return kernels.bitmap_find(self.words, self.least, _integers(keys), are_found)

    def passing(self, columns: Iterable[Column]) -> Iterator[Column]:
        """Give the pairs that may match, in order."""
        return coalesced(self._filtered(columns), BATCH_BYTES)

    def _filtered(self, columns: Iterable[Column]) -> Iterator[Column]:
        """Drop the pairs that cannot match. While those are few, ever more columns pass without a test."""
        pause = 0  # the columns to pass untested, if the next test drops few pairs
        untested = 0  # the columns that are left of the current pause
        for pairs in columns:
            if untested:
                untested -= 1
                yield pairs
                continue
            rows = self.rows_in(pairs)
            if len(rows) > _MOST_PASSING * len(pairs):
                untested = pause
                pause = min(2 * pause + 1, _LONGEST_PAUSE)
                yield pairs
            else:
                pause = 0
                self.shuffle.step.mine["mapped"] += len(pairs) - len(rows)
                yield pairs[rows]


def _integers(keys: Column) -> Ints:
    return array_of(keys).view(np.int64)


def _ends(shuffle: Shuffle, keys: Iterable[Column]) -> tuple[int, int]:
    """Collective: find the least and the greatest key of all ranks."""
    ends = np.full(2, INT.least)
    for integers in map(_integers, keys):
        ends = np.maximum(ends, [~integers.min(), integers.max()])  # Unlike -x, ~x cannot overflow.
    inverted_least, greatest = shuffle.job.comm.allreduce(ends, "MAX").tolist()
    return ~inverted_least, greatest


def _hashes(shuffle: Shuffle, keys: Column) -> Hashes:
    """Hash keys for a Bloom filter. A key of several numbers is hashed as their weighted sum, with no encoding."""
    leaves = keys.leaves()
    if not all(map(_is_real_word, leaves)):
        return hashes_of(shuffle.keys.encode(keys))
    words = array_of(encode_keys(leaves[0]))
    for leaf in leaves[1:]:
        words = words * _ODD_FACTOR + array_of(encode_keys(leaf))
    return hashes_of(Primitive(words))


def _is_real_word(leaf: Column) -> bool:
    """Tell whether each row of a leaf is one word, and not a complex number."""
    return isinstance(leaf, Primitive) and leaf.is_words and leaf.array.dtype.kind != "c"
