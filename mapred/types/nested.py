"""The types that wrap one other: `T | None`, `list[T]` and `tuple[T, ...]`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Column
from mapred.columns.nested import List, Nullable, list_of, nullable_of
from mapred.kernels.builders import Builder, ListBuilder, NullableBuilder
from mapred.types.datatype import LONGEST_VALUE, DataType
from mapred.types.temporal import TemporalType


class OptionalType(DataType):
    """`T | None`. It accepts and refuses exactly what `T` does, and None."""

    def __init__(self, inner: DataType) -> None:
        self.name = f"{inner.name} | None"
        self.children = (inner,)
        self.inner = inner
        self.comes_back_plain = inner.comes_back_plain

    def _identity(self) -> object:
        return None

    def builder(self) -> Builder:
        return NullableBuilder(self.inner.builder())

    def column(self, buffers: Any) -> Column:
        valid, present = buffers
        return Nullable.of_present(valid, self.inner.column(present))

    def decode(self, column: Column) -> list[Any]:
        nullable = nullable_of(column)
        present = self.inner.decode(nullable.present())
        if len(present) == len(column):
            return present
        next_present = iter(present).__next__
        return [next_present() if valid else None for valid in nullable.valid.tolist()]

    def plain(self, value: Any) -> Any:
        return None if value is None else self.inner.plain(value)

    def restore(self, plain: Any) -> Any:
        return None if plain is None else self.inner.restore(plain)

    def from_array(self, array: NDArray[Any]) -> Column:
        if array.dtype.kind == "O":
            return super().from_array(array)
        if isinstance(self.inner, TemporalType) and array.dtype.kind in "mM" and array.ndim == 1:
            valid = ~np.isnat(array)  # numpy's own `tolist` gives None for NaT.
            return Nullable.of_present(valid, self.inner.from_array(array[valid]))
        return Nullable.of_all(self.inner.from_array(array))

    def cast(self, source: DataType, column: Column) -> Column:
        if self == source:
            return column
        if not isinstance(source, OptionalType):
            return Nullable.of_all(self.inner.cast(source, column))
        nullable = nullable_of(column)
        return Nullable.of_present(nullable.valid, self.inner.cast(source.inner, nullable.present()))

    def _with_children(self, column: Column, change: Callable[[DataType, Column], Column]) -> Column:
        nullable = nullable_of(column)
        return Nullable.of_present(nullable.valid, change(self.inner, nullable.present()))


def optional(datatype: DataType) -> OptionalType:
    """Give a type with `| None`, unless it has that already."""
    return datatype if isinstance(datatype, OptionalType) else OptionalType(datatype)


def required(datatype: DataType) -> DataType:
    """Give a type without its `| None`, if it has one."""
    return datatype.inner if isinstance(datatype, OptionalType) else datatype


class ListType(DataType):
    """`list[T]` or, with `cls` as tuple, `tuple[T, ...]`."""

    def __init__(self, cls: type, item: DataType) -> None:
        ellipsis = ", ..." if cls is tuple else ""
        self.name = f"{cls.__name__}[{item.name}{ellipsis}]"
        self.cls = cls
        self.item = item
        self.children = (item,)
        self.comes_back_plain = cls is list and item.comes_back_plain

    def _identity(self) -> object:
        return self.cls

    def _require(self, value: Any) -> None:
        """Raise BadValue unless a value is of the declared class, list or tuple."""
        if not isinstance(value, self.cls):
            raise self.type_error(value)

    def builder(self) -> Builder:
        return ListBuilder(
            self.item.builder(), trusted=self.cls, check=self._require, too_long=self.too_long, longest=LONGEST_VALUE
        )

    def column(self, buffers: Any) -> Column:
        offsets, items = buffers
        return List.from_offsets(offsets, self.item.column(items))

    def decode(self, column: Column) -> list[Any]:
        dense = list_of(column).dense()
        items = self.item.decode(dense.items)
        all_items = tuple(items) if self.cls is tuple else items  # Its slices are then of the declared class.
        starts, stops = dense.spans.T.tolist()
        return list(map(all_items.__getitem__, map(slice, starts, stops)))

    def plain(self, value: Any) -> list[Any]:
        self._require(value)
        return list(map(self.item.plain, value))

    def restore(self, plain: Any) -> Any:
        return self.cls(self.item.restore_all(plain))

    def cast(self, source: DataType, column: Column) -> Column:
        if self != source and isinstance(source, ListType) and source.cls is self.cls:
            return source._with_children(column, self.item.cast)
        return super().cast(source, column)

    def _with_children(self, column: Column, change: Callable[[DataType, Column], Column]) -> Column:
        dense = list_of(column).dense()
        return dense.with_children([change(self.item, dense.items)])
