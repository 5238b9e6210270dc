"""Every declared type as an Arrow type, and its columns as Arrow's arrays and back."""

import os
from typing import Any

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]

from mapred.columns.column import Column, array_of, binary_of
from mapred.errors import BadValue
from mapred.io import arrow
from mapred.io.csv.cells import parser
from mapred.io.options import ReadOptions
from mapred.types.arrays import FixedArrayType
from mapred.types.containers import MapType, NdArrayType, SetType
from mapred.types.datatype import DataType
from mapred.types.enums import EnumType, FlagType
from mapred.types.fields import is_vector
from mapred.types.json_values import loader, to_text
from mapred.types.nested import ListType, OptionalType
from mapred.types.records import StructType
from mapred.types.scalars import ScalarType
from mapred.types.strings import BINARY, TEXT, BinaryType


def _as_text(datatype: DataType) -> bool:
    """Whether Arrow has no type for it, so that it is stored as a cell of a CSV file would hold it."""
    return any(
        isinstance(part, NdArrayType)
        or (
            isinstance(part, FixedArrayType)
            and (part.dtype.kind == "c" or (part.dtype.kind in "mM" and part is not datatype))
        )
        or (isinstance(part, MapType) and isinstance(part.key, OptionalType))
        for part in datatype.walk()
    )


def type_of(datatype: DataType) -> pa.DataType:
    if datatype == TEXT or isinstance(datatype, EnumType | FlagType) or _as_text(datatype):
        return pa.string()
    if isinstance(datatype, OptionalType):
        return type_of(datatype.inner)
    if isinstance(datatype, ListType | SetType):
        return pa.list_(type_of(datatype.item))
    if isinstance(datatype, MapType):
        return pa.map_(type_of(datatype.key), type_of(datatype.value))
    if isinstance(datatype, StructType):
        names = datatype.names or map(str, range(len(datatype.children)))
        return pa.struct(zip(names, map(type_of, datatype.children), strict=True))
    if isinstance(datatype, BinaryType):
        return pa.binary()
    assert isinstance(datatype, ScalarType | FixedArrayType)
    kind = pa.from_numpy_dtype(datatype.dtype)
    for _ in datatype.dims if isinstance(datatype, FixedArrayType) else ():
        kind = pa.list_(kind)
    return kind


def to_array(datatype: DataType, column: Column) -> pa.Array:
    if datatype in (TEXT, BINARY):
        return arrow.strings(binary_of(column), np.arange(len(column))).view(type_of(datatype))
    if _as_text(datatype):
        return pa.array([None if value is None else to_text(value) for value in datatype.decode(column)], pa.string())
    if not datatype.fixed:
        return pa.array([_plain(datatype, value) for value in datatype.decode(column)], type_of(datatype))
    array = pa.array(np.ascontiguousarray(array_of(column)).reshape(-1))
    for size in array_of(column).shape[:0:-1]:
        array = pa.ListArray.from_arrays(np.arange(0, len(array) + 1, size, dtype=np.int32), array)
    return array


def _plain(datatype: DataType, value: Any) -> Any:
    """A value as Arrow takes it."""
    if isinstance(datatype, OptionalType):
        return None if value is None else _plain(datatype.inner, value)
    if isinstance(datatype, ListType | SetType):
        return [
            _plain(datatype.item, item)
            for item in (sorted(value, key=to_text) if isinstance(datatype, SetType) else value)
        ]
    if isinstance(datatype, MapType):
        return [(_plain(datatype.key, key), _plain(datatype.value, item)) for key, item in value.items()]
    if isinstance(datatype, StructType):
        return tuple(map(_plain, datatype.children, datatype.fields(value)))
    if isinstance(datatype, EnumType | FlagType):
        return to_text(value)
    if isinstance(datatype, BinaryType):
        return os.fsencode(value)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def to_column(datatype: DataType, array: pa.Array, options: ReadOptions) -> Column:
    """Raises BadValue unless every value fits."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    is_string = array.type in (pa.string(), pa.large_string(), pa.string_view())
    try:
        if is_string:
            array.validate(full=True)
        if is_string and _as_text(datatype):
            return datatype.encode(map(parser(datatype, ReadOptions()), array.to_pylist()))
        if is_string and datatype == TEXT and not array.null_count:
            return arrow.binary(array.cast(pa.string()))
        column = _numeric(datatype, array)
        return datatype.encode(map(loader(datatype, options.dates), array.to_pylist())) if column is None else column
    except (ValueError, OverflowError) as error:  # Bad UTF-8, or a time that Python cannot hold.
        raise BadValue(str(error)) from None


def _numeric(datatype: DataType, array: pa.Array) -> Column | None:
    """A column made with no Python objects, or None if the values need a closer look."""
    rows, shape = len(array), []
    while is_vector(datatype) and pa.types.is_nested(array.type) and hasattr(array, "value_lengths"):
        if array.null_count or pa.types.is_map(array.type) or len(sizes := pc.unique(array.value_lengths())) != 1:
            return None
        shape.append(sizes[0].as_py())
        array = array.flatten()
    if isinstance(datatype, FixedArrayType) and datatype.dtype.kind in "mM" and pa.types.is_temporal(array.type):
        return datatype.from_array(array.to_numpy(zero_copy_only=False).reshape(rows, *shape))  # Null is NaT.
    tests = (pa.types.is_boolean, pa.types.is_integer, pa.types.is_floating, pa.types.is_date32, pa.types.is_timestamp)
    if not datatype.fixed or array.null_count or not len(array) or not any(test(array.type) for test in tests):
        return None
    try:
        return datatype.from_array(arrow.numbers(array).reshape(rows, *shape))
    except BadValue:
        if pa.types.is_temporal(array.type):
            raise
        return None
