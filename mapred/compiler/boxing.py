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
    """One object is tried before a tuple of one length, that before a tuple of any, and any object comes last."""
    if isinstance(held_as, Static):
        return 0
    if isinstance(held_as, RecordType):
        return 1
    return 3 if held_as is BOXED else 2


def _custom(held_as: Type) -> boxing.Boxing:
    def has_class(value: object) -> bool:
        return type(value) is held_as.python

    custom = partial(boxing.CustomBoxing, held_as.width)
    match held_as:
        case Static(target=target):
            return custom(partial(operator.is_, target), lambda _: (), lambda: target)
        case MemberType(members=members):
            return custom(has_class, lambda member: [members.index(member)], members.__getitem__)
        case NumpyScalar():
            plain = boxing_of(held_as.plain)
            return custom(has_class, lambda number: plain.words(number.item(), boxing.Heap()), _numpy_scalar(held_as))
        case ArrayType():
            return custom(partial(_is_array_of, held_as), _words_of_array, None)
        case PatternType():
            matchers = {pattern: matcher_of(pattern) for pattern in held_as.patterns}
            return custom(lambda value: has_class(value) and value in matchers, lambda each: [id(matchers[each])], None)
    raise Unsupported(f"a {held_as} cannot be passed to Python")


def _numpy_scalar(held_as: NumpyScalar) -> Callable[..., Any]:
    def from_words(*words: int) -> Any:
        is_float = held_as.layout == "f"
        number = np.array(words[-1:], np.int64).view(np.float64 if is_float else np.int64)
        return number.astype(held_as.python)[0]

    return from_words


def _is_array_of(held_as: ArrayType, value: Any) -> bool:
    return type(value) is np.ndarray and (value.dtype.type, value.ndim) == (held_as.item.python, held_as.axes)


def _words_of_array(array: Any) -> list[int]:
    axes = zip(array.shape, array.strides, strict=True)
    return [address_of(array), *(number for axis in axes for number in axis)]
