"""The commands schema and head, `show`, and the messages that a first job meets."""

from contextlib import redirect_stdout
from io import BytesIO, TextIOWrapper
from typing import NamedTuple

import numpy as np
import pytest
from harness import app, mapred, on_ranks, succeeded, write
from harness.formats import read, refusal, save

from mapred import Context, JobError, mapper
from mapred.report.rows import print_escaped


@pytest.mark.parametrize("ranks", [None, 3])
def test_head_prints_the_first_rows_under_the_names_of_the_file(ranks):
    write("in.csv", f"Order Id;Note\n1;日本\n20;\n3;\x1b{'x' * 50}\n4;last\n")
    assert succeeded(mapred("head", "--rows", 3, "in.csv", ranks=ranks)).stdout.splitlines() == [
        "Order Id  Note",
        "--------  " + "-" * 40,
        "       1  日本",
        "      20  None",
        "       3  \\x1b" + "x" * 33 + "...",
    ]


def test_a_letter_that_the_terminal_lacks_is_escaped():
    with redirect_stdout(TextIOWrapper(BytesIO(), "ascii")) as terminal:
        print_escaped("Zoë")
    assert terminal.buffer.getvalue() == b"Zo\\xeb\n"


def test_schema_takes_the_options_for_reading():
    write("in.dat", "né;b\n1,5;2\n".encode("latin-1"))
    assert "--encoding" in mapred("schema", "in.dat", ranks=None).stderr
    printed = succeeded(mapred("schema", "in.dat", "--encoding", "latin-1", "--decimal", ",")).stdout
    assert printed.endswith("class Row(NamedTuple):\n    né: float\n    b: int\n") and printed.count("class") == 1
    assert mapred("schema", ranks=None).returncode == 2


def test_show_prints_once():
    source = app("""
    @job
    def main(ctx: Context) -> None:
        ctx.range(100).key_by(str, str).show(2)
    """)
    assert succeeded(mapred("run", source)).stdout == "key  value\n---  -----\n0        0\n1        1\n"


def test_a_warning_comes_once():
    write("in.csv", "a,b\n1,2\n")
    source = app("""
    @job
    def main(ctx: Context) -> int:
        return sum(ctx.read("in.csv", tuple[int, int]).count() for _ in range(3))
    """)
    assert succeeded(mapred("run", source)).stderr.count("for a header") == 1


@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet", "npy"])
def test_a_misspelt_field_is_shown_the_nearest_column(format):
    record = NamedTuple("Row", [(name, int) for name in [*"abcdefgh", "ship_date"]])
    name = save(f"in.{format}", record, [tuple(range(9))])
    misspelt = NamedTuple("Row", [("a", int), ("shipdat", int)])  # noqa: UP014
    assert "for 'shipdat', did you mean 'ship_date'?" in refusal(name, misspelt)


@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet", "npy"])
def test_a_value_past_int64_is_told_of_uint64(format):
    name = save(f"in.{format}", np.uint64, [2**64 - 1])
    assert "declare it as np.uint64" in refusal(name, int)
    assert read(name, np.uint64) == [2**64 - 1]


@on_ranks(1)
def test_a_class_that_was_defined_again_is_explained():
    old, new = (NamedTuple("Row", [("n", int)]) for _ in range(2))

    @mapper
    def number(row: new) -> int:
        return row.n

    with Context() as ctx:
        rows = ctx.from_local([old(1)], old)
        for call in (
            lambda: rows.map(number),
            lambda: rows.union(ctx.from_local([], new)),
            lambda: rows.map(lambda row: new(row.n), old).count(),
            lambda: rows.enumerate().key_by(lambda row: row[1], old).join(ctx.from_local([], tuple[new, int])),
        ):
            with pytest.raises(JobError, match="two classes are named Row"):
                call()
