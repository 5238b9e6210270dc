"""JSON Lines as other programs write them."""

import json
import random
import re
import tracemalloc
from datetime import date
from typing import Annotated, NamedTuple

import numpy as np
import pytest
from harness import write
from harness.formats import Alone, read, refusal
from numpy.typing import NDArray

from mapred import Shape
from mapred.io.files import open_source
from mapred.io.options import ReadOptions
from mapred.storage.memory import Memory
from mapred.types.annotations import datatype_for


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


@pytest.mark.parametrize("kind", [str, bytes])
def test_the_remedy_for_a_lone_surrogate_works(kind):
    write("in.jsonl", r'["cut \ud83d", 1]' + "\n" + r'["\ude00\ud83d\ude00 \\ud83d", 2]' + "\n")
    said = refusal("in.jsonl", tuple[kind, int])
    assert "--errors replace" in said and "declare" not in said
    texts = ["cut \ufffd", "\ufffd😀 \\ud83d"]
    expected = texts if kind is str else [text.encode() for text in texts]
    assert [text for text, _ in read("in.jsonl", tuple[kind, int], errors="replace")] == expected


@pytest.mark.parametrize("count", [2, 100_000])
@pytest.mark.parametrize("joint", ["", "\n"])
@pytest.mark.parametrize(
    ("record", "item"),
    [(Stock, '{"part_name": "nut", "count": 1}'), (tuple[int, int], "[1, 2]"), (int, "7"), (list[int], "[1]")],
)
def test_an_array_is_refused_from_its_start(record, item, joint, count):
    write("in.json", f"[{joint}" + f",{joint}".join([item] * count) + f"{joint}]")
    tracemalloc.start()
    try:
        said = refusal("in.json", record, errors="skip")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert said.startswith("in.json: is one JSON array; ") and "jq" in said and peak < 1 << 20


def test_a_long_record_may_be_an_array():
    stock = [Stock("nut", count) for count in range(5000)]
    items = [each._asdict() for each in stock]
    assert read(write("in.jsonl", json.dumps(items)), list[Stock]) == [stock]
    assert read(write("in.jsonl", json.dumps([items[0], items])), tuple[Stock, list[Stock]]) == [(stock[0], stock)]


class Spot(NamedTuple):
    height: float | None


class Survey(NamedTuple):
    spots: list[Spot]
    color: str = "red"


def test_a_misspelt_key_does_not_give_the_default():
    line = '{"spots": [{"height": 1}], "colour": "blue"}\n'
    assert "has no 'color', but has 'colour'" in refusal(write("in.jsonl", line), Survey)
    assert "has no 'height', but has 'hieght'" in refusal(write("in.jsonl", '{"spots": [{"hieght": 1}]}'), Survey)
    assert read(write("in.jsonl", line * 3000 + '{"spots": [], "Color": "tan"}'), Survey)[-1] == ([], "tan")
    assert read(write("in.jsonl", '{"spots": [{"width": 1}], "tint": 1}'), Survey) == [([(None,)], "red")]


class Padded(NamedTuple):
    n: int
    wide: Annotated[NDArray[np.float64], Shape(10_000)] = np.ones(10_000)


@pytest.mark.parametrize(
    ("name", "content"), [("in.jsonl", '{"n": 1}\n' * 1000), ("in.csv", "n\n" + "1\n" * 1000)], ids=["json", "csv"]
)
def test_a_wide_default_makes_chunks_short(name, content):
    source = open_source([write(name, content)], datatype_for(Padded), ReadOptions(), Memory(1 << 26))
    columns = [column for split in range(source.prepare(Alone())) for column, _ in source.read(split)]
    assert sum(map(len, columns)) == 1000 and max(column.nbytes for column in columns) < 3 << 20
