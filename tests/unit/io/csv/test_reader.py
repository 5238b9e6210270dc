"""CSV and TSV by name and by position, edge lists and points."""

import csv
import gzip
import io
import math
import random
import re
import tracemalloc
from dataclasses import dataclass, make_dataclass
from datetime import date, datetime
from typing import Annotated, NamedTuple

import numpy as np
import pytest
from harness import write
from harness.formats import read, refusal
from numpy.typing import NDArray

from mapred import Shape
from mapred.io.csv import reader as tables
from mapred.io.csv import sample
from mapred.io.text import blocks

Edge = tuple[int, int]
Point = Annotated[NDArray[np.float64], Shape(None)]


class Stock(NamedTuple):
    part_name: str
    count: int


class Link(NamedTuple):
    source: int
    target: int


class Three(NamedTuple):
    a: str
    b: str
    c: int


def named(value):
    return value if isinstance(value, str) and "." in value and len(value) < 24 and "\n" not in value else ""


@pytest.mark.parametrize("sep", [",", "\t", ";", "|"])
def test_what_pythons_csv_writes_is_read_wherever_the_cuts_fall(sep, monkeypatch):
    rng = random.Random(sep)
    pieces = ["x", "é", '"', '""', sep, "\n", "\r\n", "\r", " ", "#", "\0", "NA", f"\ny{sep}z{sep}1\n"]
    for _ in range(15):
        monkeypatch.setattr(tables.TableReader, "block_bytes", rng.choice([5, 40, 1000]))
        monkeypatch.setattr(blocks, "_TELLING_BYTES", rng.choice([2, 8, 1000]))
        rows = [
            (*("".join(rng.choices(pieces, k=rng.randrange(4))) for _ in "ab"), rng.randrange(-99, 99))
            for _ in range(rng.randrange(12))
        ]
        file = io.StringIO()
        quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
        csv.writer(file, delimiter=sep, quoting=quoting).writerows([Three._fields, *rows])
        write("in.csv", file.getvalue()[: rng.choice([-2, None])])
        for split in (1, 3, 17, None):
            assert read("in.csv", Three, split=split) == rows, (file.getvalue(), split)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("excel.csv", '\ufeff"Count";"Shelf\r\nnumber";"Part Name"\r\n4;;bolt\r\n;;\r\n1200;7;NA\r\n'),
        ("hint.csv", "sep=;\npart_name;count\nbolt;4\nNA;1200"),
        ("titled.csv", '"Stock" by part_name and count\nMay,,\n\npart_name,count\nbolt,4\nNA,1200\n'),
        ("mac.csv", "part-name,count\rbolt,4\rNA,1200\r"),
        ("spaced.csv", "count, part_name\n4, bolt\n1200, NA\n"),
        ("quoted.csv", 'count, part_name\n4, "bolt" \n1200,"NA"\n'),
        ("aligned.csv", "part_name | count\nbolt      |     4\nNA        |  1200\n"),
        ("trailing.csv", "part_name,count\nbolt,4,\nNA,1200,,\n"),
        ("short.csv", "part_name,count,note\nbolt,4\nNA,1200,x\n"),
        ("pandas.csv", ",part_name,count\n0,bolt,4.0\n1,NA,1200.0\n"),
        ("joined.csv", "\ufeffpart_name,count\nbolt,4\n\ufeffpart_name,count\nNA,+1200\n"),
        ("dos.csv", '"part_name","count"\r\n"bolt","4"\r\n"",""\r\n"NA","1 200"\r\n\x1a'),
        ("tabs.txt", "part_name\tcount\nbolt\t4\nNA\t1200\n"),
        ("columns.txt", "# May\npart_name   count\nbolt   4\nNA  1200\n"),
    ],
    ids=named,
)
def test_one_table_saved_in_many_ways(name, content):
    for split in (5, None):
        assert read(write(name, content), Stock, split=split) == [("bolt", 4), ("NA", 1200)]


@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        ("nut,lots", "in column 'count', expected int, got 'lots'"),
        ("nut,", r"declare it as int \| None"),
        ("nut,1.5", "'1.5', which is not a whole number"),
        ("nut,1.000", "'1.000'.*--decimal"),
        ('nut,"1,000"', "'1,000'.*--decimal"),
        ("nut,0x1F", "'0x1F', which is not a plain number"),
        ("nut,1.23457E+11", "a spreadsheet has rounded"),
        ("nut,9223372036854775808", "past the range of int64"),
        ("nut,1e999999999", "past the range of int64"),
        ("nut", "expected 2 cells, got 1 in 'nut'"),
        ("nut, small,4", "expected 2 cells, got 3.*needs quotes"),
        ("# checked", "--comment '#'"),
        ('"big" nut,4', "text follows a closing quote.*--quote"),
    ],
)
def test_a_bad_row_is_located_or_skipped(row, complaint):
    write("in.csv", f'part_name,count\n"two\nlines",1\n\n{row}\nbolt,2\n')
    for split in (4, None):
        assert re.match(f"in.csv:5: .*{complaint}.*--errors skip", refusal("in.csv", Stock, split=split))
        assert read("in.csv", Stock, split=split, errors="skip") == [("two\nlines", 1), ("bolt", 2)]


