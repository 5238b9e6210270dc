"""Parquet as other programs write it."""

from datetime import date, datetime
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from harness import write
from harness.formats import read, refusal
from numpy.typing import NDArray

from mapred import Shape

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
