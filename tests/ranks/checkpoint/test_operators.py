"""A restart notices any change in the callables that operators are given, and resumes if there is none."""

import math
import operator
import re
import sqlite3
from dataclasses import dataclass
from functools import lru_cache, partial, singledispatch
from pathlib import Path
from shutil import ignore_patterns

import numpy as np
from harness import on_ranks

from mapred import Context, borrow, mapper, reducer, reducers
from mapred.api.context import job_of


@dataclass
class Above:
    least: int

    def __call__(self, number):
        return number > self.least


def rebound_before_the_step(data, n):
    least = 0
    data = data.filter(lambda i: i > least)
    least = n
    return data


def finished(data, n):
    def times(state: int) -> int:
        return state * n

    @reducer(combinable=True, merge=lambda key, counts: sum(counts), finish=times)
    def count(key: int, values: list[int]) -> int:
        return len(values)

    return paired(data).reduce(count)


def with_frozen_array(data, n):
    @mapper
    def shifted(i: int, *, by: object) -> int:
        return i + int(by[0])

    return data.map(shifted, by=np.frombuffer(bytes([n]), np.uint8))


def opening(data, n):
    Path("n.txt").write_text(str(n))
    return data.filter(lambda i: i > int(Path("n.txt").read_text()))


def paired(data):
    return data.key_by(lambda i: i % 2, int)


def twice_paired(data):
    return data.map(lambda i: (i % 2, (i, i)), tuple[int, tuple[int, int]])


def first_in_order(data, n):
    @reducer(ordered=lambda i: i * (-1) ** n)
    def first(key: int, values: list[int]) -> int:
        return values[0]

    return paired(data).reduce(first)


JOBS = {
    "a closure": lambda data, n: data.filter(lambda i: i > n),
    "a closure that changes later": rebound_before_the_step,
    "a default": lambda data, n: data.map(lambda i, by=n: i * by, int),
    "one of two lambdas": lambda data, n: data.map([lambda i: i + 1, lambda i: i - 1][n - 1], int),
    "a key": lambda data, n: data.key_by(lambda i: i // n, int).cache(),
    "a type": lambda data, n: data.map(abs, [int, float][n - 1]),
    "a half": lambda data, n: paired(data).keys() if n == 1 else paired(data).values(),
    "a method": lambda data, n: data.filter(bool) if n == 1 else data.map(bool, int),
    "a builtin": lambda data, n: data.map(lambda i: i / 2, float).map([math.floor, math.ceil][n - 1], int),
    "a ufunc": lambda data, n: data.map([np.square, np.negative][n - 1], int),
    "a partial": lambda data, n: data.filter(partial(operator.lt, n)),
    "an itemgetter": lambda data, n: paired(data).map(operator.itemgetter(n - 1), int),
    "a set's method": lambda data, n: data.filter({n}.__contains__),
    "a dict's method": lambda data, n: data.map({1: n}.get, int | None),
    "a pattern's method": lambda data, n: data.map(str, str).filter(re.compile(str(n)).match),
    "an object": lambda data, n: data.filter(Above(n)),
    "a library's wrapper": lambda data, n: data.map(lru_cache(lambda i: i * n), int),
    "a library's decorator": lambda data, n: data.map(singledispatch(lambda i: i * n), int),
    "a library's closure": lambda data, n: data.map(lambda i: [str(i)], list[str]).filter(
        partial(ignore_patterns(f"{n}"), "")
    ),
    "a file that it opens": opening,
    "a ready-made reducer": lambda data, n: paired(data).reduce([reducers.min, reducers.max][n - 1]),
    "a quantile": lambda data, n: paired(data).reduce(reducers.quantile(1 / n)),
    "a distinct count": lambda data, n: paired(data.map(lambda i: i // n, int)).reduce(reducers.distinct_count),
    "a member of each": lambda data, n: twice_paired(data).reduce(
        reducers.each(reducers.sum, [reducers.min, reducers.max][n - 1])
    ),
    "a quantile in each": lambda data, n: twice_paired(data).reduce(
        reducers.each(reducers.sum, reducers.quantile(1 / n))
    ),
    "an order of values": first_in_order,
    "a fraction": lambda data, n: data.sample(1 / n, seed=1),
    "a seed": lambda data, n: data.shuffle(seed=n).enumerate(),
    "a weight": lambda data, n: data.split([1, n - 1], seed=1)[0],
    "a part": lambda data, n: data.split([1, 1], seed=1)[n - 1],
    "a finish": finished,
    "a frozen array": with_frozen_array,
}


def outcome(job, n, checkpoint):
    """The result, and whether any step ran."""
    with Context(checkpoint=checkpoint) as ctx:
        found = repr(sorted(job(ctx.range(6), n).distinct().collect(), key=repr))
        return found, ctx.comm.bcast(bool(job_of(ctx).steps))


@on_ranks(1)
def test_a_change_has_the_step_redone_and_no_change_does_not():
    for number, (name, job) in enumerate(JOBS.items()):
        before, after = (outcome(job, n, None)[0] for n in (1, 2))
        assert before != after, name
        assert outcome(job, 1, f"saved-{number}") == (before, True), name
        assert outcome(job, 1, f"saved-{number}") == (before, False), name
        assert outcome(job, 2, f"saved-{number}") == (after, True), name


@on_ranks(3)
def test_what_is_borrowed_is_not_looked_at():
    @mapper
    def doubled(i: int, *, database: sqlite3.Connection, notes: list[int]) -> int:
        return database.execute("select 2 * ?", (i,)).fetchone()[0]

    def job(data, n):
        return data.map(doubled, database=borrow(sqlite3.connect(":memory:")), notes=borrow([n]))

    assert outcome(job, 1, "saved") == ("[0, 10, 2, 4, 6, 8]", True)
    assert outcome(job, 2, "saved") == ("[0, 10, 2, 4, 6, 8]", False)