def test_a_quote_that_never_closes_cannot_be_skipped():
    write("in.csv", 'part_name,count\n3" nail,1\n"nut,2\nbolt,3\n')
    assert refusal("in.csv", Stock, errors="skip").startswith("in.csv:3: a quote opens")
    assert read("in.csv", Stock, quote="") == [('3" nail', 1), ('"nut', 2), ("bolt", 3)]


def test_a_header_that_does_not_fit_is_explained():
    said = refusal(write("in.csv", "Stock\npart_name;amount\nbolt;4\n"), Stock)
    assert "'part_name;amount', lacks count" in said
    assert "more than one column" in refusal(write("in.csv", "part_name,count,count\nbolt,4,5\n"), Stock)
    assert read(write("in.csv", "bolt,4\n"), Stock, header=False) == [("bolt", 4)]


@pytest.mark.parametrize("content", ["", "\ufeff", "\r\n\r\n", "part_name,count", "part_name,count\n"])
def test_a_table_may_have_no_rows(content):
    assert read(write("in.csv", content), Stock) == read("in.csv", tuple[str, int]) == []


def test_gaps_and_defaults():
    @dataclass
    class Reading:
        place: str | None
        level: float | None
        checked: bool = True

    write("in.csv", 'place,level\nNA,NA\n,1.5\n"",\nweir\n')
    assert read("in.csv", Reading) == [
        Reading("NA", None),
        Reading(None, 1.5),
        Reading("", None),
        Reading("weir", None),
    ]


def test_a_decimal_comma_must_be_declared():
    write("in.csv", "bolt;2,5\nnut;1.234,5\n")
    assert re.match("in.csv:1: .*'2,5'.*--decimal ,", refusal("in.csv", tuple[str, float]))
    assert read("in.csv", tuple[str, float], decimal=",") == [("bolt", 2.5), ("nut", 1234.5)]


def test_a_date_that_leaves_no_doubt_needs_no_option():
    write("in.csv", "2024/01/02;1\n2 Jan 2024;1\nJanuary 2, 2024;1\n")
    assert read("in.csv", tuple[date, int]) == [(date(2024, 1, 2), 1)] * 3


def test_day_and_month_must_be_declared():
    write("in.csv", "2024-03-05,2024-03-05T10:00:00+01:00\n01/02/2024,2024-03-05 10:00\n")
    assert re.match("in.csv:2: .*'01/02/2024'.*--dates", refusal("in.csv", tuple[date, datetime]))
    assert read("in.csv", tuple[date, datetime], dates="%d/%m/%Y") == [
        (date(2024, 3, 5), datetime(2024, 3, 5, 9)),
        (date(2024, 2, 1), datetime(2024, 3, 5, 10)),
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("snap.txt", "# Directed graph\n# From\tTo\n1\t2\n# more\n30\t-4\n"),
        ("out.konect", "% asym posweighted\n% 2 4 4\n1 2\t0.5 99\n30 -4\n"),
        ("out.tsv", "% asym unweighted\n1 2\n30 -4\n"),
        ("windows.txt", "\ufeff1 2 \r\n\r\n  30\xa0 -4\r\n\x1a"),
        ("numpy.txt", "1.000000000000000000e+00 2.0e+00\n3.0e+01 -4.0e+00\n"),
        ("commas.txt", "1, 2\n30, -4\n"),
        ("gephi.csv", "Source,Target,Type\n1,2,Directed\n30,-4,Directed\n"),
        ("titled.csv", "My graph;;\n\nfrom;to;\n1;2;\n30;-4;\n"),
        ("pandas.csv", ",src,dst\n0,1,2\n1,30,-4\n"),
        ("own.tsv", "value\tkey\n2\t1\n-4\t30\n"),
        ("general.mtx", "%%MatrixMarket matrix coordinate real general\n% note\n30 30 2\n1 2 .5\n30 -4 1\n"),
    ],
    ids=named,
)
def test_one_edge_list_saved_in_many_ways(name, content):
    for split in (3, None):
        assert read(write(name, content), Edge, split=split) == [(1, 2), (30, -4)]


def test_an_edge_list_needs_no_header_for_a_named_record():
    assert read(write("in.txt", "# a graph\n1 2\n3 4\n"), Link) == [Link(1, 2), Link(3, 4)]


