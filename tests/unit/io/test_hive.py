"""Tables in folders, as other programs write them."""

from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
import polars as pl
import pytest
from harness.formats import read, refusal


class Sale(NamedTuple):
    city: str | None
    units: int
    fiscal_year: int


SALES = [Sale(city, n, 2020 + n % 2) for n, city in enumerate(["Oslo", None, "", "a b/é=%+", "NULL"])]


def tree(**files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.mark.parametrize("writer", ["parquet", "csv", "json", "csv, header false", "polars"])
def test_partitions_of_duckdb_and_polars(writer):
    frame = pl.DataFrame(SALES, schema=["city", "units", "fiscalYear"], orient="row")
    if writer == "polars":
        frame.write_parquet("t", partition_by=["fiscalYear", "city"])
    else:
        duckdb.sql(f"copy frame to 't' (partition_by (fiscalYear, city), format {writer})")
    options = {"header": False} if "header" in writer else {}
    for name in ("t", "t/**/*.*"):
        assert sorted(read(name, Sale, **options), key=lambda sale: sale.units) == SALES
    assert read("t/fiscalYear=2020/city=Oslo", Sale, **options) == SALES[:1]


@pytest.mark.parametrize(("name", "text"), [("a.csv", "city,units\nRome,1"), ("a.json", '{"city":"Rome","units":1}')])
def test_a_column_in_the_file_comes_before_a_folder_and_an_inner_folder_before_an_outer(name, text):
    tree(**{f"units=many/fiscal_year=1/city=Oslo/fiscal_year=2/{name}": text})
    assert read(".", Sale) == [Sale("Rome", 1, 2)]


@pytest.mark.parametrize(("name", "text"), [("a.csv", "units\n1"), ("a.json", '{"units":1}')])
@pytest.mark.parametrize(("year", "complaint"), [("May", "got 'May'"), ("__HIVE_DEFAULT_PARTITION__", "int | None")])
def test_a_bad_value_in_a_folder_name_cannot_be_skipped(name, text, year, complaint):
    tree(**{f"t/city=a/fiscal_year={year}/{name}": text})
    said = refusal("t", Sale, errors="skip")
    assert f"{name}: in the folder name that gives 'fiscal_year'" in said and complaint in said


def test_a_record_of_nothing_but_folders_has_a_row_for_each_in_the_files(caplog):
    tree(**{"t/day=1/a.csv": "x,y\n1,2\n3,4\n", "t/day=2/a.jsonl": '{"x": 1}'})
    Path("t/day=3").mkdir()
    pl.DataFrame({"x": [1, 2]}).write_parquet("t/day=3/a.parquet")
    assert read("t", NamedTuple("Row", [("day", int)])) == [(1,), (1,), (2,), (3,), (3,)]
    assert "'x,y' for a header" in caplog.text


def test_side_files_are_passed_over_unless_they_are_named():
    side = ["_SUCCESS", "_metadata", "_common_metadata", "_started_1", "n=1/_committed_1", "_temporary/0/a.txt"]
    tree(**{f"t/{name}": name for name in [*side, "_data.txt", "n=1/b.txt"]})
    assert read("t", str) == read("t/*", str) == read("t/**/*.txt", str) == ["_data.txt", "n=1/b.txt"]
    assert read(["t/_SUCCESS", "t/_temporary/*/*"], str) == ["_SUCCESS", "_temporary/0/a.txt"]


@pytest.mark.parametrize(
    ("log", "data", "kind"),
    [
        ("_delta_log/0.json", "", "a Delta"),
        (".hoodie/x", "", "a Hudi"),
        ("metadata/v1.metadata.json", "data/", "an Iceberg"),
        ("_spark_metadata/0", "", "the output of a Spark stream"),
    ],
)
def test_a_table_with_a_log_is_refused_however_it_is_reached(log, data, kind):
    tree(**{f"lake/t/{log}": "{}", f"lake/t/{data}n=1/a.txt": "row"})
    for name in ("lake", "lake/t", "lake/t/*", f"lake/t/{data}n=1", "lake/**/*.txt"):
        assert refusal(name, str).startswith(f"lake/t: is {kind}")
    assert read(f"lake/t/{data}n=1/a.txt", str) == ["row"]


class Edge(NamedTuple):
    source: int
    target: int
    weight: float


def table_file(name, rows):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    if name.endswith(".npy"):
        np.save(name, np.array(rows))
    else:
        np.savetxt(name, rows, "%d", "," if name.endswith(".csv") else " ")
    return name


@pytest.mark.parametrize("name", ["edges.txt", "edges.csv", "edges.npy"])
def test_a_folder_above_the_named_path_never_replaces_a_column(name):
    options = {"header": False} if name.endswith(".csv") else {}
    path = table_file(f"runs/weight=0.5/{name}", [[1, 2]] * 9)
    assert read(path, Edge, **options) == [(1, 2, 0.5)] * 9
    assert read(table_file(path, [[1, 2, 3]] * 9), Edge, **options) == [(1, 2, 3)] * 9
    table_file(path, [[1, 2, 3, 4]] * 9)
    for named in (path, "runs/weight=0.5", "./runs/weight=0.5/*"):
        assert "one of its columns or come from the folder weight=0.5" in refusal(named, Edge, **options)
    for named in ("runs", ".", "runs/", "runs/weight=0.5*/*", "**/edges.*", Path("runs").absolute()):
        assert read(named, Edge, **options) == [(1, 2, 0.5)] * 9
