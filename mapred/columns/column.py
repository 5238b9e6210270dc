"""How rows lie in memory. Every type is one of three layouts, and the engine knows only these."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from math import prod
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mapred.errors import BadValue
from mapred.kernels import strings as kernel

Indices: TypeAlias = slice | NDArray[np.integer[Any]]
Bytes: TypeAlias = NDArray[np.uint8]
Ints: TypeAlias = NDArray[np.int64]

BATCH_BYTES = 1 << 19
"""What flows through a pipeline at once: small enough to stay in cache, large enough to hide Python."""


class Column(ABC):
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

    @abstractmethod
    def compact(self) -> Self:
        """The same rows, holding on to little memory but their own."""

    @abstractmethod
    def _joined(self, columns: Sequence[Any]) -> Self: ...

    def leaves(self) -> "list[Primitive | Binary]":
        """The columns at the bottom of any nesting, from left to right."""
        assert isinstance(self, Primitive | Binary)
        return [self]

    def with_leaves(self, leaves: "Iterator[Column]") -> "Column":
        """A column nested like this one."""
        return next(leaves)

    @property
    def constant(self) -> bool:
        """Whether it is one row, repeated at no cost."""
        return all(isinstance(leaf, Primitive) and len(leaf) and not leaf.array.strides[0] for leaf in self.leaves())

    def with_constants(self) -> "Column":
        """The same rows, with each field of words that are all alike made constant. Counting jobs are full of those."""
        return self.with_leaves(
            leaf._with_constants() if isinstance(leaf, Primitive) else leaf for leaf in self.leaves()
        )

    def row_bytes(self) -> Ints:
        """Each row's part of `nbytes`."""
        leaves = self.leaves()
        fixed = sum(leaf.width if isinstance(leaf, Primitive) else Binary.OVERHEAD for leaf in leaves)
        return sum((leaf.lengths for leaf in leaves if isinstance(leaf, Binary)), np.full(len(self), fixed))

    def pieces(self, limit: int = BATCH_BYTES) -> Iterator[Self]:
        """Consecutive non-empty slices of about `limit` bytes. A longer row is not cut."""
        if self.nbytes <= 2 * limit:
            return iter([self] if len(self) else [])
        if all(isinstance(leaf, Primitive) for leaf in self.leaves()):
            step = max(1, limit * len(self) // self.nbytes)
            return (self[start : start + step] for start in range(0, len(self), step))
        return (self[rows] for rows in slices_by_size(self.row_bytes(), limit))


class Primitive(Column):
    """Rows of one width, as a numpy array. A stride of 0 repeats one row at no cost."""

    __slots__ = ("array",)

    def __init__(self, array: NDArray[Any]) -> None:
        self.array = array

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, rows: Indices) -> Self:
        if isinstance(rows, slice):
            return type(self)(self.array[rows])
        return self.repeated(len(rows)) if self.constant else type(self)(self.array.take(rows, axis=0))

    @property
    def constant(self) -> bool:
        return len(self) > 0 and self.array.strides[0] == 0

    @property
    def is_words(self) -> bool:
        """Whether each row is one number of 8 bytes."""
        return self.array.ndim == 1 and self.array.itemsize == 8

    def _with_constants(self) -> Self:
        if len(self) < 64 or not self.is_words or self.constant:
            return self
        bits = self.array.view(np.int64)
        alike = bits[0] == bits[-1] and bits.min() == bits.max()
        return type(self)(self.array[:1].copy()).repeated(len(self)) if alike else self

    def repeated(self, count: int) -> Self:
        """The first row, `count` times."""
        return type(self)(np.broadcast_to(self.array[:1], (count, *self.array.shape[1:])))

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
        return self if self.constant or _stands_alone(self.array) else type(self)(self.array.copy())

    def _joined(self, columns: Sequence["Primitive"]) -> Self:
        for column in columns:
            require_shape(self.array.shape[1:], column.array.shape[1:])
        if all(column.constant and column.array[:1].tobytes() == self.array[:1].tobytes() for column in columns):
            return self.repeated(sum(map(len, columns)))
        return type(self)(np.concatenate([column.array for column in columns]))


