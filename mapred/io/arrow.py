"""Arrow's arrays as columns. It goes through their buffers, because Arrow's own conversions import pandas."""

from typing import Any

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]
from numpy.typing import NDArray

from mapred.columns.column import Binary, Bytes, Column, Ints
from mapred.errors import BadValue
from mapred.io.options import ReadOptions
from mapred.kernels.csv import pack
from mapred.types.datatype import DataType
from mapred.types.scalars import FloatType, IntegerType, ScalarType
from mapred.types.strings import TEXT
from mapred.types.temporal import DateType, TemporalType


def strings(binary: Binary, picks: Ints) -> pa.Array:
    """These rows, which must hold under 2 GiB of UTF-8."""
    data, offsets = pack(binary.data, binary.spans, picks)
    return pa.StringArray.from_buffers(len(picks), pa.py_buffer(offsets), pa.py_buffer(data))


def binary(array: pa.Array) -> Binary:
    """From `string` or `binary`."""
    data, offsets = _buffers(array)
    return Binary.from_offsets(data, offsets - offsets[0])


def _buffers(array: pa.Array) -> tuple[Bytes, NDArray[np.int32]]:
    _, offsets, data = array.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(array) + 1, 4 * array.offset)
    return np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]], bounds


def numbers(array: pa.Array) -> NDArray[Any]:
    """From booleans, numbers, dates or times, with no nulls. A time with a zone is given in UTC."""
    kind = array.type
    if pa.types.is_boolean(kind):
        return numbers(array.cast(pa.uint8())).view(np.bool_)
    if pa.types.is_date32(kind):
        return numbers(array.view(pa.int32())).astype("datetime64[D]")
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        code = f"{'M' if pa.types.is_timestamp(kind) else 'm'}8[{kind.unit}]"
    else:
        code = f"{'f' if pa.types.is_floating(kind) else str(kind)[0]}{kind.byte_width}"
    return np.frombuffer(array.buffers()[1], np.dtype(code), len(array), array.offset * kind.byte_width)


def cast(cells: pa.Array, datatype: DataType, options: ReadOptions) -> Column | None:
    """The column that `cells.parser` would give, or None unless every cell is spelled in the plainest way."""
    if datatype == TEXT:
        return binary(cells)
    if (
        not isinstance(datatype, ScalarType)
        or cells.null_count
        or (isinstance(datatype, TemporalType) and options.dates)
    ):
        return None
    text = _buffers(cells)[0].tobytes()
    if b"x" in text or b"X" in text or b"(" in text:  # Arrow takes 0x1F and nan(1).
        return None
    if b" " in text:
        cells = pc.ascii_trim_whitespace(cells)
    if isinstance(datatype, FloatType) and options.decimal == ",":
        if b"." in text:
            return None
        cells = pc.replace_substring(cells, ",", ".")
    try:
        array = numbers(cells.cast(_widest(datatype)))
        return None if isinstance(datatype, FloatType) and np.isinf(array).any() else datatype.from_array(array)
    except (pa.ArrowInvalid, BadValue):
        return None


def _widest(datatype: ScalarType) -> pa.DataType:
    if isinstance(datatype, TemporalType):
        return pa.date32() if isinstance(datatype, DateType) else pa.timestamp("us")
    return (
        pa.int64()
        if isinstance(datatype, IntegerType)
        else pa.float64()
        if isinstance(datatype, FloatType)
        else pa.bool_()
    )
