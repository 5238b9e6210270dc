"""Sums, means and quantiles at the ends of their types' ranges, against exact arithmetic."""

import random
from datetime import datetime, timedelta
from decimal import Context, Decimal
from fractions import Fraction
from typing import Annotated

import numpy as np
import pytest
from numpy.typing import NDArray

from mapred import Batch, Digits, Groups, Shape, UsageError, reducers
from mapred.batch import partial_sums as module
from mapred.batch.groups import means, partial_sums, partial_sums_for_mean, totals
from mapred.columns.group_ids import TaggedValues
from mapred.errors import BadValue

EXACT = Context(prec=50)
LARGEST = np.finfo(np.float64).max
WHOLE = {  # A type, its least and its greatest count of units, and the value of so many.
    "int": (int, -(2**63), 2**63 - 1, int),
    "int8": (np.int8, -128, 127, np.int8),
    "uint8": (np.uint8, 0, 255, np.uint8),
    "uint64": (np.uint64, 0, 2**64 - 1, np.uint64),
    "money": (Annotated[Decimal, Digits(4, 2)], -9999, 9999, lambda n: Decimal(n).scaleb(-2)),
    "widest": (Annotated[Decimal, Digits(38, 2)], 1 - 10**38, 10**38 - 1, lambda n: Decimal(n).scaleb(-2, EXACT)),
    "duration": (timedelta, 1 - 2**63, 2**63 - 1, lambda n: timedelta(microseconds=n)),
}


def one_key(*batches):
    parts = [TaggedValues(np.zeros(len(batch), np.int32), batch._column) for batch in batches]
    return Groups(1, lambda: Batch.of(int, [0]), batches[0]._datatype, parts)


def in_any_tree(first_step, kind, values, chance):
    """The partial sum of some values, which are split and joined at random."""
    if len(values) == 1 or chance.random() < 0.3:
        return first_step(one_key(Batch.of(kind, values)))
    cut = chance.randrange(1, len(values))
    return one_key(*(in_any_tree(first_step, kind, some, chance) for some in (values[:cut], values[cut:]))).sum()


@pytest.mark.parametrize("name", WHOLE)
def test_only_the_total_has_to_fit(name):
    kind, least, most, value_of = WHOLE[name]
    chance = random.Random(name)
    outcomes = set()
    for _ in range(80):
        counts = chance.choices([least, most, most // 3, least // 3, 0, 1], k=chance.randrange(1, 8))
        values = list(map(value_of, counts))
        partial = in_any_tree(partial_sums, kind, values, chance)
        fits = least <= sum(counts) <= most
        outcomes.add(fits)
        if fits:
            assert list(totals(partial)) == list(one_key(Batch.of(kind, values)).sum()) == [value_of(sum(counts))]
        else:
            with pytest.raises(BadValue, match="the sum"):
                totals(partial)
        (mean,) = means(in_any_tree(partial_sums_for_mean, kind, values, chance), Batch.of(int, [len(values)]))
        exact = Fraction(sum(counts), len(counts))
        if kind is timedelta:
            assert mean == value_of(int(exact))
        else:
            assert mean == pytest.approx(float(exact * Fraction(np.asarray(value_of(1)).item())), rel=1e-15)
    assert outcomes == {False, True}


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.float16, np.float64, np.complex64])
def test_arrays_in_optional_records_are_summed_in_slabs(dtype, monkeypatch):
    monkeypatch.setattr(module, "_SLAB_ELEMENTS", 1)
    chance = random.Random(0)
    most = (np.iinfo if dtype in (np.int8, np.int64) else np.finfo)(dtype).max
    huge = np.array([most * (position % 7 == 0) for position in range(40)], dtype)
    small = (np.arange(40) % 7).astype(dtype)
    kind = tuple[bool, Annotated[NDArray[dtype], Shape(None)] | None]
    values = [(True, array) for array in (huge, huge, None, huge, -huge, small, None, -huge, -huge)]
    for _ in range(20):
        ((count, total),) = totals(in_any_tree(partial_sums, kind, values, chance))
        assert count == 9 and total.dtype == dtype
        assert total[small != 0].tolist() == small[small != 0].tolist()
        assert (abs(total[small == 0]) <= (most / 1000 if total.dtype.kind in "fc" else 0)).all()


