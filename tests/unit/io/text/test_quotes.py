"""Quotes that stay open for long."""

import csv
import gzip
import io
import random
import tracemalloc

import pytest
from harness import write
from harness.formats import read, refusal

from mapred.io.csv import reader as tables
from mapred.io.csv import sample
from mapred.io.text import quotes


@pytest.mark.parametrize(
    ("before", "megabytes", "after", "complaint"),
    [
        (0, 70, "", "past the limit of 64 MiB"),
        (9, 70, "", "past the limit of 64 MiB"),
        (1, 30, "", "never closed"),
        (9, 30, '"nut",3\n', "text follows a closing quote"),
    ],
)
def test_what_a_stray_quote_swallows_is_not_held(before, megabytes, after, complaint):
    row = "a plain bolt of brass,1\n"
    write("in.csv", row * before + '"nut,2\n' + row * ((megabytes << 20) // len(row)) + after)
    tracemalloc.start()
    try:
        said = refusal("in.csv", tuple[str, int], split=4 << 20)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert said.startswith(f"in.csv:{before + 1}: ") and complaint in said
    assert peak < 30 << 20


@pytest.mark.parametrize("rest", ["bolt,4,\nnut,5,\n", 'bolt,4,"x"\nnut,5,\n'])
def test_a_stray_quote_in_the_header_hides_no_rows(rest):
    assert refusal(write("in.csv", 'key,value,"note\n' + rest), tuple[str, int]).startswith("in.csv:1: ")


@pytest.mark.parametrize("name", ["in.csv", "in.csv.gz"])
def test_long_cells_are_read_wherever_the_scan_cuts_them(name, monkeypatch):
    chance = random.Random(name)
    monkeypatch.setattr(quotes, "LONG_RECORD", 16)
    monkeypatch.setattr(sample, "_FIRST_BYTES", 32)
    for _ in range(25):
        monkeypatch.setattr(quotes, "_STEP_BYTES", chance.randint(1, 4))
        monkeypatch.setattr(tables.TableReader, "block_bytes", chance.choice([5, 40]))
        cells = ["".join(chance.choices(["x", '"', ",", "\n", "\r\n"], k=chance.randrange(40))) for _ in range(6)]
        file = io.StringIO()
        csv.writer(file).writerows([("key", "value"), *enumerate(cells)])
        data = file.getvalue()[: chance.choice([-2, None])].encode()
        write(name, gzip.compress(data) if name.endswith(".gz") else data)
        assert read(name, tuple[int, str], split=chance.choice([7, None])) == list(enumerate(cells))
