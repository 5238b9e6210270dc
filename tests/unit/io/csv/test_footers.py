"""Totals and notes at the end of a table."""

import csv
import gzip
import io
import random
from typing import NamedTuple

import pytest
from harness import write
from harness.formats import read, refusal, save

from mapred.io.csv import reader as tables
from mapred.io.csv.totals import Suspect


class Sale(NamedTuple):
    city: str | None
    units: float | None


class Count(NamedTuple):
    city: str
    units: int


SALES = "city,units\nLyon,2\nOslo,3\nLima,4\n"


@pytest.mark.parametrize(
    ("content", "line", "footer"),
    [
        *(
            (f"{SALES}{label},9\n", 5, 1)
            for label in ("Total", "total", "TOTAL:", '"Grand Total"', "Sum", "All", "Summe", "Total units", "")
        ),
        (SALES + "Total,9\r\n,\r\n\r\n", 5, 1),
        (SALES + "Total,50\n", 5, 1),
        (SALES + "Total,9\nAverage,3\n\nSource: the tills\n", 5, 3),
        ("city,units\nLyon,2\nTotal,2\n", 3, 1),
        ("city,units\nLyon,2\nOslo,-3\nTotal,-1\n", 4, 1),
        ("city,units\nLyon,0.1\nOslo,0.2\n,0.3\n", 4, 1),
        ("city,units\nLyon,2\nSubtotal,2\nOslo,3\nLima,4\nPeru Total,7\nTotal,9\n", 7, 1),
        ("id;units;note;city\n1;2;a;Lyon\n2;3;b;Oslo\n;5;Total;\n", 4, 1),
        ("units,city\n2,Lyon\n7,Oslo\n9,\n", 4, 1),
        ("city,units,cost\nLyon,,$1.50\nOslo,,$2.00\nTotal,,$3.50\n", 4, 1),
        ("city,units,time\nLyon,,1:30\nOslo,,0:45\nTotal,,2:15\n", 4, 1),
        (SALES + "Rome,1\nBern,1\nTotal for the shops we own,11\n", 7, 1),
        (SALES + "Rome,1\nBern,1\nEurope total,11\n", 7, 1),
    ],
)
def test_a_row_of_totals_is_refused(content, line, footer):
    write("in.csv", content)
    write("in.csv.gz", gzip.compress(content.encode()))
    for name, split in ("in.csv", None), ("in.csv", 3), ("in.csv.gz", None):
        said = refusal(name, Sale, split=split, errors="skip")
        assert said.startswith(f"{name}:{line}: ") and f"totals; drop it with --footer {footer} or" in said
        assert len(read(name, Sale, split=split, footer=footer)) == line - 2
        assert len(read(name, Sale, split=split, footer=0)) == line - 2 + footer


@pytest.mark.parametrize(
    "content",
    [
        SALES + "Total Wine,9\n",
        SALES + "Total,5\n",
        SALES + "total,50\n",
        SALES + ",5\n",
        SALES + "Rome,9\n",
        SALES + "Total,9\nRome,1\n",
        "city,units\nTotal,9\n",
        "city,units\na,1\ntotal,1\n",
        "id,city,units\n1,Shell,7\n2,BP,8\n3,Total,6\n",
        "id,city,units\n1,Lyon,7\n2,Oslo,8\n3,,\n",
        "city,units\nMen,1\nWomen,2\nTotal,3\nMen,4\nWomen,5\nTotal,9\n",
    ],
)
def test_data_that_resembles_totals_is_read(content):
    for split in None, 3:
        assert len(read(write("in.csv", content), Sale, split=split)) == content.count("\n") - 1


@pytest.mark.parametrize(
    ("name", "content"), [("in.csv", SALES + "Total,9"), ("in.txt", "Lyon 2\nOslo 3\nTotal 5\n")], ids=["csv", "spaces"]
)
def test_totals_are_refused_by_position_and_in_other_encodings(name, content):
    assert "--footer 1" in refusal(write(name, content), tuple[str, int])
    assert "--footer 1" in refusal(write(name, content.encode("utf-16")), tuple[str, int], encoding="utf-16")


@pytest.mark.parametrize("last", ["Total,3", "Source: the tills", '"Final" figures'])
def test_a_bad_last_row_points_to_the_option(last):
    write("in.csv", f"year,units\n2023,1\n2024,2\n{last}\n")
    assert "--footer N" in refusal("in.csv", tuple[int, int], split=5)
    for options in {"footer": 1}, {"errors": "skip"}:
        assert read("in.csv", tuple[int, int], split=5, **options) == [(2023, 1), (2024, 2)]
    assert "--footer" not in refusal(write("in.csv", f"1,1\n{last}\n" + "2,2\n" * 9), tuple[int, int])


@pytest.mark.parametrize(("path", "record"), [("out.csv", tuple[str, int]), ("out.csv/", Sale)])
def test_output_whose_last_key_is_total_reads_back(path, record):
    rows = [("a", 1), ("b", 2), ("Total", 3)]
    assert read(save(path, record, [Sale(*row) for row in rows] if record is Sale else rows), record) == rows


def test_a_gap_in_the_last_row_does_not_have_the_table_read_twice(monkeypatch):
    summed = []
    amounts = Suspect._amounts
    monkeypatch.setattr(Suspect, "_amounts", lambda self, cells: summed.append(len(cells)) or amounts(self, cells))
    monkeypatch.setattr(tables.TableReader, "block_bytes", 100)
    assert len(read(write("in.csv", "city,units\n" + "Lyon,2\n" * 500 + ",3\n"), Sale)) == 501
    assert 0 < sum(summed) < 20


@pytest.mark.parametrize(("name", "encoding"), [("in.csv", "utf-8"), ("in.csv.gz", "cp1252"), ("in.csv", "utf-16")])
def test_a_footer_is_dropped_wherever_the_cuts_fall(name, encoding, monkeypatch):
    rng = random.Random(name + encoding)
    for _ in range(20):
        monkeypatch.setattr(tables.TableReader, "block_bytes", rng.choice([5, 40, 1000]))
        rows = [("x" + "".join(rng.choices('é",\n\r', k=3)), number) for number in range(rng.randrange(7))]
        notes = [("a\nnote, of lines",)] * rng.randrange(3)
        file = io.StringIO()
        for row in [Sale._fields, *rows, *notes]:
            csv.writer(file).writerow(row)
            file.write(rng.choice(["", "", "\n\n", ",\n", '"",""\n']))
        data = file.getvalue().encode(encoding)
        write(name, gzip.compress(data) if name.endswith(".gz") else data)
        more = rng.randrange(3)
        for split in 1, 11, None:
            found = read(name, Count, split=split, footer=len(notes) + more, encoding=encoding)
            assert found == rows[: max(0, len(rows) - more)], (file.getvalue(), split)


def test_each_file_loses_its_footer_in_any_text_format():
    names = [write("a.txt", "1 2\n3 4\nthe end\n# note\n"), write("b.jsonl", "[5, 6]\nthe end\n\n")]
    assert read(names, tuple[int, int], split=4, footer=1) == [(1, 2), (3, 4), (5, 6)]
    assert read(write("in.txt", b"a\n\nb\ncaf\xe9\n\n"), str, split=2, footer=2) == ["a", ""]


def test_a_stray_quote_does_not_carry_rows_into_the_footer():
    write("in.csv", 'city,units\nLyon,1\n"Oslo,2\nLima,3\n"Total",6\n')
    assert refusal("in.csv", Sale, footer=1).startswith("in.csv:3: text follows a closing quote")
