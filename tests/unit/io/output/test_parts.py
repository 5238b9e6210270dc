"""Folders of parts and partitions: what is in them, who can read them, and what a rerun does."""

import os
import random
import shutil
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Annotated, NamedTuple

import duckdb
import numpy as np
import polars as pl
import pytest
from harness import full, write
from harness.formats import read, refusal, save
from harness.random_types import SCALARS, optional, spelled
from numpy.typing import NDArray

from mapred import Alias, Digits, Shape
from mapred.errors import JobError, UsageError
from mapred.io.output import partitions


class Sale(NamedTuple):
    city: str | None
    units: int
    day: date


CITIES = ["Oslo", None, "", "São Paulo/a=b", "50%25 +x", "NULL", "..", 'a:"b"\n*?']
SALES = [Sale(city, n, date(2024, 1, 1 + n % 2)) for n, city in enumerate(CITIES * 3)]


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("[!._]*") if path.is_file())


def by_units(rows):
    return sorted(rows, key=lambda row: row[1])


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".jsonl", ".npy", ".txt", ".tsv.gz"])
def test_a_folders_suffix_picks_the_format_of_its_parts(suffix):
    for rows in ([], [(1, 0.5), (2, 1.5)]):
        assert read(save(f"out{suffix}/", tuple[int, float], rows), tuple[int, float]) == rows
        assert files(f"out{suffix}") == [f"part-00000{suffix}"]


@pytest.mark.parametrize(
    ("folder", "part"), [("out", "tsv"), ("out.v2", "tsv"), ("out.txt", "tsv"), ("out.csv/n=1", "csv")]
)
def test_other_folders_get_tsv_and_a_partition_the_format_of_its_table(folder, part):
    os.mkdir("out.csv")
    assert f"part-00000.{part}" in files(save(f"{folder}/", Sale, SALES))


@pytest.mark.parametrize("format", ["parquet", "csv", "jsonl", "csv.gz", "jsonl.zst"])
def test_duckdb_and_polars_read_our_partitions(format):
    folder = save(f"out.{format}/", Sale, SALES, ["day", "city"])
    assert by_units(read(folder, Sale)) == SALES
    assert by_units(duckdb.sql(f"select city, units, day from '{folder}**/*.{format}'").fetchall()) == SALES
    if format == "parquet":
        assert by_units(pl.read_parquet(folder).select(Sale._fields).rows()) == SALES
        assert pl.read_parquet(f"{folder}day=2024-01-01/city=Oslo/part-00000.parquet").columns == ["units"]


@pytest.mark.parametrize("format", ["jsonl", full("csv"), full("parquet")])
def test_any_scalar_can_name_a_folder(format):
    chance = random.Random(1)
    for n, kind in enumerate(map(optional, SCALARS)):
        record = NamedTuple("Row", [("x", Annotated[kind.annotation, Alias(".a/b=c")]), ("n", int)])  # noqa: UP014
        rows = [record(kind.draw(chance), n) for n in range(4)]
        assert spelled(by_units(read(save(f"{n}.{format}/", record, rows, [".a/b=c"]), record))) == spelled(rows)


@pytest.mark.parametrize("format", ["parquet", "tsv", "jsonl", "npy"])
@pytest.mark.parametrize("names", [["key.0"], ["key.1", "key.0"], ["value.0"]])
def test_a_field_of_a_nested_tuple_can_name_a_folder(format, names):
    record = tuple[tuple[int, date], tuple[int, Annotated[NDArray[np.int64], Shape(None)]]]
    rows = [((n % 2, date(2024, 1, 1 + n % 3)), (n, np.arange(n, n + 3))) for n in range(6)]
    found = read(save(f"out.{format}/", record, rows, names), record)
    assert spelled(sorted(found, key=lambda row: row[1][0])) == spelled(rows)


def test_partitions_past_the_budget_keep_their_rows_in_order():
    rows = [(n * n % 97, n) for n in range(60_000)]
    found = read(save("out.npy/", tuple[int, int], rows, ["key"], memory=1 << 20), tuple[int, int])
    assert found == sorted(rows, key=lambda row: str(row[0]))
    assert len(files("out.npy")) == len({key for key, _ in rows})


@pytest.mark.parametrize(
    ("path", "record", "names", "complaint"),
    [
        ("out.csv", Sale, ["city"], "partitions need a folder"),
        ("out/", Sale, ["town"], "the fields of Sale are"),
        ("out/", Sale, ["city", "city"], "twice"),
        ("out/", Sale, Sale._fields, "at least one"),
        ("out/", int, ["value"], "at least one"),
        ("out/", tuple[list[int], int], ["key"], "holds one value"),
    ],
)
def test_wrong_partitions_are_refused(path, record, names, complaint):
    with pytest.raises(UsageError, match=complaint):
        save(path, record, [], names)
    assert not os.listdir()


