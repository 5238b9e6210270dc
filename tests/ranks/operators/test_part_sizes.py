"""Folders whose parts have a given number of rows."""

import random
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from harness import full, on_ranks
from numpy.typing import NDArray

from mapred import Context, JobError, UsageError


def parts_in(folder):
    return [part.read_text().splitlines()[1:] for part in sorted(Path(folder).glob("part-*"))]


def in_parts(rows, size):
    return [rows[start : start + size] for start in range(0, len(rows), size)]


@pytest.mark.parametrize("seeds", [range(8), full(range(8, 60))])
@on_ranks(3)
def test_each_partition_is_cut_in_order(seeds):
    for seed in seeds:
        chance = random.Random(seed)
        count = chance.choice([0, 1, 50, 40_000])
        size = chance.choice([1, 7, count + 1]) if count < 100 else chance.choice([999, 10_000])
        rows = [(chance.choice("aaab" + "cd" * (i < 9)), f"{i}" + "x" * 80) for i in range(count)]
        cuts = [0, *sorted(chance.choices(range(count + 1), k=2)), count]
        with Context(memory=chance.choice(["1M", "1G"])) as ctx:
            data = ctx.from_local(rows[cuts[ctx.rank] : cuts[ctx.rank + 1]], tuple[str, str])
            data.write("flat.csv/", rows_per_part=size)
            data.write("split.csv/", rows_per_part=size, partition_by="key", mode="overwrite")
            assert parts_in("flat.csv") == (in_parts(list(map(",".join, rows)), size) or [[]])
            for key in "abcd":
                assert parts_in(f"split.csv/key={key}") == in_parts([v for k, v in rows if k == key], size)
            assert ctx.read("flat.csv", tuple[str, str]).collect() == rows


@on_ranks(3)
def test_an_append_numbers_its_parts_after_the_others():
    with Context() as ctx:
        for _ in range(2):
            ctx.range(5).write("out.csv/", rows_per_part=2, mode="append")
    assert parts_in("out.csv") == [["0", "1"], ["2", "3"], ["4"]] * 2


@on_ranks(3)
def test_all_parts_agree_on_the_axes_of_arrays():
    with Context() as ctx:
        ctx.from_local([np.ones((2, 2))] * (ctx.rank == 1), NDArray[np.float64]).write("out.parquet/")
    assert len({pq.read_schema(part) for part in Path("out.parquet").glob("part-*")}) == 1


@on_ranks(3)
def test_what_cannot_be_cut_is_refused():
    with Context() as ctx:
        with pytest.raises(UsageError, match="need a folder"):
            ctx.range(5).write("out.csv", rows_per_part=2)
        with pytest.raises(UsageError, match="at least 1"):
            ctx.range(5).write("out.csv/", rows_per_part=0)
        with pytest.raises(JobError, match="past the limit of 1,000,000"):
            ctx.range(1_000_001).write("out.csv/", rows_per_part=1)
