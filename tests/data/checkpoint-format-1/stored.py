"""The app that saved the checkpoint beside it, on 2 ranks, until it was stopped in its third round."""

import os
from datetime import date, datetime
from enum import Enum
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mapred import Context, Counter, Dataset, Shape, job, mapper, reducer


class Kind(Enum):
    ONLY = 1


class Value(NamedTuple):
    rounds: int
    vector: Annotated[NDArray[np.float32], Shape(2)]
    when: tuple[date, datetime, bool, bytes]
    packed: dict[str, list[tuple[float, Kind] | None]]
    others: tuple[dict[tuple[int, int], set[int]], NDArray[np.int8]]


@mapper
def first(line: str) -> tuple[str, Value]:
    when = date(2020, 1, 2), datetime(2020, 1, 2, 3), True, b"x"
    others = {(1, 2): {3}}, np.arange(3, dtype=np.int8)
    return line, Value(0, np.ones(2, np.float32), when, {line: [None, (0.5, Kind.ONLY)]}, others)


@reducer
def again(key: str, values: list[Value], *, calls: Counter) -> Value:
    calls.add()
    return values[0]._replace(rounds=sum(value.rounds + 1 for value in values))


@job
def main(ctx: Context, inputs: list[Path]) -> list[str]:
    calls = ctx.counter("calls")

    def step(state: tuple[Dataset[tuple[str, Value]], list[object]], round: int):
        assert int(os.environ.get("FIRST_ROUND", 0)) <= round < int(os.environ.get("STOP_AT", 9))
        return (state[0].reduce(again, calls=calls), [*state[1], (round, 0.5, "é", np.eye(1), Kind.ONLY)]), False

    data = ctx.read(inputs, str).map(first).reduce(again, calls=calls)
    data, plain = ctx.iterate(step, (data, [data.count()]), max_rounds=4)
    return [*map(repr, data.collect()), repr(plain), str(calls.value)]