def test_the_limits_of_partitions(monkeypatch):
    with pytest.raises(JobError, match="too long for a folder"):
        save("out/", tuple[str, int], [("/" * 90, 1)], ["key"])
    monkeypatch.setattr(partitions, "MOST_PARTITIONS", 3)
    with pytest.raises(JobError, match="over 3 partitions"):
        save("out/", Sale, SALES, ["units"])


def test_a_rerun_replaces_all_that_is_ours_and_nothing_else():
    save("out.csv/", Sale, SALES, ["day", "city"])
    os.makedirs("out.csv/.mapred-staging-0123/0-0")
    write("out.csv/README", "mine")
    write("out.csv/day=2024-01-02/.note", "mine")
    assert read(save("out.csv/", Sale, SALES[:1], ["city"], mode="overwrite"), Sale) == SALES[:1]
    assert files("out.csv") == ["README", "city=Oslo/part-00000.csv"]
    assert read(save("out.csv/", Sale, [], ["city"], mode="overwrite"), Sale) == []
    assert sorted(os.listdir("out.csv")) == [".mapred-csv-0-0", "README", "_SUCCESS", "day=2024-01-02"]


def test_parts_from_before_suffixes_counted_are_read_and_replaced():
    os.mkdir("out.parquet")
    write("out.parquet/part-00000.tsv", "key\tvalue\n1\t2\n")
    write("out.parquet/.mapred-parts.json", '{"parts": ["part-00000.tsv", "../part-00000.tsv"], "complete": true}')
    write("part-00000.tsv", "mine")
    assert read("out.parquet", tuple[int, int]) == [(1, 2)]
    save("out.parquet/", Sale, SALES)
    assert sorted(os.listdir("out.parquet")) == [".mapred-parquet-0-1", "_SUCCESS", "part-00000.parquet"]
    assert Path("part-00000.tsv").exists()


@pytest.mark.parametrize(
    ("folder", "other", "names"),
    [
        ("out/", "part-00007.tsv", []),
        ("out.parquet/", "part-00000-4f2a.snappy.parquet", []),
        ("out/", "city=Oslo/data_0.csv", ["city"]),
    ],
)
def test_other_peoples_tables_are_not_mixed_with_ours(folder, other, names):
    Path(folder, other).parent.mkdir(parents=True)
    write(folder + other, "theirs")
    with pytest.raises(UsageError, match=f"holds {other}, which mapred did not write"):
        save(folder, Sale, SALES, names)
    assert files(folder) == [other]


def test_a_failure_leaves_the_earlier_parts_or_no_folder():
    record = tuple[int | None, Annotated[Decimal, Digits(3, 1)] | None]
    save("old.csv/", record, [(1, None)])
    for folder in ("old.csv/", "new.csv/"):
        with pytest.raises(JobError, match="nothing but None"):
            save(folder, record, [(2, None), (None, None)])
    assert os.listdir() == ["old.csv"] and len(os.listdir("old.csv")) == 3
    assert read("old.csv", record) == [(1, None)]


@pytest.mark.parametrize("name", ["out.zarr/", "out.ORC/", "out.json/", "out.parquet.gz/", "out.csv.xz/", "t.h5/n=1/"])
def test_a_suffix_of_a_format_that_we_lack_is_refused(name):
    with pytest.raises(UsageError, match="lacks the format"):
        save(name, Sale, SALES)
    assert not os.listdir()


@pytest.mark.parametrize("name", ["more.csv", "n=1/a.txt"])
def test_more_of_the_table_beside_our_parts_is_not_left_out(name):
    save("out.csv/", Sale, SALES)
    Path("out.csv", name).parent.mkdir(exist_ok=True)
    write(f"out.csv/{name}", "city,units,day\nRome,1,2024-01-01\n")
    assert f"holds {name.split('/')[0]} beside the parts" in refusal("out.csv", Sale)


def test_partitions_can_be_dropped_and_added_one_by_one_but_a_lost_part_is_an_error():
    save("out.csv/", tuple[int, int], [(1, 10), (2, 20)], ["key"])
    shutil.rmtree("out.csv/key=1")
    save("out.csv/key=3/", int, [30])
    assert read("out.csv", tuple[int, int]) == [(2, 20), (3, 30)]
    os.unlink("out.csv/key=2/part-00000.csv")
    assert "key=2/part-00000.csv: cannot be read" in refusal("out.csv", tuple[int, int])


def test_another_jobs_output_in_a_folder_of_plain_parts_stays():
    os.mkdir("out")
    save("out/seed=1/", int, [1])
    assert read(save("out/", int, [2]), int) == [2] and read("out/seed=1", int) == [1]
    with pytest.raises(UsageError, match="seed=1, the output of another job"):
        save("out/", Sale, SALES, ["city"])
