"""Keys with no declared type sort as declared ones do, in a column and as objects."""

import dataclasses
import math
import random
from datetime import datetime
from enum import Enum
from fractions import Fraction
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from harness import full
from harness.random_types import random_kind

from mapred.columns.column import concat
from mapred.columns.keys import ordered_keys
from mapred.types.annotations import datatype_for
from mapred.types.inference import NoColumn, comparable, describe, described, infer, infer_typed, unified, widened
from mapred.types.order import Order, sorted_rows


def as_objects(values):
    return sorted(range(len(values)), key=lambda i: comparable(values[i]))


def in_a_column(inferences):
    """The order of parts whose types are inferred apart, or None if they fit no column."""
    try:
        parts = list(inferences)
    except NoColumn:
        return None
    wider = unified(datatype for datatype, _ in parts)
    assert described(describe(wider)) == wider
    if wider is None:
        return None
    return (
        Order(ordered_keys).sorted_rows(concat([widened(keys, datatype, wider) for datatype, keys in parts])).tolist()
    )


@pytest.mark.parametrize("seeds", [range(200), full(range(200, 5000))])
def test_every_type_sorts_as_it_does_when_declared(seeds):
    in_columns = 0
    for seed in seeds:
        chance = random.Random(seed)
        kind = random_kind(chance)
        values, datatype = [kind.draw(chance) for _ in range(20)], datatype_for(kind.annotation)
        expected = sorted_rows(datatype, datatype.encode(values)).tolist()
        assert as_objects(values) == expected, seed
        parts = [
            (values[:1], infer),
            (values[1:9], lambda v, t=datatype: infer_typed(t, t.encode(v))),
            (values[9:], infer),
        ]
        found = in_a_column(how(part) for part, how in parts)
        assert found in (expected, None), seed
        in_columns += found is not None
    assert in_columns > 0.8 * len(seeds), "too many fell back on objects"


class Backward(str):
    def __lt__(self, other):
        return self > other


class Size(Enum):
    LARGE, SMALL = 2, 1

    def __lt__(self, other):
        return self.value < other.value


@dataclasses.dataclass(order=True)
class Task:
    note: object = dataclasses.field(compare=False)
    due: float


def in_the_repeated_hour(minute, fold):
    return datetime(2024, 10, 27, 2, minute, fold=fold, tzinfo=ZoneInfo("Europe/Oslo"))


@pytest.mark.parametrize(
    ("rising", "fits"),
    [
        ([None, -1, 0.5, True, np.int8(2), np.float32(2.5), math.inf, math.nan], True),
        ([(), (None,), (1,), (1, 2), (1.5, None), (1.5, 0, 0), [2]], True),
        ([Task(object(), 1), Task(None, 1.5), Task("", math.nan)], True),
        ([in_the_repeated_hour(50, 0), in_the_repeated_hour(10, 1)], True),
        ([1 + 0j, 1 + 1j, complex(0, math.nan)], True),
        ([np.datetime64("2020"), np.datetime64("2020-02-03"), np.datetime64("NaT")], True),
        ([-(10**30), -1, True, 2**60, np.uint64(2**63), 2**64 - 1], True),
        ([-(10**40), 0, 10**40 + 1], False),
        ([float(2**53), 2**53 + 1, float(2**53 + 2)], False),
        ([None, 1, 10**30, math.nan], False),
        ([(1, None), (1, Fraction(1, 3)), (1, 0.5), (1, math.nan)], False),
        (["a", "\ud800", "\ue000"], False),
        ([Backward("b"), Backward("a")], False),
        ([Size.SMALL, Size.LARGE], False),
    ],
)
def test_mixed_values_and_classes_with_their_own_order(rising, fits):
    values, expected = rising[::-1], list(range(len(rising)))[::-1]
    assert as_objects(values) == expected
    for parts in [values], [[value] for value in values]:
        assert in_a_column(map(infer, parts)) == (expected if fits else None)
