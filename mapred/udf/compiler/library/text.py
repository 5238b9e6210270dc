"""str and bytes: an address and a size in bytes. A part of either points into the whole, and copies nothing."""

import operator
from collections.abc import Callable
from functools import partial
from types import NoneType
from typing import Any

from mapred.udf.compiler.emitter import RESULTS, Emitter
from mapred.udf.compiler.interface import Unsupported
from mapred.udf.compiler.ir import Word
from mapred.udf.compiler.library.delegated import ask_python, python_call
from mapred.udf.compiler.library.iteration import elements
from mapred.udf.compiler.library.list_memory import filled_by_routine, position_in
from mapred.udf.compiler.library.lists import clipped, sliced, stepped
from mapred.udf.compiler.library.numbers import COMPARISONS, ORDERINGS
from mapred.udf.compiler.library.overloads import ANY, WHOLE, F, inline, intrinsic, native, require
from mapred.udf.compiler.types import BOOL, BYTES, FLOAT, INT, NOTHING, STR, ListType, RecordType, Scalar, Type
from mapred.udf.compiler.values import Value

TEXT = (str, bytes)
_LEFT, _RIGHT = 1, 2
_DIGITS, _LETTERS = 1, 2


def _for_both(decorator: Any, callee: Any, *others: Any, **options: Any) -> Callable[[F], F]:
    """Register a definition for str and for bytes. A name stands for each one's method, and `...` for the class."""

    def decorate(function: F) -> F:
        for cls in TEXT:
            patterns = [cls if pattern is ... else pattern for pattern in others]
            decorator(getattr(cls, callee) if isinstance(callee, str) else callee, cls, *patterns, **options)(function)
        return function

    return decorate


def _made(e: Emitter, held_as: Type, address: Word) -> Value:
    return e.value(held_as, address, e.state[RESULTS])


# By bytes


@intrinsic(TEXT)
def _size(e: Emitter, text: Value) -> Value:
    return e.value(INT, text.words[1])


@intrinsic(TEXT, int)
def _piece(e: Emitter, text: Value, start: Value, stop: Value) -> Value:
    e.guard(stop.word.below(text.words[1] + 1) & start.word.below(stop.word + 1))
    return e.value(text.type, text.word + start.word, stop.word - start.word)


@intrinsic(TEXT)
def _find(e: Emitter, text: Value, part: Value) -> Value:
    return e.value(INT, e.routine("text_find", *text.words, *part.words, guarded=False))


@intrinsic(TEXT)
def _is_ascii(e: Emitter, text: Value) -> Value:
    return e.value(BOOL, e.routine("text_is_ascii", *text.words, guarded=False))


@intrinsic(TEXT)
def _as_the_other(e: Emitter, text: Value) -> Value:
    return Value(BYTES if text.type is STR else STR, text.words)


native(len, bytes)(_size)
native((str.isascii, bytes.isascii), TEXT)(_is_ascii)
native(str.encode, str)(_as_the_other)


@inline(bytes.decode, bytes)
def _decoded(data: Any) -> Any:
    return _as_the_other(data) if data.isascii() else ask_python(str, bytes.decode, data)


@native(operator.getitem, bytes, WHOLE)
def _byte(e: Emitter, data: Value, index: Value) -> Value:
    return e.value(INT, e.code.load(data.word + position_in(e, index.word, data.words[1]), "u", 1))


@inline(bool, TEXT)
def _truth(text: Any) -> Any:
    return _size(text) != 0


@_for_both(native, operator.eq)
def _equal(e: Emitter, a: Value, b: Value) -> Value:
    size = a.words[1] if a.words[1].literal is not None else b.words[1]
    same_size = a.words[1].eq(b.words[1])
    return e.choose(
        same_size, lambda: e.value(BOOL, e.code.same_bytes(a.word, b.word, size)), lambda: e.constant(False)
    )


def _ordering(compare: Any, e: Emitter, a: Value, b: Value) -> Value:
    return e.value(BOOL, COMPARISONS[compare][0](e.routine("text_compare", *a.words, *b.words, guarded=False), 0))


for _compare in ORDERINGS:
    _for_both(native, _compare)(partial(_ordering, _compare))


@_for_both(native, operator.add)
def _joined(e: Emitter, a: Value, b: Value) -> Value:
    return _made(e, a.type, e.routine("text_concat", *a.words, *b.words))


@inline(operator.mul, TEXT, WHOLE)
def _repeated(text: Any, times: Any) -> Any:
    return ask_python(type(text), operator.mul, text, times)


