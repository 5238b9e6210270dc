"""From the arrays that h5py reads to columns of the declared types."""

from functools import partial
from typing import Any

import h5py  # type: ignore[import-untyped]
import numpy as np
from numpy.typing import NDArray

from mapred.batch.bad_rows import BadRows, among, each_field, encoded, from_array, lists_with, rows_mapped
from mapred.columns.column import Bools, Column, Ints, Struct, offsets_of
from mapred.columns.nested import List, Nullable
from mapred.errors import brief
from mapred.io.arrays import dtype_of
from mapred.io.hdf5.conventions import Coding
from mapred.io.hdf5.times import is_no_time, time_units
from mapred.parsing.json_loading import loader
from mapred.types.arrays import FixedArrayType
from mapred.types.containers import NdArrayType
from mapred.types.datatype import DataType
from mapred.types.fields import is_vector, shaped
from mapred.types.nested import ListType, OptionalType, required
from mapred.types.records import StructType
from mapred.types.scalars import FloatType, IntegerType
from mapred.types.strings import BINARY


def to_column(datatype: DataType, array: NDArray[Any], coding: Coding, dates: str | None) -> Column:
    """Convert an array to a column, with a row for each entry of its first axis. `dates` is a pattern for text."""
    if not len(array):
        return datatype.empty()
    if isinstance(datatype, OptionalType):
        return _optional(datatype, array, coding, dates)
    if isinstance(datatype, ListType) and (array.ndim > 1 or _is_ragged(array)):
        offsets, items = _items(array)
        with rows_mapped(partial(lists_with, offsets=offsets)):
            return List.from_offsets(offsets, to_column(datatype.item, items, coding, dates))
    if isinstance(datatype, StructType):
        parts = _parts(datatype, array, coding)
        if parts:
            arrays, codings = zip(*parts, strict=True)
            return Struct(*each_field(partial(to_column, dates=dates), datatype.children, arrays, codings))
    if isinstance(datatype, NdArrayType | FixedArrayType) and array.ndim == 1 and _is_ragged(array):
        offsets, items = _items(array)
        with rows_mapped(partial(lists_with, offsets=offsets)):
            items = _values(datatype, items, coding)
        return encoded(datatype, np.split(items, offsets[1:-1]))
    if isinstance(datatype, NdArrayType) or is_vector(datatype):
        return _arrays(datatype, _values(datatype, array, coding))
    return _scalars(datatype, array, coding, dates)


def always_fits(datatype: DataType, no_rows: NDArray[Any], coding: Coding) -> bool:
    """Tell whether `to_column` takes any array of numbers that has the shape and the dtype of these rows."""
    inner = required(datatype)
    if not isinstance(inner, IntegerType | FloatType | FixedArrayType):
        return False
    dims = inner.dims if isinstance(inner, FixedArrayType) else ()
    is_recoded = coding.is_unsigned or coding.is_packed
    if is_recoded or no_rows.shape[1:] != dims:
        return False

    may_be_missing = bool(coding.fills) or coding.least is not None or coding.most is not None
    takes_missing = isinstance(datatype, OptionalType) and not dims
    if may_be_missing and not takes_missing:
        return False

    kinds = no_rows.dtype.kind + inner.dtype.kind  # For example, "ui" is from unsigned to signed integers.
    return kinds in ("ii", "ui", "uu", "ff") and bool(np.can_cast(no_rows.dtype, inner.dtype))


def holds_times(datatype: DataType) -> bool:
    """Tell whether this is a type of times or lengths of time, or of arrays of those."""
    dtype = dtype_of(datatype)
    return dtype is not None and dtype.kind in "mM"


def _optional(datatype: OptionalType, array: NDArray[Any], coding: Coding, dates: str | None) -> Column:
    """Convert an array to optional values, with None for each row that is wholly missing."""
    inner = datatype.inner
    # Where None is allowed further in, it goes there.
    is_innermost = not any(isinstance(part, OptionalType) for part in inner.walk())
    absent = _absent(array, coding) if is_innermost else None
    if holds_times(inner) and array.dtype.kind in "if" and array.ndim == 1:
        not_times = is_no_time(array)
        absent = not_times if absent is None else absent | not_times

    if absent is None:
        return Nullable.of_all(to_column(inner, array, coding, dates))
    present = ~absent
    with among(present):
        return Nullable.of_present(present, to_column(inner, array[present], coding, dates))


def _absent(array: NDArray[Any], coding: Coding) -> Bools | None:
    """Mark the rows in which every element is missing. It may give None instead if no row is so."""
    if array.dtype.names:
        members = [_absent(array[name], coding.member(name)) for name in array.dtype.names]
        if any(member is None for member in members):
            return None
        return np.all(np.array(members), axis=0)  # type: ignore[no-any-return]
    missing = coding.missing(array)
    if missing is None:
        return None
    return missing.reshape(len(array), -1).all(axis=1)  # type: ignore[return-value]


def _is_ragged(array: NDArray[Any]) -> bool:
    """Tell whether an array's elements are lists of variable length."""
    return isinstance(h5py.check_vlen_dtype(array.dtype), np.dtype)


