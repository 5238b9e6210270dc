"""The methods of str that look at each character. The runtime has them for ASCII, and Python for the rest."""

from functools import partial
from types import NoneType
from typing import Any

from mapred.compiler.emitter import Emitter
from mapred.compiler.library.overloads import PLAIN, inline, native, operation
from mapred.compiler.library.python_calls import python_call, require_plain_data
from mapred.compiler.library.text import made
from mapred.compiler.types import BOOL, BYTES, STR
from mapred.compiler.values import UNKNOWN, Value

# The kinds of characters, as the routine `text_consists_of` numbers them.
_DIGITS = 1
_LETTERS = 2
_ASCII = 128  # The code points of ASCII are below this.
_BYTE_VALUES = 256
_replacement = operation("translating")
"""Gives the text that an entry of a translation table stands for."""


def _with_case_flipped(method: Any, first: str, e: Emitter, text: Value) -> Value:
    """Flip the case of the 26 letters from `first` on. For text that is not ASCII, Python calls the method."""
    flipped = e.routine("text_flip_case", *text.words, ord(first), guarded=False)
    return e.choose(flipped >= 0, partial(made, e, STR, flipped), partial(python_call, e, str, method, text))


def _tested(method: Any, routine: str, argument: int, e: Emitter, text: Value) -> Value:
    """Test a text's characters with a routine of the runtime. For text that is not ASCII, Python calls the method."""
    answer = e.routine(routine, *text.words, argument, guarded=False)
    return e.choose(answer >= 0, partial(e.value, BOOL, answer), partial(python_call, e, bool, method, text))


for _method, _first in (str.lower, "A"), (str.casefold, "A"), (str.upper, "a"):
    native(_method, str)(partial(_with_case_flipped, _method, _first))
_TESTS: list[tuple[Any, str, int]] = [
    (str.isdigit, "text_consists_of", _DIGITS),
    (str.isdecimal, "text_consists_of", _DIGITS),
    (str.isnumeric, "text_consists_of", _DIGITS),
    (str.isalpha, "text_consists_of", _LETTERS),
    (str.isalnum, "text_consists_of", _DIGITS | _LETTERS),
    (str.isupper, "text_has_one_case", ord("A")),
    (str.islower, "text_has_one_case", ord("a")),
]
for _predicate, _routine, _argument in _TESTS:
    native(_predicate, str)(partial(_tested, _predicate, _routine, _argument))


@inline(str.isspace, str)
def _is_space(text: Any) -> Any:
    return bool(text) and not text.strip()


# Translating


def _table(function: Any, e: Emitter, *arguments: Value) -> Value:
    """Define `maketrans`. The table is made while compiling if all arguments are constants."""
    if all(each.known is not UNKNOWN for each in arguments):
        try:
            return e.constant(function(*(each.known for each in arguments)), literal=False)
        except (ValueError, TypeError):
            e.raises()
    require_plain_data(e, function, *arguments)
    result = bytes if function == bytes.maketrans else dict[int, int | str | None]
    return python_call(e, result, function, *arguments)


for _function in str.maketrans, bytes.maketrans:
    native(_function, (*PLAIN, dict))(partial(_table, _function))


@native(str.translate, str, dict)
def _translated(e: Emitter, text: Value, table: Value) -> Value:
    by_bytes = None if table.known is UNKNOWN else _table_of_bytes(table.known)
    if by_bytes is None:
        return e.call(_by_characters, text, table)
    return made(e, STR, e.routine("text_translate", *text.words, e.constant(by_bytes).word))


def _table_of_bytes(table: dict[Any, Any]) -> bytes | None:
    """Give the table that `text_translate` takes, if this one only replaces or drops characters of ASCII.

    That has the replacement of each byte, and then for each byte whether to drop it.
    """
    for key in table:
        if not (type(key) is int and key < _ASCII and type(table[key]) in (int, str, NoneType)):
            return None
    try:
        results = [chr(byte).translate(table).encode() for byte in range(_ASCII)]
    except ValueError:
        return None
    if any(len(each) > 1 for each in results):
        return None

    results += [bytes([byte]) for byte in range(_ASCII, _BYTE_VALUES)]
    replacements = b"".join(each or b"\0" for each in results)
    is_dropped = bytes(not each for each in results)
    return replacements + is_dropped


def _by_characters(text: Any, table: Any) -> Any:
    """Translate a text one character at a time, which serves for any table."""
    return "".join([_replacement(table.get(ord(character), character)) for character in text])


inline(_replacement, NoneType)(lambda nothing: "")
inline(_replacement, str)(lambda text: text)
inline(_replacement, int)(lambda code: chr(code))


@native(bytes.translate, bytes, (bytes, NoneType), keywords=["delete"])
def _translated_bytes(e: Emitter, data: Value, table: Value, /, delete: Value | None = None) -> Value:
    dropped = delete or e.constant(b"")
    is_known = isinstance(table.known, bytes) and len(table.known) == _BYTE_VALUES and isinstance(dropped.known, bytes)
    if not is_known:
        return python_call(e, bytes, bytes.translate, data, table, dropped)
    by_bytes = table.known + bytes(byte in dropped.known for byte in range(_BYTE_VALUES))
    return made(e, BYTES, e.routine("text_translate", *data.words, e.constant(by_bytes).word))
