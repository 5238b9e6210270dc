"""Dates, times and lengths of time: one count of days or of microseconds each."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Column, array_of
from mapred.errors import BadValue, UsageError
from mapred.types.datatype import DataType
from mapred.types.scalars import ScalarType

_EPOCH = datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_DAY = timedelta(days=1) // _MICROSECOND  # in microseconds
_NANOSECONDS = ", whose nanoseconds would be lost; declare it as np.{}, or round it"


@dataclass(frozen=True)
class Zone:
    """Makes a datetime an instant. It is stored in UTC, and comes back and is written in this time zone.

    Every value must then have a time zone, though it may be another one. A plain `datetime` must have none.

    Args:
        name: a name in the IANA database, such as "Europe/Oslo" or "UTC", or an offset such as "+02:00".

    Example:
        class Login(NamedTuple):
            user: str
            at: Annotated[datetime, Zone("Europe/Oslo")]
    """

    name: str

    def __post_init__(self) -> None:
        _tzinfo(self.name)  # It refuses an unknown name.

    def __repr__(self) -> str:
        return f"Zone({self.name!r})"


def _tzinfo(name: str) -> tzinfo:
    """Find the time zone with this name or offset. Raises UsageError if there is none."""
    try:
        offset = re.fullmatch(r"([+-])(\d\d):([0-5]\d)", name)
        if offset:
            sign, hours, minutes = offset.groups()
            distance = timedelta(hours=int(hours), minutes=int(minutes))
            if sign == "-":
                distance = -distance
            return timezone(distance)
        from zoneinfo import ZoneInfo

        return ZoneInfo(name)
    except (KeyError, ValueError, TypeError, OSError):
        raise UsageError(f"there is no time zone {name!r}; name one like 'Europe/Oslo', 'UTC' or '+02:00'") from None


class TemporalType(ScalarType):
    """A type that is stored as a count of days or microseconds, from `least` to `most` so that Python can hold it."""

    least: int
    most: int
    _range = "the years 1 to 9999"
    """How a message describes the values from `least` to `most`."""

    def __init__(self, name: str, dtype: str) -> None:
        super().__init__(name, dtype)
        self.comes_back_plain = False

    def from_array(self, array: NDArray[Any]) -> Column:
        column = super().from_array(array)
        counts = array_of(column).view(np.int64)
        if len(counts) and not self.least <= counts.min() <= counts.max() <= self.most:
            first = array_of(column)[(counts < self.least) | (counts > self.most)][0]
            if np.isnat(first):
                raise self._missing(first)
            raise self._outside(first)
        return column

    def cast(self, source: DataType, column: Column) -> Column:
        # Types that share a dtype need not mean the same by it.
        special = ZonedTimestampType | TimeType
        if type(self) is not type(source) and (isinstance(self, special) or isinstance(source, special)):
            return self.encode(source.decode(column))
        return super().cast(source, column)

    def _require(self, value: Any, cls: type) -> None:
        """Raise BadValue unless a value is of this class, and is not NaT."""
        if not isinstance(value, cls):
            raise self.type_error(value)
        if value != value:  # pandas' NaT passes for a datetime.
            raise self._missing(value)

    def _in_range(self, value: Any, count: int) -> int:
        """Give back the `count` that stands for a value, or raise OutOfRange if it is past this type's range."""
        if not self.least <= count <= self.most:
            raise self._outside(value)
        return count

    def _missing(self, value: object) -> BadValue:
        """Make the error for a NaT."""
        return self.type_error(value, f"; for a missing value, give None and declare it as {self.name} | None")

    def _outside(self, value: object) -> BadValue:
        """Make the error for a value past this type's range."""
        return self.range_error(value, f", which is not in {self._range}")


class DateType(TemporalType):
    """A date. Its column holds the days since 1970."""

    least = (date.min - _EPOCH.date()).days
    most = (date.max - _EPOCH.date()).days

    def plain(self, value: Any) -> int:
        if not isinstance(value, date) or isinstance(value, datetime):
            raise self.type_error(value)
        return (value - _EPOCH.date()).days

    def restore(self, plain: int) -> date:
        return _EPOCH.date() + timedelta(plain)


