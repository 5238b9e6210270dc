"""A value comes back as it went in, or is refused by name."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal, localcontext
from typing import Annotated, Literal, NamedTuple
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
from numpy.typing import NDArray

from mapred import Alias, Batch, Digits, JobError, Shape, Zone

Money = Annotated[Decimal, Digits(5, 2)]
Oslo = Annotated[datetime, Zone("Europe/Oslo")]
Pair = Annotated[NDArray[np.float64], Shape(2)]
MASKED = np.ma.array([[1.0, 2.0]], mask=[[0, 1]])


class Metres(np.ndarray):
    pass


@pytest.mark.parametrize("wrap", [lambda t, v: (t, v), lambda t, v: (t | None, v), lambda t, v: (dict[int, t], {0: v})])
@pytest.mark.parametrize(
    ("t", "value", "complaint"),
    [
        (NDArray[np.float64], MASKED, "mask would be lost"),
        (Pair, MASKED[0], "mask would be lost"),
        (Annotated[NDArray[np.float64], Shape(1, 2)], list(MASKED), "mask would be lost"),
        (float, MASKED[0, 1], "masked"),
        (np.ndarray, np.eye(2).view(np.matrix), "matrix, whose class would be lost"),
        (Pair, np.ones(2).view(Metres), "Metres"),
        (Pair, [2**53 + 1, 0.5], "cannot hold exactly"),
        (datetime, pd.NaT, "give None"),
        (date, pd.NaT, "NaT"),
        (datetime, pd.Timestamp(1), "nanoseconds would be lost"),
        (timedelta, pd.Timedelta(1), "nanoseconds would be lost"),
        (timedelta, timedelta.max, "292,000 years"),
        (float, np.timedelta64(5, "ns"), "timedelta64"),
        (int, np.timedelta64(5, "ns"), "timedelta64"),
        (np.datetime64, np.datetime64("9999-01-01"), "cannot hold"),
        (np.datetime64, np.timedelta64(5, "ns"), "timedelta64"),
        (np.timedelta64, np.timedelta64(1, "M"), "no fixed length"),
        (np.timedelta64, np.timedelta64(1, "ps"), "cannot hold"),
        (Money, Decimal("0.001"), "over 2 digits after the point"),
        (Money, Decimal("1e-999999"), "over 2 digits after the point"),
        (Money, 1000, "over 3 digits before the point"),
        (Money, Decimal("NaN"), "not a finite number"),
        (Money, 0.5, "not exact"),
        (Oslo, datetime(2020, 1, 1), "has no time zone"),
        (Oslo, datetime.max.replace(tzinfo=UTC), "years 1 to 9999"),
        (datetime, datetime(2020, 1, 1, tzinfo=UTC), "Zone"),
        (time, time(1, tzinfo=UTC), "time zone would be lost"),
        (UUID, str(UUID(int=1)), "of type str"),
        (Literal["a", 1], "b", "'b'"),
        (Literal["a", 1], True, "True"),
    ],
)
def test_what_would_change_is_refused_at_any_depth(wrap, t, value, complaint):
    t, value = wrap(t, value)
    with pytest.raises(ValueError, match=complaint):
        Batch.of(t, [value])


@pytest.mark.parametrize(
    ("t", "array", "complaint"),
    [
        (Pair, MASKED, "mask"),
        (float | None, MASKED[0], "mask"),
        (float, np.ones(2).view(Metres), "Metres"),
        (datetime, np.array(["NaT"], "M8[us]"), "give None"),
        (datetime | None, np.array([1], "M8[ns]"), "cannot hold"),
        (int | None, np.array([1], "M8[ns]"), "datetime64"),
        (date, np.array([2**62], "M8[D]"), "years 1 to 9999"),
        (time, np.array([24], "m8[h]"), "one day"),
    ],
)
def test_an_array_of_rows_is_refused_likewise(t, array, complaint):
    with pytest.raises(ValueError, match=complaint):
        Batch.of(t, array)


def test_what_fits_comes_back_as_declared():
    noon = datetime(2024, 7, 1, 12, tzinfo=timezone(timedelta(hours=-3)))
    with localcontext(prec=2):
        assert str(list(Batch.of(Money, [7, Decimal("-999.990"), Decimal("0e9")]))) == str(
            [Decimal("7.00"), Decimal("-999.99"), Decimal("0.00")]
        )
    assert Batch.of(Oslo, [noon])[0].isoformat() == "2024-07-01T17:00:00+02:00"
    assert Batch.of(Annotated[datetime | None, Zone("-03:30")], [noon])[0].isoformat() == "2024-07-01T11:30:00-03:30"
    assert repr(Batch.of(datetime, [pd.Timestamp(1000)])[0]) == repr(datetime(1970, 1, 1, 0, 0, 0, 1))
    assert list(Batch.of(date | None, np.array(["NaT", "2020-01-02"], "M8[D]"))) == [None, date(2020, 1, 2)]
    assert list(Batch.of(Literal["a", None], [None, np.str_("a")])) == [None, "a"]
    assert Batch.of(Pair, np.eye(2).view(np.matrix)).array.tolist() == [[1, 0], [0, 1]]


def test_a_zone_is_neither_added_nor_dropped_by_a_cast():
    naive, zoned = Batch.of(datetime, [datetime(2020, 1, 1)]), Batch.of(Oslo, [datetime(2020, 1, 1, tzinfo=UTC)])
    for t, batch in (Oslo, naive), (datetime, zoned), (time, Batch.of(timedelta, [timedelta(0)])):
        with pytest.raises(ValueError, match="expected"):
            Batch.of(t, batch)


def test_every_true_has_one_byte():
    odd = np.array([0, 1, 2], np.uint8).view(bool)
    assert Batch.of(bool, odd).array.view(np.uint8).tolist() == [0, 1, 1]
    assert Batch.of(np.ndarray, [odd])[0].view(np.uint8).tolist() == [0, 1, 1]


def test_a_read_only_view_of_a_buffer_is_copied():
    buffer = np.zeros(2, int)
    view = buffer.view()
    view.flags.writeable = False
    batches = Batch.of(int, view), Batch.of(int, np.broadcast_to(buffer[:1], 2))
    buffer[:] = 7
    assert list(map(list, batches)) == [[0, 0], [0, 0]]


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: Decimal, r"Annotated\[Decimal, Digits"),
        (lambda: Digits(39, 0), "from 1 to 38"),
        (lambda: Zone("Europe/Nowhere"), "no time zone 'Europe/Nowhere'"),
        (lambda: Annotated[float, Digits(5, 2)], "belongs on a Decimal"),
        (lambda: Literal[1.5], "bool, int, str or bytes"),
        (lambda: NamedTuple("Row", [("a", int), ("b", Annotated[int, Alias("a")] | None)]), "by the name 'a'"),
    ],
)
def test_a_wrong_annotation_has_a_remedy(make, complaint):
    with pytest.raises(JobError, match=complaint):
        Batch.of(make(), [])
