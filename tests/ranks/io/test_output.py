"""Writing under a real mpiexec."""

import os
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from harness import app, failure, mapred, on_ranks, python, succeeded, write
from harness.formats import read

from mapred import Context, JobError, mapper
from mapred.api.context import job_of
from mapred.io.output import single

SQUARES = """
    @mapper
    def square(number: int, *, fail_at: int) -> tuple[int, float]:
        assert number != fail_at
        return number, number**2 / 4

    @job
    def main(ctx: Context, *, count: int = 1000, fail_at: int = -1) -> Dataset[tuple[int, float]]:
        return ctx.range(count).map(square, fail_at=fail_at)
"""


def squares(count):
    return [(number, number**2 / 4) for number in range(count)]


def test_every_format_holds_all_ranks_rows_in_order():
    targets = ["out.csv", "out.tsv", "out.jsonl", "out.parquet", "out.npy", "out/", "out.csv.gz", "all.npy/"]
    script = f"""
    with Context(memory="1M") as ctx:
        for target in {targets}:
            ctx.range(100_000).map(square, fail_at=-1).write(target)
    """
    succeeded(python(app(SQUARES, script), ranks=3))
    expected = squares(100_000)
    for target in targets:
        assert read(target, tuple[int, float]) == expected, target
    assert np.load("out.npy").tolist() == expected
    for frame in (pd.read_csv("out.csv"), pd.read_json("out.jsonl", lines=True), pd.read_parquet("out.parquet")):
        assert list(frame.itertuples(index=False, name=None)) == expected


def test_a_smaller_rerun_leaves_only_its_own_parts_and_other_peoples_files():
    succeeded(mapred("run", app(SQUARES), "-o", "out/", ranks=5))
    write("out/README", "mine")
    succeeded(mapred("run", "app.py", "--count", 2, "-o", "out/", ranks=3))
    parts = [f"part-0000{i}.tsv" for i in range(3)]
    assert sorted(os.listdir("out")) == [".mapred-tsv-0-3", "README", "_SUCCESS", *parts]
    assert read("out", tuple[int, float]) == squares(2)


def test_a_failure_on_the_last_rank_leaves_the_earlier_output():
    os.mkdir("out")
    write("out/result.csv", "earlier")
    assert "AssertionError" in failure(app(SQUARES), "--fail-at", 999, "-o", "out/result.csv")
    assert os.listdir("out") == ["result.csv"]
    assert Path("out/result.csv").read_text() == "earlier"


@on_ranks(3)
def test_every_rank_writes_its_own_partitions():
    with Context(memory="1M") as ctx:
        rows = [(n % (2 + 2 * (ctx.rank != 1)), ctx.rank * 1000 + n) for n in range(1000)]
        dataset = ctx.from_local(rows, tuple[int, int])
        for target in ("out.parquet/", "out.jsonl.gz/"):
            dataset.write(target, partition_by="key")
            assert ctx.read(target, tuple[int, int]).collect() == sorted(dataset.collect())
            assert [len(list(Path(target, f"key={key}").glob("part-*"))) for key in range(4)] == [3, 3, 2, 2]


def test_many_partitions_need_few_open_files():
    limit = """
    import resource
    resource.setrlimit(resource.RLIMIT_NOFILE, (100, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    os.fsync = id
    """
    succeeded(mapred("run", app(SQUARES + limit), "--count", 400, "-o", "out.csv/", "--partition-by", "key"))
    assert sorted(read("out.csv", tuple[int, float])) == squares(400)


@pytest.mark.parametrize("file_system", ["shared", "not shared", "keeps one writer's bytes"])
@pytest.mark.parametrize("target", ["out.npy", "out.csv.gz"])
@on_ranks(3)
def test_a_large_file_is_written_by_all_ranks_where_that_works(file_system, target):
    real_open = os.open

    def open_elsewhere(path, flags, *rest):
        if flags == os.O_WRONLY and file_system == "not shared":
            raise FileNotFoundError
        return real_open("copy", flags | os.O_CREAT) if flags == os.O_WRONLY else real_open(path, flags, *rest)

    with Context() as ctx, mock.patch.object(single, "_LARGE_FILE", 1000):
        rows = ctx.from_local(range(5000) if ctx.rank != 1 else [], int)
        with (
            mock.patch.object(os, "open", open_elsewhere if ctx.rank and file_system != "shared" else real_open),
            mock.patch.object(
                job_of(ctx).comm, "stream_to_root", wraps=job_of(ctx).comm.stream_to_root
            ) as through_root,
        ):
            rows.write(target)
        assert through_root.called == (file_system != "shared")
        assert ctx.read(target, int).collect() == [*range(5000)] * 2
        assert set(os.listdir()) <= {target, "copy"}


@on_ranks(3)
def test_a_large_parquet_file_that_rank_0_starts_early_is_still_all_or_nothing():
    @mapper
    def failing(number: int) -> int:
        return 1 // (number - 29_999)

    with mock.patch.object(single, "_LARGE_FILE", 1):
        with Context() as ctx:
            ctx.from_local(range(10_000 * ctx.rank, 10_000 * ctx.rank + 10_000), int).write("out.parquet")
        with pytest.raises(JobError, match="ZeroDivisionError"), Context() as ctx:
            ctx.read("out.parquet", int).rebalance().map(failing).write("out.parquet")
    with Context() as ctx:
        assert ctx.read("out.parquet", int).collect() == list(range(30_000))
        assert os.listdir() == ["out.parquet"]


def test_a_rerun_does_not_read_the_partitions_that_it_wrote_among_its_input():
    os.mkdir("in")
    write("in/a.txt", "x y x\n")
    for _ in range(2):
        succeeded(mapred("run", "apps.wordcount", "in", "-o", "in/n.jsonl/", "--partition-by", "value", ranks=None))
        assert read("in/n.jsonl", tuple[str, int]) == [("y", 1), ("x", 2)]


def test_appends_on_any_number_of_ranks_keep_their_order():
    for ranks, count in (3, 10), (5, 2), (1, 4):
        succeeded(mapred("run", app(SQUARES), "--count", count, "-o", "out.parquet/", "--mode", "append", ranks=ranks))
    assert read("out.parquet", tuple[int, float]) == squares(10) + squares(2) + squares(4)


def test_an_output_with_nothing_to_write_is_refused():
    source = app("@job\ndef main(ctx: Context) -> None:\n    pass")
    assert "returned nothing to write to out.csv" in failure(source, "-o", "out.csv", status=[2])
