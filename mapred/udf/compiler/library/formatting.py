"""Values as text. An int or a str as it is takes no call of Python; a float or a format spec does."""

import operator
from typing import Any

from mapred.udf.compiler.emitter import RESULTS, Emitter
from mapred.udf.compiler.interface import Unsupported
from mapred.udf.compiler.library.delegated import python_call
from mapred.udf.compiler.library.overloads import inline, native, operation
from mapred.udf.compiler.types import STR, RecordType, Scalar, Type
from mapred.udf.compiler.values import Value

unformatted = operation("formatting")
"""What `{value}` gives in an f-string."""


@native((str, repr, unformatted), int)
def _digits(e: Emitter, number: Value) -> Value:
    return e.value(STR, e.routine("text_of_int", number.word), e.state[RESULTS])


@inline((str, unformatted), str)
def _itself(text: Any) -> Any:
    return text


@inline(unformatted, Type)
def _formatted(value: Any) -> Any:
    return format(value, "")


@native(operator.mod, str, Scalar)
def _interpolated(e: Emitter, template: Value, value: Value) -> Value:
    return python_call(e, str, operator.mod, template, value)


@native(operator.mod, str, RecordType)
def _interpolated_from_tuple(e: Emitter, template: Value, values: Value) -> Value:
    if not issubclass(values.type.python, tuple):
        raise Unsupported("% is not compiled for a dataclass")
    return e.call(_percent, template, *values.fields)


def _percent(template: str, *values: object) -> str:
    return template % values


@native(_percent, Scalar)
def _percent_in_python(e: Emitter, *arguments: Value) -> Value:
    return python_call(e, str, _percent, *arguments)
