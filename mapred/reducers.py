# mypy: disable-error-code="overload-overlap"
# pyright: reportOverlappingOverload=false
"""Ready-made reducers for any key. All but `count` pass over None, and give None for a key that has nothing else."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Protocol, SupportsFloat, TypeVar, cast, overload

import numpy as np
from numpy.typing import NDArray

from mapred import Batch, Groups, UsageError, pairs, reducer

if TYPE_CHECKING:
    from mapred.udf.functions import Reducer

__all__ = ["count", "distinct_count", "max", "mean", "min", "quantile", "sum"]

K = TypeVar("K")
V = TypeVar("V")
Number = TypeVar("Number", bound=SupportsFloat)
Time = TypeVar("Time", bound=timedelta | datetime | None)


class _Sum(Protocol):
    """The type of a sum, which at run time follows from a call with no rows."""

    @overload
    def __call__(self, groups: Groups[K, bool], /) -> Batch[int]: ...
    @overload
    def __call__(self, groups: Groups[K, bool | None], /) -> Batch[int | None]: ...
    @overload
    def __call__(self, groups: Groups[K, V], /) -> Batch[V]: ...


class _Average(Protocol):
    """The same for a mean or a quantile."""

    @overload
    def __call__(self, groups: Groups[K, NDArray[Any]], /) -> Batch[NDArray[np.float64]]: ...
    @overload
    def __call__(self, groups: Groups[K, Number], /) -> Batch[float]: ...
    @overload
    def __call__(self, groups: Groups[K, Time], /) -> Batch[Time]: ...
    @overload
    def __call__(self, groups: Groups[K, Number | None], /) -> Batch[float | None]: ...


def _typed_as_sum(function: object) -> "Reducer[_Sum, None]":
    return cast("Reducer[_Sum, None]", function)


def _typed_as_average(function: object) -> "Reducer[_Average, None]":
    return cast("Reducer[_Average, None]", function)


def _added(groups: Groups[K, V]) -> Batch[V]:
    return groups.sum()


def _divided(states: Batch[tuple[V, int]]) -> Batch[V]:
    totals, counts = states.unzip()
    return totals / counts.array


@_typed_as_sum
@reducer(combinable=True, merge=_added)
def sum(groups: Groups[K, V]) -> Batch[Any]:
    """In the values' own type, or for bools as an int. An overflow is an error."""
    return groups.sum()


@reducer(combinable=True)
def min(groups: Groups[K, V]) -> Batch[V]:
    """The least value."""
    return groups.min(skip_none=True)


@reducer(combinable=True)
def max(groups: Groups[K, V]) -> Batch[V]:
    """The greatest value."""
    return groups.max()


@reducer(combinable=True, merge=_added)
def count(groups: Groups[K, V]) -> Batch[int]:
    """The number of values, with any that are None."""
    return groups.count()


@reducer(combinable=True, merge=_added, distinct=True)
def distinct_count(groups: Groups[K, V]) -> Batch[int]:
    """The number of different values."""
    return groups.count(skip_none=True)


@_typed_as_average
@reducer(combinable=True, merge=_added, finish=_divided)
def mean(groups: Groups[K, V]) -> Batch[Any]:
    """A float for numbers, an array of floats for arrays, and a duration for durations."""
    return pairs(groups.sum(exact=False), groups.count(skip_none=True))


def quantile(q: float, /) -> "Reducer[_Average, None]":
    """The reducer for an exact quantile, linear as in numpy."""
    if not isinstance(q, int | float | np.floating) or not 0 <= q <= 1:
        raise UsageError(f"quantile needs a number from 0 to 1, such as 0.5 for the median, not {q!r}")

    def of_groups(groups: Groups[K, V]) -> Batch[Any]:
        return groups.quantile(q)

    of_groups.__name__ = f"quantile({q})"  # Stats and checkpoints know a step by this name.
    made = _typed_as_average(reducer(of_groups))
    made.options = replace(made.options, quantile=q)
    return made
