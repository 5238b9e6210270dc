"""JSON Lines as other programs write them."""

import json
import random
import re
from datetime import date
from typing import NamedTuple

import pytest
from harness import write
from harness.formats import read, refusal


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