@pytest.mark.parametrize(
    ("values", "total", "mean"),
    [
        ([1e308, 1e308, -1e308, -1e308], 0.0, 0.0),
        ([1e308, 1e308], np.inf, 1e308),
        ([-LARGEST] * 7, -np.inf, -LARGEST),
        ([1e308, 1e308, -np.inf], -np.inf, -np.inf),
        ([1e308, 1e308, np.nan], np.nan, np.nan),
        ([5e-324, 5e-324], 1e-323, 5e-324),
    ],
)
def test_floats_overflow_only_if_the_result_does(values, total, mean):
    chance = random.Random(0)
    for _ in range(10):
        found = totals(in_any_tree(partial_sums, float, values, chance))
        assert found.array[0] == pytest.approx(total, rel=1e-15, abs=0, nan_ok=True)
        found = means(in_any_tree(partial_sums_for_mean, float, values, chance), Batch.of(int, [len(values)]))
        assert found.array[0] == pytest.approx(mean, rel=1e-15, abs=0, nan_ok=True)


def test_a_narrow_float_that_overflows_is_an_error():
    with pytest.raises(BadValue, match=r"key 0 is 120000.0, which overflows float16"):
        one_key(Batch.of(np.float16, [60_000, 60_000])).sum()


def test_a_partial_sum_that_fits_takes_no_more_room_than_a_value():
    assert partial_sums(one_key(Batch.of(int, [1, 2])))._column.nbytes == 8


def test_the_reducer_gives_totals_when_it_is_called():
    assert list(reducers.sum(one_key(Batch.of(int, [1, 2])))) == [3]


@pytest.mark.parametrize(
    ("kind", "values", "q", "expected"),
    [
        (float, [-1e308, 1e308], 0.5, 0.0),
        (float, [-LARGEST, LARGEST], 0.75, LARGEST / 2),
        (float, [-LARGEST, LARGEST], 0, -LARGEST),
        (float, [LARGEST, LARGEST], 0.3, LARGEST),
        (float, [-np.inf, LARGEST], 1, LARGEST),
        (int, [-(2**63), 2**63 - 1], 0.5, -0.5),
        (np.uint64, [0, 2**64 - 1], 0.5, 2.0**63),
        (timedelta, [timedelta(microseconds=n) for n in (1 - 2**63, 2**63 - 1)], 0.5, timedelta()),
        (datetime, [datetime.min, datetime.max], 0.25, datetime.min + (datetime.max - datetime.min) // 4),
    ],
)
def test_a_quantile_between_extremes(kind, values, q, expected):
    (found,) = one_key(Batch.of(kind, values)).quantile(q)
    assert found == (pytest.approx(expected, rel=1e-15) if kind is float else expected)


def test_an_ordinary_quantile_is_that_of_numpy_to_the_last_bit():
    chance = np.random.default_rng(0)
    for size in range(1, 60):
        q = chance.random()
        floats = chance.normal(size=size)
        integers = chance.integers(-(10**12), 10**12, size)
        for kind, array in (float, floats), (int, integers), (timedelta, integers.view("m8[us]")):
            assert one_key(Batch.of(kind, array)).quantile(q).array[0] == np.quantile(array, q)


def test_options_of_the_wrong_type_are_refused():
    groups = one_key(Batch.of(int, [1]))
    for call in lambda: groups.count(skip_none="no"), lambda: groups.min(skip_none=1), lambda: groups.sum(exact="no"):
        with pytest.raises(UsageError, match="must be True or False"):
            call()
    for q in True, np.True_, "0.5", None, np.nan, 50:
        for quantile in groups.quantile, reducers.quantile:
            with pytest.raises(UsageError, match="from 0 to 1"):
                quantile(q)