@pytest.mark.parametrize(("content", "line"), [("1 x\n3 4\n", 1), ("1 2\n3\n5 6\n", 2), ("a b\nc d\n", 2), ("7\n", 1)])
def test_a_bad_edge_is_not_taken_for_a_header(content, line):
    assert refusal(write("in.txt", content), Edge).startswith(f"in.txt:{line}: ")


def test_a_guess_about_the_header_is_announced(caplog):
    assert read(write("in.csv", "from,to\n1,2\n"), Edge) == [(1, 2)]
    assert "'from,to' for a header" in caplog.text
    assert read(write("in.csv", "from,to\na,b\n"), tuple[str, str]) == [("from", "to"), ("a", "b")]
    assert "'from,to' for data" in caplog.text
    caplog.clear()
    assert read("in.csv", tuple[str, str], header=True) == [("a", "b")]
    assert not caplog.text


@pytest.mark.parametrize(
    ("content", "record", "notice"),
    [
        ("from to\n4 5 6\n2 6 7\n", Edge, "R's row names"),
        ("My graph\n1 5 6\n1 6 7\n", Edge, "for a header"),
        ("0 1 2\n1 2 0.5\n", tuple[int, int, float], "'0 1 2' for data"),
        ("0 1\n1 2\n", Edge, ""),
        ("1 2 0.5 99\n2 3 1.5 98\n", Edge, ""),
    ],
)
def test_rows_that_may_mean_something_else_are_pointed_out(content, record, notice, caplog):
    read(write("in.txt", content), record)
    assert notice in caplog.text and bool(notice) == bool(caplog.text)


@pytest.mark.parametrize(
    ("content", "record", "complaint"),
    [
        ("from to\n1 5 6\n2 6 7\n", Edge, "R's row names"),
        ("0,1\n0.5,1.0\n2.0,3.5\n", Point, "'0,1' looks like a header"),
        ("zip,city\n0150,Oslo\n69001,Lyon\n", tuple[str, str], "'zip,city' looks like a header"),
        ("Towns,,\ncity,land,size\nOslo,NO,7\nLyon,FR,5\n", tuple[str, str], "'city,land,size' looks like a header"),
    ],
)
def test_rows_that_probably_mean_something_else_are_refused(content, record, complaint):
    assert complaint in refusal(write("in.csv", content), record)


def test_a_space_after_every_separator_is_for_the_eye():
    assert read(write("in.txt", "1, Oslo, 2\n3, Rome, 4\n"), tuple[int, str, int]) == [(1, "Oslo", 2), (3, "Rome", 4)]
    assert read(write("in.txt", "1, Oslo\n3,Rome\n"), tuple[int, str]) == [(1, " Oslo"), (3, "Rome")]


@pytest.mark.parametrize("record", [tuple[int, str], tuple[int, str, float], tuple[int | None, str, float | None]])
@pytest.mark.parametrize(
    "above",
    [
        "Report,,,\n,,,\nid,city,price,note\n",
        ",Report,,\nid,city,price,note\n",
        "Report,,,\n2024 edition,,,\nid,city,price,note\n",
        "Place,,Values,\nid,city,price,note\n",
        "id,city,price,note\n,,(EUR),\n",
        "id,city,price,note\nnumber,name,EUR,text\n",
        "Report,,,\n",
    ],
)
def test_titles_and_headers_of_two_rows_by_position(above, record):
    write("in.csv", above + "1,Lyon,2.5,late\n2,Oslo,3,\n")
    found = read("in.csv", record, split=9)
    assert [row[:2] for row in found[-2:]] == [(1, "Lyon"), (2, "Oslo")] and len(found) == 2


def test_a_title_above_a_header_of_text_is_skipped_with_it():
    assert read(write("in.csv", "Routes,\nfrom,to\na,b\n"), tuple[str, str], header=True) == [("a", "b")]


@pytest.mark.parametrize("row", ["Oslo,many", "Oslo", "Oslo,"])
def test_a_bad_row_below_the_header_is_not_part_of_it(row):
    assert refusal(write("in.csv", f"city,n\n{row}\nLyon,2\n"), tuple[str, int]).startswith("in.csv:2: ")


class Route(NamedTuple):
    start: str
    end: str


def test_a_repeated_header_does_not_pass_for_a_record_of_text():
    write("in.csv", "start,end\na,b\nstart,end\nc,d\n")
    assert refusal("in.csv", Route, split=5).startswith("in.csv:3: this row repeats the header")
    assert read("in.csv", Route, errors="skip") == [("a", "b"), ("c", "d")]
    assert len(read("in.csv", Route, header=True)) == 3
    assert read(write("in.csv", "start,end,km\na,b,1\nstart,end,km\nc,d,2\n"), Route) == [("a", "b"), ("c", "d")]
    assert read(write("in.csv", 'start,end\n"start",end\n'), Route) == [("start", "end")]
    assert read(write("in.csv", "key,value\nkey,value\n"), tuple[str, str]) == [("key", "value")]


