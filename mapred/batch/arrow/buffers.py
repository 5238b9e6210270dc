"""The buffers of Arrow's arrays as numpy arrays and back, with no copy where the layouts agree."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
from numpy.typing import NDArray

from mapred.columns.column import Binary, Bools, Ints, offsets_of
from mapred.kernels import strings

STRINGS = (pa.string(), pa.large_string(), pa.string_view())
BINARIES = (pa.binary(), pa.large_binary(), pa.binary_view())


def validity(array: pa.Array) -> Bools | None:
    """Give a mask of the rows that are not null, or None if no row is null."""
    if pa.types.is_dictionary(array.type) and array.dictionary.null_count:
        return validity(array.dictionary_decode())
    if not array.null_count:
        return None
    if pa.types.is_null(array.type):  # This type has no bitmap.
        return np.zeros(len(array), np.bool_)
    return _bits(array, 0)


def _bits(array: pa.Array, position: int) -> Bools:
    """Unpack the array's buffer at this position, which is a bitmap, into a bool for each row."""
    first_byte, first_bit = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[position], np.uint8)[first_byte:]
    return np.unpackbits(packed, count=first_bit + len(array), bitorder="little")[first_bit:].view(np.bool_)


def bitmap(flags: Bools | None) -> pa.Buffer | None:
    """Pack flags into one of Arrow's bitmaps. None gives None, which to Arrow means that no row is null."""
    return None if flags is None else pa.py_buffer(np.packbits(flags, bitorder="little"))


def slots(array: pa.Array, dtype: Any, more: int = 0) -> NDArray[Any]:
    """View an array's second buffer, which has its values or its offsets. Offsets have one `more` slot than rows."""
    dtype = np.dtype(dtype)
    if not len(array):
        return np.zeros(more, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array) + more, array.offset * dtype.itemsize)


def numbers(array: pa.Array) -> NDArray[Any]:
    """Give an array of booleans, numbers, dates or times as a numpy array.

    A time with a zone is given in UTC. A null's slot may hold anything.
    """
    kind = array.type
    if pa.types.is_boolean(kind):
        return _bits(array, 1) if len(array) else np.zeros(0, np.bool_)
    if not pa.types.is_temporal(kind):
        letter = "f" if pa.types.is_floating(kind) else str(kind)[0]  # The others are named like int8 and uint8.
        return slots(array, f"{letter}{kind.byte_width}")

    if pa.types.is_date32(kind):
        unit = "D"
    elif pa.types.is_date64(kind):
        unit = "ms"
    else:
        unit = kind.unit
    is_datetime = pa.types.is_timestamp(kind) or pa.types.is_date(kind)
    code = "M" if is_datetime else "m"
    return slots(array, f"i{kind.byte_width}").astype(np.int64, copy=False).view(f"{code}8[{unit}]")


def binary(array: pa.Array) -> Binary:
    """Give an array of strings or bytes, in any of Arrow's layouts, as a column. A null's slot may hold anything."""
    kind = array.type
    if pa.types.is_fixed_size_binary(kind):
        return of_one_length(slots(array, (np.uint8, (kind.byte_width,))))
    if kind in (pa.string_view(), pa.binary_view()):
        return _from_views(array)

    offset_dtype = np.int32 if kind in (pa.string(), pa.binary()) else np.int64
    offsets = slots(array, offset_dtype, more=1)
    data = np.frombuffer(array.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]
    if offsets[0]:
        offsets = offsets - offsets[0]
    return Binary.from_offsets(data, offsets)


def _from_views(array: pa.Array) -> Binary:
    """Copy string views into a column. Arrow's cast loads its compute functions, which takes as long as a small job."""
    valid = validity(array)
    is_valid = np.ones(len(array), np.uint8) if valid is None else valid.view(np.uint8)
    buffers = [np.frombuffer(buffer or b"", np.uint8) for buffer in array.buffers()[2:]]
    views = slots(array, (np.int32, (4,)))
    return Binary(*strings.from_views(views, is_valid, buffers), contiguous=True)


def of_one_length(rows: NDArray[np.uint8]) -> Binary:
    """Make a column with a byte string for each row of a matrix."""
    return Binary.from_offsets(rows.reshape(-1), np.arange(len(rows) + 1) * rows.shape[1])


def is_list(kind: pa.DataType) -> bool:
    """Tell whether a type is a list in any of Arrow's layouts. A map is a list of pairs."""
    lists = pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType | pa.LargeListViewType
    return isinstance(kind, lists | pa.MapType)


def list_parts(array: pa.Array) -> tuple[Ints, pa.Array]:
    """Take an array of lists apart into offsets that start at 0, and the items that they cover."""
    kind = array.type
    if isinstance(kind, pa.FixedSizeListType):
        size = kind.list_size
        offsets = np.arange(len(array) + 1) * size
        return offsets, array.values.slice(array.offset * size, len(array) * size)
    if isinstance(kind, pa.ListViewType | pa.LargeListViewType):
        valid = validity(array)
        sizes = numbers(array.sizes)
        if valid is not None:
            sizes = np.where(valid, sizes, 0)
        return offsets_of(sizes), array.flatten()

    offset_dtype = np.int64 if isinstance(kind, pa.LargeListType) else np.int32
    offsets = slots(array, offset_dtype, more=1).astype(np.int64)
    items = array.values.slice(offsets[0], offsets[-1] - offsets[0])
    offsets -= offsets[0]
    return offsets, items


def innermost(arrays: Iterable[pa.Array]) -> Iterator[pa.Array]:
    """Give the leaf arrays inside structs and lists, from left to right. An extension type gives its storage."""
    for array in arrays:
        if pa.types.is_struct(array.type):
            yield from innermost(map(array.field, range(array.type.num_fields)))
        elif is_list(array.type):
            _, items = list_parts(array)
            yield from innermost([items])
        else:
            yield getattr(array, "storage", array)


def fixed_width(kind: pa.DataType, values: NDArray[Any], valid: Bools | None = None) -> pa.Array:
    """Make an Arrow array of values that are already laid out as Arrow has them. Only booleans are packed."""
    is_boolean = kind == pa.bool_()
    data = bitmap(values) if is_boolean else pa.py_buffer(np.ascontiguousarray(values).view(np.uint8))
    return pa.Array.from_buffers(kind, len(values), [bitmap(valid), data])


def variable_width(kind: pa.DataType, column: Binary, valid: Bools | None = None) -> pa.Array:
    """Make a `string` or `binary` array. Its offsets have 32 bits, so the rows must hold under 2 GiB."""
    dense = column.dense()
    buffers = [bitmap(valid), offsets_buffer(dense.spans), pa.py_buffer(dense.data)]
    return pa.Array.from_buffers(kind, len(dense), buffers)


def offsets_buffer(spans: Ints) -> pa.Buffer:
    """Make Arrow's buffer of 32-bit offsets from spans that lie end to end from 0."""
    assert not len(spans) or spans[-1, 1] < 2**31
    offsets = np.zeros(len(spans) + 1, np.int32)
    offsets[1:] = spans[:, 1]
    return pa.py_buffer(offsets)
