"""What `schema` prints is Python whose Row reads the input, and is no wider than it has to be."""

import json
import random
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, NamedTuple

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import full, write
from harness.formats import read, save
from harness.random_types import FREE_FORM, LEAVES, random_kind

from mapred import Alias, JobError
from mapred.io.options import ReadOptions
from mapred.io.paths import find_files
from mapred.schema import inference
from mapred.storage.memory import Memory


def schema(name, **options):
    """Give the text, and the records that its Row reads."""
    text = inference.infer_schema([name], find_files([name]), ReadOptions(**options), Memory(1 << 26)).text
    names = {}
    exec(text, names)
    return text, read(name, names["Row"], **options)


def fields(name, **options):
    text, _ = schema(name, **options)
    return [line.strip() for line in text.partition("class Row(NamedTuple):\n")[2].splitlines()]


def test_the_whole_text():
    text, rows = schema(write("in.csv", "Order Id,class,Price ($),shipDate\n1,a,,2024-01-03\n2,b,0.5,2024-01-04\n"))
    assert text == (
        "# Inferred from a sample that held every row.\n\n"
        "from datetime import date\n"
        "from typing import Annotated, NamedTuple\n\n"
        "from mapred import Alias\n\n\n"
        "class Row(NamedTuple):\n"
        "    order_id: int\n"
        '    class_: Annotated[str, Alias("class")]\n'
        '    price: Annotated[float | None, Alias("Price ($)")]\n'
        "    ship_date: date"
    )
    assert rows[0] == (1, "a", None, date(2024, 1, 3))


@pytest.mark.parametrize(
    ("cells", "annotation"),
    [
        ("0 1", "int"),
        ("007 12", "str"),
        ("+4712345678 +4787654321", "str"),
        ("1 NA", "int | None"),
        ("NA NO", "str"),
        ("1.0 2.0", "float"),
        ("1e-3 nan", "float"),
        ("1 18446744073709551615", "np.uint64"),
        ("1 123456789012345678901234", "str"),
        ("True false", "bool"),
        ("20240131 20240201", "int"),
        ("01/02/2024 03/04/2024", "str"),
        ("2024-01-31 2024-01-31T10:00", "datetime"),
        ("2024-01-31T10:00Z 2024-01-31T10:00+01:00", 'Annotated[datetime, Zone("UTC")]'),
        ("9:30 10:15:05", "time"),
        ("123e4567-e89b-12d3-a456-426614174000 -", "UUID | None"),
    ],
)
def test_the_type_of_some_cells(cells, annotation):
    rows = "".join(f"{n},{cell}\n" for n, cell in enumerate(cells.split()))
    assert fields(write("in.csv", f"n,x\n{rows}")) == ["n: int", f"x: {annotation}"]


@pytest.mark.parametrize(
    ("name", "content", "rows"),
    [
        ("in.csv", "\ufeffSales in May;\r\n\r\ncity;units\r\nLyon;2\r\nOslo;3\r\n", [("Lyon", 2), ("Oslo", 3)]),
        ("in.csv", "a;b\n1,5;2\n2,5;3\n", [("1,5", 2), ("2,5", 3)]),
        ("in.csv", ',a,b\n0,"x,\ny",2\n', [("x,\ny", 2)]),
        ("in.csv", "a, b\n1, x\n", [(1, "x")]),
        ("in.csv", "a,a,b\n1,2,3\n", [(3,)]),
        ("in.csv", "name\nAnn Lee\nBo\n", [("Ann Lee",), ("Bo",)]),
        ("in.csv", "1,2.5\n3,4\n", [(1, 2.5), (3, 4.0)]),
        ("in.csv", "land,2020,2021\nPeru,1,2\n", [("Peru", 1, 2)]),
        ("in.csv", "a,b\n", []),
        ("in.tsv", "a b\tc\nx, y\tz\n", [("x, y", "z")]),
        ("in.txt", "# From\tTo\n0\t1\n0\t2\n", [(0, 1), (0, 2)]),
        ("in.txt", "x y\n0.5  1\n2 3\n", [(0.5, 1), (2.0, 3)]),
        ("in.txt", "To be, or not\nto be, that is\n", ["To be, or not", "to be, that is"]),
        ("in.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 1\n1 2 0.5\n", [(1, 2, 0.5)]),
        ("in.jsonl", '[1, "a"]\n[2, null]\n', [(1, "a"), (2, None)]),
        ("in.jsonl", '"a"\n"b"\n', ["a", "b"]),
        ("in.jsonl", '{"": 1}\n', [{"": 1}]),
    ],
)
def test_files_as_people_save_them(name, content, rows):
    assert schema(write(name, content))[1] == rows


def test_a_decimal_mark_is_left_to_the_user():
    name = write("in.csv", "a;b\n1,5;2\n")
    assert "With --decimal , more" in schema(name)[0]
    assert fields(name, decimal=",") == ["a: float", "b: int"]


def test_the_order_of_day_and_month_is_left_to_the_user():
    name = write("in.csv", "n,day\n1,01/02/2024\n")
    assert "With --dates %d/%m/%Y or --dates %m/%d/%Y more" in schema(name)[0]
    assert fields(name, dates="%d/%m/%Y") == ["n: int", "day: date"]


@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet"])
def test_any_name_stays_text(format):
    names = [
        'x"]\nimport os #',
        "_id",
        "id",
        "ID ",
        "1st",
        "é ß",
        "{0}",
        "None",
        "int",
        "date",
        "np",
        "\\",
        "a.b",
        "Row",
    ]
    record = NamedTuple("Odd", [(f"f{i}", Annotated[int, Alias(name)]) for i, name in enumerate(names)] + [("d", date)])
    row = (*range(len(names)), date(2024, 1, 2))
    assert schema(save(f"in.{format}", record, [row]))[1] == [row]


