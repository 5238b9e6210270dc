"""The type table: what comes back, what is refused, which keys are equal, and how values sort."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import pytest
from harness import on_ranks
from numpy.typing import NDArray

from mapred import Batch, Context, Groups, JobError, Part, Shape, mapper, reducer
from mapred.columns.serialize import from_frame, to_frame
from mapred.types.annotations import codec_for


class Colour(Enum):
    RED = 1
    BLUE = "b"


class Row(NamedTuple):
    name: str
    score: float | None


@dataclass(frozen=True)
class Box:
    width: int
    row: Row


def word(chance):
    return "".join(chance.choices("ab\0é😀", k=chance.randrange(12)))


def row(chance):
    return Row(word(chance), chance.choice([None, chance.random()]))


ORDERED = {
    bool: lambda c: c.random() < 0.5,
    int: lambda c: c.choice([-(2**63), 2**63 - 1, c.randrange(-9, 9)]),
    float: lambda c: c.choice([float("inf"), c.uniform(-1, 1), 0.5]),
    np.uint64: lambda c: np.uint64(c.choice([2**64 - 1, 3])),
    np.int8: lambda c: np.int8(c.randrange(-128, 128)),
    np.float32: lambda c: np.float32(c.random()),
    str: word,
    bytes: lambda c: c.randbytes(c.randrange(3)),
    date: lambda c: date(c.randrange(1, 9999), 2, 3),
    datetime: lambda c: datetime(c.randrange(1, 9999), 2, 3, 4, 5, 6, 7),
    tuple[int, str, bool]: lambda c: (c.randrange(3), word(c), c.random() < 0.5),
    tuple[int, ...]: lambda c: tuple(c.choices(range(3), k=c.randrange(4))),
    list[tuple[str, int]]: lambda c: [(word(c), 1) for _ in range(c.randrange(3))],
}
KEYS = ORDERED | {
    Path: lambda c: Path(c.choice(["a/b", "\udce9"])),
    Colour: lambda c: c.choice(list(Colour)),
    int | None: lambda c: c.choice([None, 0, 1]),
    Row: row,
    Box: lambda c: Box(c.randrange(3), row(c)),
    Annotated[NDArray[np.float64], Shape(None)]: lambda c: np.array([c.randrange(2), 1.5, c.randrange(2)]),
    Annotated[NDArray[np.int16], Shape(2, 2)]: lambda c: np.full((2, 2), c.randrange(3), np.int16),
    NDArray[np.int32]: lambda c: np.arange(c.randrange(4), dtype=np.int32),
}
VALUES = KEYS | {
    dict[tuple[int, str], list[Box]]: lambda c: {(1, word(c)): [Box(1, row(c))]},
    dict[str, list[int | None]]: lambda c: {word(c): [None, 2**63 - 1]},
    dict[float, Row]: lambda c: {c.random(): row(c)},
    list[tuple[date, tuple[bytes, ...]]]: lambda c: [(date(2000, 1, 2), (b"a",))],
    set[int]: lambda c: set(c.choices(range(8), k=3)),
}


def some(t, count=60):
    chance = random.Random(0)
    return [VALUES[t](chance) for _ in range(count)]


@pytest.mark.parametrize("t", VALUES, ids=str)
def test_a_value_comes_back_as_declared(t):
    values, codec = some(t), codec_for(t)
    assert repr(list(Batch.of(t, values))) == repr(values)
    assert repr(codec.decode(from_frame(to_frame(codec.encode(values)[::2])))) == repr(values[::2])


@on_ranks(3)
def test_every_type_crosses_ranks_as_a_key_and_as_a_value():
    with Context() as ctx:
        for t in VALUES:
            key = t if t in KEYS else int

            @reducer
            def every(key: key, values: list[t]) -> Iterator[t]:
                yield from values

            rows = list(zip(some(key), some(t)[::-1], strict=True))
            mine = rows[ctx.rank - 1 :: 2] if ctx.rank else []
            found = ctx.from_local(mine, tuple[key, t]).reduce(every).collect()
            assert sorted(map(repr, found)) == sorted(map(repr, rows)), t


@on_ranks(3)
def test_every_type_sorts_as_in_python():
    with Context() as ctx:
        for t in ORDERED:
            data = ctx.from_local(some(t)[ctx.rank :: 3], t)
            assert data.sort().collect() == sorted(some(t)), t
            assert data.top(5) == sorted(some(t), reverse=True)[:5], t


@on_ranks(3)
def test_equal_floats_are_one_key():
    floats = [0.0, -0.0, 1, 1.0, np.float32(1), float("nan"), -float("nan")]
    with Context() as ctx:
        for t, wrap in (float, lambda x: x), (tuple[str, float], lambda x: ("", x)), (list[float], lambda x: [x]):

            @reducer
            def size(key: t, values: list[int]) -> int:
                return len(values)

            found = ctx.from_local([(wrap(x), 1) for x in floats], tuple[t, int]).reduce(size).collect()
            assert sorted(size for _, size in found) == [6, 6, 9]


@pytest.mark.parametrize(
    ("t", "value"),
    [
        *((int, value) for value in (1.5, 1.0, "7", None, 2**63)),
        (float, 2**53 + 1),
        (float, None),
        (bool, 1),
        (str, b"a"),
        (str, "\ud800"),
        (np.uint8, 256),
        (date, datetime(2020, 1, 1)),
        (datetime, datetime(2020, 1, 1, tzinfo=UTC)),
        (tuple[int, int], (1, 2, 3)),
        (tuple[int, int], [1, 2]),
        (list[int], [1, 2.5]),
        (list[int], [2**63]),
        (list[bool], [0]),
        (list[str], ["\ud800"]),
        (list[tuple[int, int]], [(1,)]),
        (dict[str, int], {"a": None}),
        (Colour, 1),
        (Annotated[NDArray[np.int64], Shape(2)], np.array([1.5, 2])),
        (Annotated[NDArray[np.int64], Shape(2)], np.arange(3)),
    ],
)
def test_nothing_is_coerced(t, value):
    with pytest.raises(ValueError, match="expected"):
        Batch.of(t, [value])


def test_a_value_has_the_same_bytes_however_it_was_spelled():
    codec = codec_for(dict[str, list[tuple[int, float] | None]])
    column = codec.encode([{"a": [(1, 2.0), None]}, {"a": [(np.int8(1), 2), None]}])
    assert column[:1].compact().data.tobytes() == column[1:].compact().data.tobytes()


def test_an_array_is_not_coerced_either():
    for array in np.array([1.5]), np.array([2**63], np.uint64), np.array(["7"]):
        with pytest.raises(ValueError, match="expected int"):
            Batch.of(int, array)


@pytest.mark.parametrize("t", [Any, object, list, int | str, complex, dict[str, Any]], ids=str)
def test_an_unsupported_annotation_is_refused_by_name(t):
    with pytest.raises(JobError, match=r"test_types.py:\d+: vague cannot be used"):

        @mapper
        def vague(line: str) -> t: ...


def test_nesting_has_a_limit():
    t = int
    for _ in range(40):
        t = list[t]
    with pytest.raises(JobError, match="deeper than 32"):
        Batch.of(t, [])


def untyped(key, values: list[int]) -> int: ...
def by_dict(key: dict[str, int], values: list[int]) -> int: ...
def averaged(key: str, values: list[int]) -> float: ...
def summed(key: str, values: list[int]) -> int: ...
def in_parts(key: str, values: Part[int]) -> int: ...
def one_for_all(groups: Groups[str, int]) -> int: ...


@pytest.mark.parametrize(
    ("function", "options", "complaint"),
    [
        (untyped, {}, "needs an annotation on key"),
        (by_dict, {}, "cannot be a key"),
        (averaged, {"combinable": True}, "must give what it takes, int, not float"),
        (summed, {"combinable": True, "ordered": True}, "cannot be ordered"),
        (summed, {"merge": max, "ordered": True}, "cannot be split into subsets"),
        (summed, {"cost": 2}, "needs functions"),
        (in_parts, {"combinable": True}, "take a Part"),
        (one_for_all, {}, "must return a Batch"),
    ],
)
def test_a_reducer_that_cannot_work_is_refused_when_declared(function, options, complaint):
    with pytest.raises(JobError, match=f"{function.__name__} .*{complaint}"):
        reducer(**options)(function)


def test_decorated_functions_stay_callable():
    @mapper
    def doubled(n: int, *, times: int = 2) -> int:
        """Its docstring."""
        return n * times

    assert (doubled(2), doubled(2, times=3), doubled.__doc__) == (4, 6, "Its docstring.")
