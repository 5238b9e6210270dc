"""Parquet as other programs write it."""

import random
import re
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal, NamedTuple
from uuid import UUID

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import write
from harness.formats import read, refusal
from numpy.typing import NDArray

from mapred import Batch, Digits, JobError, Shape, Zone
from mapred.io.parquet import chunk_sizes, row_group

Point = Annotated[NDArray[np.float64], Shape(None)]


class Stock(NamedTuple):
    part_name: str
    count: int


class Place(NamedTuple):
    x: float
    y: float


class Visit(NamedTuple):
    who: str
    place: Place
    day: date
    tags: list[str]
    score: int | None


def test_parquet_by_name_across_row_groups():
    rows = [(f"part {i % 7}", i) for i in range(1000)]
    frame = pd.DataFrame(rows, columns=["Part Name", "Count"]).assign(other=1.5)
    frame.to_parquet("plain.parquet", row_group_size=90)
    frame.astype({"Part Name": "category", "Count": float}).to_parquet("cast.parquet")
    assert read("plain.parquet", Stock, split=500) == read("cast.parquet", Stock) == rows
    assert read("plain.parquet", tuple[str, int]) == rows
    assert "needs source" in refusal("plain.parquet", NamedTuple("Link", [("source", int)]))


def test_nested_parquet():
    row = {"who": "Ada", "place": {"y": 2, "x": 1.5}, "day": datetime(2024, 2, 29), "tags": ["a"], "score": None}
    pq.write_table(pa.Table.from_pylist([row]), "in.parquet")
    assert read("in.parquet", Visit) == [Visit("Ada", Place(1.5, 2), date(2024, 2, 29), ["a"], None)]


def test_points_in_parquet_are_columns_or_lists():
    pq.write_table(pa.table({"x": [1.0, 3.0], "y": [2, 4]}), "columns.parquet")
    pq.write_table(pa.table({"embedding": [[1.0, 2.0], [3.0, 4.0]]}), "lists.parquet")
    assert np.array(read(["columns.parquet", "lists.parquet"], Point)).tolist() == [[1, 2], [3, 4]] * 2
    pq.write_table(pa.table({"embedding": [[1.0, 2.0], [3.0]]}), "ragged.parquet")
    assert refusal("ragged.parquet", Point).startswith("ragged.parquet")


def test_a_bad_parquet_row_is_located_or_skipped():
    pq.write_table(pa.table({"part_name": list("abcde"), "count": [0, 1, 2, None, 4]}), "in.parquet", row_group_size=2)
    assert refusal("in.parquet", Stock).startswith("in.parquet, row 3: in column 'count', expected int, got null")
    assert read("in.parquet", Stock, errors="skip") == [("a", 0), ("b", 1), ("c", 2), ("e", 4)]
    write("cut.parquet", Path("in.parquet").read_bytes()[:-20])
    assert refusal("cut.parquet", Stock).startswith("cut.parquet: is truncated")


def row(kind):
    return NamedTuple("Row", [("x", kind)])


def saved(values, **options):
    pq.write_table(pa.table({"x": values}), "in.parquet", **options)
    return "in.parquet"


def column(path, kind, **options):
    return [found.x for found in read(path, row(kind), **options)]


def test_int96_times_are_exact_or_refused():
    far = [datetime(9999, 12, 31, 1, 2, 3, 4), None, datetime(1500, 1, 1)]
    spark = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    assert column(saved(far, **spark), datetime | None) == far
    assert column("in.parquet", Annotated[datetime, Zone("+01:00")] | None)[2] == far[2].replace(tzinfo=UTC)
    assert "row 0" in refusal("in.parquet", row(np.datetime64))
    inside = [[{"at": at, "n": 1}] for at in far] + [None]
    assert column(saved(inside, **spark), list[tuple[datetime | None, int]] | None) == [
        *([(at, 1)] for at in far),
        None,
    ]
    saved(pa.array([1000, -1], pa.timestamp("ns")), **spark)
    assert column("in.parquet", np.datetime64) == [np.datetime64(1000, "ns"), np.datetime64(-1, "ns")]
    assert re.search("row 1: in column 'x'.*nanoseconds", refusal("in.parquet", row(datetime)))


@pytest.mark.parametrize("index", [pd.Index([7, 9, 8], name="shop"), pd.RangeIndex(7, 10, name="shop")])
def test_a_named_pandas_index_is_the_first_column(index):
    frame = pd.DataFrame({"units": [1, 2, 3]}, index)
    frame.to_parquet("in.parquet", row_group_size=2)
    expected = list(zip(index, frame["units"], strict=True))
    assert read("in.parquet", tuple[int, int]) == expected
    assert read("in.parquet", NamedTuple("Row", [("shop", int)])) == [(shop,) for shop in index]
    frame.rename_axis(None).to_parquet("in.parquet")
    assert read("in.parquet", int) == [1, 2, 3]


