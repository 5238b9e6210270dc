"""Row groups that were encoded apart make one file that every program reads."""

import random
from datetime import date
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from harness.formats import read
from harness.random_types import random_kind, spelled

from mapred import Digits
from mapred.io.parquet import thrift, writer
from mapred.io.parquet.pages import pages_of
from mapred.types.annotations import datatype_for


class Row(NamedTuple):
    n: int
    small: np.uint32
    city: str | None
    name: str
    score: float
    day: date
    price: Annotated[Decimal, Digits(9, 2)]
    tags: list[int]


def save(kind, *ranks):
    datatype = datatype_for(kind)
    chunks = [writer.row_groups(datatype, [datatype.encode(rows)]) for rows in ranks]
    with open("out.parquet", "wb") as file:
        writer.save(file, datatype, chain(*chunks))
    return "out.parquet"


def draw(i):
    n, small = (-1) ** i * (2**63 - 1 - i), np.uint32(2**32 - 1 if i % 3 else i)
    return Row(n, small, ["Oslo", None][i % 2], f"é{i}", i / 7, date.fromordinal(1 + i), Decimal(i) / 4, [i] * (i % 3))


def test_others_read_a_file_of_many_row_groups():
    rows = list(map(draw, range(2000)))
    save(Row, [], *(rows[start : start + 100] for start in range(0, len(rows), 100)))
    assert pq.read_table("out.parquet").to_pylist() == [row._asdict() for row in rows]
    assert read("out.parquet", Row) == pl.read_parquet("out.parquet").rows() == rows
    assert duckdb.sql("from 'out.parquet'").fetchall() == rows
    assert duckdb.sql("select name from 'out.parquet' where day = date '0004-01-01'").fetchall() == [("é1095",)]
    assert pq.read_metadata("out.parquet").num_row_groups == 20


def chunks():
    footer = pq.read_metadata("out.parquet")
    groups = map(footer.row_group, range(footer.num_row_groups))
    return [group.column(position) for group in groups for position in range(footer.num_columns)]


def test_only_the_encodings_that_every_reader_has_are_used():
    save(Row, list(map(draw, range(300))), [draw(2)] * 300)
    assert {encoding for chunk in chunks() for encoding in chunk.encodings} == {"PLAIN", "RLE", "RLE_DICTIONARY"}


def test_numbers_get_a_dictionary_or_compression_where_that_pays():
    chance = random.Random(0)
    save(int, [n % 9 for n in range(5000)], range(5000), [chance.getrandbits(63) for _ in range(5000)])
    found = [(chunk.has_dictionary_page, chunk.compression) for chunk in chunks()]
    assert found == [(True, "SNAPPY"), (False, "SNAPPY"), (False, "UNCOMPRESSED")]


def test_a_column_of_text_has_a_dictionary_in_all_row_groups_or_in_none():
    """fastparquet reads null for the plain strings of a column that has both."""
    save(tuple[str, Literal["s", "m"]], [("a", "s")] * 300, [("b", "m")])
    assert [chunk.has_dictionary_page for chunk in chunks()] == [False, True] * 2


def test_a_row_group_grows_with_the_columns_as_far_as_the_budget_allows(monkeypatch):
    monkeypatch.setattr(writer, "_GROUP_BYTES", 1 << 16)
    datatype = datatype_for(tuple[(int,) * 40])
    column = datatype.from_array(np.zeros((1000, 40), np.int64))
    counts = [len(list(writer.row_groups(datatype, [column], budget))) for budget in (1 << 20, 1 << 30)]
    assert counts[0] > 3 and counts[1] == 1


def test_long_strings_get_small_pages():
    save(str, ["a"] * 9 + [f"{number:050000}" for number in range(100)])
    (chunk,) = chunks()
    assert max(page.nbytes for page in pages_of(pa.OSFile("out.parquet"), chunk)) < 3 << 20


def test_a_file_with_no_rows_has_its_columns():
    assert pq.read_table(save(Row, [])).column_names == list(Row._fields) and read("out.parquet", Row) == []


def test_random_types_read_back():
    for seed in range(120):
        chance = random.Random(seed)
        kind = random_kind(chance, depth=2)
        values = [kind.draw(chance) for _ in range(chance.randrange(40))]
        if kind.annotation is Path:
            continue  # That reads a file's name.
        assert spelled(read(save(kind.annotation, values[:9], values[9:]), kind.annotation)) == spelled(values), seed


def test_a_footer_is_encoded_as_arrow_does_it():
    table = pa.table({f"c{i}": [[-1.5], None] for i in range(20)})
    pq.write_table(table, "in.parquet", sorting_columns=[pq.SortingColumn(0, True)], write_page_index=True)
    with open("in.parquet", "rb") as file:
        footer = file.read()[-8 - pq.read_metadata("in.parquet").serialized_size : -8]
    assert thrift.encode(thrift.decode(footer)) == footer
