"""Writing under a real mpiexec."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from harness import app, failure, mapred, python, succeeded, write
from harness.formats import read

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
    targets = ["out.csv", "out.tsv", "out.jsonl", "out.parquet", "out.npy", "out/"]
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
    assert sorted(os.listdir("out")) == [".mapred-parts.json", "README", *(f"part-0000{i}.tsv" for i in range(3))]
    assert read("out", tuple[int, float]) == squares(2)


def test_a_failure_on_the_last_rank_leaves_the_earlier_output():
    os.mkdir("out")
    write("out/result.csv", "earlier")
    assert "AssertionError" in failure(app(SQUARES), "--fail-at", 999, "-o", "out/result.csv")
    assert os.listdir("out") == ["result.csv"]
    assert Path("out/result.csv").read_text() == "earlier"
