"""The values of compiled code: a type and some words."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from mapred.compiler.ir import Code, Word
from mapred.compiler.types import NONE, REFUSED, RecordType, Static, Transient, Type, Union, WideInt, Wrapper
from mapred.compiler.wide import extended

UNKNOWN: Any = object()


@dataclass(frozen=True, eq=False)
class Value:
    type: Any
    words: tuple[Word, ...] = ()
    known: Any = UNKNOWN
    """The Python object, if it is a constant."""

    @property
    def word(self) -> Word:
        return self.words[0]

    @property
    def fields(self) -> list[Value]:
        """Of a record."""
        return _cut(self.words, self.type.fields)

    @property
    def inner(self) -> Value:
        """Of a wrapper."""
        return Value(self.type.inner, self.words)

    @property
    def alternatives(self) -> list[Value]:
        """Of a union. Only the one that `word` names means anything."""
        return _cut(self.words[1:], self.type.alternatives)


NO_VALUE = Value(NONE, known=None)
REFUSED_VALUE = Value(REFUSED)


def _cut(words: tuple[Word, ...], types: Sequence[Type]) -> list[Value]:
    values, start = [], 0
    for each in types:
        values.append(Value(each, words[start : start + each.width]))
        start += each.width
    return values


def record(fields: Sequence[Value], cls: type = tuple) -> Value:
    words = tuple(word for each in fields for word in each.words)
    return Value(RecordType.of(cls, (each.type for each in fields)), words)


def static(target: object) -> Value:
    """Give one of the compiler's own objects as a value."""
    return Value(Static(object, target), known=target)


def transient(target: object) -> Value:
    return Value(Transient(object, target))


def widened(code: Code, value: Value, wider: Type) -> Value:
    """A value as one of a type that its own was unified into. This takes no branch."""
    if value.type == wider:
        return value
    if isinstance(wider, Transient) or wider is REFUSED:
        return Value(wider)
    if isinstance(wider, WideInt):
        return Value(wider, extended(value.words, wider.width))
    if isinstance(wider, RecordType):
        fields = (widened(code, *pair) for pair in zip(value.fields, wider.fields, strict=True))
        return Value(wider, tuple(word for each in fields for word in each.words))
    if isinstance(wider, Wrapper):
        return Value(wider, widened(code, value.inner, wider.inner).words)
    if not isinstance(wider, Union):
        return Value(wider, value.words)
    mixed = isinstance(value.type, Union)
    given = {each.type.shape: (i, each) for i, each in enumerate(value.alternatives if mixed else [value])}
    tag, words = code.word(0), list[Word]()
    for position, alternative in enumerate(wider.alternatives):
        if alternative.shape not in given:
            words += [code.word(0)] * alternative.width
            continue
        old_position, part = given[alternative.shape]
        active = value.word.eq(old_position) if mixed else code.word(1)
        tag = active.select(position, tag)
        converted = widened(code, part, alternative)
        words += part.words if converted is part else [active.select(word, 0) for word in converted.words]
    return Value(wider, (tag, *words))


@dataclass(frozen=True, eq=False)
class InlinedGenerator:
    """A generator. It is compiled into the loop that consumes it, whose body `run` writes at each `yield`."""

    run: Callable[[Callable[[Value], object]], object]
    take_all: Callable[[], Value] | None = None
    """If it has a fixed number of items, this gives them as a tuple, in which each keeps its own type."""
