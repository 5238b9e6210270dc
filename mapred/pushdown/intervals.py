"""Python's operators on values of which only an interval or a type is known.

Each function gives all possible results, or raises NotUnderstood where Python might raise or run the user's code.
"""

import ast
import operator
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from enum import Enum
from types import FunctionType, NoneType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mapred.io.pushdown import Interval
from mapred.pushdown.scopes import Known, NotUnderstood


class AnyLike(NamedTuple):
    """Any value of the same type as this one, but NaN."""

    example: Any


Scalar: TypeAlias = Known | Interval | AnyLike
"""What is known of a value: the value itself, its range, or only its type."""
Outcomes: TypeAlias = list[bool]
"""The results that a test may have."""

EITHER = [True, False]
_PLAIN = frozenset([NoneType, bool, int, float, str, bytes, Decimal, date, datetime, time, timedelta])
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}


def is_plain(value: Any) -> bool:
    """Tell whether comparing a value runs none of the user's code."""
    kind = type(value)
    if kind in (datetime, time):
        return is_plain(value.tzinfo)
    if issubclass(kind, tzinfo):
        return kind is timezone or kind.__module__ == "zoneinfo"
    if issubclass(kind, Enum):
        methods = (getattr(kind, f"__{comparison.__name__}__") for comparison in _COMPARISONS.values())
        return not any(type(method) is FunctionType for method in methods)
    return kind in _PLAIN or (issubclass(kind, np.integer | np.floating) and kind.__module__ == "numpy")


def ends_of(value: object) -> tuple[Any, Any]:
    """Give the two ends of an Interval. A Known gives its value twice, and an AnyLike its example twice."""
    if not isinstance(value, Known | Interval | AnyLike) or not is_plain(value[0]):
        raise NotUnderstood
    return value[0], value[-1]


def _possible(*, true: object, false: object) -> Outcomes:
    """List the outcomes of a test, given whether it may be true and whether it may be false."""
    outcomes = []
    if true:
        outcomes.append(True)
    if false:
        outcomes.append(False)
    return outcomes


def compared(kind: type[ast.cmpop], left: object, right: object) -> Outcomes:
    """Give the outcomes of a comparison such as `left < right`.

    They follow from the same comparison at the ends, so they hold however Python converts the two values.
    """
    compare = _COMPARISONS[kind]
    left_least, left_greatest = ends_of(left)
    right_least, right_greatest = ends_of(right)
    at_ends = [bool(compare(left_least, right_greatest)), bool(compare(left_greatest, right_least))]

    is_unordered = any(each is None or each != each for each in (left_least, right_least))  # None or NaN
    if is_unordered or (isinstance(left, Known) and isinstance(right, Known)):
        return at_ends[:1]
    if isinstance(left, AnyLike) or isinstance(right, AnyLike):
        return EITHER
    if kind not in (ast.Eq, ast.NotEq):
        return _possible(true=any(at_ends), false=not all(at_ends))

    may_be_equal = left_least <= right_greatest and right_least <= left_greatest
    may_differ = not (left_least == right_greatest and left_greatest == right_least)
    if kind is ast.Eq:
        return _possible(true=may_be_equal, false=may_differ)
    return _possible(true=may_differ, false=may_be_equal)


def contained(value: object, container: object) -> Outcomes:
    """Give the outcomes of `value in container`."""
    least, greatest = ends_of(value)
    if not isinstance(container, Known | Interval | AnyLike):
        raise NotUnderstood
    items: Any = container[0]

    if type(items) is str and type(least) is str:
        if isinstance(value, Known) and isinstance(container, Known):
            return [least in items]
        return EITHER
    if type(items) is range and type(least) is int:
        if isinstance(value, Known) or not items:
            return [least in items]
        hull = Interval(*sorted([items[0], items[-1]]))
        return EITHER if True in compared(ast.Eq, value, hull) else [False]

    if type(items) not in (set, frozenset, list, tuple, dict):
        raise NotUnderstood
    are_plain = set(map(type, items)) <= {int, str, date} or all(map(is_plain, items))
    if not are_plain:
        raise NotUnderstood

    if least != least:  # A container finds a NaN that is the very same object.
        holds_nan = any(item != item for item in items)
        return EITHER if holds_nan else [False]
    if isinstance(value, Known):
        return [least in items]
    if isinstance(value, AnyLike):
        return EITHER
    if not any(item is not None and least <= item <= greatest for item in items):
        return [False]
    is_one_value = type(least) in (int, str, date) and least == greatest
    return [True] if is_one_value else EITHER


def truth_of(value: object) -> Outcomes:
    """Give the outcomes of `bool(value)`."""
    least, greatest = ends_of(value)
    if isinstance(least, Enum):
        raise NotUnderstood
    if isinstance(value, Known):
        return [bool(least)]
    if isinstance(value, Interval) and type(least) in (bool, int):
        return compared(ast.NotEq, Interval(least, greatest), Known(0))
    return EITHER


def started_with(text: object, prefix: object) -> Outcomes:
    """Give the outcomes of `text.startswith(prefix)`."""
    least, greatest = ends_of(text)
    if not (type(least) is str and isinstance(prefix, Known) and type(prefix.value) is str):
        raise NotUnderstood
    if isinstance(text, AnyLike):
        return EITHER
    size = len(prefix.value)
    return compared(ast.Eq, Interval(least[:size], greatest[:size]), prefix)


def calculated(kind: type[ast.operator], left: object, right: object) -> list[Scalar]:
    """Give the result of arithmetic, which for floats may also be NaN."""
    left_ends = ends_of(left)
    right_ends = ends_of(right)
    kinds = {type(left_ends[0]), type(right_ends[0])}
    if kind not in _ARITHMETIC or not kinds <= _PLAIN - {str, bytes}:
        raise NotUnderstood
    calculate = _ARITHMETIC[kind]
    corners = [calculate(one, other) for one in left_ends for other in right_ends]
    if isinstance(left, Known) and isinstance(right, Known):
        return [Known(corners[0])]

    is_division = kind in (ast.Div, ast.FloorDiv, ast.Mod)
    if not kinds <= {int, float} or (is_division and not isinstance(right, Known)):
        raise NotUnderstood
    if type(corners[0]) is float:
        return [AnyLike(0.0), Known(float("nan"))]
    if kind is ast.Mod:
        return [Interval(*sorted([0, right_ends[0]]))]
    return [Interval(min(corners), max(corners))]
