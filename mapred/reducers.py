# mypy: disable-error-code="overload-overlap"
# pyright: reportOverlappingOverload=false
"""Ready-made reducers for any key, as in `pairs.reduce(reducers.sum)`.

All but `count` pass over None. For a key that has nothing else, `distinct_count` gives 0 and the others give None.
"""

from copy import copy
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, Protocol, SupportsFloat, TypeVar, TypeVarTuple, cast, overload

import numpy as np
from numpy.typing import NDArray

from mapred import Batch, Groups, pairs, reducer
from mapred.batch.groups import means, partial_sums, partial_sums_for_mean, totals
from mapred.batch.quantiles import require_quantile
from mapred.errors import UsageError
from mapred.udf import functions
from mapred.udf.callables import name_of
from mapred.udf.each import Each
from mapred.udf.signatures import Call

__all__ = ["count", "distinct_count", "each", "max", "mean", "min", "quantile", "sum"]

K = TypeVar("K")
V = TypeVar("V")
R = TypeVar("R", bound=functions.Reducer[Any, Any])
Members = TypeVarTuple("Members")
Number = TypeVar("Number", bound=SupportsFloat)
Time = TypeVar("Time", bound=timedelta | datetime | None)


class _Sum(Protocol):
    """The type of `sum`, for a type checker. At run time, the result's type follows from a call with no rows."""

    @overload
    def __call__(self, groups: Groups[K, bool], /) -> Batch[int]: ...
    @overload
    def __call__(self, groups: Groups[K, bool | None], /) -> Batch[int | None]: ...
    @overload
    def __call__(self, groups: Groups[K, V], /) -> Batch[V]: ...


class _Average(Protocol):
    """The type of `mean` and of a `quantile`, for a type checker."""

    @overload
    def __call__(self, groups: Groups[K, NDArray[Any]], /) -> Batch[NDArray[np.float64]]: ...
    @overload
    def __call__(self, groups: Groups[K, Number], /) -> Batch[float]: ...
    @overload
    def __call__(self, groups: Groups[K, Time], /) -> Batch[Time]: ...
    @overload
    def __call__(self, groups: Groups[K, Number | None], /) -> Batch[float | None]: ...


def _typed_as_average(function: object) -> functions.Reducer[_Average, None]:
    return cast("functions.Reducer[_Average, None]", function)


def _folded(made: R) -> R:
    """Let the map side fold this reducer's values with the kernel of its name."""
    made.options = replace(made.options, fold=made.signature.name)
    return made


def _added(groups: Groups[K, V]) -> Batch[V]:
    return groups.sum()


def _divided(states: Batch[tuple[V, int]]) -> Batch[Any]:
    return means(*states.unzip())


def _partial_sums(groups: Groups[K, V]) -> Batch[Any]:
    return partial_sums(groups)


_partial_sums.__name__ = "sum"  # Stats and messages know a step by this name.
_in_steps = reducer(combinable=True, merge=_added, finish=totals)(_partial_sums)


class _SumReducer(functions.Reducer[Any, None]):
    """The class of `sum`, which a step runs by way of partial sums that may pass the range of the values' type.

    Its own function gives totals, for those who call it. Checkpoints know it by that function.
    """

    def in_steps(self) -> functions.Reducer[Any, Any]:
        in_steps = copy(_in_steps)
        in_steps.options = replace(self.options, finish=_in_steps.options.finish)
        return in_steps

    def bound(self, call: Call | None) -> functions.BoundReducer:
        if call:
            call = call._replace(function=_partial_sums)
        bound = self.in_steps().bound(call)
        if bound.finish:  # An error in it must name `sum`.
            bound = bound._replace(finish=bound.finish._replace(name=bound.name))
        return bound


# Checkpoints know `sum` by this name of its class.
_SumReducer.__name__ = "Reducer"
_SumReducer.__qualname__ = "Reducer"


def _run_by_partial_sums(plain: functions.Reducer[Any, None]) -> functions.Reducer[_Sum, None]:
    return _SumReducer(plain.signature, plain.options)


@_run_by_partial_sums
@_folded
@reducer(combinable=True, merge=_added)
def sum(groups: Groups[K, V]) -> Batch[Any]:
    """Add up each key's values, in their own type or for bools as an int. It is an error if the sum does not fit."""
    return groups.sum()


@_folded
@reducer(combinable=True)
def min(groups: Groups[K, V]) -> Batch[V]:
    """Give each key's least value, in the order of `sort`."""
    return groups.min(skip_none=True)


@_folded
@reducer(combinable=True)
def max(groups: Groups[K, V]) -> Batch[V]:
    """Give each key's greatest value, in the order of `sort`."""
    return groups.max()


@_folded
@reducer(combinable=True, merge=_added)
def count(groups: Groups[K, V]) -> Batch[int]:
    """Count each key's values, with any that are None."""
    return groups.count()


@reducer(combinable=True, merge=_added, distinct=True)
def distinct_count(groups: Groups[K, V]) -> Batch[int]:
    """Count each key's different values, exactly."""
    return groups.count(skip_none=True)


@_typed_as_average
@_folded
@reducer(combinable=True, merge=_added, finish=_divided)
def mean(groups: Groups[K, V]) -> Batch[Any]:
    """Give the mean of each key's values: a float, an array of floats for arrays, or a duration for durations."""
    return pairs(partial_sums_for_mean(groups), groups.count(skip_none=True))


def quantile(q: float, /) -> functions.Reducer[_Average, None]:
    """Make the reducer that gives each key's exact quantile `q`, from 0 to 1. It interpolates as numpy does.

    Example:
        medians = prices_by_shop.reduce(reducers.quantile(0.5))
    """
    require_quantile(q)

    def of_groups(groups: Groups[K, V]) -> Batch[Any]:
        return groups.quantile(q)

    of_groups.__name__ = f"quantile({q})"  # Stats and checkpoints know a step by this name.
    made = _typed_as_average(reducer(of_groups))
    made.options = replace(made.options, quantile=q)
    return made


def each(*members: *Members) -> Each[tuple[*Members]]:
    """Make the reducer that gives each field of a tuple to a ready-made reducer of its own, in one pass.

    It combines unless one of them is a quantile or a distinct count.

    Example:
        by_shop = sales.map(lambda sale: (sale.shop, (sale.units, sale.price)), tuple[str, tuple[int, float]])
        by_shop.reduce(reducers.each(reducers.sum, reducers.mean))  # tuple[str, tuple[int, float]]
    """
    example = "as in each(reducers.sum, reducers.quantile(0.5))"
    if not members:
        raise UsageError(f"each needs a ready-made reducer for each field, {example}")
    ready_made = []
    for member in members:
        if not (isinstance(member, functions.Reducer) and member.signature.is_mapreds):
            raise UsageError(f"each takes only ready-made reducers, {example}, and {name_of(member)} is none")
        if isinstance(member, _SumReducer):
            member = member.in_steps()
        ready_made.append(member)
    return Each(ready_made)