@pytest.mark.parametrize(
    ("column", "field", "is_slip"),
    [
        ("price", "prcie", True),
        ("Colour", "color", True),
        ("quantity", "quantety", True),
        ("score", "store", False),
        ("address1", "address2", False),
        ("address", "address2", False),
        ("x_velocity", "z_velocity", False),
        ("velocity_x", "velocity_z", False),
        ("send_date", "end_date", False),
    ],
)
def test_a_misspelt_field_does_not_get_its_default(column, field, is_slip):
    record = make_dataclass("Row", [("n", int), (field, int, 0)])
    write("in.csv", f"n,{column}\n1,2\n")
    if is_slip:
        assert f"has no {field!r}, but has {column!r}" in refusal("in.csv", record)
    else:
        assert read("in.csv", record) == [record(1, 0)]


@pytest.mark.parametrize("layout", ["{0}a\n1\n", "a\n{0}1\n", "a\n1\n{0}"])
def test_empty_lines_are_not_held(layout):
    write("in.csv.gz", gzip.compress(layout.format("\n" * 3_000_000).encode()))
    tracemalloc.start()
    try:
        found = read("in.csv.gz", NamedTuple("Row", [("a", int)]))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert found == [(1,)] and peak < 45 << 20


def test_a_table_must_start_within_the_limit(monkeypatch):
    monkeypatch.setattr(sample, "LONGEST_RECORD", 1 << 20)
    assert "empty lines or comments past the limit of 1 MiB" in refusal(write("in.csv", "\n" * (2 << 20) + "1"), int)


def test_a_space_in_a_text_does_not_cut_it_short():
    assert refusal(write("in.txt", "1 Oslo\n2 New York\n3 Rome\n"), tuple[int, str]).startswith("in.txt:2: expected 2")


def test_a_symmetric_matrix_gives_both_triangles():
    body = "\n3 3 2\n2 1 0.5\n3 3 7\n"
    write("in.mtx", "%%MatrixMarket matrix coordinate real symmetric" + body)
    assert read("in.mtx", Edge, split=4) == [(2, 1), (1, 2), (3, 3)]
    write("in.txt", "%%MatrixMarket matrix coordinate real skew-symmetric" + body)
    assert read("in.txt", tuple[int, int, float]) == [(2, 1, 0.5), (1, 2, -0.5), (3, 3, 7)]
    assert "not a coordinate matrix" in refusal(write("in.mtx", "%%MatrixMarket matrix array real\n1 1\n5\n"), Edge)
    assert "--format text" in refusal(write("in.mtx", "1 2\n"), Edge)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.txt", "# x y z\n1 2.5 -3e2\n\t4  .5 inf\n"),
        ("headed.csv", "x,y,z\n1,2.5,-300,\n4,0.5,Infinity,\n"),
        ("own.tsv", "value.0\tvalue.1\tvalue.2\n1\t2.5\t-300\n4\t.5\tinf\n"),
    ],
    ids=named,
)
def test_points_take_their_width_from_the_file(name, content):
    assert np.array(read(write(name, content), Point, split=6)).tolist() == [[1, 2.5, -300], [4, 0.5, math.inf]]


def test_points_of_another_width_are_refused():
    assert refusal(write("in.txt", "1 2\n3 4 5\n6 7\n"), Point).startswith("in.txt:2: expected 2 cells, got 3")
    assert "expected 2 cells" in refusal(write("in.txt", "1 2 3\n"), Annotated[NDArray[np.float64], Shape(2)])
    assert refusal([write("a.txt", "1 2\n"), write("b.txt", "1 2 3\n")], Point).startswith("b.txt: ")
    assert "--decimal ," in refusal(write("in.txt", "1,5 200,5\n3,5 4,5\n"), Point)


def test_very_wide_rows():
    points = np.random.default_rng(1).random((3, 30_000))
    np.savetxt("in.txt", points)
    assert np.array_equal(read("in.txt", Point, split=100_000), points)
    assert "limit of 32,768 columns" in refusal(write("in.csv", "1," * 40_000 + "1"), Point)
    long = "a, b\n" * 100_000
    assert read(write("in.csv", f'"{long}",1\n'), tuple[str, int]) == [(long, 1)]


def test_a_nul_byte_hides_no_quote_or_separator():
    rows = [Three("x" * (20 + n % 8) + "\0", "y" * (20 + n % 7) + '\0",', n) for n in range(300)]
    with open("in.csv", "w", newline="") as file:
        csv.writer(file).writerows([Three._fields, *rows])
    assert read("in.csv", Three) == rows
