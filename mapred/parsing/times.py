"""Dates, times of day and lengths of time, as text spells them."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from fractions import Fraction
from typing import Any

import numpy as np

from mapred.types.datatype import DataType
from mapred.types.temporal import DateType, DurationType, TemporalType, TimeType, ZonedTimestampType

_NANOSECONDS = re.compile(r"[.,]\d{6}0*[1-9]")
# The patterns that leave no doubt about which is the day and which the month.
_SURE_DATES = ("%Y/%m/%d", "%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")
_ISO_DAY = re.compile(r"\d{4}(?:-\d\d-\d\d|\d{4}|-W\d\d-\d|W\d{3})", re.ASCII)
# Python's fromisoformat takes far more, and misreads it: any character before the time, or 14.30 as 14:00:00.30.
_ISO_MOMENT = re.compile(
    rf"(?P<day>{_ISO_DAY.pattern})"
    r"(?:[Tt ](?P<clock>\d\d(?::\d\d(?::\d\d(?:[.,]\d+)?)?|\d\d(?:\d\d(?:[.,]\d+)?)?)?)"
    r" ?(?P<offset>Z|[+-]\d\d(?::?[0-5]\d|:[0-5]\d:[0-5]\d)?)?)?",
    re.ASCII,
)
_TIME = re.compile(r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d(?::?\d\d)?)?", re.ASCII)
_STARTS_AS_ISO = re.compile(r"\d{4}-\d\d-\d\d.")
_PAST_MICROSECONDS = re.compile(r"[.,]\d{6}(?P<nanoseconds>\d{1,3})(?P<rest>\d*)")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_COUNT = r"\d{1,20}"
_FRACTION = r"(?:\.\d{1,99})?"
# A length of time as Python, pandas, DuckDB and PostgreSQL write it. The days and the clock each have their own sign.
_CLOCK = re.compile(
    rf"(?:([+-]?{_COUNT}) days?(?:,? |$))?(?:([+-]?)({_COUNT}):([0-5]\d):([0-5]\d{_FRACTION}))?", re.ASCII
)
_ISO_DURATION = re.compile(
    rf"([+-]?)P(?:({_COUNT})D)?(?:T(?:({_COUNT})H)?(?:({_COUNT})M)?(?:({_COUNT}{_FRACTION})S)?)?(?<![PT])", re.ASCII
)
_MICROSECOND = timedelta(microseconds=1)
_SECONDS_PER_DAY = 86400


def parse_temporal(datatype: TemporalType, found: Any, dates: str | None) -> Any:
    """Give a value of this type from text, or from a date or a time that says the same.

    `dates` is a strptime pattern, which is tried before the standard spellings.
    """
    if isinstance(found, str) and _NANOSECONDS.search(found):
        exact = "np.datetime64" if datatype.dtype.kind == "M" else "str"
        raise datatype.type_error(found, f", whose nanoseconds would be lost; declare it as {exact}")

    if isinstance(datatype, DurationType):
        value = _duration(datatype, found) if isinstance(found, str) else found
    elif isinstance(datatype, TimeType):
        value = _time(datatype, found) if isinstance(found, str) else found
    else:
        value = _moment(datatype, found, dates)
    datatype.plain(value)  # It refuses a value that does not fit.
    return value


def parse_nanoseconds(datatype: DataType, text: str, dates: str | None) -> np.datetime64:
    """Parse a time in a datetime's spellings, with three more digits. numpy's parser would take 1999 and "today"."""
    if text.lower() in ("", "nat"):
        return np.datetime64("NaT", "ns")
    moment = _datetime(datatype, text, dates)
    instant = moment.replace(tzinfo=moment.tzinfo or UTC)
    count = 1000 * ((instant - _EPOCH) // _MICROSECOND)

    finer = _PAST_MICROSECONDS.search(text)
    if finer:
        if finer["rest"].strip("0"):
            raise datatype.type_error(text, ", whose digits past nanoseconds would be lost; declare it as str")
        count += int(finer["nanoseconds"].ljust(3, "0"))
    if abs(count) >= 1 << 63:
        raise datatype.type_error(text, ", which is not in the years 1678 to 2262; declare it as datetime")
    return np.datetime64(count, "ns")


def parse_iso_date(text: str) -> date:
    """Parse a day in ISO 8601. Python's own function alone would read ten digits as the day in their first eight."""
    if not _ISO_DAY.fullmatch(text):
        raise ValueError(f"{text!r} is not like 2024-01-31")
    return date.fromisoformat(text)


