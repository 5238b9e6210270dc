"""Recognising the reducers that are a plain sum, minimum or maximum, of their values or of each field."""

import ast
from types import FunctionType
from typing import Any, cast

import numpy as np

from mapred.batch import sums
from mapred.batch.fold_table import Fold, Operation
from mapred.columns.group_ids import TaggedValues
from mapred.compiler.interface import Unsupported
from mapred.compiler.source import definition_of
from mapred.types.datatype import DataType
from mapred.types.fields import flatten
from mapred.types.nested import OptionalType
from mapred.types.records import StructType
from mapred.types.scalars import FLOAT, INT
from mapred.udf.fold_patterns import FoldPatterns
from mapred.udf.functions import BoundReducer


def fold_of(reducer: BoundReducer) -> Fold | None:
    """Find what a reducer does to each field, if that is all it does and a kernel can do it."""
    types = reducer.types
    if reducer.options.fold:
        fold = _named(reducer.options.fold, types.value)
    elif reducer.options.members:
        takes_values = reducer.has_state and reducer.function is not reducer.options.merge
        fold = _of_members(reducer) if takes_values else None
    elif types.gives.many or types.gives.datatype != types.value or reducer.options.ordered:
        return None
    elif types.form == "groups":
        fold = _of_groups(reducer.function, types.value)
    elif types.form in ("list", "iterator"):
        fold = _of_plain(reducer.function, types.value, is_streamed=types.form == "iterator")
    else:
        return None
    return fold if fold and fold.is_native else None


def _named(name: str, value: DataType) -> Fold | None:
    """Give the fold of one of the ready-made reducers."""
    if name == "count":
        return Fold(value, operations=(), gives="count")
    if name == "sum":
        return Fold(value, _sum_of_each_field(value), gives="partial sums")
    if isinstance(value, StructType):  # Records are compared whole.
        return None
    if name == "mean":
        return Fold(value, ["sum"], gives="sums for a mean")
    return Fold(value, [cast("Operation", name)])


def _sum_of_each_field(value: DataType) -> list[Operation]:
    return ["sum"] * len(flatten(value))


def _of_members(reducer: BoundReducer) -> Fold | None:
    """Give the fold of `each`, if all its members have one."""
    value = reducer.types.value
    folds = []
    for member, field in zip(reducer.options.members, value.children, strict=True):
        fold = _named(member.options.fold, field)
        if fold is None:
            return None
        folds.append(fold)
    return Fold(value, operations=(), gives="fields", members=folds)


def _of_groups(function: Any, value: DataType) -> Fold | None:
    """Give the fold of a reducer that only returns `groups.sum()`, `groups.min()` or `groups.max()`."""
    match _body_of(function, parameters=1):
        case [ast.Return(ast.Call(ast.Attribute(ast.Name(groups), name), [], []))]:
            if groups != function.__code__.co_varnames[0]:
                return None
            if name == "sum":
                return Fold(value, _sum_of_each_field(value)) if _can_be_added(value) else None
            if name == "max" or (name == "min" and not isinstance(value, OptionalType)):
                return _named(name, value)
    return None


def _can_be_added(value: DataType) -> bool:
    """Tell whether `Groups.sum` takes values of this type, by trying it on none."""
    try:
        no_values = TaggedValues(np.zeros(0, np.int32), value.empty())
        sums.partials(value, [no_values], 0)
    except TypeError:
        return False
    return True


def _of_plain(function: Any, value: DataType, *, is_streamed: bool) -> Fold | None:
    """Give the fold of a reducer that takes a key and its values: in a list or, if it `is_streamed`, an iterator."""
    fields = value.children if isinstance(value, StructType) else [value]
    if not all(field in (INT, FLOAT) for field in fields):
        return None

    statements = _body_of(function, parameters=2)
    match statements:
        case []:
            return None
        case [ast.Return(ast.expr() as result)]:
            if is_streamed and len(fields) > 1:  # The first builtin would leave nothing for the others.
                return None
            operations = FoldPatterns(function, value).of_builtins(result)
            return Fold(value, operations, spelling="builtins") if operations else None
        case _:
            operations = FoldPatterns(function, value).of_loop(statements, is_streamed=is_streamed)
            return Fold(value, operations, spelling="loop") if operations else None


def _body_of(function: object, parameters: int) -> list[ast.stmt]:
    """Give a function's statements without its docstring, or none if it lacks source or so many parameters."""
    if not isinstance(function, FunctionType):
        return []
    if function.__code__.co_argcount != parameters or function.__code__.co_kwonlyargcount:
        return []
    try:
        body = definition_of(function).body
    except Unsupported:
        return []
    match body:
        case ast.expr():  # It is a lambda.
            return [ast.Return(body)]
        case [ast.Expr(ast.Constant()), *rest]:
            return rest
    return body
