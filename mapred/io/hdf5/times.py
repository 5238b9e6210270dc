"""Times as the CF conventions store them: numbers, with units such as "days since 1970-01-01"."""

import re
from datetime import date
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Bools
from mapred.errors import BadValue

_SECOND = 10**9
_DAY = 86_400 * _SECOND
_UNITS = {
    name: nanoseconds
    for names, nanoseconds in [
        ("week weeks", 7 * _DAY),
        ("day days d", _DAY),
        ("hour hours hr hrs h", 3600 * _SECOND),
        ("minute minutes min mins", 60 * _SECOND),
        ("second seconds sec secs s", _SECOND),
        ("millisecond milliseconds millisec millisecs msec msecs ms", 10**6),
        ("microsecond microseconds microsec microsecs usec usecs us", 10**3),
        ("nanosecond nanoseconds ns", 1),
    ]
    for name in names.split()
}
_EPOCH = re.compile(
    r"""(?P<year>\d{1,4})-(?P<month>\d\d?)-(?P<day>\d\d?)
    (?:(?:t|\ +)(?P<hour>[01]?\d|2[0-3])
        (?::(?P<minute>[0-5]?\d)(?::(?P<second>[0-5]?\d)(?:\.(?P<fraction>\d{0,9}))?)?)?)?
    \ *(?:z|utc|gmt|0?0:00|(?P<sign>[+-])(?P<zone_hours>[01]?\d)(?::?(?P<zone_minutes>[0-5]\d))?)?""",
    re.VERBOSE,
)
_MIXED_CALENDARS = ("", "standard", "gregorian")
"""These are Julian until 4 October 1582, which the 15th follows."""
_REFORM = (1582, 10, 15)
_UNIX_ORDINAL = date(1970, 1, 1).toordinal()
_NOT_A_TIME = np.iinfo(np.int64).min
_REMEDY = "declare it as a float, and convert it with cftime"


class TimeUnits(NamedTuple):
    """What the numbers of a dataset count, in nanoseconds."""

    step: int
    epoch: int | None
    """Since 1970 in UTC. It is None for lengths of time."""
    is_julian_early: bool = False

    def times(self, numbers: NDArray[Any]) -> NDArray[Any]:
        """The datetime64 or timedelta64 of each number. Floats are rounded to the microsecond, and NaN is NaT."""
        epoch = self.epoch or 0
        tick = 1 if self.step % 1000 or epoch % 1000 else 1000
        step = self.step // tick
        is_known = ~is_no_time(numbers)
        numbers = np.where(is_known, numbers, 0)
        is_too_far = np.abs(numbers.astype(np.float64)) * step + abs(epoch // tick) >= 9.2e18
        if is_too_far.any():
            raise BadValue(f"{numbers[is_too_far][0]} is too far from its epoch for a time; {_REMEDY}")
        whole = numbers.astype(np.int64)
        ticks = whole * step + epoch // tick
        if numbers.dtype.kind == "f":
            ticks += np.rint((numbers - whole).astype(np.float64) * step).astype(np.int64)
        is_julian = is_known & (ticks < _days(*_REFORM) * _DAY // tick)
        if self.is_julian_early and is_julian.any():
            raise BadValue(f"{numbers[is_julian][0]} is a time before October 1582, in the Julian calendar; {_REMEDY}")
        kind = "timedelta64" if self.epoch is None else "datetime64"
        return np.where(is_known, ticks, _NOT_A_TIME).view(f"{kind}[{'ns' if tick == 1 else 'us'}]")


def is_no_time(numbers: NDArray[Any]) -> Bools:
    """Which numbers are how xarray writes NaT, with no attribute to say so."""
    is_nat: Bools = np.isnan(numbers) if numbers.dtype.kind == "f" else numbers == _NOT_A_TIME
    return is_nat


def time_units(units: str, calendar: str) -> TimeUnits:
    """Parse a dataset's attributes of these names."""
    unit, since, epoch = " ".join(units.lower().split()).partition(" since ")
    calendar = calendar.lower()
    if unit not in _UNITS:
        raise BadValue(f"has the units {units!r}, which do not count weeks, days or a shorter time; {_REMEDY}")
    if not since:
        return TimeUnits(_UNITS[unit], None)
    is_mixed = calendar in _MIXED_CALENDARS
    if not is_mixed and calendar != "proleptic_gregorian":
        raise BadValue(f"has the calendar {calendar!r}, whose dates are not those of a datetime; {_REMEDY}")
    try:
        return TimeUnits(_UNITS[unit], _nanoseconds(epoch, is_mixed), is_mixed)
    except ValueError:
        raise BadValue(f"has the units {units!r}, which do not end in a date like 1970-01-01; {_REMEDY}") from None


def _nanoseconds(epoch: str, is_mixed: bool) -> int:
    match = _EPOCH.fullmatch(epoch)
    if not match:
        raise ValueError(epoch)
    parts = match.groupdict("0")
    day = int(parts["year"]), int(parts["month"]), int(parts["day"])
    days = _julian_days(*day) if is_mixed and day < _REFORM else _days(*day)
    zone = int(parts["zone_hours"]) * 60 + int(parts["zone_minutes"])
    minutes = int(parts["hour"]) * 60 + int(parts["minute"]) + (zone if parts["sign"] == "-" else -zone)
    return days * _DAY + (minutes * 60 + int(parts["second"])) * _SECOND + int(parts["fraction"].ljust(9, "0"))


def _days(year: int, month: int, day: int) -> int:
    """The days from 1970 to a Gregorian date."""
    return date(year, month, day).toordinal() - _UNIX_ORDINAL


def _julian_days(year: int, month: int, day: int) -> int:
    """The days from 1970 to a Julian date. The calendars agree in the third century, and part by three days in four."""
    centuries = (year - (month <= 2)) // 100
    days = _days(year, month, day) + centuries - centuries // 4 - 2
    if days >= _days(*_REFORM):
        raise ValueError("the reform left this day out")
    return days