def _items(array: NDArray[Any]) -> tuple[Ints, NDArray[Any]]:
    """Take rows of lists apart into the offset of each row's first item, and the items of all rows."""
    if array.ndim > 1:
        offsets = np.arange(len(array) + 1) * array.shape[1]
        return offsets, array.reshape(offsets[-1], *array.shape[2:])
    offsets = offsets_of(list(map(len, array)))
    items = np.empty(offsets[-1], h5py.check_vlen_dtype(array.dtype))  # Only this dtype tells of enums and strings.
    if len(items):
        np.concatenate([row for row in array if len(row)], out=items)
    return offsets, items


def _parts(record: StructType, array: NDArray[Any], coding: Coding) -> list[tuple[NDArray[Any], Coding]]:
    """Give each field's array and coding, matched as by `StructType.from_array`, or [] if they do not match."""
    members = array.dtype.names
    if not members:
        has_column_per_field = array.ndim > 1 and array.shape[1] == len(record.children)
        if not has_column_per_field:
            return []
        return [(column, coding) for column in array.swapaxes(0, 1)]

    for names in record.labels, record.names:
        if names and set(names) <= set(members):
            return [(array[name], coding.member(name)) for name in names]
    if len(members) == len(record.children) and set(record.names).isdisjoint(members):
        return [(array[name], coding.member(name)) for name in members]
    return []


def _arrays(datatype: DataType, array: NDArray[Any]) -> Column:
    """Convert an array to a column whose rows are arrays."""
    if is_vector(datatype) and array.ndim <= 2 and not array.dtype.hasobject:
        return shaped(datatype, len(array), array)
    return datatype.from_array(array)


def _scalars(datatype: DataType, array: NDArray[Any], coding: Coding, dates: str | None) -> Column:
    """Convert an array with one value in each row: text, a member of an enum, or a number."""
    if array.ndim == 2 and array.dtype == "S1":  # Each row of characters is one string.
        return _from_text(datatype, _strings(datatype, array, coding), coding.encoding, dates)

    if array.shape[1:] == (1,):
        array = array[:, 0]
    if array.ndim == 1 and h5py.check_string_dtype(array.dtype):
        _require_present(datatype, array, coding)
        return _from_text(datatype, array.tolist(), coding.encoding, dates)
    if array.ndim == 1 and not isinstance(datatype, IntegerType) and h5py.check_enum_dtype(array.dtype):
        _require_present(datatype, array, coding)
        return _from_enum(datatype, array, dates)
    return from_array(datatype, _values(datatype, array, coding))


def _from_enum(datatype: DataType, array: NDArray[Any], dates: str | None) -> Column:
    """Convert the members of an HDF5 enum as if their names were stored. A code with no name is spelled in digits."""
    members = h5py.check_enum_dtype(array.dtype)
    names = {code: name.encode() for name, code in members.items()}
    codes, rows = np.unique(array, return_inverse=True)
    texts = [names.get(code, b"%d" % code) for code in codes.tolist()]
    with rows_mapped(lambda bad_codes: bad_codes[rows]):
        return _from_text(datatype, texts, "utf-8", dates)[rows]


def _values(datatype: DataType, array: NDArray[Any], coding: Coding) -> NDArray[Any]:
    """Give the values that stored elements stand for, in a contiguous array of native byte order."""
    array = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    _require_present(datatype, array, coding)
    array = coding.unpacked(array)
    if coding.units and array.dtype.kind in "iuf" and holds_times(datatype):
        return time_units(coding.units, coding.calendar).times(array)
    return array


def _require_present(datatype: DataType, array: NDArray[Any], coding: Coding) -> None:
    """Refuse the rows that have a missing element, for a type that cannot hold None there."""
    missing = coding.missing(array)
    if missing is None:
        return

    remedy = f"{datatype.name} | None"
    if isinstance(datatype, NdArrayType) or is_vector(datatype):
        remedy = "a list of optional items, like list[float | None]"
    stored = brief(array[missing][:1].tolist()[0])
    cause = "which is a fill or missing value, or outside the valid range"
    rows = missing.reshape(len(array), -1).any(axis=1)
    raise BadRows(f"expected {datatype.name}, got {stored}, {cause}; declare it as {remedy}", np.asarray(rows))


def _strings(datatype: DataType, characters: NDArray[Any], coding: Coding) -> list[bytes]:
    """Give the string in each row of an array of characters, without the fill characters that pad it."""
    absent = _absent(characters, coding)
    if absent is not None:
        with among(absent):
            _require_present(datatype, characters[absent], coding)
    if not characters.size:
        return [b""] * len(characters)

    strings: list[bytes] = np.ascontiguousarray(characters).view(f"S{characters.shape[1]}")[:, 0].tolist()
    padding = b"".join(fill for fill in coding.fills if isinstance(fill, bytes) and len(fill) == 1)
    if not padding:
        return strings
    return [string.rstrip(padding + b"\0") for string in strings]


def _from_text(datatype: DataType, values: list[bytes], encoding: str, dates: str | None) -> Column:
    """Decode stored strings and parse them as values of a type. Bytes are taken as they are."""
    if datatype == BINARY:
        return datatype.encode(values)
    try:
        return datatype.encode(map(loader(datatype, dates), [value.decode(encoding) for value in values]))
    except UnicodeDecodeError as error:
        raise datatype.type_error(error.object, f", which is not {encoding.upper()}; declare it as bytes") from None
