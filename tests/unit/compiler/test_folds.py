"""Which reducers are folds, and that a fold gives what its reducer does."""

import math
import random
from typing import NamedTuple

import numpy as np
import pytest
from harness.compiling import module

from mapred.columns.group_ids import TaggedValues
from mapred.compiler.folds import folded, folds_of
from mapred.types.annotations import datatype_for


class Sale(NamedTuple):
    price: float
    count: int


def recognised(body, value, **names):
    scope = module(f"def f(key, vs):\n    {body}")
    scope |= {"Sale": Sale, **names}
    return scope["f"], folds_of(scope["f"], datatype_for(value))


@pytest.mark.parametrize(
    ("body", "value"),
    [
        ("return sum(vs)", int),
        ("return sum(vs)", float),
        ("'The most.'; return max(v for v in vs)", float),
        ("return min(vs)", int),
        ("return sum(p for p, _ in vs), max([n for _, n in vs])", tuple[float, int]),
        ("return Sale(min(v.price for v in vs), sum(v[1] for v in vs))", Sale),
    ],
)
def test_a_fold_gives_what_the_reducer_does(body, value):
    (function, folds), datatype, chance = recognised(body, value), datatype_for(value), random.Random(0)
    draws = {
        int: lambda: chance.randrange(-(2**55), 2**55),
        float: lambda: chance.choice([0.0, -0.0, 0.1, -0.3, 1e16, -1e16]),
    }
    draw = draws.get(value) or (lambda: Sale(draws[float](), draws[int]()))
    ids, values = np.arange(600, dtype=np.int32) % 90, [draw() for _ in range(600)]
    parts = [TaggedValues(ids[rows], datatype.encode(values[rows])) for rows in (slice(0), slice(77), slice(77, None))]
    expected = datatype.encode(function(key, values[key::90]) for key in range(90))
    assert repr(datatype.decode(folded(folds, parts, 90))) == repr(datatype.decode(expected))


@pytest.mark.parametrize(
    ("body", "value"),
    [
        ("return sum(vs) + 1", int),
        ("return sum(vs, 1)", int),
        ("return max(vs, key=abs)", int),
        ("return sum(key)", int),
        ("return sum(v for v in vs if v)", int),
        ("return sum(key for v in vs)", int),
        ("print(key); return sum(vs)", int),
        ("return max(vs)", str),
        ("return max(vs)", tuple[int, int]),
        ("return sum(b for a, b in vs), sum(a for a, b in vs)", tuple[int, int]),
        ("return sum(a for a, a in vs), sum(a for a, a in vs)", tuple[int, int]),
        ("return (sum(v[0] for v in vs),)", tuple[int, int]),
    ],
)
def test_other_reducers_are_no_folds(body, value):
    assert recognised(body, value)[1] is None


def test_an_iterator_serves_only_one_fold():
    function, _ = recognised("return sum(p for p, _ in vs), max(n for _, n in vs)", Sale)
    assert folds_of(function, datatype_for(Sale), streamed=True) is None
    function, folds = recognised("return sum(vs)", int)
    assert folds_of(function, datatype_for(int), streamed=True) == folds == [sum]


def test_a_sum_of_the_programs_own_is_no_fold():
    assert recognised("return sum(vs)", int, sum=len)[1] is None


@pytest.mark.parametrize(("fold", "values"), [(sum, [2**62, 2**62]), (max, [1.0, math.nan]), (min, [math.nan, 1.0])])
def test_an_overflow_or_a_nan_is_left_to_the_reducer(fold, values):
    column = datatype_for(type(values[0])).encode(values)
    assert folded([fold], [TaggedValues(np.zeros(2, np.int32), column)], 1) is None
