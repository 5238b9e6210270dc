"""What a Parquet file's footer says of the values in each row group, in terms of the declared fields."""

import math
import struct
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]

from mapred.batch.arrow.buffers import BINARIES, STRINGS, is_list
from mapred.io.pushdown import Cases, Interval
from mapred.kernels import footer as kernel
from mapred.types.annotations import datatype_for
from mapred.types.arrays import FixedArrayType
from mapred.types.casts import EXACT_FLOATS
from mapred.types.datatype import DataType
from mapred.types.decimals import DecimalType
from mapred.types.nested import ListType, OptionalType, required
from mapred.types.scalars import BOOL, FLOAT, FloatType, IntegerType
from mapred.types.strings import BINARY, TEXT
from mapred.types.temporal import DATE, DURATION, TIME, TemporalType, TimestampType, ZonedTimestampType

# The fields of Parquet's Statistics, in the order in which the kernel gives them.
_OLD_MAX, _OLD_MIN, _NULL_COUNT, _DISTINCT_COUNT, _MAX, _MIN = range(6)
_FORMATS = {"BOOLEAN": "<?", "INT32": "<i", "INT64": "<q", "FLOAT": "<f", "DOUBLE": "<d"}
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_DAY = timedelta(1)


class StoredField(NamedTuple):
    """A declared field that is one leaf of the file's schema."""

    datatype: DataType
    kind: pa.DataType
    """The field's type in Arrow."""
    column: int
    """The position of that leaf."""


class _StoredValues(NamedTuple):
    """How the values that a column stores become those of a declared type."""

    interval: Callable[[Any, Any], Interval] | None
    """A function from a least and a greatest stored value to an interval of the declared type, if there is one."""
    limits: Interval | None = None
    """No stored value outside these fits."""
    fitting: Literal["all", "within limits", "some"] = "all"
    """Which of the values that the column's type can have do fit."""


_UNKNOWN = _StoredValues(interval=None, fitting="some")


class FieldStatistics:
    """The statistics of one field in each row group."""

    def __init__(self, field: StoredField, column: Any, footer: bytes, places: Any, conversion: _StoredValues) -> None:
        """`column` is the field's leaf of the schema, and `places` is what the kernel has found for it."""
        self._footer = footer
        self._places = places
        self._conversion = conversion
        self._is_flat = not column.max_repetition_level
        self._may_be_null = column.max_definition_level > column.max_repetition_level
        self._allows_null = _allows_null(field.datatype)
        self._may_be_nan = column.physical_type in ("FLOAT", "DOUBLE")
        self._format = _FORMATS.get(column.physical_type, "")
        self._is_decimal = column.logical_type.type == "DECIMAL"
        self._has_old_order = bool(self._format) and not column.converted_type.startswith("UINT")
        """Whether the old fields for the bounds are right for this column. Their writers compared values as signed."""
        if not self._has_old_order:
            self._format = self._format.upper()  # For integers, that is the unsigned format.

    def is_sound(self, group: int) -> bool:
        """Tell whether it is certain that no value in a row group is refused."""
        fitting = self._conversion.fitting
        if fitting == "some":
            return False
        if self._null_count(group) != 0 and not self._allows_null:
            return False
        return fitting == "all" or self._is_within_limits(self._stored(group))

    def has_bad_value(self, group: int) -> bool:
        """Tell whether it is certain that some value in a row group is refused."""
        if self._is_flat and self._null_count(group) > 0 and not self._allows_null:
            return True
        if self._conversion.limits is None:
            return False
        stored = self._stored(group)
        return stored is not None and not self._is_within_limits(stored)

    def cases(self, group: int, rows: int) -> Cases:
        """Give what a row group of so many rows may hold."""
        nulls = self._null_count(group) if self._allows_null else 0
        if self._is_flat and nulls == rows:
            return [None]
        return self._cases(self._stored(group), has_nulls=nulls != 0)

    def common_cases(self) -> Cases | None:
        """Give what every row group may hold, or None unless there is such a value."""
        ranges = list(map(self._stored, range(len(self._places))))
        known = list(filter(None, ranges))
        if not known or len(known) < len(ranges):
            return None
        common = Interval(max(each.least for each in known), min(each.greatest for each in known))
        if common.least <= common.greatest:
            return self._cases(common, has_nulls=False)
        return None

    def _cases(self, stored: Interval | None, *, has_nulls: bool) -> Cases:
        """Turn a range of stored values into cases of the declared type. It gives [] if nothing is known."""
        if stored is None or self._conversion.interval is None or not self._is_within_limits(stored):
            return []
        try:
            interval = self._conversion.interval(*stored)
        except (UnicodeDecodeError, OverflowError):  # A writer may cut text short inside a character.
            return []

        cases: list[Any] = [interval]
        if self._may_be_nan:
            cases.append(math.nan)
        if has_nulls:
            cases.append(None)
        return cases

    def _null_count(self, group: int) -> int:
        """Give the number of nulls in a row group, or -1 if the file does not say. Some writers count [] too."""
        return int(self._places[group, _NULL_COUNT, 0]) if self._may_be_null else 0

    def _is_within_limits(self, stored: Interval | None) -> bool:
        """Tell whether a range of stored values is sure to lie within the limits of the declared type."""
        limits = self._conversion.limits
        if limits is None:
            return True
        return stored is not None and limits.least <= stored.least <= stored.greatest <= limits.greatest

    def _stored(self, group: int) -> Interval | None:
        """Give the least and the greatest stored value of a row group, or None if the footer has no usable ones."""
        places = self._places[group].tolist()  # Each is a start and a size in the footer. An absent one's size is < 0.
        bounds = [places[_MIN], places[_MAX]]
        _, size_of_min = places[_MIN]
        if size_of_min < 0 and self._has_old_order:
            bounds = [places[_OLD_MIN], places[_OLD_MAX]]
        if any(size < 0 for _, size in bounds):
            return None

        with suppress(struct.error):
            least, greatest = (self._value(self._footer[start : start + size]) for start, size in bounds)
            if least <= greatest:  # It is not if either is NaN.
                return Interval(least, greatest)
        return None

    def _value(self, data: bytes) -> Any:
        """Decode one bound: a number, a decimal's unscaled integer, or bytes."""
        if self._format:
            return struct.unpack(self._format, data)[0]
        return int.from_bytes(data, "big", signed=True) if self._is_decimal else data


