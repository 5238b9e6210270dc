"""Equal values have one fingerprint, and others do not."""

import re
import sqlite3
from collections import Counter, OrderedDict
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from mapred import Batch
from mapred.checkpoint.values.loose import Loose
from mapred.inspection.values.fingerprints import Inspection


@dataclass(frozen=True)
class Model:
    weight: object


class Pair(NamedTuple):
    first: int
    second: int


def alike(a, b):
    return Inspection(a).digest == Inspection(b).digest


def loosely_alike(a, b):
    return Loose.of(a).matches(Loose.of(b).saved())


def advanced(iterator, steps):
    for _ in range(steps):
        next(iterator)
    return iterator


def distinct_values():
    return [
        *(
            None,
            0,
            False,
            0.0,
            1,
            1.0,
            -1.0,
            1.000001,
            10**5000,
            float("nan"),
            float("inf"),
            "1",
            b"1",
            "\udc80",
            1j,
            2j,
        ),
        *([], (), {}, set(), [1, 2], [2, 1], [[1], 2], [1.0, 2.0], [2.0, 1.0], {1: 2}, {2: 1}, {1: 2.0}, {(1, 2)}),
        *(
            OrderedDict(a=1, b=2),
            OrderedDict(b=2, a=1),
            Model(1),
            Model(2),
            {Model(1)},
            {Model(2)},
            Path("a"),
            Path("b"),
        ),
        *(np.zeros(2), np.zeros((2, 1)), np.zeros(2, int), np.ones(2, "f4"), np.array(["a"]), np.array(["b"], object)),
        *(np.ma.array([1], mask=[0]), np.ma.array([1], mask=[1]), np.zeros(1, "i4,f8"), np.ones(1, "i4,f8")),
        *(date(2020, 1, 1), date(2020, 1, 2), Decimal(1), Decimal(2), re.compile("a"), re.compile("b"), min, max),
        *(np.sin, np.cos, np.random.default_rng(0), np.random.default_rng(1), Batch.of(int, [1]), Batch.of(int, [2])),
        *(lambda x: x + 1, lambda x: x + 2, "a".join, "b".join, range(2), range(3), bytearray(b"1"), bytearray(b"2")),
        *(advanced((each for each in (1, 1, 1)), steps) for steps in range(3)),
        *(advanced(iter([1, 1]), steps) for steps in range(2)),
        *([(1, 2), (3,)], [(1,), (2, 3)], [[1, 2], [3]], [Pair(1, 2)], [(1, 2)], {1: 2}.keys(), {2: 2}.keys()),
        *(np.longdouble(1), np.longdouble(2), np.float16(1), np.float64(1), np.array(1.0), Counter("a"), {"a": 1}),
    ]


def test_a_value_is_like_itself_and_no_other():
    first, again = ([Inspection(value) for value in distinct_values()] for _ in range(2))
    assert [found.opaque for found in first if found.opaque] == []
    assert [
        (i, j) for i, a in enumerate(first) for j, b in enumerate(again) if (a.digest == b.digest) != (i == j)
    ] == []


def test_a_value_is_loosely_like_itself_and_no_other():
    saved = [Loose.of(value).saved() for value in distinct_values()]
    again = list(map(Loose.of, distinct_values()))
    assert [(i, j) for i, a in enumerate(saved) for j, b in enumerate(again) if b.matches(a) != (i == j)] == []


def test_the_order_of_a_set_never_counts_and_that_of_a_dict_does_not_count_loosely():
    assert list({0, 8}) != list({8, 0}) and alike({0, 8}, {8, 0})
    dicts = {"a": 0.1, Model(1): [2]}, {Model(1): [2], "a": 0.1}
    assert loosely_alike(*dicts) and not alike(*dicts)


@pytest.mark.parametrize(("dtype", "allowed"), [(np.float64, 4096), (np.float32, 16)])
@pytest.mark.parametrize("size", [1, 100, 100_000])
def test_each_float_may_differ_in_its_last_bits_only_loosely_and_none_by_more(dtype, allowed, size):
    def moved(floats, steps):
        bits = floats.view(f"i{floats.itemsize}")
        return (bits + steps.astype(bits.dtype)).view(dtype)

    chance = np.random.default_rng(size)
    for _ in range(5):
        floats = chance.normal(size=size).astype(dtype)
        near = moved(floats, chance.choice([-allowed, -1, 1, allowed], size))
        assert loosely_alike(floats, near) and not alike(floats, near)
        steps = np.zeros(size, int)
        steps[chance.integers(size)] = chance.choice([-1, 1]) * chance.integers(2 * allowed, 9 * allowed)
        assert not loosely_alike(floats, moved(floats, steps))


def test_a_value_with_very_many_floats_is_only_compared_exactly():
    assert Loose.of(np.zeros(2**20)) and not Loose.of([np.zeros(2**20), 0.0])


def test_an_object_that_does_not_show_what_it_holds_is_named():
    connection = sqlite3.connect(":memory:")
    assert Inspection({"database": Model(connection)}).opaque == "sqlite3.Connection"
    connection.close()


def test_deep_and_circular_values():
    def nested(bottom):
        value = ring = [bottom]
        for _ in range(5000):
            value = [value]
        ring.append(value)
        return value

    assert alike(nested(1), nested(1)) and not alike(nested(1), nested(2))
