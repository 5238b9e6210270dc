"""Which Python objects the values of each type stand for. kernels/boxing.pyx converts between the two."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mapred.compiler.interface import Unsupported
from mapred.compiler.patterns.matchers import matcher_of
from mapred.compiler.types import (
    BOXED,
    ArrayType,
    ListPointer,
    MemberType,
    NumpyScalar,
    PatternType,
    RecordType,
    Scalar,
    Static,
    TableType,
    Type,
    Union,
    WideInt,
)
from mapred.kernels import boxing
from mapred.kernels.runtime import address_of

_DEEPEST = 32


def boxing_of(held_as: Type, depth: int = 0) -> boxing.Boxing:
    """Give the converter between Python objects and the words of a type."""
    if depth > _DEEPEST:
        raise Unsupported(f"a container nests more than {_DEEPEST} deep", "flatten it")
    inner = partial(boxing_of, depth=depth + 1)
    match held_as:
        case Scalar():
            return boxing.ScalarBoxing(held_as.python, held_as.letter, held_as.width)
        case WideInt():
            return boxing.ScalarBoxing(int, "i", held_as.width)
        case RecordType():
            return boxing.RecordBoxing(held_as.python, map(inner, held_as.fields), held_as.names)
        case ListPointer():
            return boxing.ListBoxing(held_as.python, inner(held_as.item.type))
        case TableType():
            key = held_as.key.type
            values = inner(held_as.value.type)
            return boxing.TableBoxing(held_as.python, inner(key), values, key.layout.encode(), held_as.factory)
        case Union(alternatives=alternatives):
            order = sorted(range(len(alternatives)), key=lambda position: _breadth(alternatives[position]))
            return boxing.UnionBoxing(map(inner, alternatives), order)
    return boxing.ObjectBoxing() if held_as is BOXED else _custom(held_as)


def _breadth(held_as: Type) -> int:
    """Rank the alternatives of a union by how many objects they take, so that the narrowest is tried first.

    One object comes before a tuple of one length, that before a tuple of any length, and any object comes last.
    """
    if isinstance(held_as, Static):
        return 0
    if isinstance(held_as, RecordType):
        return 1
    return 3 if held_as is BOXED else 2


def _custom(held_as: Type) -> boxing.Boxing:
    """Give the converter for a type that the kernel does not know, which calls Python functions."""

    def has_class(value: object) -> bool:
        return type(value) is held_as.python

    custom = partial(boxing.CustomBoxing, held_as.width)
    match held_as:
        case Static(target=target):
            return custom(accepts=partial(operator.is_, target), to_words=lambda _: (), from_words=lambda: target)
        case MemberType(members=members):
            return custom(
                accepts=has_class, to_words=lambda member: [members.index(member)], from_words=members.__getitem__
            )
        case NumpyScalar():
            plain = boxing_of(held_as.plain)
            return custom(
                accepts=has_class,
                to_words=lambda number: plain.words(number.item(), boxing.Heap()),
                from_words=_numpy_scalar(held_as),
            )
        case ArrayType():
            return custom(accepts=partial(_is_array_of, held_as), to_words=_words_of_array, from_words=None)
        case PatternType():
            matchers = {pattern: matcher_of(pattern) for pattern in held_as.patterns}
            return custom(
                accepts=lambda value: has_class(value) and value in matchers,
                to_words=lambda pattern: [id(matchers[pattern])],
                from_words=None,
            )
    raise Unsupported(f"a {held_as} cannot be passed to Python")


def _numpy_scalar(held_as: NumpyScalar) -> Callable[..., Any]:
    """Give a function that makes a numpy scalar of this type from its words."""

    def from_words(*words: int) -> Any:
        word_dtype = np.float64 if held_as.layout == "f" else np.int64
        number = np.array(words[-1:], np.int64).view(word_dtype)
        return number.astype(held_as.python)[0]

    return from_words


def _is_array_of(held_as: ArrayType, value: Any) -> bool:
    return type(value) is np.ndarray and (value.dtype.type, value.ndim) == (held_as.item.python, held_as.axes)


def _words_of_array(array: Any) -> list[int]:
    """List an array's address, and then the size and the stride of each axis."""
    axes = zip(array.shape, array.strides, strict=True)
    return [address_of(array), *(number for axis in axes for number in axis)]
