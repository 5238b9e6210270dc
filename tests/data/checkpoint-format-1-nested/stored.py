"""The app that saved the checkpoint beside it, on 2 ranks, until it was stopped in its second round."""

import os
from dataclasses import dataclass
from datetime import date, datetime
from enum import Enum, Flag, IntEnum
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mapred import Context, Shape, job, reducer


class Kind(Enum):
    LOW = "low"
    HIGH = 2


class Level(IntEnum):
    TOP = 9
    BOTTOM = 1


class Mode(Flag):
    READ = 1
    WRITE = 2


class Key(NamedTuple):
    name: str | None
    kind: Kind
    path: tuple[int, ...]


@dataclass
class Value:
    rounds: list[int]
    gap: float | None
    mode: Mode
    levels: list[Level | None]
    inner: tuple[date, datetime, Path, np.float32, bool, bytes] | None
    keys: list[Key]
    tags: dict[int, frozenset[str]] | None
    point: Annotated[NDArray[np.float64], Shape(2)] | None


def made(i: int) -> tuple[Key, Value]:
    key = Key(f"é{i}" if i else None, Kind.LOW if i % 2 else Kind.HIGH, tuple(range(i)))
    inner = date(2020, 1, 2), datetime(2020, 1, 2, 3), Path("a/b"), np.float32(0.1), True, b"x"
    if i % 2:
        return key, Value([], None, Mode(0), [], None, [], None, None)
    tags = {i: frozenset("abc")}
    return key, Value([], i / 4, Mode(3), [Level.TOP, None, Level.BOTTOM], inner, [key], tags, np.ones(2))


@reducer
def stamped(key: Key, values: list[Value], *, round: int) -> Value:
    assert int(os.environ.get("FIRST_ROUND", -1)) <= round < int(os.environ.get("STOP_AT", 9))
    (value,) = values
    value.rounds.append(round)
    return value


@job
def main(ctx: Context) -> list[str]:
    def step(state, round):
        data, words, plain = state
        return (data.reduce(stamped, round=round), words, [*plain, Mode(round), Level.TOP, {Kind.LOW}]), False

    def shared(items, t):
        return ctx.from_local(items[ctx.rank :: ctx.size], t)

    words = shared([1, 2, 3], int), shared([Kind.LOW], Kind), shared([None, 1.5], float | None)
    data = shared(list(map(made, range(4))), tuple[Key, Value]).reduce(stamped, round=-1)
    data, words, plain = ctx.iterate(step, (data, words, []), max_rounds=2)
    rows = [(key, {**vars(value), "tags": value.tags == made(len(key.path))[1].tags}) for key, value in data.collect()]
    return [*map(repr, rows), *(repr(sorted(each.collect(), key=repr)) for each in words), repr(plain)]
