"""The Arrow type of every declared type, and its columns as Arrow's arrays."""

from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]

from mapred.batch.arrow.buffers import bitmap, fixed_width, offsets_buffer, variable_width
from mapred.batch.arrow.ragged import as_lists, lists_for
from mapred.columns.column import Bools, Column, array_of, binary_of, fields_of, offsets_of, spans_of
from mapred.columns.nested import Nullable, list_of, nullable_of
from mapred.types.arrays import FixedArrayType
from mapred.types.containers import MapType, MsgpackType, NdArrayType, SetType
from mapred.types.datatype import DataType
from mapred.types.decimals import DecimalType
from mapred.types.documents import JSON, is_free_form
from mapred.types.enums import CategoricalType, EnumType, FlagType
from mapred.types.fields import flatten
from mapred.types.nested import ListType, OptionalType, required
from mapred.types.records import StructType, pair_of
from mapred.types.scalars import BOOL, INT, ScalarType
from mapred.types.strings import BINARY, TEXT, BinaryType, UuidType
from mapred.types.temporal import TimeType, ZonedTimestampType


def arrow_schema(datatype: DataType) -> pa.Schema:
    """A column for each field. Those of a nested record have dots in their names."""
    return pa.schema((field.name, arrow_type(field.datatype)) for field in flatten(datatype))


def to_record_batch(datatype: DataType, column: Column, schema: pa.Schema) -> pa.RecordBatch:
    """The rows in the `arrow_schema` of their type. A field must hold under 2 GiB."""
    fields = zip(flatten(datatype), column.leaves(), strict=True)
    return pa.RecordBatch.from_arrays([to_arrow(field.datatype, leaf) for field, leaf in fields], schema=schema)


@lru_cache(maxsize=256)
def arrow_type(datatype: DataType) -> pa.DataType:
    datatype = required(datatype)
    if datatype == JSON:  # A plain string would read back as a str.
        return pa.json_()
    if datatype == TEXT or isinstance(datatype, FlagType) or _is_json(datatype):
        return pa.string()
    if isinstance(datatype, CategoricalType):
        return arrow_type(stored_members(datatype)[0])
    if isinstance(datatype, ListType | SetType):
        return pa.list_(arrow_type(datatype.item))
    if isinstance(datatype, MapType):
        return pa.map_(arrow_type(datatype.key), arrow_type(datatype.value))
    if isinstance(datatype, StructType):
        names = datatype.labels or map(str, range(len(datatype.children)))
        return pa.struct(zip(names, map(arrow_type, datatype.children), strict=True))
    if isinstance(datatype, BinaryType):
        return pa.binary()
    if isinstance(datatype, UuidType):
        return pa.uuid()
    if isinstance(datatype, DecimalType):
        return pa.decimal128(datatype.precision, datatype.scale)
    if isinstance(datatype, ZonedTimestampType):
        return pa.timestamp("us", datatype.zone.name)
    if isinstance(datatype, TimeType):
        return pa.time64("us")
    if isinstance(datatype, NdArrayType):
        return arrow_type(lists_for(datatype))
    assert isinstance(datatype, ScalarType | FixedArrayType)
    kind = pa.from_numpy_dtype(datatype.dtype)
    for _ in datatype.dims if isinstance(datatype, FixedArrayType) else ():
        kind = pa.list_(kind)
    return kind


@lru_cache(maxsize=256)
def _is_json(datatype: DataType) -> bool:
    """Whether Arrow has no type for it or for a part of it, so that it is stored as a cell of a CSV file is."""
    return is_free_form(datatype) or any(
        (isinstance(part, NdArrayType) and not part.axes)
        or (isinstance(part, FixedArrayType) and part.dtype.kind == "c")
        or (isinstance(part, MapType) and isinstance(part.key, OptionalType))
        for part in datatype.walk()
    )


def stored_members(datatype: CategoricalType) -> tuple[DataType, list[Any]]:
    """What stands for each member: an Enum's name, a Literal's value or, where those have no one type, its repr."""
    members = list(datatype.members)
    if isinstance(datatype, EnumType):
        return TEXT, [member.name for member in members]
    for cls, stored in (str, TEXT), (bytes, BINARY), (bool, BOOL), (int, INT):
        if {*map(type, members)} == {cls} and (cls is not int or INT.least <= min(members) <= max(members) <= INT.most):
            return stored, members
    return TEXT, list(map(repr, members))


