# mypy: disable-error-code="overload-overlap"
"""@mapper, @reducer and @job. The overloads tell a type checker what `udf.signatures` works out at run time.

Their order matters: a Batch before a record, and an Iterator before a single result.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Concatenate, Generic, Literal, ParamSpec, TypeVar, cast, overload

from mapred.batch.batch import Batch, Part
from mapred.batch.groups import Groups
from mapred.udf.functions import Cost, Driver, Mapper, Options, Reducer
from mapred.udf.signatures import Signature

T = TypeVar("T")
U = TypeVar("U")
K = TypeVar("K")
V = TypeVar("V")
R = TypeVar("R")
In = TypeVar("In")
Out = TypeVar("Out")
P = ParamSpec("P")

if TYPE_CHECKING:
    from mapred.api.context import Context

    # These keep a decorated function callable with the types that it was written with.
    class _Map(Mapper[T, U, P], Generic[T, U, P, In, Out]):
        def __call__(self, record: In, /, *args: P.args, **kwargs: P.kwargs) -> Out: ...

    class _PerKey(Reducer[K, V, R, P], Generic[K, V, R, P, In, Out]):
        def __call__(self, key: K, values: In, /, *args: P.args, **kwargs: P.kwargs) -> Out: ...

    class _ManyKeys(Reducer[K, V, R, P]):
        def __call__(self, groups: Groups[K, V], /, *args: P.args, **kwargs: P.kwargs) -> Batch[R]: ...

    class _Plain:
        @overload
        def __call__(self, f: Callable[Concatenate[Groups[K, V], P], Batch[R]], /) -> _ManyKeys[K, V, R, P]: ...
        @overload
        def __call__(
            self, f: Callable[Concatenate[K, list[V], P], Iterator[R]], /
        ) -> _PerKey[K, V, R, P, list[V], Iterator[R]]: ...
        @overload
        def __call__(
            self, f: Callable[Concatenate[K, Batch[V], P], Iterator[R]], /
        ) -> _PerKey[K, V, R, P, Batch[V], Iterator[R]]: ...
        @overload
        def __call__(
            self, f: Callable[Concatenate[K, Iterator[V], P], Iterator[R]], /
        ) -> _PerKey[K, V, R, P, Iterator[V], Iterator[R]]: ...
        @overload
        def __call__(self, f: Callable[Concatenate[K, list[V], P], R], /) -> _PerKey[K, V, R, P, list[V], R]: ...
        @overload
        def __call__(self, f: Callable[Concatenate[K, Batch[V], P], R], /) -> _PerKey[K, V, R, P, Batch[V], R]: ...
        @overload
        def __call__(
            self, f: Callable[Concatenate[K, Iterator[V], P], R], /
        ) -> _PerKey[K, V, R, P, Iterator[V], R]: ...
        def __call__(self, f: Any, /) -> Any: ...

    class _Combinable:
        @overload
        def __call__(self, f: Callable[Concatenate[Groups[K, V], P], Batch[V]], /) -> _ManyKeys[K, V, V, P]: ...
        @overload
        def __call__(
            self, f: Callable[Concatenate[K, list[V], P], Iterator[V]], /
        ) -> _PerKey[K, V, V, P, list[V], Iterator[V]]: ...
        @overload
        def __call__(
            self, f: Callable[Concatenate[K, Batch[V], P], Iterator[V]], /
        ) -> _PerKey[K, V, V, P, Batch[V], Iterator[V]]: ...
        @overload
        def __call__(
            self, f: Callable[Concatenate[K, Iterator[V], P], Iterator[V]], /
        ) -> _PerKey[K, V, V, P, Iterator[V], Iterator[V]]: ...
        @overload
        def __call__(self, f: Callable[Concatenate[K, list[V], P], V], /) -> _PerKey[K, V, V, P, list[V], V]: ...
        @overload
        def __call__(self, f: Callable[Concatenate[K, Batch[V], P], V], /) -> _PerKey[K, V, V, P, Batch[V], V]: ...
        @overload
        def __call__(
            self, f: Callable[Concatenate[K, Iterator[V], P], V], /
        ) -> _PerKey[K, V, V, P, Iterator[V], V]: ...
        def __call__(self, f: Any, /) -> Any: ...

    class _Merging(Generic[K, R]):
        @overload
        def __call__(self, f: Callable[Concatenate[K, Part[V], P], R], /) -> _PerKey[K, V, R, P, Part[V], R]: ...
        @overload
        def __call__(self, f: Callable[Concatenate[Groups[K, V], P], Batch[R]], /) -> _ManyKeys[K, V, R, P]: ...
        @overload
        def __call__(self, f: Callable[Concatenate[K, list[V], P], R], /) -> _PerKey[K, V, R, P, list[V], R]: ...
        @overload
        def __call__(self, f: Callable[Concatenate[K, Batch[V], P], R], /) -> _PerKey[K, V, R, P, Batch[V], R]: ...
        @overload
        def __call__(
            self, f: Callable[Concatenate[K, Iterator[V], P], R], /
        ) -> _PerKey[K, V, R, P, Iterator[V], R]: ...
        def __call__(self, f: Any, /) -> Any: ...


@overload
def mapper(
    f: Callable[Concatenate[Batch[T], P], Iterator[Batch[U]]], /
) -> _Map[T, U, P, Batch[T], Iterator[Batch[U]]]: ...
@overload
def mapper(f: Callable[Concatenate[Batch[T], P], Batch[U]], /) -> _Map[T, U, P, Batch[T], Batch[U]]: ...
@overload
def mapper(f: Callable[Concatenate[Batch[T], P], Iterator[U]], /) -> _Map[T, U, P, Batch[T], Iterator[U]]: ...
@overload
def mapper(f: Callable[Concatenate[Batch[T], P], U], /) -> _Map[T, U, P, Batch[T], U]: ...
@overload
def mapper(f: Callable[Concatenate[T, P], Iterator[Batch[U]]], /) -> _Map[T, U, P, T, Iterator[Batch[U]]]: ...
@overload
def mapper(f: Callable[Concatenate[T, P], Batch[U]], /) -> _Map[T, U, P, T, Batch[U]]: ...
@overload
def mapper(f: Callable[Concatenate[T, P], Iterator[U]], /) -> _Map[T, U, P, T, Iterator[U]]: ...
@overload
def mapper(f: Callable[Concatenate[T, P], U], /) -> _Map[T, U, P, T, U]: ...
def mapper(f: Callable[..., Any], /) -> Any:
    """Declare a function of one record, or of a Batch of them, for `Dataset.map`. Its annotations give the types."""
    return Mapper(Signature(f, _callers_names()))


@overload
def reducer(f: Callable[Concatenate[Groups[K, V], P], Batch[R]], /) -> _ManyKeys[K, V, R, P]: ...
@overload
def reducer(f: Callable[Concatenate[K, list[V], P], Iterator[R]], /) -> _PerKey[K, V, R, P, list[V], Iterator[R]]: ...
@overload
def reducer(f: Callable[Concatenate[K, Batch[V], P], Iterator[R]], /) -> _PerKey[K, V, R, P, Batch[V], Iterator[R]]: ...
@overload
def reducer(
    f: Callable[Concatenate[K, Iterator[V], P], Iterator[R]], /
) -> _PerKey[K, V, R, P, Iterator[V], Iterator[R]]: ...
@overload
def reducer(f: Callable[Concatenate[K, list[V], P], R], /) -> _PerKey[K, V, R, P, list[V], R]: ...
@overload
def reducer(f: Callable[Concatenate[K, Batch[V], P], R], /) -> _PerKey[K, V, R, P, Batch[V], R]: ...
@overload
def reducer(f: Callable[Concatenate[K, Iterator[V], P], R], /) -> _PerKey[K, V, R, P, Iterator[V], R]: ...
@overload
def reducer(
    *, merge: Callable[[K, list[R]], R], combinable: bool = ..., cost: Cost = ..., ordered: bool = ...
) -> _Merging[K, R]: ...
@overload
def reducer(*, combinable: Literal[True], cost: Cost = ...) -> _Combinable: ...
@overload
def reducer(*, combinable: Literal[False] = ..., cost: Cost = ..., ordered: bool = ...) -> _Plain: ...
def reducer(
    f: Callable[..., Any] | None = None,
    /,
    *,
    combinable: bool = False,
    cost: Cost | None = None,
    merge: Callable[..., Any] | None = None,
    ordered: bool = False,
    finish: Callable[[Any], Any] | None = None,
    distinct: bool = False,
) -> Any:
    """Declare a function of a key and its values, or of Groups, for `Dataset.reduce`.

    Args:
        combinable: it may be applied to any subsets of a key's values, and then it or `merge` to the results.
        cost: the relative work for keys with `n` values, from an array to an array. By default, `n`.
        merge: `merge(key, results)` joins the results for pieces of a key, which lets a heavy key be split.
        ordered: the values arrive in the order of `sort`.
        finish: `finish(state)` turns what the reducer or `merge` last gave for a key into its result.
        distinct: equal values of a key reach the reducer once.
    """
    options, names = Options(combinable, cost, merge, ordered, finish, distinct), _callers_names()

    def decorate(f: Callable[..., Any]) -> Reducer[Any, Any, Any, ...]:
        return Reducer(Signature(f, names), options)

    return decorate if f is None else decorate(f)


def job(f: Callable[Concatenate[Context, P], R], /) -> Callable[Concatenate[Context, P], R]:
    """Declare a module's driver. Its parameters become the command line, and what it returns is the output."""
    return cast("Callable[Concatenate[Context, P], R]", Driver(Signature(f, _callers_names())))


def _callers_names() -> Mapping[str, Any]:
    """The local names where a decorator is used. An annotation that is a string may need them."""
    frame = sys._getframe(2)
    return frame.f_globals if frame.f_locals is frame.f_globals else dict(frame.f_locals)
