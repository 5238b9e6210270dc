"""The values of compiled code: a type and some words."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from mapred.compiler.ir import Code, Word
from mapred.compiler.types import NONE, REFUSED, RecordType, Static, Transient, Type, Union, WideInt, Wrapper
from mapred.compiler.wide import extended

UNKNOWN: Any = object()
"""What `Value.known` holds for a value that is not a constant."""


@dataclass(frozen=True, eq=False)
class Value:
    """A Python value in compiled code: its type, and the words that hold it at run time."""

    type: Any
    words: tuple[Word, ...] = ()
    known: Any = UNKNOWN
    """The Python object, if the value is a constant."""

    @property
    def word(self) -> Word:
        """The first word, which for a number is the number and for a union is its tag."""
        return self.words[0]

    @property
    def fields(self) -> list[Value]:
        """The fields of a value whose type is a RecordType."""
        return _cut(self.words, self.type.fields)

    @property
    def inner(self) -> Value:
        """The value inside one whose type is a Wrapper."""
        return Value(self.type.inner, self.words)

    @property
    def alternatives(self) -> list[Value]:
        """A value for each alternative of a Union. Only the one at the position in `word` means anything."""
        return _cut(self.words[1:], self.type.alternatives)


NO_VALUE = Value(NONE, known=None)
REFUSED_VALUE = Value(REFUSED)


def _cut(words: tuple[Word, ...], types: Sequence[Type]) -> list[Value]:
    """Cut consecutive words into a value for each type."""
    values = []
    start = 0
    for each in types:
        values.append(Value(each, words[start : start + each.width]))
        start += each.width
    return values


def record(fields: Sequence[Value], cls: type = tuple) -> Value:
    """Make a tuple, or a record of the class `cls`, of these fields."""
    words = tuple(word for each in fields for word in each.words)
    return Value(RecordType.of(cls, (each.type for each in fields)), words)


def static(target: object) -> Value:
    """Give one of the compiler's own objects as a value."""
    return Value(Static(object, target), known=target)


def transient(target: object) -> Value:
    """Give a generator or an inner function as a value."""
    return Value(Transient(object, target))


def widened(code: Code, value: Value, wider: Type) -> Value:
    """Convert a value to a type that its own type was unified into. This writes no branch."""
    if value.type == wider:
        return value
    if isinstance(wider, Transient) or wider is REFUSED:
        return Value(wider)
    if isinstance(wider, WideInt):
        return Value(wider, extended(value.words, wider.width))
    if isinstance(wider, RecordType):
        words: list[Word] = []
        for field, field_type in zip(value.fields, wider.fields, strict=True):
            words += widened(code, field, field_type).words
        return Value(wider, tuple(words))
    if isinstance(wider, Wrapper):
        return Value(wider, widened(code, value.inner, wider.inner).words)
    if isinstance(wider, Union):
        return _as_union(code, value, wider)
    return Value(wider, value.words)


def _as_union(code: Code, value: Value, union: Union) -> Value:
    """Convert a value to a union that has an alternative for each type that the value may have."""
    was_union = isinstance(value.type, Union)
    parts = value.alternatives if was_union else [value]
    old_positions = {part.type.shape: position for position, part in enumerate(parts)}

    tag = code.word(0)
    words: list[Word] = []
    for position, alternative in enumerate(union.alternatives):
        if alternative.shape not in old_positions:
            words += [code.word(0)] * alternative.width
            continue
        old_position = old_positions[alternative.shape]
        part = parts[old_position]
        is_active = value.word.eq(old_position) if was_union else code.word(1)
        tag = is_active.select(position, tag)
        converted = widened(code, part, alternative)
        if converted is part:
            words += part.words
        else:  # The words of an alternative that is not active must stay zero.
            words += [is_active.select(word, 0) for word in converted.words]
    return Value(union, (tag, *words))


@dataclass(frozen=True, eq=False)
class InlinedGenerator:
    """A generator. It is compiled into the loop that consumes it, whose body `run` writes at each `yield`."""

    run: Callable[[Callable[[Value], object]], object]
    take_all: Callable[[], Value] | None = None
    """If the generator has a fixed number of items, this gives them as a tuple, in which each keeps its own type."""
