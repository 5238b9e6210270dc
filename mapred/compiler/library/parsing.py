"""Numbers and dates from text. The runtime reads the plainest spellings, and Python the rest."""

from datetime import date, datetime
from functools import partial
from typing import Any

from mapred.compiler.bounds import MOST_WORDS, Bounds
from mapred.compiler.emitter import RESULTS, Emitter
from mapred.compiler.ir import Word
from mapred.compiler.library.integers import allowed_words, noted
from mapred.compiler.library.overloads import ANY, exact_errors, native
from mapred.compiler.library.python_calls import python_call
from mapred.compiler.library.text import TEXT
from mapred.compiler.ranges import Derivation
from mapred.compiler.types import SCALARS, Type, int_type
from mapred.compiler.values import UNKNOWN, Value, widened
from mapred.compiler.wide import Wide

_USUAL_BITS = 128
"""What an int from bytes or from hexadecimal digits gets, if their number is not known and no mask follows."""
_ISO_LENGTHS = {"%Y-%m-%d": (10, ""), "%Y-%m-%dT%H:%M:%S": (19, "T"), "%Y-%m-%d %H:%M:%S": (19, " ")}
"""The formats of `strptime` that the runtime reads, with their lengths and the character after the date."""


def _read_or_python(e: Emitter, is_read: Word, held_as: Type, function: Any, *given: Value) -> Value:
    def from_the_routine() -> Value:
        return widened(e.code, e.value(SCALARS[held_as.python], e.state[RESULTS]), held_as)

    return e.choose(is_read, from_the_routine, partial(python_call, e, held_as, function, *given))


@exact_errors
def _parsed(function: Any, result: type, e: Emitter, text: Value) -> Value:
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
    if template.known not in _ISO_LENGTHS or text.known is not UNKNOWN:
        return python_call(e, datetime, datetime.strptime, text, template)
    length, separator = _ISO_LENGTHS[template.known]
    is_read = (e.routine("text_to_datetime", *text.words, guarded=False) >= 0) & text.words[1].eq(length)
    if separator:
        found = e.choose(
            is_read, lambda: e.value(SCALARS[int], e.code.load(text.word + 10, "u", 1)), lambda: e.constant(0)
        )
        is_read = found.word.eq(ord(separator))
    return _read_or_python(e, is_read, SCALARS[datetime], datetime.strptime, text, template)


@exact_errors
@native(int, str)
def _decimal_digits(e: Emitter, text: Value) -> Value:
    limits = Bounds.of_words(min(2, allowed_words(e, 1)))  # `int(seconds) // 60` is common, and must stay quick.
    is_read = e.routine("text_to_int", *text.words, guarded=False) >= 0
    return noted(e, _read_or_python(e, is_read, int_type(limits), int, text), limits, Derivation(frozenset(), 1))


def _from_digits(e: Emitter, text: Value, bits: int, is_little: bool, in_python: Any, *, signed: bool) -> Value:
    """Read digits of so many bits each. `in_python` is given the result's type."""
    size = text.words[1].literal
    usual = Bounds.of_bits(_USUAL_BITS if size is None else size * bits, signed=signed)
    usual = usual.within(Bounds.of_words(MOST_WORDS))
    count = allowed_words(e, usual.words) if size is None else usual.words
    limits = usual if count == usual.words else Bounds.of_bits(64 * count - 1, signed=signed)
    words = e.code.room_on_stack(count)
    is_read = e.routine("digits_to_int", *text.words, bits, is_little, words, count, guarded=False) >= 0
    is_read &= text.words[1] <= limits.bits // bits
    held_as = int_type(limits)
    number = e.choose(is_read, lambda: Value(held_as, words.load(count)), partial(in_python, limits))
    return noted(e, number, limits, Derivation(frozenset(), usual.words))


def _bounded_call(e: Emitter, function: Any, given: list[Value], limits: Bounds) -> Value:
    number = python_call(e, int_type(Bounds.of_words(limits.words)), function, *given)
    e.guard(Wide.of(number.words).between(*limits) if limits != Bounds.of_words(limits.words) else 1)
    return Value(int_type(limits), number.words)


@exact_errors
@native(int, TEXT, int, keywords=["base"])
def _in_a_base(e: Emitter, text: Value, /, base: Value) -> Value:
    in_python = partial(_bounded_call, e, int, [text, base])
    if base.known != 16:
        return in_python(Bounds.of_bits(_USUAL_BITS, signed=True))
    is_digest = text.words in e.ascii  # It has no sign.
    return _from_digits(e, text, 4, False, in_python, signed=not is_digest)


@exact_errors
@native(int.from_bytes, bytes, str, ANY, keywords=["byteorder", "signed"])
def _from_bytes(e: Emitter, data: Value, /, byteorder: Value | None = None, *, signed: Value | None = None) -> Value:
    byteorder = byteorder or e.constant("big")
    is_signed = (
        e.call(bool, signed) if signed and signed.known is UNKNOWN else e.constant(bool(signed and signed.known))
    )
    in_python = partial(_bounded_call, e, _int_from_bytes, [data, byteorder, is_signed])
    if byteorder.known in ("big", "little") and is_signed.known is False:
        return _from_digits(e, data, 8, byteorder.known == "little", in_python, signed=False)
    size = data.words[1].literal
    return in_python(Bounds.of_bits(min(8 * size, 64 * MOST_WORDS - 1) if size else _USUAL_BITS, signed=True))


def _int_from_bytes(data: bytes, byteorder: Any, signed: bool) -> int:
    return int.from_bytes(data, byteorder, signed=signed)
