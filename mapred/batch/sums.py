"""Sums and means by key, of numbers, arrays, durations, and optionals and records of those.

Both go by way of partial sums, so that only the result has to fit its type.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mapred.batch.partial_sums import FLOAT_UNIT, WIDEST, NumberType, PartialSumType, as_matrix, partial_sums
from mapred.columns.column import Column, Ints, Primitive, Struct, array_of, fields_of
from mapred.columns.group_ids import TaggedValues
from mapred.columns.nested import Nullable, nullable_of
from mapred.errors import OutOfRange
from mapred.kernels import aggregate
from mapred.types.arrays import FixedArrayType
from mapred.types.datatype import DataType
from mapred.types.decimals import MOST_DIGITS, DecimalType, Digits
from mapred.types.nested import OptionalType, optional
from mapred.types.records import StructType
from mapred.types.scalars import FLOAT, INT, IntegerType, ScalarType
from mapred.types.temporal import DURATION, TimeType

Parts: TypeAlias = Sequence[TaggedValues]
Naming: TypeAlias = Callable[[int], str]
"""A function from a row's number to what an error message calls the sum in that row."""

_UINT64 = IntegerType("np.uint64", np.uint64, native=False)


class Typed(NamedTuple):
    """A column with its type."""

    datatype: DataType
    column: Column


def sums(datatype: DataType, parts: Parts, count: int, naming: Naming) -> Typed:
    """Add up the values of each of `count` keys. Where those are partial sums, so is the result."""

    def of_leaf(leaf: DataType, parts: Parts) -> Typed:
        partial = _partial(leaf, parts, count)
        if isinstance(leaf, PartialSumType):
            return partial
        return totals(partial.datatype, partial.column, naming)

    return _by_leaf(datatype, parts, count, of_leaf)


def partials(datatype: DataType, parts: Parts, count: int) -> Typed:
    """Add up the values of each key into partial sums, which `sums` can add further and `totals` can finish."""
    return _by_leaf(datatype, parts, count, lambda leaf, parts: _partial(leaf, parts, count))


def partials_for_mean(datatype: DataType, parts: Parts, count: int) -> Typed:
    """Add up each key's values into partial sums of the widest type of their kind, for `means` or `inexact_totals`."""
    inner = datatype.inner if isinstance(datatype, OptionalType) else datatype
    if isinstance(inner, DecimalType):
        wide: NumberType = DecimalType(Digits(MOST_DIGITS, inner.scale))
    elif inner == DURATION:
        wide = DURATION
    elif isinstance(inner, ScalarType | FixedArrayType) and inner.dtype.kind in "biuf":
        wide = _with_dtype(inner, WIDEST[inner.dtype.kind])
    else:
        raise TypeError(f"a mean needs numbers, arrays of them with a Shape, or durations, not {inner.name}")
    return _by_leaf(datatype, parts, count, lambda _, parts: _partial(wide, parts, count))


def count_valid(parts: Parts, count: int) -> Ints:
    """Count each key's optional values that are not None."""
    counts = np.zeros((count, 1), np.int64)
    for part in parts:
        if len(part.values):
            aggregate.add(counts, part.group_ids, nullable_of(part.values).valid.astype(np.int64)[:, None])
    return counts[:, 0]


def _by_leaf(datatype: DataType, parts: Parts, count: int, add: Callable[[DataType, Parts], Typed]) -> Typed:
    """Apply `add` to each leaf inside records and optionals, and nest the results in the same way."""
    if isinstance(datatype, OptionalType):  # A null's slot holds zeros, which add nothing.
        values = [part._replace(values=nullable_of(part.values).values) for part in parts]
        inner = _by_leaf(datatype.inner, values, count, add)
        return Typed(optional(inner.datatype), Nullable(count_valid(parts, count) > 0, inner.column))
    if isinstance(datatype, PartialSumType) or not isinstance(datatype, StructType):
        return add(datatype, parts)
    fields = []
    for position, child in enumerate(datatype.children):
        values = [part._replace(values=fields_of(part.values)[position]) for part in parts]
        fields.append(_by_leaf(child, values, count, add))
    return _record(datatype, fields)


def _record(like: StructType, fields: Sequence[Typed]) -> Typed:
    """Make records of the class and with the names of `like`, from fields whose types may differ from its own."""
    datatypes, columns = zip(*fields, strict=True)
    return Typed(StructType(datatypes, like.cls, like.names, like.labels), Struct(*columns))


def _partial(datatype: DataType, parts: Parts, count: int) -> Typed:
    """Add up one leaf's values, or its partial sums, into a partial sum for each key."""
    if not isinstance(datatype, PartialSumType):
        datatype = PartialSumType(_type_of_total(datatype))
    return Typed(datatype, partial_sums(datatype, parts, count))


def _type_of_total(datatype: DataType) -> NumberType:
    """Give the type of a sum of such values, which for booleans is integers. Raises TypeError if they have none."""
    if isinstance(datatype, DecimalType):
        return datatype
    is_number = isinstance(datatype, ScalarType | FixedArrayType) and datatype.dtype.kind in WIDEST
    if not is_number or isinstance(datatype, TimeType):
        needs = "numbers or durations, or records of them or arrays with a Shape"
        raise TypeError(f"a sum needs {needs}, not {datatype.name}")
    assert isinstance(datatype, ScalarType | FixedArrayType)
    if datatype.dtype.kind == "b":
        return _with_dtype(datatype, np.int64)
    return datatype