def parse_iso_datetime(text: str) -> datetime:
    """Parse a time in one of the spellings of ISO 8601 that leave no doubt. Raises ValueError for any other."""
    iso = _ISO_MOMENT.fullmatch(text)
    if not iso:
        raise ValueError(f"{text!r} is not like 2024-01-31 14:30:00+01:00")
    clock = time.fromisoformat((iso["clock"] or "00") + (iso["offset"] or ""))
    return datetime.combine(parse_iso_date(iso["day"]), clock)


def _moment(datatype: TemporalType, found: Any, dates: str | None) -> date:
    """Give a value for a date or datetime type, from text, a date or a datetime. A plain datetime is given in UTC."""
    moment = _datetime(datatype, found, dates) if isinstance(found, str) else found
    if not isinstance(moment, date):
        raise datatype.type_error(found)
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time())

    if isinstance(datatype, DateType):
        if moment.time() != time():
            raise datatype.type_error(found, ", whose time of day would be lost; declare it as datetime")
        return date(moment.year, moment.month, moment.day)
    if isinstance(datatype, ZonedTimestampType):
        if not moment.tzinfo:
            raise datatype.type_error(found, ", which has no offset from UTC; declare it as a plain datetime")
        return moment
    try:
        utc = moment.astimezone(UTC) if moment.tzinfo else moment
        return datetime.combine(utc.date(), utc.time())
    except OverflowError:
        raise datatype.type_error(found, ", which is not in the years 1 to 9999") from None


def _datetime(datatype: DataType, text: str, dates: str | None) -> datetime:
    """Parse a datetime by the pattern `dates`, or as ISO 8601, or by a pattern that leaves no doubt."""
    if dates:
        with suppress(ValueError):
            return datetime.strptime(text, dates)
    with suppress(ValueError):  # One file may hold both the pattern's dates and standard times.
        return parse_iso_datetime(text)
    for pattern in _SURE_DATES:
        with suppress(ValueError):
            return datetime.strptime(text, pattern)

    if dates:
        raise datatype.type_error(text, f", which does not match --dates {dates}")
    if text.isdigit():
        cause = ", which may be a spreadsheet's count of days or a Unix time"
        raise datatype.type_error(text, f"{cause}; save the column as dates, or declare it as int")
    if _STARTS_AS_ISO.match(text):
        raise datatype.type_error(text, "; write it like 2024-01-31 14:30:00+01:00, or give its pattern with --dates")
    raise datatype.type_error(text, "; if it is a date, give the order of day and month, as in --dates %d/%m/%Y")


def _time(datatype: TimeType, text: str) -> time:
    """Parse a time of day on the 24-hour clock. The hour may have one digit."""
    if _TIME.fullmatch(text):  # ISO 8601 would also read 12 and 1230 as times.
        with suppress(ValueError):
            padded = f"0{text}" if text[1] == ":" else text
            return time.fromisoformat(padded)
    raise datatype.type_error(text, "; write it on the 24-hour clock, like 09:30 or 21:30:05.25")


def _duration(datatype: DurationType, text: str) -> timedelta:
    """Parse a length of time, as days and a clock or in ISO 8601."""
    if text and (match := _CLOCK.fullmatch(text)):
        days, sign, *clock = match.groups("0")
        clock_sign = -1 if sign == "-" else 1
        seconds = _SECONDS_PER_DAY * int(days) + clock_sign * _seconds("0", *clock)
    elif match := _ISO_DURATION.fullmatch(text):
        sign, *days_and_clock = match.groups("0")
        seconds = _seconds(*days_and_clock)
        if sign == "-":
            seconds = -seconds
    else:
        raise datatype.type_error(text, "; write it like 26:30:00, 1 day 02:30:00 or P1DT2H30M, or declare a number")

    microseconds = int(seconds * 10**6)
    if not datatype.least <= microseconds <= datatype.most:
        raise datatype.type_error(text, ", which is past the range of 64 bits of microseconds")
    return microseconds * _MICROSECOND


def _seconds(days: str, hours: str, minutes: str, seconds: str) -> Fraction:
    """Add up the parts of a length of time to an exact number of seconds."""
    return ((int(days) * 24 + int(hours)) * 60 + int(minutes)) * 60 + Fraction(seconds)


def duration_text(value: timedelta) -> str:
    """Spell a length of time as hours, however many, then minutes and seconds. DuckDB and pandas read that."""
    seconds, fraction = divmod(abs(value // _MICROSECOND), 10**6)
    sign = "-" if value.days < 0 else ""
    clock = f"{sign}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{clock}.{fraction:06}" if fraction else clock
