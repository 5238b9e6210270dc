"""Arrow's numbers, decimals and times as columns of a declared type, where no value changes."""

from datetime import time
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
from numpy.typing import NDArray

from mapred.batch.arrow.buffers import binary, fixed_width, numbers, slots
from mapred.batch.bad_rows import BadRows, among, encoded, from_array, rows_mapped
from mapred.columns.column import Bools, Column, Primitive, array_of
from mapred.errors import BadValue, UsageError
from mapred.types.arrays import FixedArrayType
from mapred.types.datatype import DataType
from mapred.types.decimals import INT128, MOST_DIGITS, DecimalType, Digits, halves
from mapred.types.scalars import FloatType, IntegerType, ScalarType
from mapred.types.temporal import DATE, DURATION, DateType, TemporalType, TimeType, Zone, ZonedTimestampType

_FLOAT_DIGITS = 15  # A decimal of so many digits always comes back from a float.
_MOST_DAYS = 100_000_000  # With room in 64 bits of microseconds for the rest of an interval.
_WIDEST = 76  # The digits of a decimal256.
INTERVALS = {
    pa.month_day_nano_interval(): [("months", "i4"), ("days", "i4"), ("rest", "i8")],
    pa.binary(12): [("months", "u4"), ("days", "u4"), ("rest", "u4")],
}


def is_scalar(kind: pa.DataType) -> bool:
    tests = pa.types.is_boolean, pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_temporal
    return any(test(kind) for test in tests) and not pa.types.is_interval(kind)


def from_scalars(datatype: DataType, array: pa.Array, wanted: Bools | None) -> Column | None:
    """None if such an array cannot hold this type. Rows that are not `wanted` become 0, which every type here has."""
    kind = array.type
    if pa.types.is_decimal(kind):
        return _from_decimals(datatype, fixed_width(kind, _zeroed(slots(array, f"V{kind.byte_width}"), wanted)))
    values = _zeroed(numbers(array), wanted)
    if isinstance(datatype, DecimalType):
        exact = values.dtype.kind in "iu"
        return _from_decimals(datatype, fixed_width(kind, values).cast(pa.decimal128(20, 0))) if exact else None
    if not isinstance(datatype, ScalarType | FixedArrayType):
        return None
    if datatype.dtype.kind in "mM" or values.dtype.kind in "mM":
        alike = datatype.dtype.kind == values.dtype.kind and isinstance(datatype, TimeType) == pa.types.is_time(kind)
        return _from_times(datatype, values, getattr(kind, "tz", None), wanted) if alike else None
    if isinstance(datatype, IntegerType) and values.dtype.kind == "f":
        values = _whole(datatype, values)  # Once a column has a gap, pandas holds its integers as floats.
    return from_array(datatype, values)


def _zeroed(values: NDArray[Any], wanted: Bools | None) -> NDArray[Any]:
    if wanted is None:
        return values
    if values.itemsize > 8:
        return np.where(wanted, values, np.zeros((), values.dtype))
    zeroed: NDArray[Any] = (values.view(f"u{values.itemsize}") * wanted).view(values.dtype)  # Faster than a choice.
    return zeroed


def _whole(datatype: IntegerType, floats: NDArray[Any]) -> NDArray[np.int64]:
    exact = 2 ** (np.finfo(floats.dtype).nmant + 1)
    good = (np.abs(floats) < exact) & (floats == np.trunc(floats))
    if not good.all():
        first = float(floats[good.argmin()])
        why = "a float may have rounded" if first.is_integer() else "is not a whole number"
        raise BadRows(datatype.type_error(first, f", which {why}; declare it as float"), ~good)
    return floats.astype(np.int64)


def _from_times(
    datatype: ScalarType | FixedArrayType, values: NDArray[Any], zone: str | None, wanted: Bools | None
) -> Column:
    if isinstance(datatype, ZonedTimestampType) and not zone:
        first = values[0 if wanted is None else wanted.argmax()]
        complaint = datatype.type_error(str(first), ", which has no time zone; declare it as a plain datetime")
        raise BadRows(complaint, np.ones(len(values), np.bool_) if wanted is None else wanted)
    if isinstance(datatype, DateType) and zone not in (None, "UTC"):
        days = np.zeros(len(values), DATE.dtype)
        rows = slice(None) if wanted is None else wanted
        with among(wanted):
            days[rows] = _local_days(values[rows], zone)
        return Primitive(days)
    if isinstance(datatype, TemporalType) and values.dtype != datatype.dtype:
        ticks = max(1, int(np.ones((), f"m{datatype.dtype.str[2:]}") / np.ones((), f"m{values.dtype.str[2:]}")))
        if ticks > 1 and (lost := values.view(np.int64) % ticks != 0).any():
            raise BadRows(_finer(datatype, str(values[lost.argmax()])), lost)
    try:
        return from_array(datatype, values)
    except BadRows as error:
        if isinstance(datatype, TemporalType):
            raise
        coarser = "datetime" if values.dtype.kind == "M" else "timedelta"
        remedy = f"nanoseconds reach 292 years each way, so declare it as {coarser}"
        raise BadRows(f"{error}; {remedy}", error.rows) from None


