"""Batch and Groups, as user code meets them."""

from typing import Annotated, NamedTuple

import numpy as np
import pytest
from numpy.typing import NDArray

from mapred import Batch, Groups, Shape, pairs
from mapred.columns.group_ids import Coded

Vector = Annotated[NDArray[np.float64], Shape(2)]


class Sale(NamedTuple):
    units: int
    price: float


def groups(t, codes, values):
    column, codes = Batch.of(t, values), np.array(codes, np.int32)
    parts = [Coded(codes[rows], column._column[rows]) for rows in (slice(2), slice(2, None))]
    return Groups(Batch.of(int, range(codes.max() + 1)), column._codec, parts)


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


@pytest.mark.parametrize("t", [int, float, np.int32, np.uint64])
def test_folds_match_python(t):
    chance = np.random.default_rng(0)
    codes, values = np.r_[0:20, chance.integers(0, 20, 500)], chance.integers(0, 1000, 520)
    found, lists = groups(t, codes, values), [values[codes == code].tolist() for code in range(20)]
    for fold, oracle in (found.sum, sum), (found.min, min), (found.max, max), (found.count, len):
        assert list(fold()) == list(map(oracle, lists))
    assert list(found.mean()) == pytest.approx([sum(some) / len(some) for some in lists])
    assert [list(found.values[found.offsets[i] : found.offsets[i + 1]]) for i in range(20)] == lists


def test_folds_over_vectors_records_and_text():
    vectors = groups(Vector, [0, 1, 0], np.array([[1, 5], [2, 2], [3, 1]]))
    assert vectors.sum().array.tolist() == [[4, 6], [2, 2]]
    assert vectors.max().array.tolist() == [[3, 5], [2, 2]]
    assert list(groups(Sale, [0, 0, 0], [Sale(1, 0.5)] * 3).sum()) == [Sale(3, 1.5)]
    assert list(groups(str, [0, 1, 0], ["b", "z", "a"]).min()) == ["a", "z"]


def test_a_sum_that_overflows_is_an_error_and_one_that_comes_back_is_not():
    with pytest.raises(ValueError, match=f"key 0 is {2**63}, which overflows"):
        groups(int, [0, 0], [2**62, 2**62]).sum()
    with pytest.raises(ValueError, match="200"):
        groups(np.int8, [0, 0], [100, 100]).sum()
    assert list(groups(int, [0, 0, 0], [2**62, 2**62, -5]).sum()) == [2**63 - 5]
