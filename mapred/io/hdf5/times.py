"""Times as the CF conventions store them: numbers, with units such as "days since 1970-01-01"."""

import re
from datetime import date
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Bools
from mapred.errors import BadValue

_MICROSECOND = 1000  # All these lengths are in nanoseconds.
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
"""These calendars are Julian until 4 October 1582, which the 15th follows."""
_REFORM = (1582, 10, 15)
_UNIX_ORDINAL = date(1970, 1, 1).toordinal()
_NOT_A_TIME = np.iinfo(np.int64).min
_MOST_TICKS = 9.2e18  # A little under 2**63, since it is compared with a rounded float.
_REMEDY = "declare it as a float, and convert it with cftime"


class TimeUnits(NamedTuple):
    """What the numbers of a dataset count, in nanoseconds."""

    step: int
    epoch: int | None
    """The instant that the numbers count from, since 1970 in UTC. It is None for lengths of time."""
    is_julian_early: bool = False
    """Whether the calendar is Julian before October 1582."""

    def times(self, numbers: NDArray[Any]) -> NDArray[Any]:
        """Convert numbers to datetime64 or timedelta64. Floats are rounded to the microsecond, and NaN is NaT.

        If the step or the epoch is no whole number of microseconds, the unit is the nanosecond instead.
        """
        epoch = self.epoch or 0
        needs_nanoseconds = self.step % _MICROSECOND != 0 or epoch % _MICROSECOND != 0
        tick = 1 if needs_nanoseconds else _MICROSECOND
        step = self.step // tick

        is_known = ~is_no_time(numbers)
        numbers = np.where(is_known, numbers, 0)
        is_too_far = np.abs(numbers.astype(np.float64)) * step + abs(epoch // tick) >= _MOST_TICKS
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
        unit = "ns" if needs_nanoseconds else "us"
        return np.where(is_known, ticks, _NOT_A_TIME).view(f"{kind}[{unit}]")


def is_no_time(numbers: NDArray[Any]) -> Bools:
    """Mark the numbers that xarray writes for NaT, with no attribute to say so."""
    is_nat: Bools = np.isnan(numbers) if numbers.dtype.kind == "f" else numbers == _NOT_A_TIME
    return is_nat


def time_units(units: str, calendar: str) -> TimeUnits:
    """Parse a dataset's `units` and `calendar` attributes. Raises BadValue if they give no times."""
    unit, since, epoch = " ".join(units.lower().split()).partition(" since ")
    calendar = calendar.lower()
    if unit not in _UNITS:
        raise BadValue(f"has the units {units!r}, which do not count weeks, days or a shorter time; {_REMEDY}")
    if not since:
        return TimeUnits(_UNITS[unit], epoch=None)

    is_mixed = calendar in _MIXED_CALENDARS
    if not is_mixed and calendar != "proleptic_gregorian":
        raise BadValue(f"has the calendar {calendar!r}, whose dates are not those of a datetime; {_REMEDY}")
    try:
        return TimeUnits(_UNITS[unit], _nanoseconds(epoch, is_mixed), is_julian_early=is_mixed)
    except ValueError:
        raise BadValue(f"has the units {units!r}, which do not end in a date like 1970-01-01; {_REMEDY}") from None


def _nanoseconds(epoch: str, is_mixed: bool) -> int:
    """Parse an epoch, and give the nanoseconds from 1970 in UTC to it. `is_mixed` makes early dates Julian."""
    match = _EPOCH.fullmatch(epoch)
    if not match:
        raise ValueError(epoch)
    parts = match.groupdict("0")

    day = (int(parts["year"]), int(parts["month"]), int(parts["day"]))
    is_julian = is_mixed and day < _REFORM
    days = _julian_days(*day) if is_julian else _days(*day)

    zone_minutes = int(parts["zone_hours"]) * 60 + int(parts["zone_minutes"])
    if parts["sign"] == "-":
        zone_minutes = -zone_minutes
    minutes = int(parts["hour"]) * 60 + int(parts["minute"]) - zone_minutes
    seconds = minutes * 60 + int(parts["second"])
    nanoseconds = int(parts["fraction"].ljust(9, "0"))
    return days * _DAY + seconds * _SECOND + nanoseconds


def _days(year: int, month: int, day: int) -> int:
    """Count the days from 1970 to a Gregorian date."""
    return date(year, month, day).toordinal() - _UNIX_ORDINAL


def _julian_days(year: int, month: int, day: int) -> int:
    """Count the days from 1970 to a Julian date.

    The two calendars agree in the third century, and drift apart by three days in every four centuries.
    """
    year_from_march = year - 1 if month <= 2 else year  # A leap day counts only once it is past.
    centuries = year_from_march // 100
    days = _days(year, month, day) + centuries - centuries // 4 - 2
    if days >= _days(*_REFORM):
        raise ValueError("the reform left this day out")
    return days
