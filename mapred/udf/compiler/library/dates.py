"""Dates, naive datetimes and timedeltas, each of which is one number: of days or of microseconds."""

import operator
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any

from mapred.udf.compiler.emitter import Emitter
from mapred.udf.compiler.ir import Word
from mapred.udf.compiler.library.numbers import COMPARISONS
from mapred.udf.compiler.library.overloads import WHOLE, inline, intrinsic, native
from mapred.udf.compiler.snapshot import word_of
from mapred.udf.compiler.types import BOOL, INT, SCALARS, Static
from mapred.udf.compiler.values import Value, record

MOMENTS = (date, datetime)
_SECOND = 10**6
_DAY = 86_400 * _SECOND
_EPOCH_FROM_MARCH = 719_468  # days since the March of the year 0
_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()


@intrinsic((*MOMENTS, timedelta))
def _number(e: Emitter, value: Value) -> Value:
    return Value(INT, value.words)


@intrinsic(Static, int)
def _from_number(e: Emitter, cls: Value, number: Value) -> Value:
    target = cls.type.target
    if target in MOMENTS:
        e.guard(number.word.between(word_of(target.min), word_of(target.max)))
    return Value(SCALARS[target], number.words)


@intrinsic(int)
def _civil(e: Emitter, days: Value) -> Value:
    """The year, the month and the day. Years are counted from March, so that the leap day comes last."""

    def divided(number: Word, by: int) -> tuple[Word, Word]:
        quotient = e.code.compute(f"udiv i64 {number & 0xFFFFFFFF}, {by}")
        return quotient, number - quotient * by

    century, in_century = divided((days.word + _EPOCH_FROM_MARCH) * 4 + 3, 146_097)
    year, quarters = divided(in_century | 3, 1461)
    month, fifths = divided(divided(quarters, 4)[0] * 5 + 2, 153)
    next_year = month >= 10
    parts = century * 100 + year + next_year, month + 3 - next_year * 12, divided(fifths, 5)[0] + 1
    return record([e.value(INT, part) for part in parts])


def _days(moment: Any) -> Any:
    return _number(moment) // _DAY if type(moment) is datetime else _number(moment)


def _comparison(compare: Any, e: Emitter, a: Value, b: Value) -> Value:
    return e.value(BOOL, COMPARISONS[compare][0](a.word, b.word))


for _compare in COMPARISONS:
    for _cls in date, datetime, timedelta:
        native(_compare, _cls)(partial(_comparison, _compare))

_PARTS: list[tuple[Any, Any, Any]] = [
    (date.year, MOMENTS, lambda moment: _civil(_days(moment))[0]),
    (date.month, MOMENTS, lambda moment: _civil(_days(moment))[1]),
    (date.day, MOMENTS, lambda moment: _civil(_days(moment))[2]),
    (date.weekday, MOMENTS, lambda moment: (_days(moment) + 3) % 7),
    (date.isoweekday, MOMENTS, lambda moment: moment.weekday() + 1),
    (date.toordinal, MOMENTS, lambda moment: _days(moment) + _EPOCH_ORDINAL),
    (bool, MOMENTS, lambda moment: True),
    (datetime.date, datetime, lambda moment: _from_number(date, _days(moment))),
    (datetime.hour, datetime, lambda moment: _number(moment) // (3600 * _SECOND) % 24),
    (datetime.minute, datetime, lambda moment: _number(moment) // (60 * _SECOND) % 60),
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
