"""The kernel reads JSON as the rule in Python does, and leaves to it whatever is odd."""

import json
import random
from decimal import Decimal
from typing import Annotated, Literal, NamedTuple

import pytest
from harness import full
from harness.random_types import random_kind, spelled

from mapred import Alias, Digits
from mapred.io.json.columns import JsonConverter
from mapred.io.options import ReadOptions
from mapred.parsing.json_dumping import dump
from mapred.parsing.json_loading import from_json, loader
from mapred.types.annotations import datatype_for
from mapred.types.strings import TEXT


class Place(NamedTuple):
    name: Annotated[str, Alias("név")]
    at: tuple[float, int] = (0.0, 0)


class Order(NamedTuple):
    order_id: int
    places: list[Place | None]
    price: Annotated[Decimal, Digits(38, 2)] | None
    state: Literal["new", "old"] | None = "new"


def agreed(datatype, lines, converter=None):
    """Which lines the kernel took. It must have read them as the rule does."""
    done, column = (converter or JsonConverter(datatype, ReadOptions())).convert(TEXT.encode(lines))
    load = loader(datatype, None)
    by_rule = datatype.encode(load(from_json(line)) for line, taken in zip(lines, done, strict=True) if taken)
    assert spelled(datatype.decode(column)) == spelled(datatype.decode(by_rule)), lines
    return done.tolist()


@pytest.mark.parametrize("seed", [0, *map(full, range(1, 30))])
def test_ordinary_json_of_any_type_needs_no_python(seed):
    chance = random.Random(seed)
    for kind in (random_kind(chance) for _ in range(60)):
        style = {"ensure_ascii": chance.random() < 0.5, "separators": chance.choice([(",", ":"), (" , ", "\t: ")])}
        lines = [json.dumps(dump(kind.draw(chance)), **style) for _ in range(6)]
        assert all(agreed(datatype_for(kind.annotation), lines)), lines


@pytest.mark.parametrize("count", [800, full(50_000)])
def test_damaged_lines_are_left_over_or_read_by_the_rule(count):
    chance, datatype = random.Random(1), datatype_for(Order)
    converter = JsonConverter(datatype, ReadOptions())
    good = [
        r'{"orderId": 1, "x": [{"y": [1e5, true, "\\"]}, null], "places": [{"n\u00e9v": "\ud83d\ude00\n\/"}, null]}',
        '{"state":null,"price":123456789012345678901234567.89,"places":[["a",[-0.5,2.0]]],"order_id":-20}',
        '{"order_id": 3, "places": [{"at": {"value": 1, "key": "NaN"}, "név": ""}], "price": "1.5", "state": "old"}',
    ]
    assert agreed(datatype, good, converter) == [True] * 3
    pieces, taken = [*'{}[],:"\\ 0-.eun\t\n', "", "", "null", '"order_id":2,', "\\udc00"], 0
    for _ in range(count):
        line = chance.choice(good)
        at = chance.randrange(len(line) + 1)
        damaged = line[:at] + chance.choice(pieces) + line[at + chance.choice([0, 1, 1, 4, 999]) :]
        taken += agreed(datatype, [damaged, line], converter)[0]
    assert 0 < taken < count / 2


def test_objects_may_have_any_number_of_other_keys():
    lines = [f'{{"k{n}": 0, "order_id": {n}, "places": []}}' for n in range(1500)]
    assert 1000 < sum(agreed(datatype_for(Order), lines)) < 1500
