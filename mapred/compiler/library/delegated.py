"""The pure functions that compiled code asks Python for, by their modules and their results.

An entry here takes one line. The code around such a call is compiled, but the call itself gains nothing.
"""

import sys
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cache, partial
from operator import attrgetter
from types import ModuleType
from typing import Any

from mapred.compiler.emitter import Emitter
from mapred.compiler.interface import Unsupported
from mapred.compiler.library.attributes import replace_fields
from mapred.compiler.library.overloads import ANY, ANY_KEYWORDS, PLAIN, exact_errors, native, overloads_of, register
from mapred.compiler.library.python_calls import python_call, require_plain_data, type_for
from mapred.compiler.types import STR, RecordType, unify
from mapred.compiler.values import Value

_STR_TESTS = """
    str.isalnum str.isalpha str.isascii str.isdecimal str.isdigit str.isidentifier str.islower str.isnumeric
    str.isprintable str.isspace str.istitle str.isupper str.startswith str.endswith
"""
# Each table gives, for a module and a result type, the names of the functions in that module.
_OF_SCALARS: dict[str, dict[Any, str]] = {
    "builtins": {
        bool: f"""{_STR_TESTS} bytes.isalnum bytes.isalpha bytes.isascii bytes.isdigit bytes.islower bytes.isspace
            bytes.isupper bytes.startswith bytes.endswith""",
        int: """str.count str.find str.index str.rfind str.rindex bytes.count bytes.find bytes.index bytes.rfind
            bytes.rindex int ord int.bit_length int.bit_count""",
        float: "float",
        str: """str.capitalize str.casefold str.center str.expandtabs str.format str.ljust str.lower str.replace
            str.rjust str.swapcase str.title str.upper str.zfill bytes.decode bytes.hex str repr ascii format chr bin
            hex oct""",
        bytes: """bytes.lower bytes.upper bytes.replace bytes.strip bytes.lstrip bytes.rstrip bytes.fromhex str.encode
            int.to_bytes""",
        list[str]: "str.split str.rsplit str.splitlines",
    },
    "math": {
        bool: "isclose",
        int: "comb factorial isqrt lcm perm gcd",
        float: "acosh asinh atanh cbrt erf erfc exp2 expm1 gamma hypot ldexp lgamma log1p remainder",
    },
    "datetime": {
        str: "date.isoformat datetime.isoformat date.strftime",
        date: "date date.fromisoformat date.fromordinal date.fromisocalendar date.replace",
        datetime: "datetime datetime.fromisoformat datetime.strptime datetime.replace",
        timedelta: "timedelta",
    },
    "decimal": {
        bool: "Decimal.is_finite Decimal.is_infinite Decimal.is_nan Decimal.is_signed Decimal.is_zero",
        int: "Decimal.adjusted",
        Decimal: "Decimal Decimal.copy_abs Decimal.copy_negate Decimal.copy_sign Decimal.from_float",
    },
    "struct": {bytes: "pack"},
    "re": {str: "escape"},
    "zlib": {int: "crc32 adler32", bytes: "compress decompress"},
    "hashlib": {bytes: "pbkdf2_hmac"},
    "base64": {bytes: "b64encode b64decode urlsafe_b64encode urlsafe_b64decode b32encode b32decode"},
    "json": {object: "loads"},
    "unicodedata": {
        bool: "is_normalized",
        int: "combining mirrored",
        str: "bidirectional category decomposition east_asian_width lookup normalize",
    },
}
"""The functions that take only scalars."""
_OF_A_STR: dict[str, dict[Any, str]] = {
    "html": {str: "escape unescape"},
    "urllib.parse": {
        str: "quote quote_plus unquote unquote_plus urljoin unwrap",
        bytes: "unquote_to_bytes",
        list[tuple[str, str]]: "parse_qsl",
        dict[str, list[str]]: "parse_qs",
    },
}
"""The functions whose first argument must be a str, since they give something else for bytes."""
_OF_DATA: dict[str, dict[Any, str]] = {
    "json": {str: "dumps"},
    "urllib.parse": {str: "urlencode urlunparse urlunsplit quote_from_bytes"},
}
"""The functions that take lists, tuples and dicts too."""
_WITH_A_DEFAULT: dict[str, dict[Any, str]] = {"unicodedata": {str: "name", int: "decimal digit", float: "numeric"}}
"""The functions that may return their second argument."""
_CONVERTERS = (str, int, float, Decimal)
"""The callables that may be passed, as in `parse_float=Decimal`."""
_URL_PARTS = {"urlparse": "ParseResult", "urlsplit": "SplitResult", "urldefrag": "DefragResult"}
"""The functions of `urllib.parse` that return a named tuple, each with the name of its class."""


def register_loaded_modules() -> None:
    """Register the entries of the modules that have been imported. No function can use the others."""
    for name in {*_OF_SCALARS, *_OF_A_STR, *_OF_DATA} & sys.modules.keys():
        _register(sys.modules[name], name)


@cache
def _register(module: ModuleType, name: str) -> None:
    """Register the entries of all tables for one module, once."""
    kinds = [
        (_OF_SCALARS, _call, (PLAIN,)),
        (_OF_A_STR, _call, (str, PLAIN)),
        (_OF_DATA, _call, (ANY,)),
        (_WITH_A_DEFAULT, _call_with_default, (str, PLAIN)),
    ]
    for table, definition, patterns in kinds:
        for result, functions in table.get(name, {}).items():
            for function in functions.split():
                _delegate(attrgetter(function)(module), result, patterns, definition)
    if name == "urllib.parse":
        _register_url_parts(module)


def _register_url_parts(module: Any) -> None:
    """Register the functions that split a URL, and the methods and properties of their results."""
    for function, name in _URL_PARTS.items():
        cls = getattr(module, name)
        parts = RecordType(cls, (STR,) * len(cls._fields))
        _delegate(getattr(module, function), parts, (str, PLAIN), _url_parts)
        _delegate(cls.geturl, str, (RecordType,), _call)
        register(cls._replace, *overloads_of(replace_fields))  # From Python 3.15 on, it is written by hand.
    for name, result in {"hostname": str, "username": str, "password": str, "port": int}.items():
        _delegate(getattr(module.SplitResult, name).fget, result | None, (RecordType,), _call)


def _delegate(function: Any, result: Any, patterns: tuple[Any, ...], definition: Callable[..., Value]) -> None:
    """Register a function that Python computes. `definition` writes the call, and `result` is the type it gives."""
    write_call = exact_errors(partial(definition, result, function))
    native(function, *patterns, keywords=ANY_KEYWORDS)(write_call)


def _call(result: Any, function: Any, e: Emitter, /, *given: Value, **named: Value) -> Value:
    """Write a call of Python. Its arguments must be plain data, except that a named one may be a converter."""
    options = [each for each in named.values() if not any(each.known is cls for cls in _CONVERTERS)]
    require_plain_data(e, function, *given, *options)
    return python_call(e, result, function, *given, **named)


def _url_parts(result: Any, function: Any, e: Emitter, /, *given: Value, **named: Value) -> Value:
    if "missing_as_none" in named:  # The result would then hold more than its fields.
        raise Unsupported("`missing_as_none` is not compiled", "leave it out, and test for empty parts")
    return _call(result, function, e, *given, **named)


def _call_with_default(result: Any, function: Any, e: Emitter, /, text: Value, *default: Value) -> Value:
    """Write a call of Python that gives either a `result` or the default."""
    held_as = unify(type_for(e, result), *(each.type for each in default))
    return python_call(e, held_as, function, text, *default)
