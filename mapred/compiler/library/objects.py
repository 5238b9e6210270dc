"""What all values have: identity, a class, and the operators that follow from others."""

import operator
import re
from collections import deque
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
from types import NoneType, UnionType
from typing import Any

import numpy as np

from mapred.compiler.emitter import Emitter
from mapred.compiler.interface import Unsupported
from mapred.compiler.library.overloads import WHOLE, exact_errors, inline, native, require
from mapred.compiler.library.python_calls import python_call
from mapred.compiler.types import (
    BOOL,
    BOXED,
    NONE,
    Boxed,
    ListPointer,
    MemberType,
    Method,
    NumpyScalar,
    Opaque,
    Packed,
    RecordType,
    Scalar,
    Static,
    TableType,
    Transient,
    Type,
    WideInt,
)
from mapred.compiler.values import Value
from mapred.metrics.counters import Counter

DATA = (Scalar, WideInt, MemberType, RecordType, ListPointer, TableType)
_FAMILIES = (int, float, Decimal, str, bytes, datetime, date, timedelta, tuple, list, dict, set, frozenset)
_SAME_FAMILY = {float: int, Decimal: int, frozenset: set}
_FLOATS = (float, np.float32)


def family(held_as: Type) -> type:
    """Give the class that stands for a type's family, as `int` does for numbers. Different families are never equal."""
    cls = held_as.plain.python if isinstance(held_as, NumpyScalar) else held_as.python
    base: type = next((base for base in _FAMILIES if issubclass(cls, base)), cls)
    return _SAME_FAMILY.get(base, base)


@native(operator.eq, DATA, DATA)
def _of_different_families(e: Emitter, a: Value, b: Value) -> Value:
    """Define `==` for the types that have no definition of their own. Only None equals None."""
    if family(a.type) is family(b.type) and a.type is not NONE:
        raise Unsupported(f"comparing a {a.type} with a {b.type} is not compiled", "convert them to one type")
    return e.value(BOOL, a.type is b.type)


@native(operator.eq, re.Match, NoneType)
def _is_no_match(e: Emitter, match: Value, nothing: Value) -> Value:
    return e.constant(False)


@inline(operator.ne, (*DATA, re.Match, deque), (*DATA, deque))
def _unequal(a: Any, b: Any) -> Any:
    return not a == b  # noqa: SIM201


@native(operator.is_, Type)
def _identical(e: Emitter, a: Value, b: Value) -> Value:
    def is_unique(held_as: Type) -> bool:
        return held_as in (NONE, BOOL) or isinstance(held_as, MemberType) or type(held_as) is Static

    one_is_unique = is_unique(a.type) or is_unique(b.type)
    one_is_opaque = isinstance(a.type, Opaque) or isinstance(b.type, Opaque)
    if not one_is_unique or (one_is_opaque and NONE not in (a.type, b.type)):
        raise Unsupported("`is` is compiled only for None, True, False and the members of an Enum", "use ==")

    if a.type == b.type and a.words:
        return e.value(BOOL, a.word.eq(b.word))
    return e.value(BOOL, a.type == b.type)  # A type without words has only one value.


@native(bool, NoneType)
def _false(e: Emitter, nothing: Value) -> Value:
    return e.value(BOOL, False)


def _zero(cls: type, e: Emitter) -> Value:
    """Define the call of a class with no arguments, such as `int()`."""
    return e.constant(cls())


for _cls in bool, int, float, str, bytes, tuple, Decimal:
    native(_cls)(partial(_zero, _cls))


@exact_errors
def _not_in_place(function: Any, e: Emitter, a: Value, b: Value) -> Value:
    """Define an operator such as `+=` by the plain one, for a value that cannot be changed in place."""
    is_mutable_container = isinstance(a.type, ListPointer | TableType) and a.type.python not in (tuple, frozenset)
    if is_mutable_container or a.type.python is deque:
        raise Unsupported(f"changing a {a.type} with this operator is not compiled", "call a method of it")
    return e.call(function, a, b)


for _name in "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and", "or", "xor":
    _in_place = getattr(operator, f"i{_name}")
    _plain = getattr(operator, f"__{_name}__")
    native(_in_place, Type)(partial(_not_in_place, _plain))


# Classes


def class_of(value: Value) -> type:
    """Give the class that a value has in Python, or refuse the function if that is not known while compiling."""
    if isinstance(value.type, Opaque | Transient | Method | Boxed):
        raise Unsupported(f"the class of a {value.type} is not compiled", "use isinstance")
    cls: type = type(value.type.target) if isinstance(value.type, Static) else value.type.python
    return cls


@native(type, Type)
def _type(e: Emitter, value: Value) -> Value:
    e.unpack_next_time(value)
    return e.constant(class_of(value))


@native(isinstance, Type, (Static, tuple))
def _is_instance(e: Emitter, value: Value, classes: Value) -> Value:
    candidates = classes.fields if isinstance(classes.type, RecordType) else [classes]
    targets: Any = tuple(getattr(each.type, "target", None) for each in candidates)
    if not all(type(target) in (type, UnionType, type(Enum)) for target in targets):
        raise Unsupported("isinstance is compiled only for plain classes", "name the builtin classes")

    if value.type is BOXED:
        return python_call(e, bool, lambda each: isinstance(each, targets), value)
    if isinstance(value.type, Packed):
        return e.value(BOOL, issubclass(value.type.datatype.cls, targets))
    if isinstance(value.type, Transient) and all(target in _FAMILIES for target in targets):
        return e.constant(False)
    return e.value(BOOL, issubclass(class_of(value), targets))


@native(operator.or_, Static, (Static, NoneType))
def _either_class(e: Emitter, a: Value, b: Value) -> Value:
    """Define `|` of classes, as in `isinstance(x, int | None)`."""
    classes = [getattr(each.type, "target", None) for each in (a, b)]
    if not all(type(each) in (type, UnionType, NoneType) for each in classes):
        raise Unsupported("| is not compiled for these objects", "use a tuple of classes")
    return e.constant(operator.or_(*classes))


# Counters


@native(Counter.add, Static, (*WHOLE, WideInt, NumpyScalar), keywords=["n"])
def _count(e: Emitter, counter: Value, n: Value | None = None) -> None:
    if counter.type.target not in e.counters:
        e.counters[counter.type.target] = e.tally()
    tally = e.counters[counter.type.target]
    before = tally.get()
    amount = e.call(operator.index, n or 1)
    total, fits = e.code.checked("add", before, amount.word)
    e.guard(fits)
    tally.set(total)


# Equality in containers


def same_item(a: Any, b: Any) -> Any:
    """Whether a container would take two items for equal.

    Containers take an object to equal itself, even if it is NaN. Compiled code has no such identity, so a NaN gives
    the record up.
    """
    if a == b:
        return True
    if isinstance(a, _FLOATS):
        require(a == a)
    return False
