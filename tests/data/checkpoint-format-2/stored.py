"""The app that saved the checkpoint beside it, on 2 ranks, until it was stopped in its second round."""

import os
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, Flag
from pathlib import Path
from typing import Annotated, Literal, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from mapred import Alias, Context, Counter, Digits, Shape, Zone, job, mapper, reducer, reducers


class Kind(Enum):
    LOW = "low"
    HIGH = 2


class Mode(Flag):
    READ = 1
    WRITE = 2


class Key(NamedTuple):
    name: Annotated[str | None, Alias("@name")]
    kind: Kind
    path: tuple[int, ...]


@dataclass
class Value:
    rounds: list[int]
    price: Annotated[Decimal, Digits(30, 2)] | None
    seen: Annotated[datetime, Zone("Europe/Oslo")]
    sizes: list[Literal["small", "large"] | None]
    inner: tuple[date, datetime, time, timedelta, UUID, Path, Mode, np.float32, bool, bytes] | None
    tags: dict[str, list[int]]
    point: Annotated[NDArray[np.float64], Shape(2)]


def made(i: int) -> tuple[Key, Value]:
    key = Key(f"é{i}" * i**2 if i else None, Kind.LOW if i % 2 else Kind.HIGH, tuple(range(i)))
    seen = datetime(2024, 10, 27, 2, 30, fold=i % 2, tzinfo=ZoneInfo("Europe/Oslo"))
    if i % 2:
        return key, Value([], None, seen, [], None, {}, np.zeros(2))
    times = date(2020, 1, 2), datetime(2020, 1, 2, 3), time(4, 5), timedelta(-1, 2)
    inner = *times, UUID(int=i), Path("a/b"), Mode(3), np.float32(0.1), True, b"x"
    return key, Value([], Decimal(-(10**25) - i) / 4, seen, ["large", None], inner, {"a": [i]}, np.ones(2))


def require_unsaved(round: int) -> None:
    assert int(os.environ.get("FIRST_ROUND", -1)) <= round < int(os.environ.get("STOP_AT", 9))


@mapper
def words_of(line: str, *, weights: dict[str, float], lines: Counter) -> list[tuple[str, float]]:
    require_unsaved(-1)
    lines.add()
    return [(word, weights.get(word, 1.0)) for word in line.split()]


@reducer
def stamped(key: Key, values: list[Value], *, round: int) -> Value:
    require_unsaved(round)
    (value,) = values
    value.rounds.append(round)
    return value


@job
def main(ctx: Context, path: str) -> list[str]:
    def shared(items, t):
        return ctx.from_local(items[ctx.rank :: ctx.size], t)

    def step(state, round):
        data, names, plain = state
        _, value = made(round)
        return (data.reduce(stamped, round=round), names, [*plain, value, {Kind.LOW}, 10**30]), False

    names = shared(["", "a", "é" * 5, "a name of more than thirty-two bytes"], str)
    data = shared(list(map(made, range(4))), tuple[Key, Value])
    lines = ctx.counter("lines")
    weighted = ctx.read(path, str).map(words_of, weights={"a": 0.25}, lines=lines)
    means = weighted.map(lambda words: words[-1], tuple[str, float]).reduce(reducers.mean)
    data, names, plain = ctx.iterate(step, (data.reduce(stamped, round=-1), names, []), max_rounds=2)
    return [*(repr(sorted(each.collect(), key=repr)) for each in (data, names, means)), repr((plain, lines.value))]
