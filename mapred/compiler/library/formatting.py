"""Values as text. An int, a str or a date as it is takes no call of Python; a float or a format spec does."""

import operator
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from typing import Any

from mapred.compiler.emitter import Emitter
from mapred.compiler.interface import Unsupported
from mapred.compiler.library.overloads import PLAIN, inline, native, operation
from mapred.compiler.library.python_calls import python_call
from mapred.compiler.library.text import made, size_in_bytes
from mapred.compiler.types import STR, Boxed, NumpyScalar, RecordType, Type
from mapred.compiler.values import Value

unformatted = operation("formatting")
"""What `{value}` gives in an f-string."""


@native((str, repr, unformatted), int)
def _digits(e: Emitter, number: Value) -> Value:
    return made(e, STR, e.routine("text_of_int", number.word))


@inline((str, unformatted), str)
def _itself(text: Any) -> Any:
    return text


@native((str, unformatted, date.isoformat), date)
def _iso_date(e: Emitter, day: Value) -> Value:
    return made(e, STR, e.routine("text_of_date", day.word))


def _iso_datetime(separator: str, e: Emitter, moment: Value) -> Value:
    return made(e, STR, e.routine("text_of_datetime", moment.word, ord(separator)))


native(datetime.isoformat, datetime)(partial(_iso_datetime, "T"))
native((str, unformatted), datetime)(partial(_iso_datetime, " "))
inline(unformatted, Decimal)(lambda number: str(number))


@native(bytes.hex, bytes)
def _in_hex(e: Emitter, data: Value) -> Value:
    address = e.routine("text_of_bytes_in_hex", *data.words)
    digits = e.value(STR, address, size_in_bytes(data) * 2)
    e.ascii.add(digits.words)
    return digits


def _of_numpy(function: Any, e: Emitter, *arguments: Value) -> Value:
    return python_call(e, str, function, *arguments)


for _function in str, repr, format:
    native(_function, NumpyScalar, str)(partial(_of_numpy, _function))


@inline(unformatted, Type)
def _formatted(value: Any) -> Any:
    return format(value, "")


@native(operator.mod, str, PLAIN)
def _interpolated(e: Emitter, template: Value, value: Value) -> Value:
    return python_call(e, str, operator.mod, template, value)


@native(operator.mod, str, RecordType)
def _interpolated_from_tuple(e: Emitter, template: Value, values: Value) -> Value:
    if not issubclass(values.type.python, tuple):
        raise Unsupported("% is not compiled for a dataclass", "use an f-string")
    return e.call(_percent, template, *values.fields)


def _percent(template: str, *values: object) -> str:
    """Apply `%` to a template and a tuple. Python runs this, since it has the definition below."""
    return template % values


@native(_percent, (*PLAIN, Boxed))
def _percent_in_python(e: Emitter, *arguments: Value) -> Value:
    return python_call(e, str, _percent, *arguments)
