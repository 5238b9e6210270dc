"""A failure in work that has moved reads as if it had not, and leaves the job usable."""

import gzip
import time
from collections.abc import Iterator
from pathlib import Path

import pytest
from harness import on_ranks
from harness.delays import counting_helpers, eager

from mapred import Batch, Context, JobError, borrow, mapper, reducer

PAUSE = borrow({"seconds": 0.0})


def picky(i):
    time.sleep(PAUSE["seconds"])
    return 1 // (i - 57)


@mapper
def copies(i: int) -> Iterator[int]:
    yield from [i] * (i % 2)


@mapper
def picky_batch(numbers: Batch[int]) -> Batch[int]:
    return Batch.of(int, list(map(picky, numbers)))


@reducer
def picky_key(key: int, values: list[int]) -> int:
    return picky(key)


FAILING = {
    "in.txt.gz:58: picky": lambda lines: lines.map(picky, int),
    "in.txt.gz:58: picky raised": lambda lines: lines.filter(lambda i: i % 2).map(picky, int),
    "in.txt.gz:1 through in.txt.gz:59, record 57": lambda lines: lines.map(copies).map(picky, int),
    "in.txt.gz:57 through in.txt.gz:59": lambda lines: lines.map(picky_batch),
    "record 57: picky": lambda lines: lines.cache().map(picky, int),
    "record 57: the sort key": lambda lines: lines.sort(key=picky),
    "key 57: picky_key": lambda lines: lines.key_by(abs, int).reduce(picky_key),
}


@pytest.mark.smoke
@pytest.mark.parametrize("words", FAILING)
@on_ranks(3)
def test_the_error_is_the_same_wherever_the_record_ran(monkeypatch, words):
    eager(monkeypatch)
    with Context() as ctx:
        if ctx.rank == 0:
            Path("in.txt.gz").write_bytes(gzip.compress("".join(f"{i}\n" for i in range(60)).encode()))
        ctx.comm.Barrier()
        lines = ctx.read("in.txt.gz", int)
        found = []
        for seconds in 0.0, 0.004:
            monkeypatch.setitem(PAUSE._value, "seconds", seconds)
            with pytest.raises(JobError) as raised:
                FAILING[words](lines).count()
            found.append((raised.value.message, raised.value.where, raised.value.rank, raised.value.function))
            assert "1 // (i - 57)" in raised.value.traceback
        assert found[0] == found[1] and words in found[1][0], found
        with counting_helpers(ctx) as helpers:
            assert lines.filter(lambda i: i < 50).map(picky, int).sum() == -50
        assert helpers


@on_ranks(3)
def test_a_sum_that_is_too_large_only_while_combining_is_no_failure_where_it_moves(monkeypatch):
    @reducer(combinable=True)
    def total(key: int, values: list[int]) -> int:
        time.sleep(0.004)
        return sum(values)

    def signed(i):
        return i // 2 % 30, 2**62 if i < 60 else -(2**62)

    eager(monkeypatch)
    with Context() as ctx:
        data = ctx.range(3000).filter(lambda i: i < 60 or 1020 <= i < 1080).map(signed, tuple[int, int])
        assert sorted(data.reduce(total).collect()) == [(key, 0) for key in range(30)]
