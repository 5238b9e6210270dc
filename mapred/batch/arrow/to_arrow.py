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
    """Make a schema with a column for each field. The fields of a nested record have dots in their names."""
    return pa.schema((field.name, arrow_type(field.datatype)) for field in flatten(datatype))


def to_record_batch(datatype: DataType, column: Column, schema: pa.Schema) -> pa.RecordBatch:
    """Convert rows to a batch with the `arrow_schema` of their type. A field must hold under 2 GiB."""
    fields = zip(flatten(datatype), column.leaves(), strict=True)
    return pa.RecordBatch.from_arrays([to_arrow(field.datatype, leaf) for field, leaf in fields], schema=schema)


@lru_cache(maxsize=256)
def arrow_type(datatype: DataType) -> pa.DataType:
    """Give the Arrow type that a declared type is stored as. Any Arrow type takes nulls, so `| None` is dropped."""
    datatype = required(datatype)
    if datatype == JSON:  # A plain string would read back as a str.
        return pa.json_()
    if datatype == TEXT or isinstance(datatype, FlagType) or _is_json(datatype):
        return pa.string()
    if isinstance(datatype, CategoricalType):
        stored, _ = stored_members(datatype)
        return arrow_type(stored)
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
    if isinstance(datatype, FixedArrayType):
        for _ in datatype.dims:
            kind = pa.list_(kind)
    return kind


@lru_cache(maxsize=256)
def _is_json(datatype: DataType) -> bool:
    """Tell whether Arrow has no type for this type or a part of it. It is then stored as a cell of a CSV file is."""
    return is_free_form(datatype) or any(map(_lacks_arrow_type, datatype.walk()))


def _lacks_arrow_type(part: DataType) -> bool:
    """Tell whether a type is an array with unknown axes, an array of complex numbers, or a dict with None keys."""
    if isinstance(part, NdArrayType):
        return not part.axes
    if isinstance(part, FixedArrayType):
        return part.dtype.kind == "c"
    return isinstance(part, MapType) and isinstance(part.key, OptionalType)


def stored_members(datatype: CategoricalType) -> tuple[DataType, list[Any]]:
    """Give the type that members are stored as, and the stored value of each member.

    That is an Enum's name, or a Literal's value. Where the values of a Literal have no one type, it is their repr.
    """
    members = list(datatype.members)
    if isinstance(datatype, EnumType):
        return TEXT, [member.name for member in members]

    classes = set(map(type, members))
    if classes == {str}:
        return TEXT, members
    if classes == {bytes}:
        return BINARY, members
    if classes == {bool}:
        return BOOL, members
    if classes == {int} and INT.least <= min(members) <= max(members) <= INT.most:
        return INT, members
    return TEXT, list(map(repr, members))


def to_arrow(datatype: DataType, column: Column) -> pa.Array:
    """Convert a column to an Arrow array, which may share its memory."""
    return _array(datatype, column, valid=None)


def _array(datatype: DataType, column: Column, valid: Bools | None) -> pa.Array:
    """Convert a column, with nulls in the rows that are not `valid`. None stands for all rows.

    The slots of those rows hold zeros, which need not be a value of the type.
    """
    if isinstance(datatype, OptionalType):
        nullable = nullable_of(column)
        return _array(datatype.inner, nullable.values, nullable.valid)
    kind = arrow_type(datatype)
    if isinstance(datatype, FlagType | MsgpackType) or _is_json(datatype):
        return _restated_array(kind, datatype, column, valid)
    if isinstance(datatype, CategoricalType):
        stored, members = stored_members(datatype)
        return _array(stored, stored.encode(members)[array_of(column)], valid)
    if isinstance(datatype, ListType):
        return _list(kind, datatype.item, column, valid)
    if isinstance(datatype, StructType):
        return _struct(kind, datatype, column, valid)
    if isinstance(datatype, UuidType):
        values = np.zeros(len(column), "V16")
        rows = slice(None) if valid is None else valid
        values[rows] = binary_of(column).dense().data.view("V16")
        return pa.ExtensionArray.from_storage(kind, fixed_width(kind.storage_type, values, valid))
    if isinstance(datatype, FixedArrayType):
        return _nested_lists(kind, array_of(column), valid)
    if datatype == TEXT or isinstance(datatype, BinaryType):
        return variable_width(kind, binary_of(column), valid)

    values = array_of(column)
    if kind == pa.date32():
        values = values.view(np.int64).astype(np.int32)
    return fixed_width(kind, values, valid)


def _restated_array(kind: pa.DataType, datatype: DataType, column: Column, valid: Bools | None) -> pa.Array:
    """Convert values that only Python can take apart, by way of text or lists."""
    if valid is None:
        stored, restated = _restated(datatype, column)
    else:
        stored, present = _restated(datatype, column[np.flatnonzero(valid)])
        restated = Nullable.of_present(valid, present).values

    if isinstance(stored, ListType):
        return _list(kind, stored.item, restated, valid)
    text = _array(TEXT, restated, valid)
    return pa.ExtensionArray.from_storage(kind, text) if datatype == JSON else text


def _restated(datatype: DataType, column: Column) -> tuple[DataType, Column]:
    """Turn flags and JSON into text, and arrays, dicts and sets into lists. Give the new type with the column."""
    from mapred.parsing.json_dumping import speller, to_text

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
        items = _struct(kind.field(0).type, item, dense.items, valid=None)
    else:
        items = _array(item, dense.items, valid=None)
    return pa.Array.from_buffers(kind, len(dense), [bitmap(valid), offsets_buffer(dense.spans)], children=[items])


def _nested_lists(kind: pa.DataType, values: Any, valid: Bools | None) -> pa.Array:
    """Convert a numpy array to Arrow's lists, with a level for each axis past the first."""
    if values.ndim == 1:
        if valid is None and values.dtype.kind in "mM":  # NaT becomes null, unless a null would read back as None.
            valid = ~np.isnat(values)
        return fixed_width(kind, values, valid)

    sizes = np.full(len(values), values.shape[1])
    present = values
    if valid is not None:
        sizes[~valid] = 0
        present = values[valid]
    items = _nested_lists(kind.value_type, present.reshape(sizes.sum(), *values.shape[2:]), valid=None)
    offsets = offsets_buffer(spans_of(offsets_of(sizes)))
    return pa.Array.from_buffers(kind, len(values), [bitmap(valid), offsets], children=[items])