class TimestampType(TemporalType):
    """A datetime with no zone: what a clock on the wall shows."""

    least = (datetime.min - _EPOCH) // _MICROSECOND
    most = (datetime.max - _EPOCH) // _MICROSECOND

    def _datetime(self, value: Any) -> datetime:
        """Check a value and give it as a plain datetime. It may be of a subclass, such as pandas' Timestamp."""
        if type(value) is datetime:
            return value
        self._require(value, datetime)
        if getattr(value, "nanosecond", 0):
            raise self.type_error(value, _NANOSECONDS.format("datetime64"))
        if not date.min.year <= value.year <= date.max.year:
            raise self._outside(value)
        return datetime.combine(value.date(), value.timetz())

    def plain(self, value: Any) -> int:
        moment = self._datetime(value)
        if moment.tzinfo is not None:
            remedy = "declare it as Annotated[datetime, Zone('UTC')], or use .astimezone(UTC).replace(tzinfo=None)"
            raise self.type_error(value, f", whose time zone would be lost; {remedy}")
        return (moment - _EPOCH) // _MICROSECOND

    def restore(self, plain: int) -> datetime:
        return _EPOCH + plain * _MICROSECOND


class ZonedTimestampType(TimestampType):
    """An instant. Its column, and so its array, is in UTC."""

    _range = "the years 1 to 9999, both in UTC and in that zone"

    def __init__(self, zone: Zone) -> None:
        super().__init__(f"Annotated[datetime, {zone}]", "datetime64[us]")
        self.zone = zone
        self.tzinfo = _tzinfo(zone.name)
        first = datetime.min.replace(tzinfo=self.tzinfo) - _UTC_EPOCH
        last = datetime.max.replace(tzinfo=self.tzinfo) - _UTC_EPOCH
        self.least = max(self.least, first // _MICROSECOND)
        self.most = min(self.most, last // _MICROSECOND)

    def plain(self, value: Any) -> int:
        moment = self._datetime(value)
        if moment.utcoffset() is None:
            raise self.type_error(value, ", which has no time zone; give it one with .replace(tzinfo=...)")
        return self._in_range(value, (moment - _UTC_EPOCH) // _MICROSECOND)

    def restore(self, plain: int) -> datetime:
        return (_UTC_EPOCH + plain * _MICROSECOND).astimezone(self.tzinfo)

    def decode(self, column: Column) -> list[Any]:
        return list(map(self.restore, array_of(column).view(np.int64).tolist()))


class DurationType(TemporalType):
    """A timedelta. Its column holds microseconds."""

    least = -(2**63) + 1  # The one below is NaT.
    most = 2**63 - 1
    _range = "the 292,000 years that 64 bits of microseconds reach"

    def plain(self, value: Any) -> int:
        self._require(value, timedelta)
        if getattr(value, "nanoseconds", 0):
            raise self.type_error(value, _NANOSECONDS.format("timedelta64"))
        return self._in_range(value, value.days * _DAY + value.seconds * 1_000_000 + value.microseconds)

    def restore(self, plain: int) -> timedelta:
        return plain * _MICROSECOND


class TimeType(TemporalType):
    """A time of day. Its column, and so its array, is the time since midnight."""

    least = 0
    most = _DAY - 1
    _range = "one day"

    def plain(self, value: Any) -> int:
        self._require(value, time)
        if value.tzinfo is not None:
            raise self.type_error(value, ", whose time zone would be lost; use .replace(tzinfo=None)")
        return (datetime.combine(_EPOCH, value) - _EPOCH) // _MICROSECOND

    def restore(self, plain: int) -> time:
        return (_EPOCH + plain * _MICROSECOND).time()

    def decode(self, column: Column) -> list[Any]:
        return list(map(datetime.time, array_of(column).view(DATETIME.dtype).tolist()))


DATE = DateType("date", "datetime64[D]")
DATETIME = TimestampType("datetime", "datetime64[us]")
DURATION = DurationType("timedelta", "timedelta64[us]")
TIME = TimeType("time", "timedelta64[us]")
