"""Free-form JSON: Any and TypedDict, in memory and in files."""

import json
import random
from collections import Counter
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, Required, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import full, write
from harness.formats import read, refusal, save
from harness.random_types import FREE_FORM, random_kind, spelled

from mapred import Batch, UsageError
from mapred.errors import BadValue
from mapred.types.annotations import datatype_for
from mapred.types.keys import KeyEncoder
from mapred.types.order import sorted_rows


class Post(TypedDict, total=False):
    day: "Required[date]"
    likes: NotRequired[int]


def nested(levels):
    return [nested(levels - 1)] if levels else 0


@pytest.mark.parametrize("seed", [0, *map(full, range(1, 30))])
def test_any_type_around_them_reads_back_from_every_format(seed):
    chance = random.Random(seed)
    for kind in [random_kind(chance, leaves=FREE_FORM) for _ in range(20)] + FREE_FORM:
        record = NamedTuple("Row", [("n", int), ("x", kind.annotation)])  # noqa: UP014
        rows = [record(n, kind.draw(chance)) for n in range(8)]
        for format in "csv", "jsonl", "parquet":
            assert spelled(read(save(f"out.{format}", record, rows), record)) == spelled(rows), (format, kind)


@pytest.mark.parametrize("t", [dict[str, Any], Any, Post])
def test_a_line_is_read_and_written_whole(t):
    line = '{"z": [1, 1.0, -0.0, NaN, true, null, {}], "day": "2024-01-02", "é": "1", "id": 123456789012345678901234}\n'
    save("out.jsonl", t, read(write("in.jsonl", line), t))
    assert Path("out.jsonl").read_text() == line


def test_a_typed_dict_checks_the_keys_that_it_declares():
    assert read(write("in.jsonl", '{"day": "2024-01-02", "x": 1}'), Post) == [{"day": date(2024, 1, 2), "x": 1}]
    assert "in.jsonl:1: Post needs 'day'" in refusal(write("in.jsonl", '{"likes": 1}'), Post)
    assert "in 'likes', expected int" in refusal(write("in.jsonl", '{"day": "2024-01-02", "likes": "1"}'), Post)


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ("1e999", "range of a float"),
        ('"\\ud800"', "lone surrogate"),
        (json.dumps(nested(201)), "200 levels"),
        ("1" * 5000, "thousands of digits"),
    ],
    ids=["float", "surrogate", "depth", "digits"],
)
def test_what_would_change_is_refused_with_its_line(value, said):
    found = refusal(write("in.jsonl", f'{{"a": 1}}\n{{"a": {value}}}\n'), dict[str, Any])
    assert found.startswith("in.jsonl:2") and said in found


def test_only_json_values_are_taken():
    loop = []
    loop.append(loop)
    assert list(Batch.of(Any, [Counter("a"), np.float32(0.5), nested(200)])) == [{"a": 1}, 0.5, nested(200)]
    for value in (1, 2), {1: 2}, b"a", date.min, {"a": {1}}, loop, nested(201), "\ud800":
        with pytest.raises(BadValue):
            Batch.of(Any, [value])


def test_they_are_neither_keys_nor_ordered():
    datatype = datatype_for(list[Any])
    with pytest.raises(UsageError, match="cannot be a key"):
        KeyEncoder(datatype)
    with pytest.raises(UsageError, match="no order"):
        sorted_rows(datatype, datatype.encode([[1], ["a"]]))


def test_the_columns_of_other_programs_keep_their_values():
    record = NamedTuple("Row", [("text", Any), ("meta", dict[str, Any]), ("post", Post)])  # noqa: UP014
    row = {"text": "1", "meta": {"a": [1], "b": None}, "post": {"day": date(2024, 1, 2), "x": "y"}}
    pq.write_table(pa.Table.from_pylist([row]), "in.parquet")
    assert read("in.parquet", record) == [record(**row)]
    assert "mapred schema" in refusal("in.parquet", dict[str, Any])
