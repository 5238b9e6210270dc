"""`*items` in a call or a tuple, where only the record says how many there are."""

import inspect
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from mapred.compiler.closures import InnerFunction
from mapred.compiler.emitter import UNCAUGHT, Emitter
from mapred.compiler.interface import Unsupported, stood_for
from mapred.compiler.library import lists
from mapred.compiler.library.iteration import stream_of
from mapred.compiler.library.list_memory import SIZE
from mapred.compiler.library.overloads import intrinsic, overloads_of, require
from mapred.compiler.library.python_calls import python_call
from mapred.compiler.source import signature_of
from mapred.compiler.types import (
    NOTHING,
    REFUSED,
    ListPointer,
    Method,
    Scalar,
    Static,
    Union,
    WideInt,
    Wrapper,
)
from mapred.compiler.values import REFUSED_VALUE, Value, record

_COUNTS = {date: range(3, 4), datetime: range(3, 8), timedelta: range(8), range: range(1, 4), pow: range(2, 4)}
"""How many arguments the builtins take that have no signature."""
_IN_PYTHON: dict[Any, type] = {str.format: str, math.hypot: float, math.gcd: int, math.lcm: int}
"""The builtins that take any number of scalars, with their results."""


class StarArguments(NamedTuple):
    """The arguments that a `*` stands for, in a list of their own."""

    items: Value


def spread(e: Emitter, iterable: Value) -> Sequence[Value | StarArguments]:
    """Give the arguments that `*iterable` stands for: the fields of a fixed tuple, or else one StarArguments."""
    if iterable.type.is_fixed_tuple:
        return iterable.fields
    return [StarArguments(e.call(list, iterable))]


def as_tuple(e: Emitter, items: Sequence[Value | StarArguments]) -> Value:
    """Make a tuple of single and starred items. Its length is fixed unless some are starred."""
    single = [each for each in items if isinstance(each, Value)]
    if len(single) == len(items):
        return record(single)
    joined = e.call(list)
    for item in items:
        if isinstance(item, StarArguments):
            e.call(list.extend, joined, item.items)
        else:
            e.call(list.append, joined, item)
    return lists.as_sequence(e, joined)


def call(e: Emitter, callee: Value, arguments: Sequence[Value | StarArguments], named: dict[str, Value]) -> Value:
    """Write a call whose arguments may be starred."""
    spreads = [position for position, each in enumerate(arguments) if isinstance(each, StarArguments)]
    if not spreads:
        return e.call(callee, *arguments, **named)
    values = [each.items if isinstance(each, StarArguments) else each for each in arguments]
    if any(each.type is REFUSED for each in [callee, *values]):
        return REFUSED_VALUE
    if isinstance(callee.type, Method):
        return call(e, e.constant(callee.type.python), [callee.inner, *arguments], named)
    if not isinstance(callee.type, Static):
        raise Unsupported(f"calling a {callee.type} with * is not compiled", "pass the arguments one by one")

    target = stood_for(callee.type.target)
    if overloads_of(target) and target in _OF_A_SEQUENCE:
        with e.catching((UNCAUGHT,)):
            return e.call(_OF_A_SEQUENCE[target], target, as_tuple(e, arguments), **named)
    if overloads_of(target) and target in _IN_PYTHON:
        return _in_python(e, target, arguments, named)

    counts, takes_more = _arity(target)
    if takes_more and not overloads_of(target):
        return _with_the_rest(e, callee, arguments, named, count=counts.stop - 1)
    if takes_more or len(spreads) > 1:
        raise Unsupported("this call with * is not compiled", "pass the arguments one by one")
    call_with = partial(e.call, callee, **named)
    return _by_length(e, call_with, arguments, position=spreads[0], counts=_arity(target, named).counts)


class _PositionalArity(NamedTuple):
    """How many arguments a function takes by position."""

    counts: range
    """The numbers of arguments that its named parameters take."""
    takes_more: bool
    """Whether it takes any more as `*args`, or has no signature to tell."""


