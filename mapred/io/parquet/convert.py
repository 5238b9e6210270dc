"""Every declared type as an Arrow type, and its columns as Arrow's arrays and back."""

import os
from typing import Any

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]

from mapred.columns.column import Column, Fixed, blobs_of
from mapred.errors import BadValue
from mapred.io import arrow
from mapred.io.csv.cells import parser
from mapred.io.fields import is_vector
from mapred.io.json.values import loader, to_text
from mapred.io.options import ReadOptions
from mapred.types.arrays import Vector
from mapred.types.datatype import Codec
from mapred.types.nested import AnyShape, Choice, Dictionary, Items, Nullable
from mapred.types.records import Record
from mapred.types.scalars import Scalar
from mapred.types.strings import BINARY, TEXT, Binary


def _as_text(codec: Codec) -> bool:
    """Whether Arrow has no type for it, so that it is stored as a cell of a CSV file would hold it."""
    return any(
        isinstance(part, AnyShape)
        or (isinstance(part, Vector) and (part.dtype.kind == "c" or (part.dtype.kind in "mM" and part is not codec)))
        or (isinstance(part, Dictionary) and isinstance(part.key, Nullable))
        for part in codec.walk()
    )


def type_of(codec: Codec) -> pa.DataType:
    if codec == TEXT or isinstance(codec, Choice) or _as_text(codec):
        return pa.string()
    if isinstance(codec, Nullable):
        return type_of(codec.inner)
    if isinstance(codec, Items):
        return pa.list_(type_of(codec.item))
    if isinstance(codec, Dictionary):
        return pa.map_(type_of(codec.key), type_of(codec.value))
    if isinstance(codec, Record):
        names = codec.names or map(str, range(len(codec.children)))
        return pa.struct(zip(names, map(type_of, codec.children), strict=True))
    if isinstance(codec, Binary):
        return pa.binary()
    assert isinstance(codec, Scalar | Vector)
    kind = pa.from_numpy_dtype(codec.dtype)
    for _ in codec.dims if isinstance(codec, Vector) else ():
        kind = pa.list_(kind)
    return kind


def to_array(codec: Codec, column: Column) -> pa.Array:
    if codec in (TEXT, BINARY):
        return arrow.strings(blobs_of(column), np.arange(len(column))).view(type_of(codec))
    if _as_text(codec):
        return pa.array([None if value is None else to_text(value) for value in codec.decode(column)], pa.string())
    if not isinstance(column, Fixed):
        return pa.array([_plain(codec, value) for value in codec.decode(column)], type_of(codec))
    array = pa.array(np.ascontiguousarray(column.array).reshape(-1))
    for size in column.array.shape[:0:-1]:
        array = pa.ListArray.from_arrays(np.arange(0, len(array) + 1, size, dtype=np.int32), array)
    return array


def _plain(codec: Codec, value: Any) -> Any:
    """A value as Arrow takes it."""
    if isinstance(codec, Nullable):
        return None if value is None else _plain(codec.inner, value)
    if isinstance(codec, Items):
        return [_plain(codec.item, item) for item in (sorted(value, key=to_text) if codec.unordered else value)]
    if isinstance(codec, Dictionary):
        return [(_plain(codec.key, key), _plain(codec.value, item)) for key, item in value.items()]
    if isinstance(codec, Record):
        return tuple(map(_plain, codec.children, codec.fields(value)))
    if isinstance(codec, Choice):
        return to_text(value)
    if isinstance(codec, Binary):
        return os.fsencode(value)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def to_column(codec: Codec, array: pa.Array, options: ReadOptions) -> Column:
    """Raises BadValue unless every value fits."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    is_string = array.type in (pa.string(), pa.large_string(), pa.string_view())
    try:
        if is_string:
            array.validate(full=True)
        if is_string and _as_text(codec):
            return codec.encode(map(parser(codec, ReadOptions()), array.to_pylist()))
        if is_string and codec == TEXT and not array.null_count:
            return arrow.blobs(array.cast(pa.string()))
        column = _numeric(codec, array)
        return codec.encode(map(loader(codec, options.dates), array.to_pylist())) if column is None else column
    except (ValueError, OverflowError) as error:  # Bad UTF-8, or a time that Python cannot hold.
        raise BadValue(str(error)) from None


def _numeric(codec: Codec, array: pa.Array) -> Column | None:
    """A column made with no Python objects, or None if the values need a closer look."""
    rows, shape = len(array), []
    while is_vector(codec) and pa.types.is_nested(array.type) and hasattr(array, "value_lengths"):
        if array.null_count or pa.types.is_map(array.type) or len(sizes := pc.unique(array.value_lengths())) != 1:
            return None
        shape.append(sizes[0].as_py())
        array = array.flatten()
    if isinstance(codec, Vector) and codec.dtype.kind in "mM" and pa.types.is_temporal(array.type):
        return codec.from_array(array.to_numpy(zero_copy_only=False).reshape(rows, *shape))  # Null is NaT.
    tests = (pa.types.is_boolean, pa.types.is_integer, pa.types.is_floating, pa.types.is_date32, pa.types.is_timestamp)
    if not codec.fixed or array.null_count or not len(array) or not any(test(array.type) for test in tests):
        return None
    try:
        return codec.from_array(arrow.numbers(array).reshape(rows, *shape))
    except BadValue:
        if pa.types.is_temporal(array.type):
            raise
        return None