def test_a_page_checksum_is_verified():
    saved([1, 0x0102030405], write_page_checksum=True, compression="none", write_statistics=False)
    write("in.parquet", Path("in.parquet").read_bytes().replace(b"\5\4\3\2\1", b"\5\4\3\2\0"))
    assert re.search("in.parquet: is truncated, damaged.*checksum", refusal("in.parquet", int, errors="skip"))


@pytest.mark.parametrize("is_scanned", [False, True])
def test_damage_anywhere_is_an_error_with_the_name_of_the_file(is_scanned, monkeypatch):
    if is_scanned:
        monkeypatch.setattr(row_group, "_UNSCANNED_BATCHES", 0)
        monkeypatch.setattr(row_group, "_is_all_dictionary", lambda chunk: False)
        monkeypatch.setattr(chunk_sizes, "_SHORT_TEXT", 0)
    pq.write_table(pa.table({"key": ["a", "b", "a"], "value": [[1], None, []]}), "in.parquet", store_schema=False)
    whole, chance = Path("in.parquet").read_bytes(), random.Random(0)
    for _ in range(200):
        data = bytearray(whole)
        data[chance.randrange(len(data))] = chance.randrange(256)
        try:
            assert len(read(write("in.parquet", bytes(data)), tuple[str, list[int] | None])) == 3
        except JobError as error:
            assert str(error).startswith("in.parquet")


def test_columns_are_told_apart_from_dotted_names_and_only_those_needed_are_read():
    table = pa.table({"a": [{"b": 1, "c": 2}], "a.d": [3], "twice": [4]}).append_column("twice", [[5]])
    pq.write_table(table, "in.parquet")
    assert read("in.parquet", NamedTuple("Row", [("a", NamedTuple("A", [("d", int), ("c", int)]))])) == [((3, 2),)]
    assert "more than one column is named 'twice'" in refusal("in.parquet", NamedTuple("Row", [("twice", int)]))


def test_columns_that_do_not_fit_together_are_read_in_passes(monkeypatch):
    rows = [(f"é{i % 3}", [i] * (i % 3), (i, None), datetime(9999, 1, 1 + i % 9)) for i in range(50)]
    kind = tuple[str, list[int], tuple[int, str | None] | None, datetime]
    pq.write_table(pa.table(Batch.of(kind, rows)), "in.parquet", use_deprecated_int96_timestamps=True)
    monkeypatch.setattr(row_group, "_DECODER_BYTES", 1 << 50)
    monkeypatch.setattr(chunk_sizes, "_LEVEL_BYTES", 1 << 16)  # So that a batch has a few rows.
    assert read("in.parquet", kind) == rows


class Order(NamedTuple):
    id: UUID
    price: Annotated[Decimal, Digits(9, 2)] | None
    at: Annotated[datetime, Zone("UTC")]
    opens: time
    size: Literal["s", "m"]
    tags: list[str | None] | None
    place: Place | None
    extras: dict[str, int]


ORDERS = [
    Order(UUID(int=1), Decimal("-1.25"), datetime(2024, 5, 1, tzinfo=UTC), time(9), "m", ["é", None], None, {"a": 1}),
    Order(UUID(int=1 << 127), None, datetime(1, 1, 2, tzinfo=UTC), time(0, 0, 0, 1), "s", None, Place(1, 2), {}),
]


@pytest.mark.parametrize("version", ["V1", "V2"])
def test_files_of_duckdb(version):
    orders = pa.table(Batch.of(Order, ORDERS * 50))
    duckdb.from_arrow(orders).query("t", f"copy t to 'in.parquet' (parquet_version {version})")
    assert read("in.parquet", Order) == ORDERS * 50


def test_intervals_of_duckdb():
    spans = duckdb.sql("from (values (interval '2 days 3.5 seconds'), (null), (interval '1 month')) t(x)")
    spans.write_parquet("in.parquet")
    expected = [timedelta(2, 3.5), None]
    assert read("in.parquet", timedelta | None, errors="skip") == expected
    assert list(Batch.of(timedelta | None, spans.limit(2))) == expected
    assert re.search("row 2: .*months", refusal("in.parquet", timedelta | None))


def test_files_of_polars():
    frame = pl.DataFrame(Batch.of(Order, ORDERS * 50))
    frame.cast({"size": pl.Enum(["m", "s"]), "tags": pl.List(pl.Categorical)}).write_parquet(
        "in.parquet", row_group_size=30
    )
    assert read("in.parquet", Order) == ORDERS * 50


def test_files_in_the_old_layouts_of_spark_and_hive():
    options = {"flavor": "spark", "use_compliant_nested_type": False, "store_decimal_as_integer": True}
    pq.write_table(pa.table(Batch.of(Order, ORDERS)), "in.parquet", store_schema=False, **options)
    assert read("in.parquet", Order) == ORDERS
