"""The usual arrays that need no conversion, taken in a few steps. `from_arrow` gives the same, and all errors."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]

from mapred.batch.arrow.buffers import slots
from mapred.columns.column import Column, Primitive
from mapred.types.datatype import DataType
from mapred.types.decimals import INT128, DecimalType
from mapred.types.scalars import FLOAT, INT
from mapred.types.temporal import DATE

Direct = Callable[[pa.Array], Column | None]
"""A function that converts an array with rows and no nulls. It gives None if some value does not fit."""


def direct_for(datatype: DataType, kind: pa.DataType) -> Direct | None:
    """Find the short way from an Arrow type to a declared type, or None if there is none."""
    if datatype == INT and kind in (pa.int64(), pa.int32()):
        stored = np.dtype(str(kind))
        return lambda array: Primitive(slots(array, stored).astype(np.int64, copy=False))
    if datatype == FLOAT and kind == pa.float64():
        return lambda array: Primitive(slots(array, np.float64))
    if datatype == DATE and kind == pa.date32():
        return _dates
    if isinstance(datatype, DecimalType) and pa.types.is_decimal128(kind) and kind.scale == datatype.scale:
        return lambda array: _decimals(datatype, array)
    return None


def _dates(array: pa.Array) -> Column | None:
    days = slots(array, np.int32)
    if not DATE.least <= days.min() <= days.max() <= DATE.most:
        return None
    return Primitive(days.astype(np.int64).view(DATE.dtype))


def _decimals(datatype: DecimalType, array: pa.Array) -> Column | None:
    column = Primitive(slots(array, INT128))
    return column if datatype.holds(column).all() else None