def statistics_of(
    source: pa.NativeFile, footer: Any, fields: Mapping[int, StoredField], *, has_old_calendar: bool
) -> dict[int, FieldStatistics]:
    """Read the statistics of some fields, which go by their positions. `footer` is Arrow's."""
    size_offset = source.size() - 8  # A file ends with the footer, its size in 4 bytes, and the magic number.
    size = int.from_bytes(source.read_at(4, size_offset), "little")
    data = source.read_at(size, size_offset - size)

    columns = sorted({field.column for field in fields.values()})
    places = np.full(footer.num_columns, -1)
    places[columns] = np.arange(len(columns))
    try:
        found = kernel.statistics(data, footer.num_row_groups, places)
    except ValueError:
        return {}

    has_unsigned_decimals = (footer.created_by or "").startswith("parquet-cpp version")  # PARQUET-1655
    statistics = {}
    for position, field in fields.items():
        column = footer.schema.column(field.column)
        conversion = _conversion(field.datatype, field.kind)
        is_time = column.logical_type.type in ("DATE", "TIMESTAMP")
        is_decimal = column.logical_type.type == "DECIMAL"
        if column.physical_type == "INT96" or (is_time and has_old_calendar) or (is_decimal and has_unsigned_decimals):
            conversion = _UNKNOWN
        field_places = found[:, places[field.column]]
        statistics[position] = FieldStatistics(field, column, footer=data, places=field_places, conversion=conversion)
    return statistics


def _allows_null(datatype: DataType) -> bool:
    """Tell whether a type takes a null at every depth."""
    if not isinstance(datatype, OptionalType):
        return False
    inner = datatype.inner
    if isinstance(inner, ListType):
        return _allows_null(inner.item)
    return not (isinstance(inner, FixedArrayType) and inner.dims)


def _conversion(datatype: DataType, kind: pa.DataType) -> _StoredValues:
    """Describe how values of an Arrow type become a declared type. It states for a range what `from_arrow` does."""
    datatype = required(datatype)
    if pa.types.is_dictionary(kind):
        return _conversion(datatype, kind.value_type)
    if is_list(kind):
        return _of_lists(datatype, kind)._replace(interval=None)
    if datatype == TEXT and kind in STRINGS:
        return _StoredValues(lambda least, greatest: Interval(least.decode(), greatest.decode()))
    if (datatype == BINARY and kind in STRINGS + BINARIES) or (datatype == BOOL and kind == pa.bool_()):
        return _StoredValues(Interval)
    if isinstance(datatype, IntegerType | FloatType):
        return _of_numbers(datatype, kind)
    if isinstance(datatype, DecimalType) and pa.types.is_decimal(kind) and 0 <= kind.scale <= datatype.scale:
        return _of_decimals(datatype, kind)
    if isinstance(datatype, TemporalType):
        return _of_times(datatype, kind)
    if isinstance(datatype, FixedArrayType) and not datatype.dims and datatype.dtype.kind == "M":
        is_same = pa.types.is_timestamp(kind) and datatype.dtype == f"M8[{kind.unit}]"
        return _StoredValues(interval=None) if is_same else _UNKNOWN
    return _UNKNOWN


