"""How rows lie in memory. Every type is a tree of five layouts: the three here, and the two in `nested`."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from math import prod
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mapred.errors import BadValue
from mapred.kernels import strings

Indices: TypeAlias = slice | NDArray[np.integer[Any]]
Bytes: TypeAlias = NDArray[np.uint8]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
Change: TypeAlias = Callable[[NDArray[Any]], NDArray[Any]]

BATCH_BYTES = 1 << 19
"""The bytes that flow through a pipeline at once: few enough to stay in cache, and enough to hide Python's overhead."""
SPAN_BYTES = 16
"""The memory of a row's start and stop."""
_FEWEST_CONSTANT_ROWS = 64  # `with_constants` leaves a shorter column as it is.
_OBJECT_BYTES = 512  # what the Python objects of a column are taken to weigh
_SPARE_FACTOR = 1.25  # An array stands alone if it keeps at most so many times its own bytes alive,
_SPARE_BYTES = 64  # and so many more.


class Column:  # Not an ABC, whose isinstance takes several times as long.
    """Immutable rows of one type. Columns share memory freely."""

    __slots__ = ()

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, rows: Indices) -> Self: ...

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """The memory that the rows take once compact."""

    @property
    def width(self) -> int | None:
        """The bytes of a row, if all rows take the same."""
        return None

    def row_bytes(self) -> Ints:
        """Give each row's part of `nbytes`."""
        return np.full(len(self), self.width)

    @abstractmethod
    def compact(self) -> "Column":
        """Give the same rows in a column that keeps little memory alive but their own."""

    @abstractmethod
    def map_rows(self, change: Change) -> "Column":
        """Give the column in which `change` has been applied to every array that has an entry for each row."""

    @abstractmethod
    def joined(self, columns: Sequence[Any]) -> "Column":
        """Join several columns of this layout, end to end. Callers use `concat`."""

    @property
    def children(self) -> Sequence["Column"]:
        """The columns directly inside this one."""
        return ()

    def with_children(self, children: Sequence["Column"]) -> "Column":
        """Give a column like this one around other children, which have the same lengths."""
        return self

    def leaves(self) -> list["Column"]:
        """Give the columns that are left when all structs are taken apart, from left to right."""
        return [self]

    def with_leaves(self, leaves: Iterator["Column"]) -> "Column":
        """Give a column of the next `leaves`, whose structs nest like this one's."""
        return next(leaves)

    @property
    def constant(self) -> bool:
        """Whether the column is one row, repeated at no cost."""
        return False

    def with_constants(self) -> "Column":
        """Give the same rows, with each field of words that are all alike made constant.

        Counting jobs have many such fields.
        """
        return self

    def pieces(self, limit: int = BATCH_BYTES) -> Iterator[Self]:
        """Give consecutive non-empty slices of about `limit` bytes. A longer row is not cut."""
        if self.nbytes <= 2 * limit:
            whole = [self] if len(self) else []
            return iter(whole)
        width = self.width
        if width:
            step = max(1, limit // width)
            return (self[start : start + step] for start in range(0, len(self), step))
        return (self[rows] for rows in slices_by_size(self.row_bytes(), limit))


class Primitive(Column):
    """Rows of one width, as a numpy array. A stride of 0 repeats one row at no cost.

    An axis of size 0 past the first is one whose size no row has shown yet.
    """

    __slots__ = ("array",)

    def __init__(self, array: NDArray[Any]) -> None:
        self.array = array

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, rows: Indices) -> Self:
        if isinstance(rows, slice):
            return type(self)(self.array[rows])
        if self.constant:
            return self.repeated(len(rows))
        return type(self)(self.array.take(rows, axis=0))

    @property
    def constant(self) -> bool:
        return len(self) > 0 and self.array.strides[0] == 0

    @property
    def is_words(self) -> bool:
        """Whether each row is one number of 8 bytes."""
        return self.array.ndim == 1 and self.array.itemsize == 8

    def with_constants(self) -> Self:
        if len(self) < _FEWEST_CONSTANT_ROWS or not self.is_words or self.constant:
            return self
        bits = self.array.view(np.int64)
        are_alike = bits[0] == bits[-1] and bits.min() == bits.max()
        if not are_alike:
            return self
        return type(self)(self.array[:1].copy()).repeated(len(self))

    def repeated(self, count: int) -> Self:
        """Give a constant column that has the first row `count` times."""
        first = np.ascontiguousarray(self.array[:1])
        rows = np.ndarray((count, *first.shape[1:]), first.dtype, first, strides=(0, *first.strides[1:]))
        rows.flags.writeable = False  # `broadcast_to` gives the same array, but takes many times as long.
        return type(self)(rows)

    def with_row_shape(self, shape: tuple[int, ...]) -> "Primitive":
        """Give the same rows with this shape. They must have it already, unless theirs is not yet known."""
        if self.array.shape[1:] == shape or not all(shape):
            return self
        if self.array.size:
            require_shape(shape, self.array.shape[1:])
        return Primitive(np.zeros((len(self), *shape), self.array.dtype))

    @property
    def width(self) -> int:
        return int(self.array.itemsize * prod(self.array.shape[1:]))

    @property
    def nbytes(self) -> int:
        return self.array.nbytes

    @property
    def data(self) -> Bytes:
        """The rows' bytes, end to end."""
        return np.ascontiguousarray(self.array).reshape(-1).view(np.uint8)

    def compact(self) -> Self:
        if self.constant or stands_alone(self.array):
            return self
        return type(self)(self.array.copy())

    def map_rows(self, change: Change) -> Column:
        return Primitive(change(self.array))

    def joined(self, columns: Sequence["Primitive"]) -> Column:
        if self.array.ndim > 1:
            first_with_shape = next((column for column in columns if column.array.size), self)
            shape = first_with_shape.array.shape[1:]
            columns = [column.with_row_shape(shape) for column in columns]

        first_row = columns[0].array[:1].tobytes()
        if all(column.constant and column.array[:1].tobytes() == first_row for column in columns):
            return columns[0].repeated(sum(map(len, columns)))
        return Primitive(np.concatenate([column.array for column in columns]))


