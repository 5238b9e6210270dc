"""Numbers and dates from text. The runtime reads the plainest spellings, and Python the rest."""

from datetime import date, datetime
from functools import partial
from typing import Any, NamedTuple

from mapred.compiler.bounds import MOST_WORDS, Bounds
from mapred.compiler.emitter import RESULTS, Emitter
from mapred.compiler.ir import Word
from mapred.compiler.library.integers import allowed_words, noted
from mapred.compiler.library.overloads import ANY, exact_errors, native
from mapred.compiler.library.python_calls import python_call
from mapred.compiler.library.text import TEXT, size_in_bytes
from mapred.compiler.ranges import Derivation
from mapred.compiler.types import SCALARS, Type, int_type
from mapred.compiler.values import UNKNOWN, Value, widened
from mapred.compiler.wide import Wide

_USUAL_BITS = 128
"""The bits that an int from bytes or from hexadecimal digits gets, if their number is unknown and no mask follows."""
_DATE_LENGTH = len("2000-01-01")
_DATETIME_LENGTH = len("2000-01-01T00:00:00")


class _IsoFormat(NamedTuple):
    """What a text in one format of `strptime` looks like."""

    length: int
    separator: str
    """The character after the date, if a time follows."""


_ISO_FORMATS = {
    "%Y-%m-%d": _IsoFormat(_DATE_LENGTH, separator=""),
    "%Y-%m-%dT%H:%M:%S": _IsoFormat(_DATETIME_LENGTH, separator="T"),
    "%Y-%m-%d %H:%M:%S": _IsoFormat(_DATETIME_LENGTH, separator=" "),
}
"""The formats of `strptime` that the runtime reads."""


def _read_or_python(e: Emitter, is_read: Word, held_as: Type, function: Any, *given: Value) -> Value:
    """Give the result that a routine has left if it `is_read`, and else have Python call the function."""

    def from_the_routine() -> Value:
        return widened(e.code, e.value(SCALARS[held_as.python], e.state[RESULTS]), held_as)

    return e.choose(is_read, from_the_routine, partial(python_call, e, held_as, function, *given))


@exact_errors
def _parsed(function: Any, result: type, e: Emitter, text: Value) -> Value:
    """Define a function that parses a text into a float, a date or a datetime, which is the class `result`."""
    if text.known is not UNKNOWN and result is not float:
        return python_call(e, result, function, text)
    is_read = e.routine(f"text_to_{result.__name__}", *text.words, guarded=False) >= 0
    return _read_or_python(e, is_read, SCALARS[result], function, text)


native(float, str)(partial(_parsed, float, float))
for _cls in date, datetime:
    native(_cls.fromisoformat, str)(partial(_parsed, _cls.fromisoformat, _cls))


@exact_errors
@native(datetime.strptime, str, str)
def _in_a_format(e: Emitter, text: Value, template: Value) -> Value:
    if template.known not in _ISO_FORMATS or text.known is not UNKNOWN:
        return python_call(e, datetime, datetime.strptime, text, template)

    length, separator = _ISO_FORMATS[template.known]
    is_read = (e.routine("text_to_datetime", *text.words, guarded=False) >= 0) & size_in_bytes(text).eq(length)
    if separator:

        def byte_after_date() -> Value:
            return e.value(SCALARS[int], e.code.load(text.word + _DATE_LENGTH, "u", 1))

        found = e.choose(is_read, byte_after_date, lambda: e.constant(0))
        is_read = found.word.eq(ord(separator))
    return _read_or_python(e, is_read, SCALARS[datetime], datetime.strptime, text, template)


@exact_errors
@native(int, str)
def _decimal_digits(e: Emitter, text: Value) -> Value:
    limits = Bounds.of_words(min(2, allowed_words(e, 1)))  # `int(seconds) // 60` is common, and must stay quick.
    is_read = e.routine("text_to_int", *text.words, guarded=False) >= 0
    number = _read_or_python(e, is_read, int_type(limits), int, text)
    return noted(e, number, limits, Derivation(frozenset(), words=1))


def _from_digits(e: Emitter, text: Value, in_python: Any, *, bits: int, is_little: bool, signed: bool) -> Value:
    """Read an int from digits of `bits` each. Where the routine fails, `in_python(limits)` gives the result."""
    size = size_in_bytes(text).literal
    usual_bits = _USUAL_BITS if size is None else size * bits
    usual = Bounds.of_bits(usual_bits, signed=signed).within(Bounds.of_words(MOST_WORDS))
    count = allowed_words(e, usual.words) if size is None else usual.words
    limits = usual if count == usual.words else Bounds.of_bits(64 * count - 1, signed=signed)

    words = e.code.room_on_stack(count)
    is_read = e.routine("digits_to_int", *text.words, bits, is_little, words, count, guarded=False) >= 0
    is_read &= size_in_bytes(text) <= limits.bits // bits
    held_as = int_type(limits)
    number = e.choose(is_read, lambda: Value(held_as, words.load(count)), partial(in_python, limits))
    return noted(e, number, limits, Derivation(frozenset(), usual.words))


def _bounded_call(e: Emitter, function: Any, given: list[Value], limits: Bounds) -> Value:
    """Have Python call a function that gives an int, and give the record up if that lies outside the limits."""
    whole_words = Bounds.of_words(limits.words)
    number = python_call(e, int_type(whole_words), function, *given)
    if limits != whole_words:
        e.guard(Wide.of(number.words).between(*limits))
    return Value(int_type(limits), number.words)


@exact_errors
@native(int, TEXT, int, keywords=["base"])
def _in_a_base(e: Emitter, text: Value, /, base: Value) -> Value:
    in_python = partial(_bounded_call, e, int, [text, base])
    if base.known != 16:
        return in_python(Bounds.of_bits(_USUAL_BITS, signed=True))
    is_digest = text.words in e.ascii  # It has no sign.
    return _from_digits(e, text, in_python, bits=4, is_little=False, signed=not is_digest)


@exact_errors
@native(int.from_bytes, bytes, str, ANY, keywords=["byteorder", "signed"])
def _from_bytes(e: Emitter, data: Value, /, byteorder: Value | None = None, *, signed: Value | None = None) -> Value:
    byteorder = byteorder or e.constant("big")
    if signed is None:
        is_signed = e.constant(False)
    elif signed.known is UNKNOWN:
        is_signed = e.call(bool, signed)
    else:
        is_signed = e.constant(bool(signed.known))

    in_python = partial(_bounded_call, e, _int_from_bytes, [data, byteorder, is_signed])
    if byteorder.known in ("big", "little") and is_signed.known is False:
        return _from_digits(e, data, in_python, bits=8, is_little=byteorder.known == "little", signed=False)
    size = size_in_bytes(data).literal
    bits = min(8 * size, 64 * MOST_WORDS - 1) if size else _USUAL_BITS
    return in_python(Bounds.of_bits(bits, signed=True))


def _int_from_bytes(data: bytes, byteorder: Any, signed: bool) -> int:
    return int.from_bytes(data, byteorder, signed=signed)
