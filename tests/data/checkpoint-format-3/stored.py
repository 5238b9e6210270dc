"""The app that saved the checkpoint beside it, on 2 ranks, until it failed at its end. That has each kind of piece."""

import os
import time

from mapred import Context, Counter, job, mapper, reducer


def worked(value: int) -> int:
    assert not os.environ.get("RESUMED")
    time.sleep(0.06)
    return value


@mapper
def counted(i: int, *, calls: Counter) -> int:
    calls.add()
    return worked(i)


@reducer
def total(key: int, values: list[int]) -> int:
    return sum(values)


@job
def main(ctx: Context) -> list[int]:
    calls = ctx.counter("calls")
    point = ctx.range(20).map(lambda i: (i, i * i // i), tuple[int, int]).reduce(total)
    state = ctx.range(19).map(counted, calls=calls).count()
    rows = ctx.range(19).map(counted, calls=calls).collect()
    of_stored = point.values().map(counted, calls=calls).sum()
    assert not os.environ.get("FAIL")
    return [state, of_stored, 2 * len(rows), calls.value]
