"""Records that a reader refuses or a function raises on go to a file, and the job goes on."""

import gzip
import json
import os
import random
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from harness import failure, full, mapred, on_ranks, succeeded, write
from harness.delays import counting_helpers, eager
from harness.files import app
from harness.stopping import resumed, save_eagerly, work
from mpi4py import MPI

from mapred import Batch, Context, Counter, JobError, mapper, reducers
from mapred.udf import rows as row_calls


def listed(*fields):
    return [
        tuple(row[field] for field in fields) for row in map(json.loads, Path("bad.jsonl").read_text().splitlines())
    ]


def lines(texts):
    if MPI.COMM_WORLD.rank == 0:
        write("in.txt", "".join(f"{text}\n" for text in texts))
    MPI.COMM_WORLD.Barrier()


@mapper
def one(line: str, *, seen: Counter) -> tuple[str, list[int | None]]:
    seen.add()
    return line, [None, int(line) ** 30 if line == "77" else int(line)]


@mapper
def many(line: str, *, seen: Counter) -> Iterator[tuple[str, list[int | None]]]:
    for _ in range(3):
        seen.add()
        yield line, [None]
    yield line, [int(line) ** 30 if line == "77" else int(line)]


@mapper
def of_batch(batch: Batch[str], *, seen: Counter) -> Iterator[int]:
    for line in batch:
        seen.add()
        yield int(line) ** 30 if line == "77" else int(line)


@mapper
def to_batches(line: str, *, seen: Counter) -> Iterator[Batch[int]]:
    seen.add()
    yield Batch.of(int, np.arange(2))
    yield Batch.of(int, [int(line) ** 30 if line == "77" else int(line)])


@pytest.mark.parametrize("mode", ["never", "always"])
@pytest.mark.parametrize("name", ["one", "many", "of_batch", "to_batches"])
@on_ranks(3)
def test_the_result_and_the_counts_are_those_of_the_good_records(name, mode, monkeypatch):
    """77 gives a number that fits no int, which is found only when a part of the result has been copied."""
    monkeypatch.setenv("MAPRED_COMPILE", mode)
    monkeypatch.setattr(row_calls, "BATCH_BYTES", 100)
    chance = random.Random(1)
    texts = [chance.choice([str(i % 70), str(i % 70), "x", "77"]) for i in range(120)]

    def outcome(texts, **options):
        lines(texts)
        with Context(**options) as ctx:
            seen = ctx.counter("seen")
            return ctx.read("in.txt", str).map(globals()[name], seen=seen).collect(), seen.value

    assert outcome(texts, rejects="bad.jsonl") == outcome([text for text in texts if text not in ("x", "77")])
    bad = [("in.txt", line, name, text) for line, text in enumerate(texts, 1) if text in ("x", "77")]
    assert listed("file", "line", "function", "record") == bad


@mapper
def digits(line: str) -> Iterator[int]:
    yield from map(int, line)