class Binary(Column):
    """Rows of any length: row i is `data[spans[i, 0]:spans[i, 1]]`. Picking rows copies no data."""

    __slots__ = ("_contiguous", "_spans", "data")

    def __init__(self, data: Bytes, spans: Ints, *, contiguous: bool = False) -> None:
        self.data = data
        self._spans = spans
        self._contiguous = contiguous and len(spans) > 0  # Each row starts where the one before it stops.

    @staticmethod
    def from_offsets(data: Bytes, offsets: NDArray[np.integer[Any]]) -> "Binary":
        """Make the column whose row i is `data[offsets[i]:offsets[i + 1]]`."""
        return Binary(data, spans_of(offsets), contiguous=True)

    @property
    def spans(self) -> Ints:
        return self._spans

    def __len__(self) -> int:
        return len(self._spans)

    def __getitem__(self, rows: Indices) -> Self:
        contiguous = self._contiguous and isinstance(rows, slice) and rows.step in (None, 1)
        return type(self)(self.data, take_spans(self._spans, rows), contiguous=contiguous)

    @property
    def lengths(self) -> Ints:
        return self.spans[:, 1] - self.spans[:, 0]

    @property
    def nbytes(self) -> int:
        return strings.total_length(self.spans, self._contiguous) + SPAN_BYTES * len(self)

    def row_bytes(self) -> Ints:
        return self.lengths + SPAN_BYTES

    def dense(self) -> "Binary":
        """Give the same rows, with `data` holding them end to end and nothing else."""
        return self if self._is_dense else self.joined([self])

    @property
    def _is_dense(self) -> bool:
        return self._contiguous and strings.total_length(self._spans, contiguous=True) == len(self.data)

    def compact(self) -> "Binary":
        if self._is_dense and stands_alone(self.data):
            return self
        return self.joined([self])

    def map_rows(self, change: Change) -> Column:
        return Binary(self.data, change(self.spans))

    def joined(self, columns: Sequence["Binary"]) -> "Binary":
        parts = [(column.data, column.spans, column._contiguous) for column in columns]
        data, spans = strings.gather_parts(parts)
        return Binary(data, spans, contiguous=True)


class Dictionary(Binary):
    """Binary rows that repeat, as Arrow's dictionary arrays hold them: row i is `values[indices[i]]`.

    A key table looks each value up once, for as long as it is given columns with the same `values` object.
    """

    __slots__ = ("_gathered", "indices", "values")

    def __init__(self, values: Binary, indices: NDArray[np.int32]) -> None:
        super().__init__(values.data, values.spans)
        self.values = values
        self.indices = indices
        self._gathered = False  # Until `spans` is asked for, `_spans` are those of the values, and not of the rows.

    @property
    def spans(self) -> Ints:
        if not self._gathered:
            self._spans = take_spans(self.values.spans, self.indices)
            self._gathered = True
        return self._spans

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, rows: Indices) -> Self:
        picked = Primitive(self.indices)[rows]
        indices = picked.array if picked.constant else np.ascontiguousarray(picked.array)
        return type(self)(self.values, indices)

    @property
    def nbytes(self) -> int:
        if len(self.values) == 1:
            return len(self) * self.values.nbytes
        return super().nbytes