def to_arrow(datatype: DataType, column: Column) -> pa.Array:
    """It may share the column's memory."""
    return _array(datatype, column, None)


def _array(datatype: DataType, column: Column, valid: Bools | None) -> pa.Array:
    """Rows that are not `valid` become nulls. Their slots hold zeros, which need not be a value of the type."""
    if isinstance(datatype, OptionalType):
        nullable = nullable_of(column)
        return _array(datatype.inner, nullable.values, nullable.valid)
    kind = arrow_type(datatype)
    if isinstance(datatype, FlagType | MsgpackType) or _is_json(datatype):
        stored, present = _restated(datatype, column if valid is None else column[np.flatnonzero(valid)])
        column = present if valid is None else Nullable.of_present(valid, present).values
        if isinstance(stored, ListType):
            return _list(kind, stored.item, column, valid)
        text = _array(TEXT, column, valid)
        return pa.ExtensionArray.from_storage(kind, text) if datatype == JSON else text
    if isinstance(datatype, CategoricalType):
        stored, members = stored_members(datatype)
        return _array(stored, stored.encode(members)[array_of(column)], valid)
    if isinstance(datatype, ListType):
        return _list(kind, datatype.item, column, valid)
    if isinstance(datatype, StructType):
        return _struct(kind, datatype, column, valid)
    if isinstance(datatype, UuidType):
        values = np.zeros(len(column), "V16")
        values[slice(None) if valid is None else valid] = binary_of(column).dense().data.view("V16")
        return pa.ExtensionArray.from_storage(kind, fixed_width(kind.storage_type, values, valid))
    if isinstance(datatype, FixedArrayType):
        return _nested_lists(kind, array_of(column), valid)
    if datatype == TEXT or isinstance(datatype, BinaryType):
        return variable_width(kind, binary_of(column), valid)
    values = array_of(column)
    return fixed_width(kind, values.view(np.int64).astype(np.int32) if kind == pa.date32() else values, valid)


def _restated(datatype: DataType, column: Column) -> tuple[DataType, Column]:
    """Values that only Python can take apart, as text or as lists."""
    from mapred.parsing.json_values import speller, to_text

    if isinstance(datatype, FlagType):
        bits, rows = np.unique(array_of(column), return_inverse=True)
        return TEXT, TEXT.encode(map(str, bits.tolist()))[rows]
    values = datatype.decode(column)
    if _is_json(datatype):
        return TEXT, TEXT.encode(map(speller(datatype), values))
    if isinstance(datatype, NdArrayType):
        return lists_for(datatype), as_lists(datatype, values)
    if isinstance(datatype, MapType):
        entries = ListType(list, pair_of(datatype.key, datatype.value))
        return entries, entries.encode(list(value.items()) for value in values)
    items = ListType(list, *datatype.children)
    return items, items.encode(sorted(value, key=to_text) for value in values)


def _struct(kind: pa.DataType, datatype: DataType, column: Column, valid: Bools | None) -> pa.Array:
    fields = [_array(child, field, valid) for child, field in zip(datatype.children, fields_of(column), strict=True)]
    return pa.Array.from_buffers(kind, len(column), [bitmap(valid)], children=fields)


def _list(kind: pa.DataType, item: DataType, column: Column, valid: Bools | None) -> pa.Array:
    dense = list_of(column).dense()
    if pa.types.is_map(kind):
        items = _struct(kind.field(0).type, item, dense.items, None)
    else:
        items = _array(item, dense.items, None)
    return pa.Array.from_buffers(kind, len(dense), [bitmap(valid), offsets_buffer(dense.spans)], children=[items])


def _nested_lists(kind: pa.DataType, values: Any, valid: Bools | None) -> pa.Array:
    """A level of lists for each axis past the first."""
    if values.ndim == 1:  # NaT becomes null, unless a null would read back as None.
        return fixed_width(kind, values, ~np.isnat(values) if valid is None and values.dtype.kind in "mM" else valid)
    sizes = np.full(len(values), values.shape[1]) * (True if valid is None else valid)
    present = values if valid is None else values[valid]
    items = _nested_lists(kind.value_type, present.reshape(sizes.sum(), *values.shape[2:]), None)
    offsets = offsets_buffer(spans_of(offsets_of(sizes)))
    return pa.Array.from_buffers(kind, len(values), [bitmap(valid), offsets], children=[items])
