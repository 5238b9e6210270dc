"""str and bytes: an address and a size in bytes. A part of either points into the whole, and copies nothing."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from mapred.compiler.bounds import Bounds
from mapred.compiler.emitter import RESULTS, Emitter
from mapred.compiler.ir import Word, compared
from mapred.compiler.library.iteration import Cursor, advance, elements, has_next
from mapred.compiler.library.list_memory import position_in
from mapred.compiler.library.lists import clipped, sliced, stepped
from mapred.compiler.library.numbers import ORDERINGS
from mapred.compiler.library.overloads import ANY, WHOLE, F, exact_errors, inline, intrinsic, native, require, wrap
from mapred.compiler.library.python_calls import ask_python, python_call
from mapred.compiler.types import BOOL, BYTES, INT, STR, Type
from mapred.compiler.values import Value

TEXT = (str, bytes)
_ASCII = bytes(range(128))
_UTF8 = ("utf-8", "utf8", "UTF-8")


def for_both(decorator: Any, callee: Any, *others: Any, **options: Any) -> Callable[[F], F]:
    """Register a definition for str and for bytes, with `decorator`, which is `inline` or `native`.

    A `callee` that is a name stands for each class's method. The class is the first pattern, and `...` among the
    `others` stands for it too.
    """

    def decorate(function: F) -> F:
        for cls in TEXT:
            patterns = [cls if pattern is ... else pattern for pattern in others]
            builtin = getattr(cls, callee) if isinstance(callee, str) else callee
            decorator(builtin, cls, *patterns, **options)(function)
        return function

    return decorate


def made(e: Emitter, held_as: Type, address: Word) -> Value:
    """Give the text that a routine has just made at an address. The routine has left its size in the state."""
    return e.value(held_as, address, e.state[RESULTS])


def size_in_bytes(text: Value) -> Word:
    """Give the word that holds the size of a str or bytes."""
    return text.words[1]


# By bytes


@intrinsic(TEXT)
def size_of(e: Emitter, text: Value) -> Value:
    """Give the size of a text in bytes, for inline definitions."""
    return e.value(INT, size_in_bytes(text))


@intrinsic(TEXT, int)
def piece(e: Emitter, text: Value, start: Value, stop: Value) -> Value:
    """Give the part of a text between two byte offsets, which must be in range and in order."""
    e.guard(stop.word.below(size_in_bytes(text) + 1) & start.word.below(stop.word + 1))
    part = e.value(text.type, text.word + start.word, stop.word - start.word)
    if text.words in e.ascii:
        e.ascii.add(part.words)
    return part


@intrinsic(TEXT)
def _is_ascii(e: Emitter, text: Value) -> Value:
    return e.value(BOOL, e.routine("text_is_ascii", *text.words, guarded=False))


@intrinsic(TEXT)
def _as_the_other(e: Emitter, text: Value) -> Value:
    """Take a str for the bytes of its UTF-8, or bytes for a str, with no copy and no check."""
    return Value(BYTES if text.type is STR else STR, text.words)


native(len, bytes)(size_of)
native((str.isascii, bytes.isascii), TEXT)(_is_ascii)
native(str.encode, str)(_as_the_other)


@exact_errors
@native(str.encode, str, str, keywords=["encoding"])
def _encoded(e: Emitter, text: Value, encoding: Value) -> Value:
    if encoding.known in _UTF8:
        return Value(BYTES, text.words)
    return python_call(e, bytes, str.encode, text, encoding)


@exact_errors
@inline(bytes.decode, bytes)
def _decoded(data: Any) -> Any:
    return _as_the_other(data) if data.isascii() else ask_python(str, bytes.decode, data)


@exact_errors
@native(operator.getitem, bytes, WHOLE)
def _byte(e: Emitter, data: Value, index: Value) -> Value:
    position = position_in(e, index.word, size_in_bytes(data))
    byte = e.code.load(data.word + position, "u", 1)
    return e.ranges.note(e.value(INT, byte), Bounds.of_bits(8))


@inline(bool, TEXT)
def _truth(text: Any) -> Any:
    return size_of(text) != 0


@for_both(native, operator.eq)
def _equal(e: Emitter, a: Value, b: Value) -> Value:
    a_size = size_in_bytes(a)
    b_size = size_in_bytes(b)
    size = a_size if a_size.literal is not None else b_size  # LLVM gains from a size that is a literal.

    def same_bytes() -> Value:
        return e.value(BOOL, e.code.same_bytes(a.word, b.word, size))

    return e.choose(a_size.eq(b_size), same_bytes, lambda: e.constant(False))


def _ordering(compare: Any, e: Emitter, a: Value, b: Value) -> Value:
    order = e.routine("text_compare", *a.words, *b.words, guarded=False)
    return e.value(BOOL, compared(compare, order, 0))


for _compare in ORDERINGS:
    for_both(native, _compare)(partial(_ordering, _compare))


@for_both(native, operator.add)
def _joined(e: Emitter, a: Value, b: Value) -> Value:
    return made(e, a.type, e.routine("text_concat", *a.words, *b.words))


@inline(operator.mul, TEXT, WHOLE)
def _repeated(text: Any, times: Any) -> Any:
    return ask_python(type(text), operator.mul, text, times)


@inline(operator.mul, WHOLE, TEXT)
def _repeated_from_the_left(times: Any, text: Any) -> Any:
    return text * times


# By characters


@native(len, str)
def _length(e: Emitter, text: Value) -> Value:
    if text.words in e.ascii:
        return e.value(INT, size_in_bytes(text))
    return e.value(INT, e.routine("text_length", *text.words, guarded=False))


@intrinsic(TEXT, int)
def offset_of(e: Emitter, text: Value, length: Value, index: Value) -> Value:
    """Give the byte at which the character at `index` starts, in a text of `length` characters."""

    def walked() -> Value:
        return e.value(INT, e.routine("text_offset", *text.words, length.word, index.word))

    has_one_byte_each = length.word.eq(size_in_bytes(text))
    return e.choose(has_one_byte_each, lambda: index, walked)


@intrinsic(TEXT, int)
def position_of(e: Emitter, text: Value, byte: Value) -> Value:
    """Count the characters that come before a byte offset."""
    if text.type is BYTES:
        return byte
    return e.value(INT, e.routine("text_position", *text.words, byte.word, guarded=False))


@intrinsic(str)
def _first_size(e: Emitter, text: Value) -> Value:
    """Give the size in bytes of the first character of a text, which must not be empty."""

    def walked() -> Value:
        return e.value(INT, e.routine("text_first", *text.words, guarded=False))

    e.guard(size_in_bytes(text))
    starts_with_ascii = e.code.load(text.word, "u", 1) < len(_ASCII)
    return e.choose(starts_with_ascii, lambda: e.value(INT, 1), walked)


def from_byte(text: Any, start: Any) -> Any:
    """Give the rest of a text from a byte offset on."""
    return piece(text, start, size_of(text))


@inline(elements, str)
def _characters(text: Any) -> Any:
    while text:
        size = _first_size(text)
        yield piece(text, 0, size)
        text = from_byte(text, size)


@inline(iter, str)
def _iterator(text: Any) -> Any:
    """Make a cursor for a str. Its position counts bytes, not characters."""
    return wrap(Cursor, (text, [0]))


inline(has_next, str, int)(lambda text, position: position < size_of(text))


@inline(advance, str, int)
def _next_character(text: Any, position: Any) -> Any:
    stop = position + _first_size(from_byte(text, position))
    return piece(text, position, stop), stop


@exact_errors
@inline(operator.getitem, str, WHOLE)
def _character(text: Any, index: Any) -> Any:
    length = len(text)
    require(-length <= index < length, IndexError)
    position = index + length if index < 0 else +index
    rest = from_byte(text, offset_of(text, length, position))
    return piece(rest, 0, _first_size(rest))


@intrinsic(TEXT)
def _reversed(e: Emitter, text: Value) -> Value:
    return made(e, text.type, e.routine("text_reverse", *text.words, text.type is STR))


@inline(sliced, TEXT, ANY)
def _slice(text: Any, start: Any, stop: Any, step: Any) -> Any:
    if start is None and stop is None and step == -1:
        return _reversed(text)
    length = len(text)
    if step is not None:
        return text[:0].join([text[i : i + 1] for i in stepped(length, start, stop, step)])
    first = clipped(start, length, 0)
    first_byte = offset_of(text, length, first)
    end = max(first, clipped(stop, length, length))
    return piece(text, first_byte, offset_of(text, length, end))


@inline(ord, str)
def _code_point(character: Any) -> Any:
    return character.encode()[0] if size_of(character) == 1 else ask_python(int, ord, character)


@inline(chr, int)
def _of_code_point(code: Any) -> Any:
    if 0 <= code < len(_ASCII):
        return _as_the_other(_ASCII[code : code + 1])
    return ask_python(str, chr, code)
