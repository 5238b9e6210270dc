"""Arrays with no Shape as Arrow's lists, which have a level for each axis. Only the arrays can tell how many."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Column, Primitive, offsets_of
from mapred.columns.nested import List
from mapred.types.annotations import datatype_for
from mapred.types.containers import MapType, NdArrayType
from mapred.types.datatype import DataType
from mapred.types.nested import ListType, OptionalType
from mapred.types.records import StructType

_DECODED_BYTES = 1 << 17


class ArrayKind(NamedTuple):
    """The dtype and the number of axes of an array that was found at one place in a record."""

    place: int
    """Which of the arrays in a record's type it is, in the order of `walk`."""
    dtype: str
    axes: int


def has_ragged_arrays(datatype: DataType) -> bool:
    return any(isinstance(part, NdArrayType) for part in datatype.walk())


def array_kinds(datatype: DataType, columns: Iterable[Column]) -> set[ArrayKind]:
    """Find what kinds of arrays some rows hold."""
    pieces = (piece for column in columns for piece in column.pieces(_DECODED_BYTES))
    kinds: set[ArrayKind] = set()
    for piece in pieces:
        kinds.update(_kinds(datatype, datatype.decode(piece), place=0))
    return kinds


def _kinds(datatype: DataType, values: Sequence[Any], place: int) -> Iterator[ArrayKind]:
    """Give the kind of each array inside these values. `place` is the place of this type's first array."""
    if isinstance(datatype, NdArrayType):
        yield from (ArrayKind(place, array.dtype.newbyteorder("=").str, array.ndim) for array in values)
    for position, child in enumerate(datatype.children):
        count = _array_count(child)
        if count:
            yield from _kinds(child, _inner_values(datatype, position, values), place)
        place += count


def _array_count(datatype: DataType) -> int:
    """Count the places in a type that hold an array with no Shape."""
    return sum(isinstance(part, NdArrayType) for part in datatype.walk())


def _inner_values(datatype: DataType, position: int, values: Sequence[Any]) -> list[Any]:
    """Give the values of the child at this position. Those of a TypedDict do not count, as it is written as JSON."""
    if isinstance(datatype, StructType):
        return [datatype.fields(value)[position] for value in values]
    if isinstance(datatype, OptionalType):
        return [value for value in values if value is not None]
    if isinstance(datatype, MapType):
        return [item for value in values for item in value.values()]
    if isinstance(datatype, ListType):
        return [item for value in values for item in value]
    return []


def with_axes(datatype: DataType, kinds: Collection[ArrayKind], place: int = 0) -> DataType:
    """Give the same type with a dtype and axes for each place whose arrays are all of one kind that lists can hold."""
    if isinstance(datatype, NdArrayType):
        return _array_with_axes(datatype, {kind for kind in kinds if kind.place == place})

    children = []
    for child in datatype.children:
        children.append(with_axes(child, kinds, place))
        place += _array_count(child)
    if isinstance(datatype, StructType):
        return StructType(children, datatype.cls, datatype.names, datatype.labels)
    if isinstance(datatype, OptionalType):
        return OptionalType(*children)
    if isinstance(datatype, MapType):
        return MapType(*children)
    if isinstance(datatype, ListType):
        return ListType(datatype.cls, *children)
    return datatype


def _array_with_axes(datatype: NdArrayType, found: set[ArrayKind]) -> DataType:
    """Give the type for one place, given the kinds of arrays found there. With no arrays, it has one axis."""
    if len(found) > 1:
        return datatype

    if found:
        (kind,) = found
        dtype = np.dtype(kind.dtype)
        axes = kind.axes
    else:
        dtype = np.dtype((datatype.dtype or np.dtype(float)).str)
        axes = 1
    allowed = "biuf" if datatype.dtype is None else "biufmM"
    return NdArrayType(dtype, axes) if dtype.kind in allowed else datatype


def lists_for(datatype: NdArrayType) -> DataType:
    """Give the type of the lists for arrays whose axes are known."""
    assert datatype.dtype is not None
    lists = datatype_for(datatype.dtype.type)
    for _ in range(datatype.axes):
        lists = ListType(list, lists)
    return lists


def as_lists(datatype: NdArrayType, arrays: Sequence[NDArray[Any]]) -> Column:
    """Convert arrays to a column of nested lists, whose type is `lists_for(datatype)`."""
    elements = [np.empty(0, datatype.dtype), *(array.reshape(-1) for array in arrays)]
    column: Column = Primitive(np.concatenate(elements))
    shapes = np.array([array.shape for array in arrays], np.int64).reshape(-1, datatype.axes)
    for axis in reversed(range(datatype.axes)):
        lists_in_each = shapes[:, :axis].prod(axis=1)
        column = List.from_offsets(offsets_of(np.repeat(shapes[:, axis], lists_in_each)), column)
    return column
