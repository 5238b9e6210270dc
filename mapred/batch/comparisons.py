"""Comparing a column with a value or another column, in the order of `sort`."""

from contextlib import suppress
from decimal import Decimal
from math import floor
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Column, array_of
from mapred.columns.nested import nullable_of
from mapred.errors import BadValue, brief
from mapred.types.datatype import DataType
from mapred.types.decimals import DecimalType
from mapred.types.nested import OptionalType, optional
from mapred.types.order import compare
from mapred.types.scalars import FloatType, IntegerType

Signs = NDArray[np.int8]
"""-1, 0 or 1 for each row, as it is before, equal to or after what it is compared with."""


def with_column(datatype: DataType, column: Column, other_type: DataType, others: Column) -> Signs:
    """Compare two columns row by row, in whichever of their two types can hold both."""
    if len(column) != len(others):
        raise ValueError(f"cannot compare a batch of {len(column)} with one of {len(others)}")

    is_optional = isinstance(datatype, OptionalType) or isinstance(other_type, OptionalType)
    # The widest float first, because a narrower one would round the other side.
    for candidate in sorted([datatype, other_type], key=lambda each: -_float_bytes(each)):
        common = optional(candidate) if is_optional else candidate
        with suppress(BadValue):
            return compare(common, common.cast(datatype, column), common.cast(other_type, others))
    raise TypeError(f"cannot compare {datatype.name} with {other_type.name}; give both one type with Batch.of")


def _float_bytes(datatype: DataType) -> int:
    """Add up the widths of all floats inside a type."""
    return sum(part.dtype.itemsize for part in datatype.walk() if isinstance(part, FloatType))


def with_value(datatype: DataType, column: Column, value: object) -> Signs:
    """Compare each row with one value. None comes before all else."""
    if isinstance(datatype, OptionalType):
        nullable = nullable_of(column)
        sign_of_none = 0 if value is None else -1
        signs = np.full(len(column), sign_of_none, np.int8)
        signs[nullable.valid] = with_value(datatype.inner, nullable.present(), value)
        return signs
    if value is None:
        return np.ones(len(column), np.int8)
    try:
        return compare(datatype, column, datatype.encode([value]))
    except BadValue as error:
        if isinstance(datatype, IntegerType | FloatType | DecimalType) and isinstance(value, Real | Decimal):
            return _with_number(datatype, column, value)
        raise TypeError(f"cannot compare a batch with {brief(value)}: {error}") from None


def _with_number(datatype: DataType, column: Column, number: Real | Decimal) -> Signs:
    """Compare each row with a number that the column's type cannot hold, such as 2.5 beside integers."""
    if number != number:  # NaN comes after every number.
        return np.full(len(column), -1, np.int8)

    if isinstance(datatype, IntegerType) and number < 2**64 and not number <= -(2**64):
        whole = floor(number)
        array = array_of(column)
        sign_of_whole = 0 if number == whole else -1  # A row that equals `whole` is before a number with a fraction.
        return np.where(array == whole, sign_of_whole, np.where(array < whole, -1, 1)).astype(np.int8)

    signs = []
    for decoded in datatype.decode(column):
        value = decoded.item() if isinstance(decoded, np.generic) else decoded
        if value != value:
            signs.append(1)
        else:
            signs.append(int(value > number) - int(value < number))
    return np.array(signs, np.int8)
