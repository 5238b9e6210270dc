"""Dates, naive datetimes and timedeltas, each of which is one number: of days or of microseconds."""

import operator
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any

from mapred.compiler.emitter import Emitter
from mapred.compiler.ir import Word, compared
from mapred.compiler.library.numbers import COMPARISONS
from mapred.compiler.library.overloads import (
    ANY_KEYWORDS,
    WHOLE,
    exact_errors,
    inline,
    intrinsic,
    native,
    require,
)
from mapred.compiler.library.python_calls import python_call, require_plain_data
from mapred.compiler.types import BOOL, INT, SCALARS, TIMEDELTA, Static
from mapred.compiler.values import UNKNOWN, Value, record

MOMENTS = (date, datetime)

# Lengths of time, in microseconds
_SECOND = 10**6
_MINUTE = 60 * _SECOND
_HOUR = 60 * _MINUTE
_DAY = 24 * _HOUR
_UNITS = {
    "days": _DAY,
    "seconds": _SECOND,
    "microseconds": 1,
    "milliseconds": 1000,
    "minutes": _MINUTE,
    "hours": _HOUR,
    "weeks": 7 * _DAY,
}
"""The parameters of `timedelta`, in their order."""

_DAYS_IN_4_YEARS = 1461
_DAYS_IN_400_YEARS = 146_097
_DAYS_IN_5_MONTHS = 153  # From March on, the lengths of the months repeat after five.
_EPOCH_WEEKDAY = 3  # 1970 began on a Thursday.
_EPOCH_FROM_MARCH = 719_468  # days since the March of the year 0
_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
_FIRST_DAY = date.min.toordinal() - _EPOCH_ORDINAL
_LAST_DAY = date.max.toordinal() - _EPOCH_ORDINAL
_RANGES = {date: (_FIRST_DAY, _LAST_DAY), datetime: (_FIRST_DAY * _DAY, (_LAST_DAY + 1) * _DAY - 1)}
"""The least and the greatest number that a date or a datetime may be held as."""
_DAYS_BEFORE = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365]
"""The days before each month, in a year that is no leap year."""


@intrinsic((*MOMENTS, timedelta))
def _number(e: Emitter, value: Value) -> Value:
    """Give the number that a value is held as: days since 1970 for a date, and microseconds for the others."""
    return Value(INT, value.words)


@intrinsic(Static, int)
def _from_number(e: Emitter, cls: Value, number: Value) -> Value:
    """Give the date, datetime or timedelta that is held as this number, or give the record up if there is none."""
    target = cls.type.target
    if target in MOMENTS:
        e.guard(number.word.between(*_RANGES[target]))
    return Value(SCALARS[target], number.words)


@intrinsic(int)
def _civil(e: Emitter, days: Value) -> Value:
    """Give the year, the month and the day that come so many days after the start of 1970.

    Years are counted from March, so that the leap day comes last.
    """

    def divided(number: Word, by: int) -> tuple[Word, Word]:
        quotient = e.code.compute(f"udiv i64 {number & 0xFFFFFFFF}, {by}")
        return quotient, number - quotient * by

    # In quarters of a day, the mean century and the mean year are whole numbers. In fifths, so is the mean month.
    quarters = (days.word + _EPOCH_FROM_MARCH) * 4 + 3
    century, quarters_in_century = divided(quarters, _DAYS_IN_400_YEARS)
    year_in_century, quarters_in_year = divided(quarters_in_century | 3, _DAYS_IN_4_YEARS)
    day_in_year, _ = divided(quarters_in_year, 4)
    month_from_march, fifths_in_month = divided(day_in_year * 5 + 2, _DAYS_IN_5_MONTHS)

    is_next_year = month_from_march >= 10  # January or February
    year = century * 100 + year_in_century + is_next_year
    month = month_from_march + 3 - is_next_year * 12
    day_in_month, _ = divided(fifths_in_month, 5)
    return record([e.value(INT, part) for part in (year, month, day_in_month + 1)])


def _date(year: Any, month: Any, day: Any) -> Any:
    require(1 <= year <= 9999 and 1 <= month <= 12 and day >= 1, ValueError)
    is_leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    days_in_month = _DAYS_BEFORE[month] - _DAYS_BEFORE[month - 1] + (is_leap and month == 2)
    require(day <= days_in_month, ValueError)

    past_years = year - 1
    days_before_year = 365 * past_years + past_years // 4 - past_years // 100 + past_years // 400
    ordinal = days_before_year + _DAYS_BEFORE[month - 1] + (is_leap and month > 2) + day
    return _from_number(date, ordinal - _EPOCH_ORDINAL)


def _datetime(year: Any, month: Any, day: Any, hour: Any = 0, minute: Any = 0, second: Any = 0, micro: Any = 0) -> Any:
    require(0 <= hour < 24 and 0 <= minute < 60 and 0 <= second < 60 and 0 <= micro < _SECOND, ValueError)
    days = _number(_date(year, month, day))
    seconds = ((days * 24 + hour) * 60 + minute) * 60 + second
    return _from_number(datetime, seconds * _SECOND + micro)


