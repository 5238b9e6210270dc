"""What is written reads back the same, in mapred and in pandas, and appears whole or not at all."""

import json
import os
import random
import struct
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from enum import Enum, Flag
from pathlib import Path
from typing import Annotated, Literal, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from harness import full, write
from harness.formats import read, refusal, save
from harness.random_types import LEAVES, random_kind, spelled
from numpy.typing import NDArray

from mapred import Alias, Shape, Zone
from mapred.errors import JobError, UsageError
from mapred.parsing.json_dumping import dump
from mapred.types.annotations import datatype_for

FORMATS = ["csv", "tsv", "jsonl", "parquet"]
AWKWARD = [
    "",
    " ",
    "a",
    "é😀",
    '"',
    ",",
    "\t",
    ";",
    "\n",
    "\r",
    "\r\n",
    "\\",
    "#",
    "%",
    "NA",
    "007",
    "\ufeff",
    "\u2028",
]


class Colour(Enum):
    RED = 1
    NA = 2


class Mode(Flag):
    READ = 1
    WRITE = 2


class Inner(NamedTuple):
    name: str
    size: int


@dataclass
class Outer:
    inner: Inner
    at: datetime


def random_rows(count):
    rng = random.Random(4)
    texts = ("".join(rng.choices(AWKWARD, k=rng.randrange(4))) for _ in range(count))
    return [(text, rng.randrange(-(2**63), 2**63), struct.unpack("d", rng.randbytes(8))[0]) for text in texts]


SAMPLES = [
    (tuple[str, int, float], random_rows(300)),
    (tuple[str, str], [(a, b) for a in AWKWARD for b in AWKWARD] + [("key", "value")]),
    (str, AWKWARD),
    (int, [0, -(2**63), 2**63 - 1]),
    (float, [0.1, -0.0, 1e300, 5e-324, float("nan"), float("-inf")]),
    (tuple[bool, bytes], [(True, b"\xff\\x41\n"), (False, b""), (True, b" a ")]),
    (tuple[np.uint64, np.float32], [(np.uint64(2**64 - 1), np.float32(0.1))]),
    (tuple[date, datetime], [(date.min, datetime.max), (date(2024, 2, 29), datetime(2024, 1, 1))]),
    (tuple[np.datetime64, np.timedelta64], [(np.datetime64(1, "ns"), np.timedelta64(5, "ns"))]),
    (tuple[Path, np.complex128], [(Path("a b/c"), np.complex128(1 + 2j))]),
    (tuple[Colour | None, Mode], [(Colour.NA, Mode.READ | Mode.WRITE), (None, Mode(0))]),
    (tuple[int, str | None, float | None], [(1, None, None), (2, "", 1.5), (3, "null", float("nan"))]),
    (tuple[list[str], set[int]], [(AWKWARD, {3}), ([], set())]),
    (dict[tuple[int, str], list[Inner | None]], [{(1, "a"): [Inner("b", 2), None]}, {}]),
    (tuple[int, dict[str | None, date]], [(1, {None: date.max, "a": date.min})]),
    (Outer, [Outer(Inner("a", 1), datetime(2020, 1, 2, 3, 4, 5, 6))]),
    (Annotated[NDArray[np.float64], Shape(None)], list(np.arange(6.0).reshape(3, 2))),
    (Annotated[NDArray[np.float64], Shape(None)], list(np.arange(3.0).reshape(3, 1))),
    (tuple[int, tuple[int, Annotated[NDArray[np.int32], Shape(2, None)]]], [(1, (2, np.ones((2, 3), np.int32)))]),
    (tuple[int, NDArray[np.float64]], [(1, np.ones((2, 2))), (2, np.zeros(1))]),
    (tuple[int, list[Annotated[NDArray[np.int64], Shape(2)]]], [(1, [np.arange(2)])]),
]


@pytest.mark.parametrize(("record", "rows"), SAMPLES, ids=[datatype_for(record).name for record, _ in SAMPLES])
def test_every_type_reads_back_from_every_format(record, rows, caplog):
    for format in FORMATS + ["npy"] * datatype_for(record).fixed:
        for some in (rows, []):
            assert repr(read(save(f"out.{format}", record, some), record, format=format, split=999)) == repr(some), (
                format
            )
    assert not caplog.text


@pytest.mark.parametrize("seed", [0, *map(full, range(1, 60))])
def test_random_types_read_back_from_text(seed):
    chance = random.Random(seed)
    for kind in [random_kind(chance) for _ in range(20)] + LEAVES * (not seed):
        record = NamedTuple("Row", [("n", int), ("x", Annotated[kind.annotation, Alias('a "b", c')])])  # noqa: UP014
        rows = [record(n, kind.draw(chance)) for n in range(8)]
        for format in ["csv", "jsonl"] + ["npy"] * datatype_for(record).fixed:
            assert spelled(read(save(f"out.{format}", record, rows), record)) == spelled(rows), (format, kind)
        lines = Path("out.jsonl").read_bytes().splitlines()
        assert [json.loads(line, parse_constant=pytest.fail) for line in lines] == list(map(dump, rows))