def _with_dtype(datatype: NumberType, dtype: Any) -> NumberType:
    """Give the type of numbers, or of arrays of the same shape, with another dtype."""
    if isinstance(datatype, FixedArrayType):
        return FixedArrayType(np.dtype(dtype), datatype.dims)
    return {np.int64: INT, np.uint64: _UINT64, np.float64: FLOAT}[dtype]


def totals(datatype: DataType, column: Column, naming: Naming) -> Typed:
    """Finish the partial sums at any depth of a column. Raises BadValue for one that does not fit its type."""
    if isinstance(datatype, PartialSumType):
        return Typed(datatype.total, _total(datatype, column, naming))
    if isinstance(datatype, OptionalType):
        nullable = nullable_of(column)
        inner = totals(datatype.inner, nullable.values, naming)
        return Typed(optional(inner.datatype), Nullable(nullable.valid, inner.column))
    assert isinstance(datatype, StructType)
    fields = zip(datatype.children, fields_of(column), strict=True)
    return _record(datatype, [totals(child, field, naming) for child, field in fields])


def _total(datatype: PartialSumType, column: Column, naming: Naming) -> Column:
    """Finish one leaf's partial sums. One with a carry is OutOfRange, or infinite if it is of 64-bit floats."""
    remainders, carries = map(array_of, fields_of(column))
    if not carries.any():
        return Primitive(remainders)
    if datatype.dtype in (np.float64, np.complex128):  # As in Python, these overflow to infinity.
        infinite = np.where(carries == 0, as_matrix(remainders), np.copysign(np.inf, carries))
        return Primitive(infinite.view(datatype.dtype).reshape(remainders.shape))

    row, element = np.argwhere(carries)[0].tolist()
    if isinstance(datatype.total, DecimalType):
        raise OutOfRange(f"{naming(row)} has more digits than {datatype.total.name} holds; declare more")
    if datatype.dtype.kind == "m":
        raise OutOfRange(f"{naming(row)} overflows {datatype.dtype}; sum the durations as float seconds")
    if datatype.is_float:
        total = carries[row, element] * FLOAT_UNIT
    else:
        exact_row = datatype.exact(column[row : row + 1])
        total = exact_row[0, element]
    is_narrow_integer = datatype.dtype.kind in "iu" and datatype.dtype.itemsize < 8
    wider = "int" if is_narrow_integer else "float"
    raise OutOfRange(f"{naming(row)} is {total}, which overflows {datatype.dtype}; declare the values as {wider}")


def inexact_totals(datatype: DataType, column: Column, naming: Naming) -> Typed:
    """Finish what `partials_for_mean` gave as sums, which are floats unless they are durations."""
    if isinstance(datatype, OptionalType):
        nullable = nullable_of(column)
        inner = inexact_totals(datatype.inner, nullable.values, naming)
        return Typed(optional(inner.datatype), Nullable(nullable.valid, inner.column))
    assert isinstance(datatype, PartialSumType)
    if datatype.total == DURATION:
        return totals(datatype, column, naming)
    return Typed(_with_dtype(datatype.total, np.float64), Primitive(_quotients(datatype, column, 1)))


def means(datatype: DataType, column: Column, counts: Ints) -> Typed:
    """Finish what `partials_for_mean` gave as means, given how many values each has."""
    if isinstance(datatype, OptionalType):
        nullable = nullable_of(column)
        inner = means(datatype.inner, nullable.values, np.maximum(counts, 1))
        return Typed(optional(inner.datatype), Nullable(nullable.valid, inner.column))
    assert isinstance(datatype, PartialSumType)
    remainders, carries = map(array_of, fields_of(column))
    if datatype.total == DURATION:
        if not carries.any():
            return Typed(DURATION, Primitive(remainders / counts))
        ticks = datatype.exact(column)[:, 0]
        truncated = np.sign(ticks) * (abs(ticks) // counts.astype(object))  # As numpy divides a duration.
        return Typed(DURATION, Primitive(truncated.astype(np.int64).view(DURATION.dtype)))

    quotients = _quotients(datatype, column, counts[:, None])
    if carries.any():  # Rounding could take a mean of the greatest floats to infinity.
        largest = np.finfo(np.float64).max
        np.clip(quotients, -largest, largest, out=quotients, where=carries.reshape(quotients.shape) != 0)
    return Typed(_with_dtype(datatype.total, np.float64), Primitive(quotients))


def _quotients(datatype: PartialSumType, column: Column, divisors: Ints | int) -> NDArray[np.float64]:
    """Divide partial sums of numbers, and give floats in the shape of the values."""
    remainders, carries = fields_of(column)
    carried = array_of(carries)
    total = datatype.total
    if not datatype.is_float and carried.any():
        scale = 10**total.scale if isinstance(total, DecimalType) else 1
        quotients = (datatype.exact(column) / (np.asarray(divisors).astype(object) * scale)).astype(np.float64)
    elif isinstance(total, DecimalType):
        quotients = total.to_floats(remainders)[:, None] / divisors
    else:
        quotients = as_matrix(array_of(remainders)) / divisors
        if carried.any():
            with np.errstate(over="ignore"):
                quotients += carried / divisors * FLOAT_UNIT
    return np.asarray(quotients).reshape(array_of(remainders).shape)
