"""Batch, as user code meets it."""

from typing import NamedTuple

import numpy as np
import pytest

from mapred import Batch, pairs


class Sale(NamedTuple):
    units: int
    price: float


def test_indexing():
    batch = Batch.of(str, "abcd")
    assert (len(batch), batch[1], batch[-1]) == (4, "b", "d")
    assert list(batch[1::2]) == list(batch[np.array([False, True, False, True])]) == list(batch[[1, -1]]) == ["b", "d"]
    for wrong in 4, np.array([4]), np.array([True]), np.array([0.5]):
        with pytest.raises(IndexError):
            batch[wrong]


def test_records_by_field_and_as_an_array():
    sales = Batch.of(Sale, units=np.arange(3), price=2.5)
    assert list(sales) == list(Batch.of(Sale, sales.array)) == [(0, 2.5), (1, 2.5), (2, 2.5)]
    assert sales["units"].array.tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="one length"):
        Batch.of(Sale, units=np.arange(3), price=np.ones(2))
    with pytest.raises(ValueError, match="fields of Sale"):
        Batch.of(Sale, units=np.arange(3))


def test_a_batch_does_not_change():
    array = np.arange(3)
    batch = Batch.of(int, array)
    array[0] = 9
    assert batch[0] == 0
    with pytest.raises(ValueError, match="read-only"):
        batch.array[0] = 9


def test_pairs():
    keys = Batch.of(str, "ab")
    assert list(pairs(keys, 1)) == [("a", 1), ("b", 1)]
    assert [list(side) for side in pairs(keys, Batch.of(float, [1, 2])).unzip()] == [["a", "b"], [1.0, 2.0]]
    with pytest.raises(ValueError, match="2 keys and 1 values"):
        pairs(keys, keys[:1])