def from_intervals(array: pa.Array, wanted: Bools | None) -> Column:
    """SQL's INTERVAL, in its layout for a frame or for Parquet, as timedelta."""
    parts = _zeroed(slots(array, f"V{array.type.byte_width}"), wanted).view(INTERVALS[array.type])
    if parts["months"].any():
        complaint = "expected timedelta, got an interval of months, which have no fixed length; give it in days"
        raise BadRows(complaint, parts["months"] != 0)
    time_of_day = parts["rest"].astype("m8[ns]" if parts.itemsize == 16 else "m8[ms]")
    long = np.abs(parts["days"].astype(np.int64)) > _MOST_DAYS
    if long.any():
        raise BadRows(f"expected timedelta, got an interval of over {_MOST_DAYS:,} days; store it as a number", long)
    days = parts["days"].astype("m8[D]")
    return DURATION.from_array(days + array_of(_from_times(DURATION, time_of_day, None, wanted)))


def _finer(datatype: TemporalType, value: str) -> BadValue:
    if isinstance(datatype, DateType):
        return datatype.type_error(value, ", whose time of day would be lost; declare it as datetime")
    finer = "" if isinstance(datatype, TimeType) else f"declare it as np.{datatype.dtype.type.__name__}, or "
    return datatype.type_error(value, f", whose nanoseconds would be lost; {finer}round the column to microseconds")


def _local_days(instants: NDArray[Any], zone: str) -> NDArray[Any]:
    """The days that begin at these instants, on the clocks of a time zone."""
    try:
        zoned = ZonedTimestampType(Zone(zone))
    except UsageError:
        raise BadValue(f"the time zone {zone!r} is not known here; declare it as datetime, to get UTC") from None
    distinct, rows = np.unique(instants, return_inverse=True)
    with rows_mapped(lambda bad: bad[rows]):
        moments = zoned.decode(_from_times(zoned, distinct, zone, None))
        late = np.array([moment.time() != time() for moment in moments])
        if late.any():
            raise BadRows(_finer(DATE, str(moments[late.argmax()])), late)
    return array_of(DATE.encode(moment.date() for moment in moments))[rows]


def _from_decimals(datatype: DataType, array: pa.Array) -> Column | None:
    if isinstance(datatype, FloatType):
        return from_array(datatype, _floats(datatype, array))
    if isinstance(datatype, DecimalType):
        return _rescaled(datatype, array) or encoded(datatype, array.to_pylist())  # That names what does not fit.
    if not isinstance(datatype, IntegerType):
        return None
    if whole := _rescaled(DecimalType(Digits(MOST_DIGITS, 0)), array):
        low, high = halves(whole)
        if not high.any() or (high == low.view(np.int64) >> 63).all():
            return from_array(datatype, low.view(np.int64).copy() if high.any() else low.copy())
    values = array.to_pylist()
    bad = np.array([value != int(value) or not datatype.least <= value <= datatype.most for value in values])
    complaint = datatype.type_error(values[bad.argmax()], f", which it cannot hold; {_declare_decimal(array.type)}")
    raise BadRows(complaint, bad)


def _declare_decimal(kind: pa.DataType) -> str:
    return f"declare it as Annotated[Decimal, Digits({min(kind.precision, MOST_DIGITS)}, {kind.scale})]"


def _rescaled(datatype: DecimalType, array: pa.Array) -> Column | None:
    """None unless every value fits."""
    scale = array.type.scale
    try:
        if not pa.types.is_decimal128(array.type) or scale != datatype.scale:
            # Arrow can overlook an overflow as it multiplies, so the digits before the point are checked first.
            digits = min(_WIDEST, max(1, datatype.precision - datatype.scale + scale))
            array = array.cast(pa.decimal256(digits, scale)).cast(pa.decimal128(datatype.precision, datatype.scale))
    except pa.ArrowInvalid:
        return None
    column = Primitive(slots(array, INT128))
    return column if datatype.holds(column).all() else None


def _floats(datatype: FloatType, array: pa.Array) -> NDArray[np.float64]:
    """The nearest floats. A decimal is refused if its float neither equals it nor prints as it."""
    scale = array.type.scale
    if 0 <= scale <= _FLOAT_DIGITS and (short := _rescaled(DecimalType(Digits(_FLOAT_DIGITS, scale)), array)):
        return halves(short)[0].view(np.int64) / float(10**scale)  # Both are exact, so the quotient is the nearest.
    import pyarrow.compute as pc  # type: ignore[import-untyped]

    texts = array.cast(pa.large_string())
    long = np.flatnonzero(binary(pc.ascii_trim(texts, "-0.")).lengths > _FLOAT_DIGITS)
    values = array.take(fixed_width(pa.int64(), long)).to_pylist()
    bad = np.zeros(len(array), np.bool_)
    bad[long] = [value != float(value) and value != Decimal(repr(float(value))) for value in values]
    if bad.any():
        why = f", which has more digits than a float; {_declare_decimal(array.type)}"
        raise BadRows(datatype.type_error(array[int(bad.argmax())].as_py(), why), bad)
    return numbers(texts.cast(pa.float64()))
