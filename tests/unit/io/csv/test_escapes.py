"""Quotes that a backslash escapes, as Spark writes them."""

import csv
import random
from typing import NamedTuple

import pytest
from harness import write
from harness.formats import read, refusal

from mapred.errors import JobError
from mapred.io.csv import reader as tables
from mapred.io.csv import sample
from mapred.io.text import blocks, quotes

SPARK_NAME = "part-00000-0a1b2c3d-0000-4000-8000-0123456789ab-c000.csv"


class Note(NamedTuple):
    first: str
    n: int
    last: str


def spark_cell(text):
    """Only a cell that needs quotes has its quotes and backslashes escaped."""
    if text and set(text).isdisjoint('",\r\n'):
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def random_notes(rng, pieces):
    def text():
        return "".join(rng.choices(pieces, k=rng.randrange(6)))

    return [Note(text(), number, text()) for number in range(rng.randrange(1, 6))]


def write_as_spark(name, notes, header):
    lines = [f"{spark_cell(first)},{n},{spark_cell(last)}\n" for first, n, last in notes]
    return write(name, "first,n,last\n" * header + "".join(lines))


def test_what_spark_writes_is_read_wherever_the_cuts_fall(monkeypatch):
    rng = random.Random(1)
    monkeypatch.setattr(quotes, "LONG_RECORD", 8)
    for _ in range(25):
        monkeypatch.setattr(tables.TableReader, "block_bytes", rng.choice([3, 40, 1000]))
        monkeypatch.setattr(blocks, "_TELLING_BYTES", rng.choice([2, 8, 1000]))
        monkeypatch.setattr(quotes, "_STEP_BYTES", rng.randint(1, 4))
        monkeypatch.setattr(sample, "_FIRST_BYTES", rng.choice([8, 1000]))
        notes = random_notes(rng, ["x", "\\", "\\", '"', ",", "\n", "\r\n"])
        header = rng.random() < 0.5
        write_as_spark("in.csv", notes, header)
        for split in 1, 7, None:
            assert read("in.csv", Note, split=split, escape="\\", header=header) == notes


@pytest.mark.parametrize(("name", "pieces"), [("in.csv", 'xx",\n'), (SPARK_NAME, 'xx\\",\n')])
@pytest.mark.parametrize("record", [Note, tuple[str, int]])
def test_without_the_option_it_is_right_or_the_error_names_it(name, pieces, record):
    rng = random.Random(2)
    for _ in range(100):
        notes = random_notes(rng, pieces)[:2]
        write_as_spark(name, notes, header=record is Note)
        try:
            found = read(name, record)
        except JobError as error:
            assert "--escape" in error.message, notes
        else:
            assert found == [note if record is Note else note[:2] for note in notes]


def test_backslashes_in_standard_quoting_are_text():
    rng = random.Random(3)
    notes = [note for _ in range(100) for note in random_notes(rng, 'x\\\\",\n ')]
    for name, escape in ("in.csv", None), (SPARK_NAME, '"'):
        with open(name, "w", newline="") as file:
            csv.writer(file).writerows([Note._fields, *notes])
        assert read(name, Note, split=100, escape=escape) == notes
    assert "--escape '\"'" in refusal(SPARK_NAME, Note)


def test_an_escape_before_other_characters_is_text():
    write("in.csv", 'first,n,last\n"C:\\temp\\\nx",1,"say ""hi"""\n')
    assert read("in.csv", Note, split=2, escape="\\") == [("C:\\temp\\\nx", 1, 'say "hi"')]
