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
    """Row i is `values[i]` if `valid[i]`, and otherwise null. A null's slot holds zeros, or an empty span."""

    __slots__ = ("valid", "values")

    def __init__(self, valid: Bools, values: Column) -> None:
        self.valid, self.values = valid, values

    @staticmethod
    def of_all(values: Column) -> "Nullable":
        """With no nulls."""
        return Nullable(np.ones(len(values), np.bool_), values)

    @staticmethod
    def of_present(valid: Bools, present: Column) -> "Nullable":
        """From the values of the valid rows alone."""
        rows = np.flatnonzero(valid)

        def spread(array: NDArray[Any]) -> NDArray[Any]:
            result = np.zeros((len(valid), *array.shape[1:]), array.dtype)
            result[rows] = array
            return result

        return Nullable(valid, present if len(rows) == len(valid) else present.map_rows(spread))

    @staticmethod
    def masked(valid: Bools, values: Column) -> "Nullable":
        """From values whose null slots may hold anything."""

        def zeroed(array: NDArray[Any]) -> NDArray[Any]:
            return np.where(valid.reshape(-1, *[1] * (array.ndim - 1)), array, np.zeros((), array.dtype))

        return Nullable(valid, values if valid.all() else values.map_rows(zeroed))

    def present(self) -> Column:
        """The values of the valid rows."""
        return self.values if self.valid.all() else self.values[np.flatnonzero(self.valid)]

    def __len__(self) -> int:
        return len(self.valid)

    def __getitem__(self, rows: Indices) -> Self:
        return type(self)(self.valid[rows] if isinstance(rows, slice) else self.valid.take(rows), self.values[rows])

    @property
    def nbytes(self) -> int:
        return len(self) + self.values.nbytes

    @property
    def width(self) -> int | None:
        return None if (width := self.values.width) is None else 1 + width

    def row_bytes(self) -> Ints:
        return 1 + self.values.row_bytes()

    def compact(self) -> Column:
        return Nullable(self.valid if stands_alone(self.valid) else self.valid.copy(), self.values.compact())

    def map_rows(self, change: Change) -> Column:
        return Nullable(change(self.valid), self.values.map_rows(change))

    def joined(self, columns: Sequence["Nullable"]) -> Column:
        return Nullable(np.concatenate([each.valid for each in columns]), concat([each.values for each in columns]))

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
        return offsets_of(self.column.row_bytes())


class List(Column):
    """Row i is `items[spans[i, 0]:spans[i, 1]]`. Picking rows copies no items."""

    __slots__ = ("_dense", "_items", "spans")

    def __init__(self, spans: Ints, items: Column | _Items, *, dense: bool = False) -> None:
        self.spans, self._items = spans, items if isinstance(items, _Items) else _Items(items)
        self._dense = dense  # The rows lie end to end and fill `items`.

    @staticmethod
    def from_offsets(offsets: NDArray[np.integer[Any]], items: Column) -> "List":
        return List(spans_of(offsets), items, dense=bool(offsets[0] == 0 and offsets[-1] == len(items)))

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
            return type(self)(spans - spans[0, 0], self.items[spans[0, 0] : spans[-1, 1]], dense=True)
        return type(self)(spans, self._items)

    @property
    def nbytes(self) -> int:
        if self._dense:
            return SPAN_BYTES * len(self) + self.items.nbytes
        if (width := self.items.width) is not None:
            return SPAN_BYTES * len(self) + width * strings.total_length(self.spans)
        return int(self.row_bytes().sum())

    def row_bytes(self) -> Ints:
        if (width := self.items.width) is not None:
            return SPAN_BYTES + width * self.lengths
        ends = self._items.byte_offsets.take(self.spans)
        return SPAN_BYTES + ends[:, 1] - ends[:, 0]

    def dense(self) -> "List":
        """The same rows, with `items` holding them end to end and nothing else."""
        if self._dense:
            return self
        lengths = self.lengths
        return List.from_offsets(offsets_of(lengths), self.items[aggregate.ranges(self.spans[:, 0].copy(), lengths)])

    def compact(self) -> Column:
        dense = self.dense()
        return List(dense.spans if stands_alone(dense.spans) else dense.spans.copy(), dense.items.compact(), dense=True)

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
    assert isinstance(column, Nullable)
    return column


def list_of(column: Column) -> List:
    assert isinstance(column, List)
    return column
