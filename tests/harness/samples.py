"""Seeded random values of every supported type."""

import random
from dataclasses import dataclass
from datetime import date, datetime
from enum import Enum
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mapred import Shape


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
