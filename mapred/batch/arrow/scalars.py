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
_UINT64_DIGITS = 20
# The layouts of SQL's INTERVAL. The rest is in nanoseconds in a frame's, and in milliseconds in Parquet's 12 bytes.
INTERVALS = {
    pa.month_day_nano_interval(): [("months", "i4"), ("days", "i4"), ("rest", "i8")],
    pa.binary(12): [("months", "u4"), ("days", "u4"), ("rest", "u4")],
}


def is_scalar(kind: pa.DataType) -> bool:
    """Tell whether a type is a boolean, a number or a time, which `from_scalars` takes."""
    tests = pa.types.is_boolean, pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_temporal
    return any(test(kind) for test in tests) and not pa.types.is_interval(kind)


def from_scalars(datatype: DataType, array: pa.Array, wanted: Bools | None) -> Column | None:
    """Convert booleans, numbers or times, or give None if such an array cannot hold this type.

    Rows that are not `wanted` become 0, which every type here has.
    """
    kind = array.type
    if pa.types.is_decimal(kind):
        unscaled = _zeroed(slots(array, f"V{kind.byte_width}"), wanted)
        return _from_decimals(datatype, fixed_width(kind, unscaled))

    values = _zeroed(numbers(array), wanted)
    if isinstance(datatype, DecimalType):
        if values.dtype.kind not in "iu":
            return None
        return _from_decimals(datatype, fixed_width(kind, values).cast(pa.decimal128(_UINT64_DIGITS, 0)))
    if not isinstance(datatype, ScalarType | FixedArrayType):
        return None
    if datatype.dtype.kind in "mM" or values.dtype.kind in "mM":
        wants_time_of_day = isinstance(datatype, TimeType)
        if datatype.dtype.kind != values.dtype.kind or wants_time_of_day != pa.types.is_time(kind):
            return None
        return _from_times(datatype, values, getattr(kind, "tz", None), wanted)
    if isinstance(datatype, IntegerType) and values.dtype.kind == "f":
        values = _whole(datatype, values)  # Once a column has a gap, pandas holds its integers as floats.
    return from_array(datatype, values)


def _zeroed(values: NDArray[Any], wanted: Bools | None) -> NDArray[Any]:
    """Give the values with zeros in the rows that are not wanted."""
    if wanted is None:
        return values
    if values.itemsize > 8:
        return np.where(wanted, values, np.zeros((), values.dtype))
    # Multiplying by the mask is faster than np.where.
    zeroed: NDArray[Any] = (values.view(f"u{values.itemsize}") * wanted).view(values.dtype)
    return zeroed


def _whole(datatype: IntegerType, floats: NDArray[Any]) -> NDArray[np.int64]:
    """Convert floats to integers. One that has a fraction, or is so large that it may have rounded, is refused."""
    exact_below = 2 ** (np.finfo(floats.dtype).nmant + 1)
    good = (np.abs(floats) < exact_below) & (floats == np.trunc(floats))
    if not good.all():
        first = float(floats[good.argmin()])
        why = "a float may have rounded" if first.is_integer() else "is not a whole number"
        raise BadRows(datatype.type_error(first, f", which {why}; declare it as float"), ~good)
    return floats.astype(np.int64)


def _from_times(
    datatype: ScalarType | FixedArrayType, values: NDArray[Any], zone: str | None, wanted: Bools | None
) -> Column:
    """Convert numpy's times or durations, and refuse any that would change. `zone` is that of the Arrow array."""
    if isinstance(datatype, ZonedTimestampType) and not zone:
        bad = np.ones(len(values), np.bool_) if wanted is None else wanted
        first = values[bad.argmax()]
        complaint = datatype.type_error(str(first), ", which has no time zone; declare it as a plain datetime")
        raise BadRows(complaint, bad)

    if isinstance(datatype, DateType) and zone not in (None, "UTC"):
        days = np.zeros(len(values), DATE.dtype)
        rows = slice(None) if wanted is None else wanted
        with among(wanted):
            days[rows] = _local_days(values[rows], zone)
        return Primitive(days)

    if isinstance(datatype, TemporalType) and values.dtype != datatype.dtype:
        _require_whole_ticks(datatype, values)

    try:
        return from_array(datatype, values)
    except BadRows as error:
        if isinstance(datatype, TemporalType):
            raise
        coarser = "datetime" if values.dtype.kind == "M" else "timedelta"
        remedy = f"nanoseconds reach 292 years each way, so declare it as {coarser}"
        raise BadRows(f"{error}; {remedy}", error.rows) from None


def _require_whole_ticks(datatype: TemporalType, values: NDArray[Any]) -> None:
    """Refuse the times that have a part which is finer than the type's unit."""
    stored_per_tick = int(_one_tick(datatype.dtype) / _one_tick(values.dtype))
    if stored_per_tick <= 1:
        return
    lost = values.view(np.int64) % stored_per_tick != 0
    if lost.any():
        raise BadRows(_finer(datatype, str(values[lost.argmax()])), lost)


def _one_tick(dtype: np.dtype[Any]) -> NDArray[Any]:
    """Give the unit of a datetime64 or a timedelta64 as a duration."""
    return np.ones((), f"m{dtype.str[2:]}")


