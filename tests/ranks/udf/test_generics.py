"""Functions whose types are settled at the call."""

import sys
from collections.abc import Iterator
from typing import Any, Generic, NamedTuple, TypeVar

import pytest
from harness import on_ranks

from mapred import Batch, Context, Groups, UsageError, mapper, pairs, reducer

K, V, N = TypeVar("K"), TypeVar("V"), TypeVar("N", int, float)


class Span(NamedTuple, Generic[V]):
    least: V
    most: V


@mapper
def swapped(pair: tuple[K, V]) -> tuple[V, K]:
    return pair[1], pair[0]


@mapper
def exploded(pair: tuple[K, list[V | None]]) -> Iterator[tuple[K, V]]:
    return ((pair[0], item) for item in pair[1] if item is not None)


@mapper
def most(pair: tuple[K, Span[V]]) -> V:
    return pair[1].most


@reducer
def span(key: K, values: list[V]) -> Span[V]:
    return Span(min(values), max(values))


@reducer(combinable=True)
def total(key: K, values: list[N]) -> N:
    return sum(values)


@on_ranks(3)
def test_one_function_serves_many_types():
    with Context() as ctx:
        data = ctx.from_local([("a", ctx.rank)], tuple[str, int])
        assert data.reduce(total).collect() == [("a", 3)]
        assert data.reduce(span).collect() == [("a", Span(0, 2))]
        assert data.map(swapped).reduce(span).map(most).collect() == ["a"] * 3
        nested = ctx.from_local([((1, "k"), [0.5, None])], tuple[tuple[int, str], list[float | None]])
        assert repr(nested.map(exploded)) == "<Dataset[tuple[tuple[int, str], float]]>"
        assert nested.map(exploded).reduce(total).collect() == [((1, "k"), 1.5)]


@on_ranks(1)
def test_a_batch_of_any_is_typed_by_a_call_with_no_rows():
    @mapper
    def ones(records: Batch[K]) -> Batch[Any]:
        return pairs(records, True)

    @reducer
    def summed(groups: Groups[K, V]) -> Batch[Any]:
        return groups.sum()

    with Context() as ctx:
        assert ctx.from_local("aa", str).map(ones).reduce(summed).collect() == [("a", 2)]
        with pytest.raises(UsageError, match=r"summed cannot be used where swapped yields tuple\[bool, str\]: a sum"):
            ctx.from_local("aa", str).map(ones).map(swapped).reduce(summed)


@on_ranks(1)
def test_types_that_do_not_fit_are_refused():
    @mapper
    def first(pair: tuple[V, V]) -> V: ...

    with Context() as ctx:
        data = ctx.from_local([], tuple[int, str])
        with pytest.raises(UsageError, match=r"swapped takes tuple\[K, V\], but range gives int"):
            ctx.range(1).map(swapped)
        with pytest.raises(UsageError, match=r"first takes tuple\[str, str\], but .* tuple\[int, str\]"):
            data.map(first)
        with pytest.raises(UsageError, match="total takes values of N, with N as int or float, but"):
            data.reduce(total)
    with pytest.raises(UsageError, match="has K in its result but not in what it takes"):

        @mapper
        def invented(record: V) -> list[K]: ...


PARAMETERS = """
type Two[X] = tuple[X, X]

class Box[Item](NamedTuple):
    items: list[Item]

@mapper
def twice[T](x: T) -> Two[T]:
    return x, x

@reducer
def boxed[Key, Value: (int, str)](key: Key, values: list[Value]) -> Box[Value]:
    return Box(values)
"""


@pytest.mark.skipif(sys.version_info < (3, 12), reason="the syntax is new in 3.12")
@pytest.mark.parametrize("head", ["", "from __future__ import annotations\n"])
@on_ranks(1)
def test_type_parameters(head):
    names = dict(globals())
    exec(head + PARAMETERS, names)
    with Context() as ctx:
        twice = ctx.range(2).map(names["twice"])
        assert twice.collect() == [(0, 0), (1, 1)]
        assert sorted(twice.reduce(names["boxed"]).collect()) == [(0, ([0],)), (1, ([1],))]