def test_floats_and_times_are_spelled_as_python_spells_them():
    chance, oslo = random.Random(1), ZoneInfo("Europe/Oslo")
    starts = datetime(1, 1, 2), datetime(1890, 1, 1), datetime(2024, 10, 26), datetime(2060, 3, 27)
    rows = []
    for _ in range(3000):
        real = round(chance.uniform(-1, 1) * 10 ** chance.randrange(-6, 18), chance.randrange(9))
        moment = chance.choice(starts) + timedelta(chance.random() * chance.choice([2, 2_800_000]))
        rows.append((real, moment.date(), moment, moment.replace(tzinfo=UTC).astimezone(oslo)))
    save("out.csv", tuple[float, date, datetime, Annotated[datetime, Zone("Europe/Oslo")]], rows)
    expected = [",".join([repr(real), *(each.isoformat() for each in times)]) for real, *times in rows]
    assert Path("out.csv").read_text().splitlines()[1:] == expected


def test_values_that_text_cannot_tell_apart_are_refused():
    with pytest.raises(JobError, match="would be written alike"):
        save("out.csv", Literal[1, "1"], [1])
    assert read(save("out.jsonl", Literal[1, "1"], [1, "1"]), Literal[1, "1"]) == [1, "1"]


@pytest.mark.parametrize("format", FORMATS)
def test_pandas_reads_the_same(format):
    rows = [row for row in random_rows(300) if 1e-300 < abs(row[2]) < 1e300]
    path = save(f"out.{format}", tuple[str, tuple[int, float]], [(text, tuple(rest)) for text, *rest in rows])
    if format == "jsonl":
        frame = pd.read_json(path, lines=True, dtype=False, precise_float=True)
        assert [(key, *value) for key, value in frame.itertuples(index=False)] == rows
        return
    text = {"sep": "," if format == "csv" else "\t", "keep_default_na": False}
    frame = pd.read_parquet(path) if format == "parquet" else pd.read_csv(path, **text)
    assert list(frame.columns) == ["key", "value.0", "value.1"]
    assert list(frame.itertuples(index=False, name=None)) == [(*row[:2], pytest.approx(row[2], 1e-15)) for row in rows]


def test_numpy_reads_the_same():
    assert np.load(save("out.npy", tuple[int, float], [(1, 0.5), (2, 1.5)])).tolist() == [(1, 0.5), (2, 1.5)]


def test_standard_output_is_tab_separated_with_no_header(capsys):
    save(None, tuple[str, tuple[int, float]], [('say "hi"', (1, 0.5)), ("a\tb", (2, 1.0))])
    assert capsys.readouterr().out == 'say "hi"\t1\t0.5\n"a\tb"\t2\t1.0\n'


def test_a_failed_write_leaves_the_earlier_output():
    write("out.txt", "earlier\n")
    with pytest.raises(JobError, match="holds a line end"):
        save("out.txt", str, ["fine", "two\nlines"])
    assert os.listdir() == ["out.txt"]
    assert Path("out.txt").read_text() == "earlier\n"


@pytest.mark.parametrize(
    ("path", "complaint"),
    [
        ("out.xlsx", "cannot tell a format"),
        ("out.parquet.gz", "may follow a format of text"),
        ("no/out.csv", "there is no folder"),
        ("out.npy", "cannot hold str"),
    ],
)
def test_a_wrong_target_is_refused(path, complaint):
    with pytest.raises(UsageError, match=complaint):
        save(path, str, ["a"])


@pytest.mark.parametrize("suffix", ["csv.gz", "tsv.bz2", "jsonl.zst", "jsonl.gz"])
def test_compressed_text_reads_back(suffix):
    for rows in ([], [Inner("a", 1)], [Inner("é" * 40, n) for n in range(15_000 if "bz2" not in suffix else 9)]):
        assert read(save(f"out.{suffix}", Inner, rows), Inner) == rows
    unpacked = pa.input_stream(f"out.{suffix}").read()
    assert unpacked == Path(save(f"out.{suffix.split('.')[0]}", Inner, rows)).read_bytes()


def test_integers_of_every_length_read_back():
    chance = random.Random(2)
    rows = [sign * chance.randrange(10**digits) for digits in range(19) for sign in (1, -1) for _ in range(40)]
    rows += [10**digits + step for digits in range(19) for step in (-1, 0)]
    assert Path(save("out.txt", int, rows)).read_text().split() == list(map(str, rows))
    assert read("out.txt", int) == rows
    assert all("expected int" in refusal(write("in.txt", f"123456789\n1{odd}1"), int) for odd in "/:*é")