@exact_errors
def _constructed(cls: type, definition: Any, counts: range, e: Emitter, *parts: Value) -> Value:
    """Call `date` or `datetime` on ints. `definition` makes the value, if the number of arguments is in `counts`."""
    if len(parts) not in counts or all(each.known is not UNKNOWN for each in parts):
        return python_call(e, cls, cls, *parts)
    for each in parts:  # Past an int of C's, Python raises OverflowError.
        e.guard(each.word.between(-(2**31), 2**31 - 1))
    return e.call(definition, *parts)


native(date, int)(partial(_constructed, date, _date, range(3, 4)))
native(datetime, int)(partial(_constructed, datetime, _datetime, range(3, 8)))


def _duration(e: Emitter, *given: Value, **named: Value) -> Value:
    """Call `timedelta`. Python does that unless all amounts are ints, and some are not constants."""
    amounts = dict(zip(_UNITS, given, strict=False)) | named
    is_plain = len(amounts) == len(given) + len(named) and amounts.keys() <= _UNITS.keys()
    if not is_plain or any(each.type is not INT for each in amounts.values()):
        require_plain_data(e, timedelta, *amounts.values())
        return python_call(e, timedelta, timedelta, *given, **named)
    if all(each.known is not UNKNOWN for each in amounts.values()):
        return python_call(e, timedelta, timedelta, *given, **named)

    total = e.constant(0)
    for unit, amount in amounts.items():
        total = e.call(_plus, total, amount, _UNITS[unit])
    return Value(TIMEDELTA, total.words)


def _plus(total: Any, amount: Any, unit: Any) -> Any:
    return total + amount * unit


native(timedelta, int, keywords=ANY_KEYWORDS)(_duration)


def _days(moment: Any) -> Any:
    """Give the days since 1970 of a date or a datetime."""
    return _number(moment) // _DAY if type(moment) is datetime else _number(moment)


def _comparison(compare: Any, e: Emitter, a: Value, b: Value) -> Value:
    return e.value(BOOL, compared(compare, a.word, b.word))


for _compare in COMPARISONS:
    for _cls in date, datetime, timedelta:
        native(_compare, _cls)(partial(_comparison, _compare))

# Each entry is a builtin, the patterns of its arguments, and its inline definition.
_PARTS: list[tuple[Any, Any, Any]] = [
    (date.year, MOMENTS, lambda moment: _civil(_days(moment))[0]),
    (date.month, MOMENTS, lambda moment: _civil(_days(moment))[1]),
    (date.day, MOMENTS, lambda moment: _civil(_days(moment))[2]),
    (date.weekday, MOMENTS, lambda moment: (_days(moment) + _EPOCH_WEEKDAY) % 7),
    (date.isoweekday, MOMENTS, lambda moment: moment.weekday() + 1),
    (date.toordinal, MOMENTS, lambda moment: _days(moment) + _EPOCH_ORDINAL),
    (bool, MOMENTS, lambda moment: True),
    (datetime.date, datetime, lambda moment: _from_number(date, _days(moment))),
    (datetime.hour, datetime, lambda moment: _number(moment) // _HOUR % 24),
    (datetime.minute, datetime, lambda moment: _number(moment) // _MINUTE % 60),
    (datetime.second, datetime, lambda moment: _number(moment) // _SECOND % 60),
    (datetime.microsecond, datetime, lambda moment: _number(moment) % _SECOND),
    (timedelta.days, timedelta, lambda length: _number(length) // _DAY),
    (timedelta.seconds, timedelta, lambda length: _number(length) % _DAY // _SECOND),
    (timedelta.microseconds, timedelta, lambda length: _number(length) % _SECOND),
    (timedelta.total_seconds, timedelta, lambda length: _number(length) / _SECOND),
    (bool, timedelta, lambda length: _number(length) != 0),
    (abs, timedelta, lambda length: _from_number(timedelta, abs(_number(length)))),
    (operator.neg, timedelta, lambda length: _from_number(timedelta, -_number(length))),
]
_OPERATORS: list[tuple[Any, Any, Any, Any]] = [
    (operator.add, date, timedelta, lambda a, b: _from_number(date, _number(a) + b.days)),
    (operator.sub, date, timedelta, lambda a, b: _from_number(date, _number(a) - b.days)),
    (operator.sub, date, date, lambda a, b: _from_number(timedelta, (_number(a) - _number(b)) * _DAY)),
    (operator.add, (datetime, timedelta), timedelta, lambda a, b: _from_number(type(a), _number(a) + _number(b))),
    (operator.sub, (datetime, timedelta), timedelta, lambda a, b: _from_number(type(a), _number(a) - _number(b))),
    (operator.sub, datetime, datetime, lambda a, b: _from_number(timedelta, _number(a) - _number(b))),
    (operator.add, timedelta, MOMENTS, lambda a, b: b + a),
    (operator.mul, timedelta, WHOLE, lambda a, b: _from_number(timedelta, _number(a) * b)),
    (operator.mul, WHOLE, timedelta, lambda a, b: b * a),
    (operator.truediv, timedelta, timedelta, lambda a, b: _number(a) / _number(b)),
    (operator.floordiv, timedelta, timedelta, lambda a, b: _number(a) // _number(b)),
    (operator.floordiv, timedelta, WHOLE, lambda a, b: _from_number(timedelta, _number(a) // b)),
]
for _callee, *_patterns, _definition in *_PARTS, *_OPERATORS:
    inline(_callee, *_patterns)(_definition)
