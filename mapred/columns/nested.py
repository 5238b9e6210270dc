"""The layouts that wrap one other column: rows that may be null, and rows that are lists."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import (
    SPAN_BYTES,
    Bools,
    Change,
    Column,
    Indices,
    Ints,
    concat,
    offsets_of,
    spans_of,
    stands_alone,
    take_spans,
)
from mapred.kernels import aggregate, strings


class Nullable(Column):
    """Rows that may be null: row i is `values[i]` if `valid[i]`. A null's slot holds zeros, or an empty span."""

    __slots__ = ("valid", "values")

    def __init__(self, valid: Bools, values: Column) -> None:
        self.valid = valid
        self.values = values

    @staticmethod
    def of_all(values: Column) -> "Nullable":
        """Make a column of these values with no nulls."""
        return Nullable(np.ones(len(values), np.bool_), values)

    @staticmethod
    def of_present(valid: Bools, present: Column) -> "Nullable":
        """Make a column from the values of its valid rows alone."""
        rows = np.flatnonzero(valid)
        if len(rows) == len(valid):
            return Nullable(valid, present)

        def spread(array: NDArray[Any]) -> NDArray[Any]:
            result = np.zeros((len(valid), *array.shape[1:]), array.dtype)
            result[rows] = array
            return result

        return Nullable(valid, present.map_rows(spread))

    @staticmethod
    def masked(valid: Bools, values: Column) -> "Nullable":
        """Make a column from values whose null slots may hold anything."""
        if valid.all():
            return Nullable(valid, values)

        def zeroed(array: NDArray[Any]) -> NDArray[Any]:
            inner_axes = (1,) * (array.ndim - 1)
            return np.where(valid.reshape(-1, *inner_axes), array, np.zeros((), array.dtype))

        return Nullable(valid, values.map_rows(zeroed))

    def present(self) -> Column:
        """Give the values of the valid rows."""
        if self.valid.all():
            return self.values
        return self.values[np.flatnonzero(self.valid)]

    def __len__(self) -> int:
        return len(self.valid)

    def __getitem__(self, rows: Indices) -> Self:
        valid = self.valid[rows] if isinstance(rows, slice) else self.valid.take(rows)
        return type(self)(valid, self.values[rows])

    @property
    def nbytes(self) -> int:
        return len(self) + self.values.nbytes

    @property
    def width(self) -> int | None:
        width = self.values.width
        return None if width is None else 1 + width

    def row_bytes(self) -> Ints:
        return 1 + self.values.row_bytes()

    def compact(self) -> Column:
        valid = self.valid if stands_alone(self.valid) else self.valid.copy()
        return Nullable(valid, self.values.compact())

    def map_rows(self, change: Change) -> Column:
        return Nullable(change(self.valid), self.values.map_rows(change))

    def joined(self, columns: Sequence["Nullable"]) -> Column:
        valid = np.concatenate([column.valid for column in columns])
        return Nullable(valid, concat([column.values for column in columns]))

    @property
    def children(self) -> Sequence[Column]:
        return (self.values,)

    def with_children(self, children: Sequence[Column]) -> Column:
        return Nullable(self.valid, *children)


class _Items:
    """The items that several List columns share, so that their sizes are added up once."""

    def __init__(self, column: Column) -> None:
        self.column = column

    @cached_property
    def byte_offsets(self) -> Ints:
        """The bytes of all items before each one, and then of all."""
        return offsets_of(self.column.row_bytes())


class List(Column):
    """Rows that are lists: row i is `items[spans[i, 0]:spans[i, 1]]`. Picking rows copies no items."""

    __slots__ = ("_dense", "_items", "spans")

    def __init__(self, spans: Ints, items: Column | _Items, *, dense: bool = False) -> None:
        self.spans = spans
        self._items = items if isinstance(items, _Items) else _Items(items)
        self._dense = dense  # The rows lie end to end and fill `items`.

    @staticmethod
    def from_offsets(offsets: NDArray[np.integer[Any]], items: Column) -> "List":
        """Make the column whose row i is `items[offsets[i]:offsets[i + 1]]`."""
        spans = spans_of(offsets)
        fills_items = bool(offsets[0] == 0 and offsets[-1] == len(items))
        return List(spans, items, dense=fills_items)

    @property
    def items(self) -> Column:
        return self._items.column

    @property
    def lengths(self) -> Ints:
        return self.spans[:, 1] - self.spans[:, 0]

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, rows: Indices) -> Self:
        spans = take_spans(self.spans, rows)
        if self._dense and isinstance(rows, slice) and rows.step in (None, 1) and len(spans):
            start = spans[0, 0]
            stop = spans[-1, 1]
            return type(self)(spans - start, self.items[start:stop], dense=True)
        return type(self)(spans, self._items)

    @property
    def nbytes(self) -> int:
        if self._dense:
            return SPAN_BYTES * len(self) + self.items.nbytes
        width = self.items.width
        if width is not None:
            return SPAN_BYTES * len(self) + width * strings.total_length(self.spans)
        return int(self.row_bytes().sum())

    def row_bytes(self) -> Ints:
        width = self.items.width
        if width is not None:
            return SPAN_BYTES + width * self.lengths
        ends = self._items.byte_offsets.take(self.spans)
        return SPAN_BYTES + ends[:, 1] - ends[:, 0]

    def dense(self) -> "List":
        """Give the same rows, with `items` holding them end to end and nothing else."""
        if self._dense:
            return self
        lengths = self.lengths
        items = self.items[aggregate.ranges(self.spans[:, 0].copy(), lengths)]
        return List.from_offsets(offsets_of(lengths), items)

    def compact(self) -> Column:
        dense = self.dense()
        spans = dense.spans if stands_alone(dense.spans) else dense.spans.copy()
        return List(spans, dense.items.compact(), dense=True)

    def map_rows(self, change: Change) -> Column:
        return List(change(self.spans), self._items)

    def joined(self, columns: Sequence["List"]) -> Column:
        lengths = np.concatenate([column.lengths for column in columns])
        return List.from_offsets(offsets_of(lengths), concat([column.dense().items for column in columns]))

    @property
    def children(self) -> Sequence[Column]:
        return (self.items,)

    def with_children(self, children: Sequence[Column]) -> Column:
        return List(self.spans, children[0], dense=self._dense)


def nullable_of(column: Column) -> Nullable:
    """Tell the type checker that a column is Nullable."""
    assert isinstance(column, Nullable)
    return column


def list_of(column: Column) -> List:
    """Tell the type checker that a column is a List."""
    assert isinstance(column, List)
    return column