def _arity(target: Any, named: Sequence[str] | dict[str, Value] = ()) -> _PositionalArity:
    """Find how many arguments a function may take by position, beside those that are `named`."""
    if overloads_of(target) and target in _COUNTS:
        return _PositionalArity(_COUNTS[target], takes_more=False)
    try:
        signature = _signature(target)
    except (TypeError, ValueError):
        return _PositionalArity(range(0), takes_more=True)

    defaults = target.defaults if isinstance(target, InnerFunction) else {}
    parameters = signature.parameters.values()
    positional = [each for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    positional = list(itertools.takewhile(lambda each: each.name not in named, positional))
    required = [each for each in positional if each.default is each.empty and each.name not in defaults]
    takes_more = any(each.kind is each.VAR_POSITIONAL for each in parameters)
    return _PositionalArity(range(len(required), len(positional) + 1), takes_more)


def _signature(target: Any) -> inspect.Signature:
    if isinstance(target, InnerFunction):
        return signature_of(target.definition)
    return inspect.signature(target)


def _by_length(
    e: Emitter, call_with: Callable[..., Value], arguments: Sequence[Any], position: int, counts: range
) -> Value:
    """Write a call for each number of arguments in `counts`. The starred argument at `position` chooses among them."""
    items = arguments[position].items
    others = len(arguments) - 1

    def with_length(length: int) -> Value:
        taken = [e.call(operator.getitem, items, index) for index in range(length)]
        return call_with(*arguments[:position], *taken, *arguments[position + 1 :])

    def from_length(length: int) -> Value:
        if others + length >= counts.stop:
            e.raises(TypeError)
        return e.choose(items.word[SIZE].eq(length), partial(with_length, length), partial(from_length, length + 1))

    return from_length(max(0, counts.start - others))


def _with_the_rest(
    e: Emitter, callee: Value, arguments: Sequence[Value | StarArguments], named: dict[str, Value], count: int
) -> Value:
    """Call a function that has `*args` after `count` other parameters."""
    leading: list[Any] = list(itertools.takewhile(lambda each: isinstance(each, Value), arguments[:count]))
    rest = as_tuple(e, arguments[len(leading) :])
    missing = count - len(leading)
    e.guard(rest.word[SIZE] >= missing)
    leading += [e.call(operator.getitem, rest, index) for index in range(missing)]
    rest = e.call(lists.sliced, rest, missing, None, None)
    return e.call(callee, *leading, Value(Wrapper(StarArguments, rest.type), rest.words), **named)


def _in_python(e: Emitter, function: Any, arguments: Sequence[Value | StarArguments], named: dict[str, Value]) -> Value:
    """Have Python call one of the builtins in _IN_PYTHON."""
    items = as_tuple(e, arguments)
    for each in items.type.item.type, *(argument.type for argument in named.values()):
        if not all(isinstance(part, Scalar | WideInt | Union) or part is NOTHING for part in each.walk()):
            raise Unsupported(f"passing a {each} to {function.__name__} is not compiled", "pass numbers and text")
    return python_call(e, _IN_PYTHON[function], partial(_applied, function), items, **named)


def _applied(function: Callable[..., Any], arguments: tuple[Any, ...], /, **named: Any) -> Any:
    return function(*arguments, **named)


def _extreme(function: Any, items: Any, key: Any = None) -> Any:
    """Define `min(*items)` or `max(*items)`. A lone item would be taken for an iterable, so it gives the record up."""
    require(len(items) > 1)
    return function(items, key=key)


def _united(method: Any, sets: Any) -> Any:
    result = set.copy(sets[0])
    for other in sets[1:]:
        result.update(other)
    return result


def _intersected(method: Any, sets: Any) -> Any:
    result = method(sets[0], sets[0])
    for other in sets[1:]:
        result = method(result, other)
    return result


def _chained(function: Any, iterables: Any) -> Any:
    return function.from_iterable(iterables)


@intrinsic(Static, ListPointer)
def _transposed(e: Emitter, function: Value, rows: Value, *, strict: Value | None = None) -> Value:
    """Define `zip(*rows)`. Rows of a fixed length may have a type for each field, which the columns keep."""
    row = rows.type.item.type
    if not row.is_fixed_tuple:
        return e.call(_columns, rows, strict or False)
    e.guard(rows.word[SIZE])
    columns = [e.call(_column, rows, index) for index in range(len(row.fields))]
    return stream_of(e, record(columns))


def _column(rows: Any, index: Any) -> Any:
    return tuple([row[index] for row in rows])


def _columns(rows: Any, strict: Any) -> Any:
    """Give a generator of the columns of rows whose length is not fixed."""
    copies = [list(row) for row in rows]
    lengths = [len(row) for row in copies]
    require(not strict or len(set(lengths)) <= 1)
    return (_column(copies, index) for index in range(min(lengths, default=0)))


_OF_A_SEQUENCE: dict[Any, Any] = {
    min: _extreme,
    max: _extreme,
    itertools.chain: _chained,
    zip: _transposed,
    set.union: _united,
    set.intersection: _intersected,
}
"""The builtins that take any number of values, with a definition that is given the builtin and a tuple of them."""
