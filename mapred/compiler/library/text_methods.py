"""The methods of str and bytes that search, split, join and strip."""

import operator
from functools import partial
from types import NoneType
from typing import Any

from mapred.compiler.emitter import Emitter
from mapred.compiler.interface import Unsupported
from mapred.compiler.library.list_memory import filled_by_routine
from mapred.compiler.library.lists import clipped
from mapred.compiler.library.overloads import ANY, WHOLE, exact_errors, inline, intrinsic, native, require
from mapred.compiler.library.python_calls import ask_python, unboxed
from mapred.compiler.library.text import (
    TEXT,
    for_both,
    from_byte,
    made,
    offset_of,
    piece,
    position_of,
    size_in_bytes,
    size_of,
)
from mapred.compiler.types import BOOL, BOXED, INT, NOTHING, STR, ListPointer, RecordType, Scalar, Type
from mapred.compiler.values import UNKNOWN, Value

# The sides, as the routine `text_strip` numbers them.
_LEFT = 1
_RIGHT = 2
_WHITESPACE = (0, -1)
"""The address and the size that `text_strip` takes in place of some characters, to strip whitespace."""
_WORDS = list[str]
_BOUND = (int, NoneType)
"""The pattern for the start or the stop of a search."""

# Searching


@intrinsic(TEXT)
def _find(e: Emitter, text: Value, part: Value) -> Value:
    """Give the byte offset at which a part first occurs in a text, or a negative number."""
    return e.value(INT, e.routine("text_find", *text.words, *part.words, guarded=False))


@for_both(native, operator.contains)
def _contains(e: Emitter, text: Value, part: Value) -> Value:
    """Define `part in text`. A part of one byte is looked up in a table, if the text is a constant."""

    def searched() -> Value:
        return e.value(BOOL, _find(e, text, part).word >= 0)

    def looked_up() -> Value:
        present = set(text.known.encode() if text.type is STR else text.known)
        table = e.constant(bytes(byte in present for byte in range(256)))
        only_byte = e.code.load(part.word, "u", 1)
        return e.value(BOOL, e.code.load(table.word + only_byte, "u", 1))

    is_alphabet = text.known is not UNKNOWN and part.known is UNKNOWN  # as in `letter in "aeiou"`
    if is_alphabet:
        return e.choose(size_in_bytes(part).eq(1), looked_up, searched)
    return searched()


@for_both(inline, "find", ..., _BOUND)
def _position(text: Any, part: Any, start: Any = None, stop: Any = None) -> Any:
    skipped = 0
    searched = text if stop is None else text[:stop]
    if start is not None:
        length = len(text)
        skipped = offset_of(text, length, clipped(start, length, 0))
        if start > length or skipped > size_of(searched):
            return -1
    found = _find(from_byte(searched, skipped), part)
    return found if found < 0 else position_of(text, skipped + found)


@exact_errors
@for_both(inline, "index", ..., _BOUND)
def _index(text: Any, part: Any, start: Any = None, stop: Any = None) -> Any:
    found = text.find(part, start, stop)
    require(found >= 0, ValueError)
    return found


@for_both(inline, "rfind")
def _last_position(text: Any, part: Any) -> Any:
    for start in range(size_of(text) - size_of(part), -1, -1):
        if from_byte(text, start).startswith(part):
            return position_of(text, start)
    return -1


@for_both(inline, "count", ..., _BOUND)
def _count_in_a_part(text: Any, part: Any, start: Any, stop: Any = None) -> Any:
    require(part)
    return text[start:stop].count(part)


@for_both(inline, "startswith", ..., int)
def _starts_with_at(text: Any, prefix: Any, start: Any) -> Any:
    return start <= len(text) and text[start:].startswith(prefix)


@for_both(inline, "count")
def _count(text: Any, part: Any) -> Any:
    return len(text.split(part)) - 1 if part else len(text) + 1


@for_both(inline, "startswith")
def _starts_with(text: Any, prefix: Any) -> Any:
    return size_of(prefix) <= size_of(text) and piece(text, 0, size_of(prefix)) == prefix


@for_both(inline, "endswith")
def _ends_with(text: Any, suffix: Any) -> Any:
    return size_of(suffix) <= size_of(text) and from_byte(text, size_of(text) - size_of(suffix)) == suffix


@for_both(inline, "startswith", (RecordType, tuple))
def _starts_with_any(text: Any, prefixes: Any) -> Any:
    return any(text.startswith(_same_class(text, prefix)) for prefix in prefixes)


