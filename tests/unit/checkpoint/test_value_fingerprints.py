"""Equal values have one fingerprint, and others do not."""

import re
from collections import OrderedDict
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

from mapred import Batch
from mapred.checkpoint.value_fingerprints import Inspection


@dataclass(frozen=True)
class Model:
    weight: object


def alike(a, b):
    return Inspection(a).fingerprint.matches(Inspection(b).fingerprint)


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
    ]


def test_a_value_is_like_itself_and_no_other():
    first, again = ([Inspection(value).fingerprint for value in distinct_values()] for _ in range(2))
    assert [(i, j) for i, a in enumerate(first) for j, b in enumerate(again) if a.matches(b) != (i == j)] == []


def test_the_order_of_a_set_or_a_dict_does_not_count():
    assert list({0, 8}) != list({8, 0}) and alike({0, 8}, {8, 0})
    assert alike({"a": 0.1, Model(1): [2]}, {Model(1): [2], "a": 0.1})


@pytest.mark.parametrize(("dtype", "change"), [(np.float64, 1e-7), (np.float32, 1e-2)])
@pytest.mark.parametrize("size", [1, 100, 100_000])
def test_last_bits_do_not_count_but_one_changed_float_does(dtype, change, size):
    chance = np.random.default_rng(size)
    for _ in range(5):
        floats = chance.normal(size=size).astype(dtype)
        assert alike(floats, np.nextafter(floats, chance.choice([-np.inf, np.inf], size).astype(dtype)))
        other = floats.copy()
        other[chance.integers(size)] *= 1 + change
        assert not alike(floats, other)


def test_deep_and_circular_values():
    def nested(bottom):
        value = ring = [bottom]
        for _ in range(5000):
            value = [value]
        ring.append(value)
        return value

    assert alike(nested(1), nested(1)) and not alike(nested(1), nested(2))
