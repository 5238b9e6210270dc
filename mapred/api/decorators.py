"""@mapper, @reducer and @job."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Concatenate, Literal, ParamSpec, Protocol, TypeAlias, TypeVar, cast, overload

from mapred.batch.batch import Batch
from mapred.batch.groups import Groups
from mapred.udf.functions import Cost, Driver, Mapper, Options, Reducer
from mapred.udf.signatures import Signature

if TYPE_CHECKING:
    from mapred.api.context import Context

R = TypeVar("R")
P = ParamSpec("P")
F = TypeVar("F", bound=Callable[..., Any])
Finish = TypeVar("Finish", bound=Callable[[Any], Any])
Finish_co = TypeVar("Finish_co", covariant=True)
Merge: TypeAlias = Callable[[Any, list[Any]], Any] | Callable[[Groups[Any, Any]], Batch[Any]]


class _Decorator(Protocol[Finish_co]):
    """The type of `reducer(options)`, which remembers the type of `finish` for `Dataset.reduce`."""

    def __call__(self, f: F, /) -> Reducer[F, Finish_co]: ...


def mapper(f: F, /) -> Mapper[F]:
    """Declare a function for `Dataset.map`. Its annotations give the types of its records and its results.

    It takes one record or a Batch of them, and returns a result or yields any number. Its keyword-only parameters are
    side inputs.

    Example:
        @mapper
        def words(line: str) -> Iterator[tuple[str, int]]:
            for word in line.split():
                yield word, 1
    """
    return Mapper(Signature(f, _callers_names()))


@overload
def reducer(f: F, /) -> Reducer[F, None]: ...
@overload
def reducer(
    *,
    combinable: bool = ...,
    cost: Cost = ...,
    merge: Merge = ...,
    ordered: bool | Callable[[Any], Any] = ...,
    distinct: bool = ...,
    weigh: Literal["values", "bytes"] = ...,
) -> _Decorator[None]: ...
@overload
def reducer(
    *,
    finish: Finish,
    combinable: bool = ...,
    cost: Cost = ...,
    merge: Merge = ...,
    ordered: bool | Callable[[Any], Any] = ...,
    distinct: bool = ...,
    weigh: Literal["values", "bytes"] = ...,
) -> _Decorator[Finish]: ...
def reducer(
    f: Callable[..., Any] | None = None,
    /,
    *,
    combinable: bool = False,
    cost: Cost | None = None,
    merge: Callable[..., Any] | None = None,
    ordered: bool | Callable[[Any], Any] = False,
    finish: Callable[[Any], Any] | None = None,
    distinct: bool = False,
    weigh: Literal["values", "bytes"] = "values",
) -> Any:
    """Declare a function of a key and its values, or of Groups, for `Dataset.reduce`.

    Args:
        combinable: it may be applied to any subsets of a key's values, and then it or `merge` to the results.
        cost: the relative work for keys with `n` values, from an array to an array. By default, `n`.
        merge: `merge(key, results)` joins the results for pieces of a key, which lets a heavy key be split.
        ordered: the values arrive in the order of `sort` or, for a function, in that of its results for them.
        finish: `finish(state)` turns what the reducer or `merge` last gave for a key into its result.
        distinct: equal values of a key reach the reducer once.
        weigh: whether a key's size, which is balanced and is the `n` of `cost`, is its number of values or its bytes.

    Example:
        @reducer(combinable=True)
        def total(word: str, counts: list[int]) -> int:
            return sum(counts)
    """
    options = Options(
        combinable=combinable, cost=cost, merge=merge, ordered=ordered, finish=finish, distinct=distinct, weigh=weigh
    )
    names = _callers_names()

    def decorate(f: Callable[..., Any]) -> Reducer[Any, Any]:
        return Reducer(Signature(f, names), options)

    return decorate if f is None else decorate(f)


def job(f: Callable[Concatenate[Context, P], R], /) -> Callable[Concatenate[Context, P], R]:
    """Declare a module's driver, which `mapred run` calls on every rank. What it returns is the job's output.

    Its parameters after the Context become positional arguments of the command or, after a `*`, flags.

    Example:
        @job
        def main(ctx: Context, inputs: list[Path], *, top: int = 10) -> list[tuple[str, int]]:
            counts = ctx.read(inputs, str).map(words).reduce(reducers.sum)
            return counts.top(top, key=lambda pair: pair[1])
    """
    return cast("Callable[Concatenate[Context, P], R]", Driver(Signature(f, _callers_names())))


def _callers_names() -> Mapping[str, Any]:
    """Give the local variables where a decorator is used. An annotation that is a string may need them."""
    frame = sys._getframe(2)
    if frame.f_locals is frame.f_globals:
        return frame.f_globals
    return dict(frame.f_locals)