def test_json_objects_become_classes():
    lines = [
        {"user": {"id": 1, "tags": []}, "items": [{"n": 1}], "mixed": 1, "at": "2024-01-02"},
        {"user": {"id": 2, "tags": ["a"]}, "items": [{"n": 1.5}], "mixed": "a", "rare": None, "at": "2024-01-02"},
    ]
    name = write("in.jsonl", "\n".join(map(json.dumps, lines)))
    assert fields(name) == ["user: User", "items: list[Items]", "mixed: Any", "at: date", "rare: str | None"]
    assert schema(name)[1][1][:3] == ((2, ["a"]), [(1.5,)], "a")


def test_parquet_is_optional_only_where_it_has_nulls():
    table = pa.table(
        {
            "n": pa.array([1, 2], pa.int8()),
            "gap": ["a", None],
            "lists": [[], [1]],
            "inner": [{"x": None, "y": 1}, {"x": 1.5, "y": 2}],
            "money": [Decimal("1.50")] * 2,
            "at": pa.array([datetime(2024, 1, 2, tzinfo=UTC)] * 2, pa.timestamp("ns", "Europe/Oslo")),
            "fine": pa.array([1, 2], pa.timestamp("ns")),
            "counts": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int64())),
            "vector": pa.array([[1, 2], [3, 4]], pa.list_(pa.float32(), 2)),
        }
    )
    for has_statistics in True, False:
        pq.write_table(table, "in.parquet", write_statistics=has_statistics)
        assert fields("in.parquet") == [
            "n: int",
            "gap: str | None",
            "lists: list[int]",
            "inner: Inner",
            "money: Annotated[Decimal, Digits(3, 2)]",
            'at: Annotated[datetime, Zone("Europe/Oslo")]',
            "fine: np.datetime64",
            "counts: dict[str, int]",
            "vector: Annotated[NDArray[np.float32], Shape(2)]",
        ]


def test_a_footer_tells_of_a_null_that_no_sample_would_reach():
    pd.DataFrame({"x": [1.0] * 99_999 + [None], "y": 1}).rename_axis("row").to_parquet("in.parquet")
    assert fields("in.parquet") == ["row: int", "x: float | None", "y: int"]
    assert "sample" not in schema("in.parquet")[0]


def test_a_sample_is_bounded_and_says_so():
    name = write("in.csv", "n\n" + "1\n" * 2_000_000 + "x\n")
    text = inference.infer_schema([name], [name], ReadOptions(), Memory(1 << 26)).text
    assert text.startswith("# Inferred from a sample: the first") and text.endswith("n: int")


@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet", "npy"])
def test_folders_give_fields(format):
    record = NamedTuple("Sale", [("units", int), ("year", int), ("city", str | None)])  # noqa: UP014
    name = save(f"in.{format}/", record, [(1, 2023, "Oslo/East"), (2, 2024, None)], ["year", "city"])
    assert fields(name) == ["units: int", "year: int", "city: str | None"]


def test_files_with_other_columns_are_merged():
    Path("in").mkdir()
    write("in/a.csv", "new,n\nx,1\n")
    write("in/b.csv", "n\n1.5\n")
    assert fields("in") == ["n: float", "new: str | None = None"]


@pytest.mark.parametrize("shape", [(4,), (4, 1), (4, 3), (4, 30), (4, 2, 2), (0, 3)])
@pytest.mark.parametrize("dtype", ["f4", "u8", "M8[s]", "i2, (2,)f8"])
def test_arrays(shape, dtype):
    if "," in dtype:
        shape = shape[:1]
    np.save("in.npy", np.ones(shape, dtype))
    assert len(schema("in.npy")[1]) == shape[0]


def test_hdf5():
    with h5py.File("in.h5", "w") as file:
        file["gas/Masses"] = np.ones(5)
        file["gas/Coordinates"] = np.ones((5, 3), np.float32)
        file["gas/name"] = np.array([b"a"] * 5)
        file["gas/time"] = np.arange(5)
        file["gas/time"].attrs["units"] = "days since 2000-01-01"
        file["gas/heat"] = np.int16([1, 2, 3, 4, -1])
        file["gas/heat"].attrs.update({"scale_factor": 0.5, "_FillValue": np.int16(-1)})
        file["stars"] = np.ones(2, "i4, f8")
    assert fields("in.h5", group="gas") == [
        "coordinates: Annotated[NDArray[np.float32], Shape(3)]",
        "masses: float",
        "heat: float | None",
        "name: str",
        "time: datetime",
    ]
    text, rows = schema("in.h5")
    assert "['stars']" in text and len(rows) == 5
    assert schema("in.h5", group="stars")[1] == [(1, 1.0)] * 2


def test_nothing_to_go_by_is_refused():
    with pytest.raises(JobError, match="no rows or columns"):
        schema(write("in.csv", ""))


@pytest.mark.parametrize("seed", [0, *map(full, range(1, 20))])
def test_whatever_mapred_writes_is_read(seed, caplog):
    chance = random.Random(seed)
    for kind in [random_kind(chance, leaves=LEAVES + FREE_FORM) for _ in range(15)] + LEAVES * (not seed):
        record = NamedTuple("Any", [("n", int), ("x", kind.annotation)])  # noqa: UP014
        rows = [(n, kind.draw(chance)) for n in range(6)]
        for format in "csv", "jsonl", "parquet":
            assert len(schema(save(f"in.{format}", record, rows))[1]) == 6, (format, kind)
    assert not caplog.records