class Binary(Column):
    """Rows of any length: row i is `data[spans[i, 0]:spans[i, 1]]`. Picking rows copies no data."""

    __slots__ = ("_dense", "data", "spans")
    OVERHEAD = 16

    def __init__(self, data: Bytes, spans: Ints, *, dense: bool = False) -> None:
        self.data, self.spans = data, spans
        self._dense = dense  # The rows lie end to end and fill `data`.

    @classmethod
    def from_offsets(cls, data: Bytes, offsets: NDArray[np.integer[Any]]) -> Self:
        spans = kernel.between(offsets.astype(np.int64, copy=False))
        return cls(data, spans, dense=bool(offsets[0] == 0 and offsets[-1] == len(data)))

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, rows: Indices) -> Self:
        spans = np.ascontiguousarray(self.spans[rows]) if isinstance(rows, slice) else self.spans.take(rows, axis=0)
        return type(self)(self.data, spans)

    @property
    def lengths(self) -> Ints:
        return self.spans[:, 1] - self.spans[:, 0]

    @property
    def nbytes(self) -> int:
        return (len(self.data) if self._dense else int(self.lengths.sum())) + self.OVERHEAD * len(self)

    def dense(self) -> Self:
        """The same rows, with `data` holding them end to end and nothing else."""
        return self if self._dense else type(self)(*kernel.gather(self.data, self.spans), dense=True)

    def compact(self) -> Self:
        if self._dense and _stands_alone(self.data):
            return self
        return type(self)(*kernel.gather(self.data, self.spans), dense=True)

    def _joined(self, columns: Sequence["Binary"]) -> Self:
        columns = [column.dense() for column in columns]
        starts = offsets_of([len(column.data) for column in columns])
        spans = np.concatenate([column.spans + start for column, start in zip(columns, starts, strict=False)])
        return type(self)(np.concatenate([column.data for column in columns]), spans, dense=True)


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

    def compact(self) -> Self:
        return type(self)(*(field.compact() for field in self.fields))

    def leaves(self) -> list[Primitive | Binary]:
        return [leaf for field in self.fields for leaf in field.leaves()]

    def with_leaves(self, leaves: Iterator[Column]) -> Column:
        return Struct(*[field.with_leaves(leaves) for field in self.fields])

    def _joined(self, columns: Sequence["Struct"]) -> Self:
        return type(self)(*map(concat, zip(*(column.fields for column in columns), strict=True)))


def fields_of(column: Column) -> tuple[Column, ...]:
    assert isinstance(column, Struct)
    return column.fields


def array_of(column: Column) -> NDArray[Any]:
    assert isinstance(column, Primitive)
    return column.array


def binary_of(column: Column) -> Binary:
    assert isinstance(column, Binary)
    return column


def concat(columns: Sequence[Column]) -> Column:
    """One or more columns of one type, end to end."""
    filled = [column for column in columns if len(column)] or columns[:1]
    return filled[0] if len(filled) == 1 else filled[0]._joined(filled)


def coalesced(columns: Iterable[Column], limit: int = BATCH_BYTES) -> Iterator[Column]:
    """The same rows, with neighbours joined until they fill `limit` bytes."""
    waiting: list[Column] = []
    nbytes = 0
    for column in filter(len, columns):
        waiting.append(column)
        # The number of rows often settles it, and is cheaper to find. A column's own objects weigh something too.
        nbytes += limit if 8 * len(column) >= limit else column.nbytes + 512
        if nbytes >= limit:
            joined, waiting, nbytes = concat(waiting), [], 0
            yield joined
    if waiting:
        yield concat(waiting)


def offsets_of(sizes: NDArray[np.integer[Any] | np.bool_] | Sequence[int]) -> Ints:
    """Where each of these sizes starts when laid end to end, and where the last one stops."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def slices_by_size(sizes: Ints, limit: int) -> Iterator[slice]:
    """Cut positions into slices whose sizes add up to less than twice `limit`. A larger size stands alone."""
    cut = np.diff(offsets_of(sizes)[:-1] // limit, prepend=-1).astype(bool) | (sizes > limit)
    return (slice(start, stop) for start, stop in pairwise([*np.flatnonzero(cut).tolist(), len(sizes)]))


def require_shape(expected: tuple[int, ...], found: tuple[int, ...]) -> None:
    if expected != found:
        raise BadValue(
            f"one dataset has arrays of shape {expected} and of shape {found}; "
            "Shape(None) is one width for all rows, and a bare NDArray may vary"
        )


def _stands_alone(array: NDArray[Any]) -> bool:
    base = array.base
    return array.flags.c_contiguous and (base is None or getattr(base, "nbytes", np.inf) <= 1.25 * array.nbytes + 64)