class Struct(Column):
    """Records, as a column for each field."""

    __slots__ = ("fields",)

    def __init__(self, *fields: Column) -> None:
        self.fields = fields

    def __len__(self) -> int:
        return len(self.fields[0])

    def __getitem__(self, rows: Indices) -> Self:
        return type(self)(*(field[rows] for field in self.fields))

    @property
    def nbytes(self) -> int:
        return sum(field.nbytes for field in self.fields)

    @property
    def width(self) -> int | None:
        widths = [field.width for field in self.fields]
        if None in widths:
            return None
        return sum(filter(None, widths))

    def row_bytes(self) -> Ints:
        fixed = np.full(len(self), sum(field.width or 0 for field in self.fields))
        return sum((field.row_bytes() for field in self.fields if field.width is None), fixed)

    def compact(self) -> Column:
        return Struct(*(field.compact() for field in self.fields))

    def map_rows(self, change: Change) -> Column:
        return Struct(*(field.map_rows(change) for field in self.fields))

    def joined(self, columns: Sequence["Struct"]) -> Column:
        parts_by_field = zip(*(column.fields for column in columns), strict=True)
        return Struct(*map(concat, parts_by_field))

    @property
    def children(self) -> Sequence[Column]:
        return self.fields

    def with_children(self, children: Sequence[Column]) -> Column:
        return Struct(*children)

    def leaves(self) -> list[Column]:
        return [leaf for field in self.fields for leaf in field.leaves()]

    def with_leaves(self, leaves: Iterator[Column]) -> Column:
        return Struct(*[field.with_leaves(leaves) for field in self.fields])

    @property
    def constant(self) -> bool:
        return all(field.constant for field in self.fields)

    def with_constants(self) -> Column:
        return Struct(*(field.with_constants() for field in self.fields))


def fields_of(column: Column) -> tuple[Column, ...]:
    """Give the fields of a column that is known to be a Struct."""
    assert isinstance(column, Struct)
    return column.fields


def array_of(column: Column) -> NDArray[Any]:
    """Give the array of a column that is known to be a Primitive."""
    assert isinstance(column, Primitive)
    return column.array


def binary_of(column: Column) -> Binary:
    """Tell the type checker that a column is Binary."""
    assert isinstance(column, Binary)
    return column


def concat(columns: Sequence[Column]) -> Column:
    """Join one or more columns of one type, end to end."""
    filled = [column for column in columns if len(column)] or columns[:1]
    if len(filled) == 1:
        return filled[0]
    return filled[0].joined(filled)


def coalesced(columns: Iterable[Column], limit: int = BATCH_BYTES) -> Iterator[Column]:
    """Give the same rows, with neighbouring columns joined until they fill `limit` bytes."""
    waiting: list[Column] = []
    nbytes = 0
    for column in filter(len, columns):
        waiting.append(column)
        if 8 * len(column) >= limit:  # The number of rows often settles it, and is cheaper to find than `nbytes`.
            nbytes += limit
        else:
            nbytes += column.nbytes + _OBJECT_BYTES
        if nbytes >= limit:
            joined = concat(waiting)
            waiting = []
            nbytes = 0
            yield joined
    if waiting:
        yield concat(waiting)


def offsets_of(sizes: NDArray[np.integer[Any] | np.bool_] | Sequence[int]) -> Ints:
    """Give where each of these sizes starts when they are laid end to end, and where the last one stops."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def spans_of(offsets: NDArray[np.integer[Any]]) -> Ints:
    """Give the span from each offset to the next."""
    if offsets.dtype != np.int32:
        offsets = offsets.astype(np.int64, copy=False)
    return strings.between(offsets)


def take_spans(spans: Ints, rows: Indices) -> Ints:
    """Give the spans of these rows, as a contiguous array."""
    if isinstance(rows, slice):
        return np.ascontiguousarray(spans[rows])
    return spans.take(rows, axis=0)


def slices_by_size(sizes: Ints, limit: int) -> Iterator[slice]:
    """Cut positions into slices whose sizes add up to less than twice `limit`. A larger size stands alone."""
    # Laid end to end, the sizes are cut at each multiple of the limit.
    starts_slice = np.diff(offsets_of(sizes)[:-1] // limit, prepend=-1).astype(bool)
    starts_slice |= sizes > limit
    cuts = [*np.flatnonzero(starts_slice).tolist(), len(sizes)]
    return (slice(start, stop) for start, stop in pairwise(cuts))


def require_shape(expected: tuple[int, ...], found: tuple[int, ...]) -> None:
    """Raise BadValue unless two shapes of a dataset's arrays are the same."""
    if expected != found:
        raise BadValue(
            f"one dataset has arrays of shape {expected} and of shape {found}; "
            "Shape(None) is one width for all rows, and a bare NDArray may vary"
        )


def stands_alone(array: NDArray[Any]) -> bool:
    """Tell whether an array is contiguous, and keeps little memory alive beside its own."""
    if not array.flags.c_contiguous:
        return False
    base = array.base
    return base is None or getattr(base, "nbytes", np.inf) <= _SPARE_FACTOR * array.nbytes + _SPARE_BYTES