def _of_lists(datatype: DataType, kind: pa.DataType) -> _StoredValues:
    """Describe how the items of stored lists become those of a declared list or array."""
    item = kind.field(0).type
    if isinstance(datatype, ListType):
        return _conversion(datatype.item, item)
    is_fixed = isinstance(kind, pa.FixedSizeListType)
    if is_fixed and isinstance(datatype, FixedArrayType) and datatype.dims == (kind.list_size,):
        return _conversion(datatype_for(datatype.dtype.type), item)
    return _UNKNOWN


def _of_numbers(datatype: IntegerType | FloatType, kind: pa.DataType) -> _StoredValues:
    """Describe how stored numbers become declared integers or floats."""

    def interval(least: float, greatest: float) -> Interval:
        number = float if isinstance(datatype, FloatType) else int
        return Interval(datatype.restore(number(least)), datatype.restore(number(greatest)))

    if pa.types.is_integer(kind) and (isinstance(datatype, IntegerType) or datatype == FLOAT):
        stored = np.iinfo(str(kind))
        limits = Interval(-EXACT_FLOATS, EXACT_FLOATS)
        if isinstance(datatype, IntegerType):
            limits = Interval(datatype.least, datatype.most)
        all_fit = limits.least <= stored.min and stored.max <= limits.greatest
        return _StoredValues(interval, limits, "all" if all_fit else "within limits")

    is_float = kind in (pa.float32(), pa.float64()) and isinstance(datatype, FloatType)
    if is_float and kind.byte_width <= datatype.dtype.itemsize:
        return _StoredValues(interval)
    return _UNKNOWN


def _of_decimals(datatype: DecimalType, kind: pa.DataType) -> _StoredValues:
    """Describe how stored decimals become declared ones, which have at least their scale."""
    factor = 10 ** (datatype.scale - kind.scale)
    most = (10**datatype.precision - 1) // factor

    def value(stored: int) -> Any:
        return datatype.restore((stored * factor).to_bytes(16, "little", signed=True))

    def interval(least: int, greatest: int) -> Interval:
        return Interval(value(least), value(greatest))

    all_fit = 10**kind.precision - 1 <= most
    return _StoredValues(interval, Interval(-most, most), "all" if all_fit else "within limits")


def _divided_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def _of_times(datatype: TemporalType, kind: pa.DataType) -> _StoredValues:
    """Describe how stored dates, times or durations become declared ones, which count days or microseconds."""
    if datatype == DATE and kind == pa.date32():
        limits = Interval(DATE.least, DATE.most)
        return _StoredValues(lambda *days: Interval(*map(DATE.restore, days)), limits, "within limits")

    is_zoned = isinstance(datatype, ZonedTimestampType)
    if isinstance(datatype, TimestampType):
        is_alike = pa.types.is_timestamp(kind) and (bool(kind.tz) or not is_zoned)
    elif datatype == DURATION:
        is_alike = pa.types.is_duration(kind)
    else:
        is_alike = datatype == TIME and pa.types.is_time(kind)
    if not is_alike:
        return _UNKNOWN
    unit = _NANOSECONDS[kind.unit]

    def interval(least: int, greatest: int) -> Interval:
        first = datatype.restore(least * unit // 1000)
        last = datatype.restore(_divided_up(greatest * unit, 1000))
        if isinstance(datatype, ZonedTimestampType) and datatype.zone.name != "UTC":
            return Interval(first - _DAY, last + _DAY)  # Python compares the times of one zone by their clocks.
        return Interval(first, last)

    limits = Interval(_divided_up(datatype.least * 1000, unit), datatype.most * 1000 // unit)
    if kind.unit == "ns":  # A value that is no whole number of microseconds is refused.
        return _StoredValues(interval, limits, "some")
    return _StoredValues(interval, limits, "within limits")