@inline(operator.mul, WHOLE, TEXT)
def _repeated_from_the_left(times: Any, text: Any) -> Any:
    return text * times


@_for_both(inline, operator.contains)
def _contains(text: Any, part: Any) -> Any:
    return _find(text, part) >= 0


# By characters


@native(len, str)
def _length(e: Emitter, text: Value) -> Value:
    return e.value(INT, e.routine("text_length", *text.words, guarded=False))


@intrinsic(TEXT, int)
def _offset(e: Emitter, text: Value, length: Value, index: Value) -> Value:
    """The byte at which a character starts, in a text of `length` characters."""
    walked = partial(e.routine, "text_offset", *text.words, length.word, index.word)
    return e.choose(length.word.eq(text.words[1]), lambda: index, lambda: e.value(INT, walked()))


@intrinsic(str)
def _first_size(e: Emitter, text: Value) -> Value:
    e.guard(text.words[1])
    walked = partial(e.routine, "text_first", *text.words, guarded=False)
    return e.choose(e.code.load(text.word, "u", 1) < 128, lambda: e.value(INT, 1), lambda: e.value(INT, walked()))


def _from(text: Any, start: Any) -> Any:
    return _piece(text, start, _size(text))


@inline(elements, str)
def _characters(text: Any) -> Any:
    while text:
        size = _first_size(text)
        yield _piece(text, 0, size)
        text = _from(text, size)


@inline(operator.getitem, str, WHOLE)
def _character(text: Any, index: Any) -> Any:
    length = len(text)
    require(-length <= index < length)
    rest = _from(text, _offset(text, length, index + length if index < 0 else +index))
    return _piece(rest, 0, _first_size(rest))


@inline(sliced, TEXT, ANY)
def _slice(text: Any, start: Any, stop: Any, step: Any) -> Any:
    length = len(text)
    if step is not None:
        return text[:0].join([text[i : i + 1] for i in stepped(length, start, stop, step)])
    first = clipped(start, length, 0)
    return _piece(text, _offset(text, length, first), _offset(text, length, max(first, clipped(stop, length, length))))


@inline(ord, str)
def _code_point(character: Any) -> Any:
    return character.encode()[0] if _size(character) == 1 else ask_python(int, ord, character)


# Searching


@_for_both(inline, "find")
def _position(text: Any, part: Any) -> Any:
    found = _find(text, part)
    return len(_piece(text, 0, found)) if found > 0 else found


@_for_both(inline, "index")
def _index(text: Any, part: Any) -> Any:
    found = text.find(part)
    require(found >= 0)
    return found


@_for_both(inline, "count")
def _count(text: Any, part: Any) -> Any:
    return len(text.split(part)) - 1 if part else len(text) + 1


@_for_both(inline, "startswith")
def _starts_with(text: Any, prefix: Any) -> Any:
    return _size(prefix) <= _size(text) and _piece(text, 0, _size(prefix)) == prefix


@_for_both(inline, "endswith")
def _ends_with(text: Any, suffix: Any) -> Any:
    return _size(suffix) <= _size(text) and _from(text, _size(text) - _size(suffix)) == suffix


@_for_both(inline, "startswith", (RecordType, tuple))
def _starts_with_any(text: Any, prefixes: Any) -> Any:
    return any(text.startswith(_same_class(text, prefix)) for prefix in prefixes)


@_for_both(inline, "endswith", (RecordType, tuple))
def _ends_with_any(text: Any, suffixes: Any) -> Any:
    return any(text.endswith(_same_class(text, suffix)) for suffix in suffixes)


@_for_both(inline, "removeprefix")
def _without_prefix(text: Any, prefix: Any) -> Any:
    return _from(text, _size(prefix)) if text.startswith(prefix) else text


@_for_both(inline, "removesuffix")
def _without_suffix(text: Any, suffix: Any) -> Any:
    return _piece(text, 0, _size(text) - _size(suffix)) if text.endswith(suffix) else text


# Splitting and joining


@intrinsic(str)
def _words(e: Emitter, text: Value) -> Value:
    return filled_by_routine(e, e.routine("text_words", *text.words), STR)


@intrinsic(TEXT, TEXT, WHOLE)
def _split_at(e: Emitter, text: Value, separator: Value, most: Value) -> Value:
    e.guard(separator.words[1])
    return filled_by_routine(e, e.routine("text_split", *text.words, *separator.words, most.word), text.type)


