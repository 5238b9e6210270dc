"""Builtins that compiled code asks Python for. They are pure, and take and give scalars.

That is exact and takes one line, but costs about as much as the same call does in the interpreter.
"""

import math
import re
import unicodedata
import zlib
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any

from mapred.udf.compiler.emitter import RESULTS, Emitter
from mapred.udf.compiler.interface import Unsupported
from mapred.udf.compiler.library.list_memory import filled_by_routine
from mapred.udf.compiler.library.overloads import Overload, intrinsic, native, register
from mapred.udf.compiler.types import SCALARS, STR, Scalar, Static, Union
from mapred.udf.compiler.values import UNKNOWN, Value


def _methods(cls: object, names: str) -> list[Any]:
    return [getattr(cls, name) for name in names.split()]


_BY_RESULT: dict[Any, list[Any]] = {
    bool: [
        *_methods(str, "isalnum isalpha isascii isdecimal isdigit isidentifier islower isnumeric isprintable"),
        *_methods(str, "isspace istitle isupper startswith endswith"),
        *_methods(bytes, "isalnum isalpha isascii isdigit islower isspace isupper startswith endswith"),
        math.isclose,
    ],
    int: [
        *_methods(str, "count find index rfind rindex"),
        *_methods(bytes, "count find index rfind rindex"),
        *_methods(math, "comb factorial isqrt lcm perm gcd"),
        *(int, ord, int.bit_length, int.bit_count, int.from_bytes, zlib.crc32, zlib.adler32),
    ],
    float: [
        *_methods(math, "acosh asinh atanh cbrt erf erfc exp2 expm1 gamma hypot ldexp lgamma log1p remainder"),
        float,
    ],
    str: [
        *_methods(str, "capitalize casefold center expandtabs format ljust lower replace rjust swapcase title"),
        *_methods(str, "upper zfill"),
        *(bytes.decode, bytes.hex, date.isoformat, datetime.isoformat, date.strftime, re.sub, re.escape),
        *(str, repr, ascii, format, chr, bin, hex, oct, unicodedata.normalize, unicodedata.category),
    ],
    bytes: [*_methods(bytes, "lower upper replace strip lstrip rstrip fromhex"), str.encode, int.to_bytes],
    list: [str.split, str.rsplit, str.splitlines, re.findall, re.split],
    date: [date, date.fromisoformat, date.fromordinal, date.replace],
    datetime: [datetime, datetime.fromisoformat, datetime.strptime, datetime.replace],
    timedelta: [timedelta],
}


def python_call(e: Emitter, result: Any, function: Any, /, *given: Value, **named: Value) -> Value:
    """The record is given up if the call raises an exception, or returns anything but a `result`. A list is of str."""
    arguments = [*given, *named.values()]
    for name, argument in named.items():
        if isinstance(argument.type, Union):
            return e.split(argument, lambda one: python_call(e, result, function, *given, **named | {name: one}))  # noqa: B023
    if not all(isinstance(argument.type, Scalar) for argument in arguments):
        raise Unsupported(f"{function.__qualname__} is compiled only for numbers, text and dates")
    if named:
        function = partial(_with_keywords, function, list(named))
    if result in (date, datetime, timedelta) and all(argument.known is not UNKNOWN for argument in arguments):
        with suppress(ValueError, TypeError, OverflowError):
            return e.constant(function(*(argument.known for argument in arguments)), literal=False)
    letters = "".join(argument.type.letter for argument in arguments)
    e.python_calls.append((function, letters.encode(), b"S" if result is list else SCALARS[result].letter.encode()))
    e.routine("call_python", len(e.python_calls) - 1, e.code.on_stack([w for each in arguments for w in each.words]))
    if result is list:
        return filled_by_routine(e, e.state[RESULTS], STR)
    return Value(SCALARS[result], (e.state + 8 * RESULTS).load(SCALARS[result].width))


def _with_keywords(function: Callable[..., Any], names: list[str], *arguments: object) -> Any:
    return function(*arguments[: -len(names)], **dict(zip(names, arguments[-len(names) :], strict=True)))


@intrinsic(Static, Static, Scalar)
def ask_python(e: Emitter, result: Value, function: Value, *arguments: Value) -> Value:
    return python_call(e, result.type.target, function.type.target, *arguments)


def _check_pattern(e: Emitter, function: str, pattern: Any) -> None:
    """Note if a function of `re` may give bytes, tuples or None. The code that takes its result is checked for str."""
    most_groups = {"findall": 1, "split": 0}.get(function, math.inf)
    if pattern is UNKNOWN:
        gives_text = most_groups == math.inf
    else:
        try:
            parsed = re.compile(pattern)
            gives_text = isinstance(parsed.pattern, str) and parsed.groups <= most_groups
        except (re.error, TypeError):
            gives_text = False
    if not gives_text:
        e.has_unchecked_code = True


def _delegate(result: Any, function: Any) -> None:
    def definition(e: Emitter, /, *given: Value, **named: Value) -> Value:
        if getattr(function, "__module__", None) == "re":
            _check_pattern(e, function.__name__, given[0].known if given else UNKNOWN)
        return python_call(e, result, function, *given, **named)

    register(function, Overload(definition, True, (Scalar,), None))


def _delegate_to_pattern(result: Any, name: str) -> None:
    @native(getattr(re.Pattern, name), Static, Scalar)
    def definition(e: Emitter, pattern: Value, *arguments: Value) -> Value:
        _check_pattern(e, name, pattern.type.target)
        return python_call(e, result, getattr(pattern.type.target, name), *arguments)


for _result, _functions in _BY_RESULT.items():
    for _function in _functions:
        _delegate(_result, _function)
for _result, _name in (list, "findall"), (list, "split"), (str, "sub"):
    _delegate_to_pattern(_result, _name)
