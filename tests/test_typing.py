"""For mypy --strict and for pyright a right app passes, and each kind of wrong one fails on its own line."""

import re
import sys

import pytest
from harness import full, python, write

APP = """\
from collections.abc import Callable, Iterator
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, NamedTuple, TypeVar, assert_type

from mapred import Batch, Context, Counter, Dataset, Digits, Groups, Part, borrow, job, mapper, pairs, reducer, reducers

K = TypeVar("K")
V = TypeVar("V")
Money = Annotated[Decimal, Digits(15, 2)]

@mapper
def words(line: str, *, seen: Counter) -> Iterator[tuple[str, int]]:
    yield line, 1

@mapper
def halves(lines: Batch[str]) -> Iterator[Batch[tuple[str, float]]]:
    yield pairs(lines, 0.5)

@mapper
def numbered(line: str) -> tuple[int, int]:
    return len(line), 1

@mapper
def short(lines: Batch[str]) -> Batch[bool]:
    return Batch.of(bool, lines < "b")

@reducer(combinable=True)
def total(groups: Groups[str, int]) -> Batch[int]:
    return groups.sum()

def add(key: str, results: list[float]) -> float:
    return sum(results)

@reducer(cost=lambda n: n**2, merge=add)
def spread(key: str, values: Part[float]) -> float:
    return float(values.mine.array.sum())

@job
def main(ctx: Context, inputs: list[Path]) -> Dataset[tuple[str, int]]:
    lines, seen = ctx.read(inputs, str), ctx.counter("seen")
    counts, spreads = lines.map(words, seen=seen).reduce(total), lines.map(halves).reduce(spread.using(balancer="fine"))
    assert_type(counts.join(spreads, how="left").collect(), list[tuple[str, tuple[int, float | None]]])
    assert_type(counts.join(spreads, how="left", default=0.0).top(1), list[tuple[str, tuple[int, float]]])
    assert_type(ctx.iterate(lambda state, round: (state, True), counts, max_rounds=2), Dataset[tuple[str, int]])
    assert_type(numbered("a"), tuple[int, int])
    plain: Callable[[str], tuple[int, int]] = numbered
    assert_type(lines.map(plain, tuple[int, int]), Dataset[tuple[int, int]])
    lines.map(words, seen=borrow(seen))
    lines.map(numbered).reduce(total)  # wrong
    lines.map(halves).reduce(total)  # wrong
    lines.map(words, seen=1)  # wrong
    lines.map(words)  # wrong
    lines.map(len)  # wrong
    ctx.range(3).map(numbered)  # wrong
    counts.join(lines.map(numbered))  # wrong
    total.using(balancer="best")  # wrong
    return counts

def lambdas(lines: Dataset[str]) -> None:
    keyed = lines.filter(lambda line: line.strip()).filter(short).key_by(lambda line: len(line) or None, int | None)
    assert_type(keyed.distinct(), Dataset[tuple[int | None, str]])
    assert_type(keyed.keys(), Dataset[int | None])
    assert_type(keyed.values().map(lambda line: Decimal(line), Money), Dataset[Decimal])
    assert_type(lines.key_by(short, bool), Dataset[tuple[bool, str]])
    lines.filter(lambda line: line > 1)  # wrong
    lines.map(lambda line: line.size, int)  # wrong
    lines.keys()  # wrong

@mapper
def swapped(pair: tuple[K, V]) -> tuple[V, K]:
    return pair[1], pair[0]

@mapper
def twice(record: V) -> Iterator[V]:
    yield from (record, record)

@mapper
def firsts(batch: Batch[tuple[K, V]]) -> Batch[K]:
    return batch.unzip()[0]

@reducer
def keyed_again(key: K, values: Iterator[V]) -> Iterator[tuple[K, V]]:
    return ((key, value) for value in values)

def size(state: frozenset[V]) -> int:
    return len(state)

def least(states: Batch[tuple[K, V]]) -> Batch[V]:
    return states.unzip()[1]

@reducer(combinable=True, merge=lambda key, states: frozenset[str]().union(*states), finish=size)
def kinds(key: object, values: list[V]) -> frozenset[V]:
    return frozenset(values)

@reducer(finish=least)
def ranked(groups: Groups[K, V]) -> Batch[tuple[int, V]]:
    return pairs(groups.count(), groups.min())

def generic(data: Dataset[tuple[int, str]], lines: Dataset[str]) -> None:
    assert_type(data.map(swapped).map(twice), Dataset[tuple[str, int]])
    assert_type(data.map(firsts), Dataset[int])
    assert_type(data.reduce(keyed_again), Dataset[tuple[int, tuple[int, str]]])
    assert_type(data.reduce(kinds), Dataset[tuple[int, int]])
    assert_type(data.reduce(ranked), Dataset[tuple[int, str]])
    lines.map(swapped)  # wrong

def joins(a: Dataset[tuple[int, str]], b: Dataset[tuple[int, float]], maybe: Dataset[tuple[int | None, bytes]]) -> None:
    assert_type(a.join(b), Dataset[tuple[int, tuple[str, float]]])
    assert_type(a.join(b, how="outer"), Dataset[tuple[int, tuple[str | None, float | None]]])
    assert_type(a.join(b, how="semi", nulls_match=False), Dataset[tuple[int, str]])
    assert_type(a.join(maybe, how="anti"), Dataset[tuple[int, str]])
    assert_type(a.join(maybe), Dataset[tuple[int, tuple[str, bytes]]])
    assert_type(maybe.join(a, how="left"), Dataset[tuple[int | None, tuple[bytes, str | None]]])
    assert_type(a.join(maybe, how="outer").keys(), Dataset[int | None])
    assert_type(a.cogroup(b), Dataset[tuple[int, tuple[list[str], list[float]]]])
    assert_type(a.cogroup(maybe).keys(), Dataset[int | None])
    assert_type(a.to_batch(local=True), Batch[tuple[int, str]])
    a.join(b, how="right")  # wrong
    a.join(b, how="outer", default=0.0)  # wrong
    a.cogroup(a.map(swapped))  # wrong
    a.join(a.keys())  # wrong

def ready_made(
    ints: Dataset[tuple[str, int]],
    flags: Dataset[tuple[str, bool]],
    money: Dataset[tuple[str, Money | None]],
    waits: Dataset[tuple[str, timedelta]],
    texts: Dataset[tuple[int, str]],
) -> None:
    assert_type(ints.reduce(reducers.sum), Dataset[tuple[str, int]])
    assert_type(flags.reduce(reducers.sum), Dataset[tuple[str, int]])
    assert_type(money.reduce(reducers.sum.using(balancer="hash")), Dataset[tuple[str, Decimal | None]])
    assert_type(texts.reduce(reducers.min), Dataset[tuple[int, str]])
    assert_type(texts.reduce(reducers.distinct_count), Dataset[tuple[int, int]])
    assert_type(ints.reduce(reducers.mean), Dataset[tuple[str, float]])
    assert_type(money.reduce(reducers.mean), Dataset[tuple[str, float | None]])
    assert_type(waits.reduce(reducers.quantile(0.5)), Dataset[tuple[str, timedelta]])
    texts.reduce(reducers.mean)  # wrong

class Sale(NamedTuple):
    units: int
    shop: str

def several(rows: Dataset[tuple[str, tuple[bool, float | None, str]]], sales: Dataset[tuple[int, Sale]]) -> None:
    three = reducers.each(reducers.sum, reducers.mean, reducers.distinct_count)
    assert_type(rows.reduce(three), Dataset[tuple[str, tuple[int, float | None, int]]])
    two = reducers.each(reducers.quantile(0.5), reducers.max)
    assert_type(sales.reduce(two), Dataset[tuple[int, tuple[float, str]]])
    sales.reduce(three)  # wrong
    sales.reduce(reducers.each(reducers.sum, reducers.mean))  # wrong

@reducer(ordered=lambda sale: -sale.units)
def best(day: int, sales: Iterator[Sale]) -> str:
    return next(sales).shop

def positions(lines: Dataset[str], sales: Dataset[tuple[int, Sale]]) -> None:
    train, test = lines.sample(0.5, seed=1).shuffle(seed=2).split([8, 2], seed=3)
    assert_type(train.union(test).enumerate(), Dataset[tuple[int, str]])
    assert_type(sales.reduce(best), Dataset[tuple[int, str]])
    lines.sample(0.5)  # wrong
"""

CHECKERS = {
    "mypy": (["--strict"], r"app.py:(\d+): error"),
    "pyright": (["--pythonpath", sys.executable], r"app.py:(\d+):\d+ - error"),
}


@pytest.mark.parametrize("checker", ["mypy", full("pyright")])
def test_exactly_the_wrong_lines_are_flagged(checker):
    pytest.importorskip(checker)
    flags, error = CHECKERS[checker]
    said = python("-m", checker, *flags, write("app.py", APP), ranks=None, timeout=300).stdout
    wrong = {number for number, line in enumerate(APP.splitlines(), 1) if line.endswith("# wrong")}
    assert set(map(int, re.findall(error, said))) == wrong, said
