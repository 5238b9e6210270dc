"""Columns that wait in memory. Their text is held with offsets, as spans would often outweigh the text itself."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import SPAN_BYTES, Binary, Bytes, Column, Ints, Primitive, array_of, concat, offsets_of
from mapred.columns.group_ids import GroupIds, take
from mapred.kernels import strings

_OFFSET_BYTES = 4


class PackedColumn:
    """A column that waits in memory, with offsets in place of the spans of its Binary leaves."""

    __slots__ = ("_leaves", "_like", "_texts", "nbytes", "rows")

    def __init__(self, like: Column, leaves: list[Column], texts: dict[int, Bytes], rows: int, nbytes: int) -> None:
        """`leaves` nest as those of `like` do. A Binary one is given as its offsets, with its data in `texts`."""
        self._like = like.with_leaves(iter(leaves))
        self._leaves = leaves
        self._texts = texts
        self.rows = rows
        self.nbytes = nbytes
        """The memory that the column takes, if no leaf is constant."""

    @staticmethod
    def of(column: Column) -> PackedColumn:
        """Pack a column."""
        column = column.compact()
        leaves = column.leaves()
        texts = {}
        for i, leaf in enumerate(leaves):
            if isinstance(leaf, Binary):
                offsets = _offsets(len(leaf), len(leaf.data))
                offsets[1:] = leaf.spans[:, 1]
                leaves[i] = Primitive(offsets)
                texts[i] = leaf.data
        nbytes = column.nbytes - saved_by_packing(column)
        return PackedColumn(column, leaves, texts, rows=len(column), nbytes=nbytes)

    @staticmethod
    def joined(parts: Sequence[PackedColumn]) -> PackedColumn:
        """Join one or more packed columns of one type, end to end."""
        first = parts[0]
        row_offsets = offsets_of([part.rows for part in parts])
        texts = {i: np.concatenate([part._texts[i] for part in parts]) for i in first._texts}

        leaves = []
        for i, pieces in enumerate(zip(*(part._leaves for part in parts), strict=True)):
            if i in texts:
                leaves.append(_joined_offsets(pieces, row_offsets, len(texts[i])))
            else:
                leaves.append(concat(pieces))

        nbytes = sum(part.nbytes for part in parts)
        return PackedColumn(first._like, leaves, texts, rows=int(row_offsets[-1]), nbytes=nbytes)

    def load(self) -> Column:
        """Give the column that was packed."""
        return self._like.with_leaves(self._loaded_leaves())

    def load_first_field(self) -> Column:
        """Give the first field of the struct that was packed, and unpack no other."""
        return self._like.children[0].with_leaves(self._loaded_leaves())

    def _loaded_leaves(self) -> Iterator[Column]:
        for i, leaf in enumerate(self._leaves):
            if i in self._texts:
                yield Binary.from_offsets(self._texts[i], array_of(leaf))
            else:
                yield leaf

    def take(self, rows: GroupIds) -> Column:
        """Give some rows of the column that was packed, and unpack no others."""
        return self._like.with_leaves(self._taken_leaves(rows))

    def _taken_leaves(self, rows: GroupIds) -> Iterator[Column]:
        for i, leaf in enumerate(self._leaves):
            if i in self._texts:
                yield Binary(self._texts[i], strings.spans_at(array_of(leaf), rows))
            else:
                yield take(leaf, rows)


def saved_by_packing(column: Column) -> int:
    """Give how much less than its `nbytes` a column takes once it is packed."""
    binary_leaves = sum(isinstance(leaf, Binary) for leaf in column.leaves())
    return (SPAN_BYTES - _OFFSET_BYTES) * len(column) * binary_leaves


def _joined_offsets(pieces: Sequence[Column], row_offsets: Ints, nbytes: int) -> Column:
    """Give the offsets of a text of `nbytes` that is joined from several. `pieces` are the offsets of each."""
    offsets = _offsets(int(row_offsets[-1]), nbytes)
    for start, piece in zip(row_offsets, pieces, strict=False):
        # The entry at `start` is where the pieces before this one end.
        offsets[start : start + len(piece)] = array_of(piece).astype(offsets.dtype) + offsets[start]
    return Primitive(offsets)


def _offsets(rows: int, nbytes: int) -> NDArray[Any]:
    """Give zeroed offsets for so many rows, of 32 bits if those can count to `nbytes`."""
    dtype = np.int32 if nbytes < 2**31 else np.int64
    return np.zeros(rows + 1, dtype)
