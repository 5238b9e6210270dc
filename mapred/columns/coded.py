"""Values tagged with their key's code: grouped, though not yet moved together."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mapred.kernels import fold
from mapred.kernels.table import Table
from mapred.schema.column import Blobs, Column, Fixed, Ints, array_of, concat, offsets_of

Codes: TypeAlias = NDArray[np.int32]


class Coded(NamedTuple):
    codes: Codes
    values: Column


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
        fold.count(counts, part.codes)
    return counts


def arranged(parts: Sequence[Coded], starts: Ints) -> Column:
    """The values of one or more parts, with those of code i together from `starts[i]`, in their present order."""
    values = concat([part.values for part in parts])
    if all(isinstance(leaf, Fixed) and leaf.constant for leaf in values.leaves()):
        return values
    codes = array_of(concat([Fixed(part.codes) for part in parts]))
    if len(codes) == len(starts) - 1 and (codes[1:] > codes[:-1]).all():  # As after combining.
        return values
    return values[fold.scatter(codes, starts.copy())]


def picked(column: Column, codes: Codes) -> Column:
    """`column[codes]`, about twice as fast for the 8-byte fields."""

    def pick(leaf: Column) -> Column:
        if isinstance(leaf, Fixed) and leaf.array.strides == (8,) and leaf.width == 8:
            return Fixed(fold.pick(leaf.array.view(np.uint64), codes).view(leaf.array.dtype))
        return leaf[codes]

    return column.with_leaves(map(pick, column.leaves()))


def by_code(codes: Codes, count: int) -> tuple[Ints, Ints]:
    """The stable order that sorts codes below `count`, and how often each occurs."""
    sizes = np.zeros(count, np.int64)
    fold.count(sizes, codes)
    return fold.scatter(codes, offsets_of(sizes)), sizes