@mapper
def is_small(numbers: Batch[int]) -> Batch[bool]:
    return Batch.of(bool, [10 // (number - 3) > -100 for number in numbers])


@on_ranks(3)
def test_later_stages_name_the_line_and_a_second_pass_lists_nothing_twice():
    lines(["12", "5304", "x", "6"] * 5)
    with Context(rejects="bad.jsonl") as ctx:
        kept = ctx.read("in.txt", str).map(digits).filter(lambda i: 1 / i).filter(is_small)
        pairs = kept.key_by(lambda i: 12 // (i - 4), int)
        assert pairs.collect() == [(-4, 1), (-6, 2), (12, 5), (6, 6)] * 5
        assert pairs.union(pairs).count() == 40
    each = [(2, 0), (2, 3), (2, 4), (3, "x")]
    assert sorted(listed("line", "record"), key=str) == sorted(
        [(line + 4 * i, record) for i in range(5) for line, record in each], key=str
    )


@on_ranks(3)
def test_equal_records_with_no_place_are_each_listed_once():
    with Context(rejects="bad.jsonl") as ctx:
        inverses = ctx.from_local([0, 1, 0], int).map(lambda i: 1 // i, int)
        assert inverses.sum() == inverses.count() == 3
    assert listed("file", "line", "record") == [(None, None, 0)] * 6


@on_ranks(3)
def test_a_record_that_has_moved_keeps_its_line(monkeypatch):
    eager(monkeypatch)
    if MPI.COMM_WORLD.rank == 0:
        write("in.txt.gz", gzip.compress("".join(f"{i % 10}\n" for i in range(200)).encode()))
    MPI.COMM_WORLD.Barrier()
    with Context(rejects="bad.jsonl") as ctx, counting_helpers(ctx) as helpers:
        inverses = ctx.read("in.txt.gz", str).map(lambda line: time.sleep(0.002) or 1 / int(line), float)
        assert inverses.count() == 180
    assert helpers and listed("line") == [(line,) for line in range(1, 200, 10)]


class Row(NamedTuple):
    a: np.int8
    b: str


@pytest.mark.parametrize(
    ("name", "content", "bad"),
    [
        ("in.csv", b'a,b\n1,x\n300,y\n2,\xff\n3,"z"z\n4,w\n', [(3, "300,y"), (4, "2,\\xff"), (5, '3,"z"z')]),
        ("in.jsonl", b'{"a": 1, "b": "x"}\n{"a": \n{"a": 4, "b": "w"}\n', [(2, '{"a": ')]),
    ],
    ids=["csv", "jsonl"],
)
@on_ranks(3)
def test_a_reader_lists_the_text_that_it_refuses(name, content, bad):
    if MPI.COMM_WORLD.rank == 0:
        write(name, content)
    with Context(rejects="bad.jsonl") as ctx:
        assert ctx.read(name, Row).collect() == [(1, "x"), (4, "w")]
    assert listed("line", "record") == bad and set(listed("file", "function")) == {(name, "read")}


@on_ranks(3)
def test_a_row_of_a_binary_file_is_listed_by_its_number():
    if MPI.COMM_WORLD.rank == 0:
        np.save("in.npy", [1, 300, 2, 400])
    with Context(rejects="bad.jsonl") as ctx:
        assert ctx.read("in.npy", np.int8).collect() == [1, 2]
    assert listed("file", "line", "row") == [("in.npy", None, 1), ("in.npy", None, 3)]


@pytest.mark.parametrize("rank_counts", [(3, 1, 2), full((3, 3, 3))], ids=str)
@on_ranks(3)
def test_a_restart_lists_each_reject_once(rank_counts, monkeypatch):
    save_eagerly(monkeypatch)
    lines([i % 10 for i in range(100)])

    def driver(ctx):
        first = ctx.read("in.txt", str).map(lambda line: (work() or 10 // int(line), 1), tuple[int, int])
        counts = first.reduce(reducers.sum)
        return sorted(counts.map(lambda pair: work(0.01) or 60 // (pair[0] - 1), int).collect())

    assert resumed(driver, rank_counts, stop_after=25, rejects="bad.jsonl").result == [6, 15, 30, 60]
    assert listed("line", "record") == [*((line, "0") for line in range(1, 100, 10)), (None, [1, 40])]
    with pytest.raises(JobError, match="give --rejects again"), Context(checkpoint="saved") as ctx:
        driver(ctx)


INVERSE = "@mapper\ndef inverse(line: str) -> float:\n    return 1 / int(line)"


@pytest.mark.parametrize("most", [2, 20])
def test_past_the_limit_the_job_fails_and_writes_nothing(most):
    """With 20, no rank alone has too many."""
    job = app(INVERSE), write("in.txt", "0\n" * 30), "--rejects", "bad.jsonl", "-o", "out.tsv"
    said = failure(*job, "--max-rejects", most, status=[1])
    assert "in.txt:" in said and "ZeroDivisionError" in said and "--max-rejects" in said
    assert not os.path.exists("out.tsv") and most < len(set(listed("line"))) == len(listed("line"))
    assert "set aside 30 bad records; see bad.jsonl" in succeeded(mapred("run", *job, "--quiet")).stderr


def test_a_file_that_holds_something_else_is_not_replaced():
    assert "other than rejects" in failure(app(INVERSE), write("in.txt", "1\n"), "--rejects", "in.txt", status=[2])
    assert Path("in.txt").read_text() == "1\n"
    succeeded(mapred("run", "app.py", write("in.txt", "0\n"), "--rejects", "bad.jsonl"))
    assert "would replace it" in failure("app.py", "bad.jsonl", "--rejects", "bad.jsonl", status=[2])
    succeeded(mapred("explain", "app.py", write("in.txt", "1\n0\n"), "--rejects", "bad.jsonl"))
    assert listed("line") == [(1,)]
