"""JSON Lines, Parquet and .npy as other programs write them."""

import json
import random
import re
from datetime import date, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import write
from test_read import read, refusal
from test_read_tables import Edge, Point, Stock


class Place(NamedTuple):
    x: float
    y: float


class Visit(NamedTuple):
    who: str
    place: Place
    day: date
    tags: list[str]
    score: int | None


def test_json_lines_are_read_wherever_the_cuts_fall():
    rng = random.Random(3)
    for _ in range(20):
        rows = [("".join(rng.choices('a"\\\n\u2028😀{', k=3)), rng.randrange(-(2**63), 2**63)) for _ in range(8)]
        keys = rng.choice([("part_name", "count"), ("Part Name", "COUNT")])
        objects = [dict(zip(keys, row, strict=True)) | rng.choice([{}, {"more": [{}, None]}]) for row in rows]
        lines = [json.dumps(each, ensure_ascii=rng.random() < 0.5) for each in objects]
        write("in.jsonl", rng.choice(["", "\ufeff"]) + rng.choice(["\n", "\r\n", "\n \n"]).join(lines))
        for split in (7, 200, None):
            assert read("in.jsonl", Stock, split=split) == rows


def test_nested_json():
    write("in.jsonl", '{"who": "Ada", "place": {"y": 2, "x": 1.5}, "day": "2024-02-29", "tags": ["a"]}')
    assert read("in.jsonl", Visit) == [Visit("Ada", Place(1.5, 2), date(2024, 2, 29), ["a"], None)]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ('{"part_name": "nut", "count": "7"}', "in 'count', expected int, got '7'"),
        ('{"part_name": "nut", "count": 1.5}', "expected int, got 1.5"),
        ('{"part_name": 7, "count": 7}', "expected str, got 7"),
        ('{"part_name": "nut", "count": null}', r"int \| None"),
        ('{"part_name": "nut"}', "needs 'count'"),
        ('{"part_name": "nut", "count": 9223372036854775808}', "past the range"),
        ('{"part_name": "\\udc00", "count": 1}', "lone surrogate"),
        ('{"part_name": "nut", "cou', "is not JSON"),
        ('{"part_name": "a", "count": 1}{"part_name": "b", "count": 1}', "is not JSON"),
        ("[", "one whole record on each line"),
        ('{"part_name": "nut", "count": ' + "[" * 100_000 + "]" * 100_000 + "}", "nests"),
    ],
    ids=lambda value: value[:50],
)
def test_a_bad_json_line_is_located_or_skipped(line, complaint):
    good = '{"part_name": "bolt", "count": 2}\n'
    write("in.jsonl", f"{good}\n{line}\n{good}")
    assert re.match(f"in.jsonl:3: .*{complaint}", refusal("in.jsonl", Stock))
    assert read("in.jsonl", Stock, errors="skip") == [("bolt", 2)] * 2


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


@pytest.mark.parametrize("dtype", ["<i8", ">i4", "u1"])
@pytest.mark.parametrize("order", "CF")
def test_npy_in_any_layout(dtype, order):
    array = np.arange(90).reshape(30, 3).astype(dtype, order=order)
    np.save("in.npy", array)
    assert read("in.npy", Edge, split=50) == [(a, b) for a, b, _ in array.tolist()]
    assert np.array_equal(read("in.npy", Point, split=50), array)


def test_a_bad_npy_file_is_refused():
    np.save("in.npy", [[1.5, 2]])
    assert re.match("in.npy, row 0: expected int, got 1.5", refusal("in.npy", Edge))
    assert "not a whole .npy file" in refusal(write("cut.npy", Path("in.npy").read_bytes()[:-1]), Point)
    np.save("objects.npy", np.array([{}], object))
    assert "fixed-width" in refusal("objects.npy", Edge)
