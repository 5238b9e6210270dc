"""Calls from compiled code back into Python. One is exact, but costs about as much as it does in the interpreter."""

import typing
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from types import UnionType
from typing import Any

from mapred.compiler.boxing import boxing_of
from mapred.compiler.emitter import Emitter
from mapred.compiler.interface import Unsupported
from mapred.compiler.library.overloads import ANY, exact_errors, intrinsic
from mapred.compiler.snapshot import is_scalar
from mapred.compiler.types import (
    BOXED,
    NOTHING,
    SCALARS,
    ListPointer,
    NumpyScalar,
    RecordType,
    Scalar,
    Static,
    TableType,
    Type,
    Union,
    WideInt,
    unify,
)
from mapred.compiler.values import UNKNOWN, Value
from mapred.kernels.boxing import PythonCall, RecordBoxing

_FOLDED = (date, datetime, timedelta, Decimal)
"""A call that makes one of these from constants is made while compiling."""


def python_call(e: Emitter, result: Any, function: Callable[..., Any], /, *given: Value, **named: Value) -> Value:
    """Call a pure function on copies of the arguments. `result` is a Type or an annotation.

    The record is given up if it returns anything else, or raises an exception that no `except` here is sure to catch.
    """
    arguments = [*given, *named.values()]
    if result in _FOLDED and all(each.known is not UNKNOWN for each in arguments):
        with suppress(ValueError, TypeError, ArithmeticError):
            known = [each.known for each in given]
            known_by_name = {name: each.known for name, each in named.items()}
            made = function(*known, **known_by_name)
            if type(made) is result and is_scalar(made):
                return e.constant(made, literal=False)

    held_as = type_for(e, result)
    boxings = RecordBoxing(tuple, [boxing_of(each.type) for each in arguments])
    caught = [clause.classes for clause in e.clauses]
    call = PythonCall(function, boxings, named, boxing_of(held_as), caught)
    words = e.code.on_stack([word for each in arguments for word in each.words])
    results = e.code.room_on_stack(held_as.width)
    outcome = e.routine("call_python", e.address(call), words, results, guarded=False)

    # The outcome is 0 for a result, and the number of a clause for an exception that the clause catches.
    for number, clause in enumerate(e.clauses, 1):
        if clause.start:
            e.choose(outcome.eq(number), clause.start.leave)
    e.guard(outcome.eq(0))
    return Value(held_as, results.load(held_as.width))


@exact_errors
@intrinsic(Static, Static, ANY)
def ask_python(e: Emitter, result: Value, function: Value, *arguments: Value) -> Value:
    """Make a `python_call` from an inline definition."""
    return python_call(e, result.type.target, function.type.target, *arguments)


def unboxed(e: Emitter, value: Value, held_as: Type) -> Value:
    """Give an object as a value of a type. The interpreter has the record if it is of another, and may well go on."""
    e.has_unchecked_code = True
    return python_call(e, held_as, _itself, value)


def _itself(value: object) -> object:
    return value


def type_for(e: Emitter, annotation: Any) -> Type:
    """Give the type for a Scalar's class, or for lists, dicts, tuples and unions of those. `object` is BOXED."""
    if isinstance(annotation, Type):
        return annotation
    if annotation in SCALARS or annotation is object:
        return SCALARS.get(annotation, BOXED)
    origin = typing.get_origin(annotation)
    parts = [type_for(e, each) for each in typing.get_args(annotation)]
    if origin in (UnionType, typing.Union):
        return unify(*parts)
    if origin is tuple:
        return RecordType(tuple, tuple(parts))
    return container_type(e, origin, *parts)


def container_type(e: Emitter, cls: Any, *parts: Type) -> Type:
    """Give the type of a new list of items, set of keys, or dict of keys and values."""
    cells = [e.cell(), e.cell()]
    for cell, part in zip(cells, parts, strict=False):
        cell.widen(part)
    return ListPointer(cls, cells[0]) if cls in (list, tuple) else TableType(cls, *cells)


def is_immutable(held_as: Type) -> bool:
    """Tell whether Python may keep a copy of such a value, or the very object, and nobody could tell."""
    return all(_is_plain(each) and not isinstance(each, ListPointer | TableType) for each in held_as.walk())


def require_plain_data(e: Emitter, function: Any, *arguments: Value) -> None:
    """Refuse to pass Python what has code of its own, or an order that a copy may not have."""
    for argument in arguments:
        for each in argument.type.walk():
            if not _is_plain(each):
                e.unpack_next_time(Value(each))
                name = getattr(function, "__qualname__", function)
                raise Unsupported(f"passing a {each} to {name} is not compiled", "pass numbers, text, lists or dicts")


def _is_plain(held_as: Type) -> bool:
    """Whether this type, apart from those inside it, is plain data. Sets and dataclasses are not."""
    if isinstance(held_as, RecordType | ListPointer | TableType):
        return issubclass(held_as.python, tuple | list | dict)
    return isinstance(held_as, Scalar | WideInt | NumpyScalar | Union) or held_as in (BOXED, NOTHING)
