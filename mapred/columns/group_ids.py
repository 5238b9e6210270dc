"""Values tagged with their key's code: grouped, though not yet moved together."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Blobs, Column, Fixed, Ints, array_of, concat, offsets_of
from mapred.kernels import aggregate as fold
from mapred.kernels.hash_table import Table

Codes: TypeAlias = NDArray[np.int32]


class Coded(NamedTuple):
    tags: Codes
    values: Column
    repeats: Ints | None = None
    """How many values in a row each tag stands for, if not one."""

    @property
    def codes(self) -> Codes:
        """One for each value."""
        return self.tags if self.repeats is None else np.repeat(self.tags, self.repeats)

    @property
    def nbytes(self) -> int:
        return self.tags.nbytes + self.values.nbytes + (0 if self.repeats is None else self.repeats.nbytes)

    def count_into(self, counts: Ints) -> None:
        if self.repeats is None:
            fold.count(counts, self.tags)
        else:
            fold.add(counts[:, None], self.tags, self.repeats[:, None])

    @staticmethod
    def of_runs(codes: Codes, sizes: Ints, values: Column) -> "Coded":
        """In whichever form is smaller."""
        if len(values) > 3 * len(codes):
            return Coded(codes, values, sizes)
        return Coded(codes if len(values) == len(codes) else np.repeat(codes, sizes), values)


class KeyTable:
    """Numbers distinct flat keys from 0, in order of first appearance."""

    def __init__(self, like: Column) -> None:
        self._words = isinstance(like, Fixed)
        self._table = Table(self._words)

    def __len__(self) -> int:
        return len(self._table)

    @property
    def nbytes(self) -> int:
        return self._table.nbytes

    def codes(self, keys: Column, *, adding: bool = True) -> Codes:
        """Each key's code. If not `adding`, an unknown key gets -1."""
        (leaf,) = keys.leaves()
        return self._table.codes(leaf.data, leaf.spans if isinstance(leaf, Blobs) else None, adding)

    @property
    def keys(self) -> Column:
        data, offsets = self._table.keys()
        return Fixed(data.view(np.uint64)) if self._words else Blobs.from_offsets(data, offsets)


def count_codes(parts: Sequence[Coded], keys: int) -> Ints:
    counts = np.zeros(keys, np.int64)
    for part in parts:
        part.count_into(counts)
    return counts


def arranged(parts: Sequence[Coded], starts: Ints) -> Column:
    """The values of one or more parts, with those of code i together from `starts[i]`, in their present order."""
    parts = [part for part in parts if len(part.values)] or parts[:1]
    first, count = parts[0].values, int(starts[-1])
    if len(parts) == 1 and len(parts[0].tags) == len(starts) - 1 and (np.diff(parts[0].tags) > 0).all():
        return first  # As after combining.
    if all(part.values.constant for part in parts) and (joined := concat([part.values for part in parts])).constant:
        return joined
    if not all(map(_is_words, first.leaves())):
        codes = array_of(concat([Fixed(part.codes) for part in parts]))
        return concat([part.values for part in parts])[fold.scatter(codes, starts.copy())]
    leaves = [Fixed(np.empty(count, array_of(leaf).dtype)) for leaf in first.leaves()]
    for position, leaf in enumerate(leaves):
        cursors = starts.copy()
        for part in parts:
            fold.deal(leaf.array.view(np.uint64), part.codes, _words(part.values.leaves()[position]), cursors)
    return first.with_leaves(iter(leaves))


def picked(column: Column, codes: Codes) -> Column:
    """`column[codes]`, about twice as fast for the 8-byte fields."""

    def pick(leaf: Column) -> Column:
        if _is_words(leaf) and array_of(leaf).flags.c_contiguous:
            return Fixed(fold.pick(_words(leaf), codes).view(array_of(leaf).dtype))
        return leaf[codes]

    return column.with_leaves(map(pick, column.leaves()))


def _is_words(leaf: Column) -> bool:
    return isinstance(leaf, Fixed) and leaf.is_words


def _words(leaf: Column) -> NDArray[np.uint64]:
    return array_of(leaf).view(np.uint64)


def by_code(codes: Codes, count: int) -> tuple[Ints, Ints]:
    """The stable order that sorts codes below `count`, and how often each occurs."""
    sizes = np.zeros(count, np.int64)
    fold.count(sizes, codes)
    return fold.scatter(codes, offsets_of(sizes)), sizes