@inline(str.split, str, (str, NoneType), WHOLE, keywords=["sep", "maxsplit"])
@inline(bytes.split, bytes, bytes, WHOLE, keywords=["maxsplit"])
def _split(text: Any, sep: Any = None, maxsplit: Any = -1) -> Any:
    if sep is not None:
        return _split_at(text, _same_class(text, sep), maxsplit)
    return _words(text) if maxsplit < 0 else ask_python(list, str.split, text, None, maxsplit)


@_for_both(inline, "partition")
def _partition(text: Any, separator: Any) -> Any:
    require(separator)
    found = _find(text, separator)
    if found < 0:
        return text, _piece(text, 0, 0), _piece(text, 0, 0)
    return _piece(text, 0, found), separator, _from(text, found + _size(separator))


@_for_both(inline, "rpartition")
def _partition_from_the_right(text: Any, separator: Any) -> Any:
    require(separator)
    for start in range(_size(text) - _size(separator), -1, -1):
        if _from(text, start).startswith(separator):
            return _piece(text, 0, start), separator, _from(text, start + _size(separator))
    return _piece(text, 0, 0), _piece(text, 0, 0), text


@intrinsic(TEXT, Type)
def _same_class(e: Emitter, text: Value, other: Value) -> Value:
    if other.type is text.type:
        return other
    if isinstance(other.type, Scalar):
        e.raises()
    e.gives_up()  # Python takes the member of a StrEnum, or any buffer for bytes.


@intrinsic(TEXT, ANY)
def _is_list_of(e: Emitter, text: Value, parts: Value) -> Value:
    return e.constant(isinstance(parts.type, ListType) and parts.type.item.type is text.type)


@intrinsic(TEXT, ListType)
def _join_list(e: Emitter, separator: Value, parts: Value) -> Value:
    if parts.type.item.type not in (separator.type, NOTHING):
        raise Unsupported(f"joining {parts.type.item.type} is not compiled")
    return _made(e, separator.type, e.routine("text_join", *separator.words, parts.word))


@_for_both(inline, "join", ANY)
def _join(separator: Any, parts: Any) -> Any:
    if _is_list_of(separator, parts):
        return _join_list(separator, parts)
    return _join_list(separator, [_same_class(separator, part) for part in parts])


@_for_both(inline, "replace")
def _replace(text: Any, old: Any, new: Any) -> Any:
    if not old:
        return ask_python(type(text), type(text).replace, text, old, new)
    return new.join(text.split(old)) if old in text else text


def _strip(sides: int, e: Emitter, text: Value, characters: Value | None = None) -> Value:
    stripped = characters.words if characters and characters.words else (0, -1)
    return _made(e, STR, e.routine("text_strip", *text.words, *stripped, sides, guarded=False))


for _method, _sides in (str.lstrip, _LEFT), (str.rstrip, _RIGHT), (str.strip, _LEFT | _RIGHT):
    native(_method, str, (str, NoneType))(partial(_strip, _sides))


# What the runtime does for ASCII and plain numbers, and Python for the rest


def _or_python(callee: Any, result: type, routine: str, extra: tuple[int, ...], e: Emitter, text: Value) -> Value:
    found = e.routine(routine, *text.words, *extra, guarded=False)

    def from_the_routine() -> Value:
        if result is str:
            return _made(e, STR, found)
        return e.value(BOOL, found) if result is bool else e.value(INT if result is int else FLOAT, e.state[RESULTS])

    return e.choose(found >= 0, from_the_routine, lambda: python_call(e, result, callee, text))


_FAST_PATHS: list[tuple[Any, type, str, tuple[int, ...]]] = [
    (str.lower, str, "text_flip_case", (ord("A"),)),
    (str.casefold, str, "text_flip_case", (ord("A"),)),
    (str.upper, str, "text_flip_case", (ord("a"),)),
    (str.isdigit, bool, "text_consists_of", (_DIGITS,)),
    (str.isdecimal, bool, "text_consists_of", (_DIGITS,)),
    (str.isnumeric, bool, "text_consists_of", (_DIGITS,)),
    (str.isalpha, bool, "text_consists_of", (_LETTERS,)),
    (str.isalnum, bool, "text_consists_of", (_DIGITS | _LETTERS,)),
    (int, int, "text_to_int", ()),
    (float, float, "text_to_float", ()),
]
for _row in _FAST_PATHS:
    native(_row[0], str)(partial(_or_python, *_row))


@inline(str.isspace, str)
def _is_space(text: Any) -> Any:
    return bool(text) and not text.strip()
