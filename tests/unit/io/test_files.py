"""Finding the files of an input."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness import write
from harness.formats import Alone, read, refusal, save

from mapred.io.files import open_source
from mapred.io.options import ReadOptions
from mapred.storage.memory import Memory
from mapred.types.annotations import datatype_for


def test_folders_and_globs_give_visible_files_in_order():
    os.makedirs("books/old")
    for name in ("books/b.txt", "books/a.txt", "books/.hidden", "books/old/c.md"):
        write(name, name)
    assert read("books", str) == ["books/a.txt", "books/b.txt", "books/old/c.md"]
    assert read("books/**/*.md", Path) == [Path("books/old/c.md")]
    assert refusal("books/*.csv", str) == "books/*.csv: no file matches this pattern"
    assert refusal("boks", str) == "boks: no such file or folder"


class Plain(NamedTuple):
    n: int


class Tagged(NamedTuple):
    n: int
    tag: str = "x" * 100_000


def test_a_wide_default_makes_the_chunks_of_a_binary_file_short():
    save("in.parquet", Plain, [Plain(n) for n in range(1000)])
    source = open_source(["in.parquet"], datatype_for(Tagged), ReadOptions(), Memory(1 << 26))
    chunks = [chunk for split in range(source.prepare(Alone())) for chunk in source.read(split)]
    assert max(column.nbytes for column, _ in chunks) < 3 << 20
    assert [origin(row) for column, origin in chunks for row in range(len(column))][-1] == "in.parquet, row 999"


def test_only_text_has_a_footer():
    np.save("in.npy", np.arange(3))
    assert "no footer to drop" in refusal("in.npy", int, footer=1)
    assert "no footer to drop" in refusal("in.npy", Path, footer=1)
    assert read("in.npy", int, footer=0) == [0, 1, 2]


def test_a_row_that_equals_the_header_reads_back():
    route = NamedTuple("Route", [("start", str), ("end", str | None)])  # noqa: UP014
    rows = [route("a", "end"), route("start", "end"), route("start", None)]
    assert read(save("out.csv", route, rows), route) == rows