def from_intervals(array: pa.Array, wanted: Bools | None) -> Column:
    """Convert SQL's INTERVAL, in its layout for a frame or for Parquet, to timedelta."""
    parts = _zeroed(slots(array, f"V{array.type.byte_width}"), wanted).view(INTERVALS[array.type])
    if parts["months"].any():
        complaint = "expected timedelta, got an interval of months, which have no fixed length; give it in days"
        raise BadRows(complaint, parts["months"] != 0)

    rest_dtype = "m8[ns]" if parts.itemsize == 16 else "m8[ms]"
    time_of_day = parts["rest"].astype(rest_dtype)
    is_too_long = np.abs(parts["days"].astype(np.int64)) > _MOST_DAYS
    if is_too_long.any():
        raise BadRows(
            f"expected timedelta, got an interval of over {_MOST_DAYS:,} days; store it as a number", is_too_long
        )
    days = parts["days"].astype("m8[D]")
    return DURATION.from_array(days + array_of(_from_times(DURATION, time_of_day, zone=None, wanted=wanted)))


def _finer(datatype: TemporalType, value: str) -> BadValue:
    """Make the error for a time that is finer than the type can hold."""
    if isinstance(datatype, DateType):
        return datatype.type_error(value, ", whose time of day would be lost; declare it as datetime")
    finer = "" if isinstance(datatype, TimeType) else f"declare it as np.{datatype.dtype.type.__name__}, or "
    return datatype.type_error(value, f", whose nanoseconds would be lost; {finer}round the column to microseconds")


def _local_days(instants: NDArray[Any], zone: str) -> NDArray[Any]:
    """Give the days that begin at these instants on the clocks of a time zone. Any but midnight is refused."""
    try:
        zoned = ZonedTimestampType(Zone(zone))
    except UsageError:
        raise BadValue(f"the time zone {zone!r} is not known here; declare it as datetime, to get UTC") from None

    distinct, rows = np.unique(instants, return_inverse=True)
    with rows_mapped(lambda bad: bad[rows]):
        moments = zoned.decode(_from_times(zoned, distinct, zone, wanted=None))
        late = np.array([moment.time() != time() for moment in moments])
        if late.any():
            raise BadRows(_finer(DATE, str(moments[late.argmax()])), late)
    return array_of(DATE.encode(moment.date() for moment in moments))[rows]


def _from_decimals(datatype: DataType, array: pa.Array) -> Column | None:
    """Convert decimals to floats, to decimals of the declared digits, or to integers. Other types give None."""
    if isinstance(datatype, FloatType):
        return from_array(datatype, _floats(datatype, array))
    if isinstance(datatype, DecimalType):
        # If some value does not fit, `encoded` names it.
        return _rescaled(datatype, array) or encoded(datatype, array.to_pylist())
    if isinstance(datatype, IntegerType):
        return _integers(datatype, array)
    return None


def _integers(datatype: IntegerType, array: pa.Array) -> Column:
    """Convert decimals to integers, and refuse those that have a fraction or are out of range."""
    whole = _rescaled(DecimalType(Digits(MOST_DIGITS, 0)), array)
    if whole:
        low, high = halves(whole)
        if not high.any():
            return from_array(datatype, low.copy())
        signed = low.view(np.int64)
        if (high == signed >> 63).all():  # The high half only repeats the sign.
            return from_array(datatype, signed.copy())

    values = array.to_pylist()
    bad = np.array([value != int(value) or not datatype.least <= value <= datatype.most for value in values])
    complaint = datatype.type_error(values[bad.argmax()], f", which it cannot hold; {_declare_decimal(array.type)}")
    raise BadRows(complaint, bad)


def _declare_decimal(kind: pa.DataType) -> str:
    """Give the advice to declare a field as a Decimal with the digits of this Arrow type."""
    return f"declare it as Annotated[Decimal, Digits({min(kind.precision, MOST_DIGITS)}, {kind.scale})]"


def _rescaled(datatype: DecimalType, array: pa.Array) -> Column | None:
    """Convert decimals to the digits of a type, or give None unless every value fits."""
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
    """Convert decimals to the nearest floats. A decimal is refused if its float neither equals it nor prints as it."""
    scale = array.type.scale
    if 0 <= scale <= _FLOAT_DIGITS:
        short = _rescaled(DecimalType(Digits(_FLOAT_DIGITS, scale)), array)
        if short:
            unscaled = halves(short)[0].view(np.int64)
            return unscaled / float(10**scale)  # Both are exact, so the quotient is the nearest.

    import pyarrow.compute as pc  # type: ignore[import-untyped]

    texts = array.cast(pa.large_string())
    long_rows = np.flatnonzero(binary(pc.ascii_trim(texts, "-0.")).lengths > _FLOAT_DIGITS)
    values = array.take(fixed_width(pa.int64(), long_rows)).to_pylist()
    bad = np.zeros(len(array), np.bool_)
    bad[long_rows] = [value != float(value) and value != Decimal(repr(float(value))) for value in values]
    if bad.any():
        why = f", which has more digits than a float; {_declare_decimal(array.type)}"
        raise BadRows(datatype.type_error(array[int(bad.argmax())].as_py(), why), bad)
    return numbers(texts.cast(pa.float64()))
