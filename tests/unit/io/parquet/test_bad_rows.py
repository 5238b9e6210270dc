"""Skipping bad rows leaves out just those that fail on their own, and takes few conversions."""

import random
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Literal, NamedTuple
from unittest import mock
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness.formats import read, refusal
from harness.random_types import Suit, spelled
from numpy.typing import NDArray

from mapred import Batch, Digits, Shape
from mapred.batch.arrow.table import TableConverter
from mapred.batch.bad_rows import BadRows, from_array
from mapred.errors import BadValue
from mapred.types.annotations import datatype_for
from mapred.types.nested import required

NEW_YEAR = datetime(2024, 1, 1)
ENTRIES = pa.map_(pa.string(), pa.int64())
CASES = {  # The declared type, the stored one, a good value and a bad one.
    "null": (int, pa.int64(), 1, None),
    "range": (np.int8, pa.int64(), -128, 128),
    "sign": (int, pa.uint64(), 1, 2**63),
    "fraction": (int, pa.float64(), 2.0, 2.5),
    "inexact": (float, pa.int64(), 3, 2**53 + 1),
    "narrow float": (np.float32, pa.float64(), 0.5, 1e300),
    "digits": (Annotated[Decimal, Digits(3, 1)], pa.decimal128(9, 2), Decimal("1.50"), Decimal("1.55")),
    "decimal as int": (int, pa.decimal128(9, 2), Decimal("1.00"), Decimal("1.50")),
    "decimal as float": (float, pa.decimal128(30, 0), Decimal(5), Decimal(10**25 + 1)),
    "utf-8": (str, pa.binary(), b"a", b"\xff"),
    "view": (date, pa.string_view(), "2024-01-01", "soon"),
    "text": (date, pa.string(), "2024-01-01", "soon"),
    "uuid": (UUID, pa.binary(), bytes(16), bytes(3)),
    "enum": (Suit, pa.string(), "CLUBS", "CUPS"),
    "literal": (Literal[1, 2], pa.int64(), 2, 3),
    "time of day": (date, pa.timestamp("us"), NEW_YEAR, NEW_YEAR + timedelta(hours=1)),
    "zone": (date, pa.timestamp("us", "+01:00"), datetime(2024, 1, 1, 23, tzinfo=UTC), NEW_YEAR.replace(tzinfo=UTC)),
    "year": (datetime, pa.timestamp("ms"), 0, 2**50),
    "nanoseconds": (np.datetime64, pa.timestamp("us"), NEW_YEAR, datetime(9000, 1, 1)),
    "shape": (Annotated[NDArray[np.int64], Shape(2)], pa.list_(pa.int64()), [1, 2], [1]),
    "items": (tuple[int, int], pa.list_(pa.int64()), [1, 2], [1, None]),
    "length": (tuple[int, int], pa.list_(pa.int64()), [1, 2], []),
    "key twice": (dict[str, int], ENTRIES, [("a", 1)], [("a", 1), ("a", 2)]),
}


def nestings(kind, stored, values, chance):
    """The values as a column, inside lists and inside structs."""
    yield kind if kind is int else kind | None, stored, values
    lists = [chance.choice([None, [], [value], [value], [values[0], value]]) for value in values]
    yield list[kind] | None, pa.list_(stored), lists
    structs = [chance.choice([None, {"a": value}, {"a": value}]) for value in values]
    yield NamedTuple("Inner", [("a", kind)]) | None, pa.struct({"a": stored}), structs


def counted_read(kind):
    with mock.patch.object(TableConverter, "column", autospec=True, side_effect=TableConverter.column) as column:
        return read("in.parquet", kind, errors="skip"), column.call_count


@pytest.mark.parametrize("name", CASES)
def test_many_bad_rows_are_skipped_at_once(name):
    declared, stored, good, bad = CASES[name]
    chance = random.Random(name)
    for kind, arrow_type, values in nestings(declared, stored, [good, *chance.choices([good, bad], k=40)], chance):
        record = NamedTuple("Row", [("n", int), ("x", kind)])  # noqa: UP014
        table = pa.table({"n": range(len(values)), "x": pa.array(values, arrow_type)})
        expected = []
        for row in range(len(table)):
            with suppress(BadValue):
                expected += Batch.of(record, table[row : row + 1])
        assert 0 < len(expected) < len(table)
        for use_dictionary in False, True:
            pq.write_table(table, "in.parquet", use_dictionary=use_dictionary)
            found, conversions = counted_read(record)
            assert spelled(found) == spelled(expected)
            assert conversions <= 3
        first_bad = min(set(range(len(table))) - {row.n for row in expected})
        assert refusal("in.parquet", record).startswith(f"in.parquet, row {first_bad}: in column 'x'")


def test_the_bad_rows_of_all_columns_are_found_together():
    columns = {f"c{column}": [None if row == column else row for row in range(60)] for column in range(50)}
    pq.write_table(pa.table(columns), "in.parquet")
    assert counted_read(tuple[(int,) * 50]) == ([(row,) * 50 for row in range(50, 60)], 2)


ARRAYS = [
    np.array([0, -1, 127, 128, 2**53 + 1, 2**63 - 1, -(2**63)]),
    np.array([0, 255, 256, 2**63, 2**64 - 1], np.uint64),
    np.array([0.5, np.nan, np.inf, 7e4, 1e300]),
    np.array(["2024-01-01", "2024-01-01T01", "NaT", "9000-01-01", "12000-01-01"], "M8[s]"),
    np.array([0, 1, "NaT", 1000], "m8[ns]"),
    np.array([1, None, "a", 300], object),
]
NUMBERS = [int, np.int8, np.uint8, np.uint64, float, np.float16, int | None]
TIMES = [date, datetime, datetime | None, np.datetime64, timedelta, timedelta | None]


@pytest.mark.parametrize("kind", NUMBERS + TIMES)
def test_the_bad_rows_of_a_numpy_array_are_those_that_fail_alone(kind):
    datatype = datatype_for(kind)

    def fails(array):
        try:
            datatype.from_array(array)
        except BadValue:
            return True
        return False

    for array in filter(fails, ARRAYS):
        with pytest.raises(BadRows) as caught:
            from_array(datatype, array)
        alone = [fails(array[row : row + 1]) for row in range(len(array))]
        is_other_time = array.dtype.kind in "Mm" and array.dtype.kind != required(datatype).dtype.kind
        if is_other_time or (array.dtype == object and kind is np.datetime64):
            alone = [False] * len(array)  # These are left to be found by halving.
        assert caught.value.rows.tolist() == alone