@for_both(inline, "endswith", (RecordType, tuple))
def _ends_with_any(text: Any, suffixes: Any) -> Any:
    return any(text.endswith(_same_class(text, suffix)) for suffix in suffixes)


@for_both(inline, "removeprefix")
def _without_prefix(text: Any, prefix: Any) -> Any:
    return from_byte(text, size_of(prefix)) if text.startswith(prefix) else text


@for_both(inline, "removesuffix")
def _without_suffix(text: Any, suffix: Any) -> Any:
    return piece(text, 0, size_of(text) - size_of(suffix)) if text.endswith(suffix) else text


# Splitting and joining


@intrinsic(str)
def _words(e: Emitter, text: Value) -> Value:
    """Split a str at whitespace."""
    return filled_by_routine(e, e.routine("text_words", *text.words), STR)


@intrinsic(TEXT, TEXT, WHOLE)
def _split_at(e: Emitter, text: Value, separator: Value, most: Value) -> Value:
    """Split a text at a separator that is not empty, at most `most` times unless that is negative."""
    e.guard(size_in_bytes(separator))
    address = e.routine("text_split", *text.words, *separator.words, most.word)
    return filled_by_routine(e, address, text.type)


@inline(str.split, str, (str, NoneType), WHOLE, keywords=["sep", "maxsplit"])
@inline(bytes.split, bytes, bytes, WHOLE, keywords=["maxsplit"])
def _split(text: Any, sep: Any = None, maxsplit: Any = -1) -> Any:
    if sep is not None:
        return _split_at(text, _same_class(text, sep), maxsplit)
    return _words(text) if maxsplit < 0 else ask_python(_WORDS, str.split, text, None, maxsplit)


@for_both(inline, "partition")
def _partition(text: Any, separator: Any) -> Any:
    require(separator)
    found = _find(text, separator)
    if found < 0:
        return text, piece(text, 0, 0), piece(text, 0, 0)
    return piece(text, 0, found), separator, from_byte(text, found + size_of(separator))


@for_both(inline, "rpartition")
def _partition_from_the_right(text: Any, separator: Any) -> Any:
    require(separator)
    for start in range(size_of(text) - size_of(separator), -1, -1):
        if from_byte(text, start).startswith(separator):
            return piece(text, 0, start), separator, from_byte(text, start + size_of(separator))
    return piece(text, 0, 0), piece(text, 0, 0), text


@intrinsic(TEXT, Type)
def _same_class(e: Emitter, text: Value, other: Value) -> Value:
    """Give `other` as a value of the same class as `text`, or give the record up."""
    if other.type is text.type:
        return other
    if other.type is BOXED:
        return unboxed(e, other, text.type)
    if isinstance(other.type, Scalar):
        e.raises()
    e.gives_up()  # Python takes the member of a StrEnum, or any buffer for bytes.


@intrinsic(TEXT, ANY)
def _is_list_of(e: Emitter, text: Value, parts: Value) -> Value:
    """Whether `parts` is a list or a tuple in memory whose items all have the class of `text`."""
    return e.constant(isinstance(parts.type, ListPointer) and parts.type.item.type is text.type)


@intrinsic(TEXT, ListPointer)
def _join_list(e: Emitter, separator: Value, parts: Value) -> Value:
    if parts.type.item.type not in (separator.type, NOTHING):
        raise Unsupported(f"joining {parts.type.item.type} is not compiled", "convert the parts with str()")
    return made(e, separator.type, e.routine("text_join", *separator.words, parts.word))


@exact_errors
@for_both(inline, "join", ANY)
def _join(separator: Any, parts: Any) -> Any:
    if _is_list_of(separator, parts):
        return _join_list(separator, parts)
    return _join_list(separator, [_same_class(separator, part) for part in parts])


@for_both(inline, "replace")
def _replace(text: Any, old: Any, new: Any) -> Any:
    if not old:
        return ask_python(type(text), type(text).replace, text, old, new)
    return new.join(text.split(old)) if old in text else text


def _strip(sides: int, e: Emitter, text: Value, characters: Value | None = None) -> Value:
    """Strip these characters, or else whitespace, from one side of a str or from both."""
    stripped = characters.words if characters and characters.words else _WHITESPACE  # None has no words.
    return made(e, STR, e.routine("text_strip", *text.words, *stripped, sides, guarded=False))


for _method, _sides in (str.lstrip, _LEFT), (str.rstrip, _RIGHT), (str.strip, _LEFT | _RIGHT):
    native(_method, str, (str, NoneType))(partial(_strip, _sides))
