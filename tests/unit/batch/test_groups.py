"""The folds of Groups, against plain Python."""

from datetime import timedelta
from decimal import Decimal
from typing import Annotated, NamedTuple

import numpy as np
import pytest
from numpy.typing import NDArray

from mapred import Batch, Digits, Groups, Shape
from mapred.columns.group_ids import TaggedValues

Vector = Annotated[NDArray[np.float64], Shape(2)]


class Sale(NamedTuple):
    units: int
    price: float


def groups(t, codes, values):
    column, codes = Batch.of(t, values), np.array(codes, np.int32)
    parts = [TaggedValues(codes[rows], column._column[rows]) for rows in (slice(2), slice(2, None))]
    return Groups(codes.max() + 1, lambda: Batch.of(int, range(codes.max() + 1)), column._datatype, parts)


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


def test_decimals_add_up_exactly_or_overflow_by_name():
    money, large = Annotated[Decimal, Digits(38, 2)], Decimal("9" * 36 + ".99")
    values = [large, Decimal("-0.10"), large, Decimal("-0.20"), large.copy_negate()]
    assert list(groups(money, [0, 1, 0, 1, 0], values).sum()) == [large, Decimal("-0.30")]
    assert list(groups(money, [0, 1, 0, 1, 0], values).mean())[1] == pytest.approx(-0.15)
    for count in 2, 4:
        with pytest.raises(ValueError, match="key 0 has more digits"):
            groups(money, [0] * count, [large] * count).sum()


def test_a_sum_of_durations_with_a_nat_is_nat():
    values = np.array([1, "NaT", 2, 3], "m8[ns]")
    assert groups(np.timedelta64, [0, 0, 1, 1], values).sum().array.tolist() == [None, 5]
    assert list(groups(timedelta, [0, 0, 0], [timedelta(1)] * 3).sum()) == [timedelta(3)]
