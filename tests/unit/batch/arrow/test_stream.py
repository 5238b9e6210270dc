"""Frames into batches and back."""

import random
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from harness.random_types import random_kind, spelled
from numpy.typing import NDArray

from mapred import Alias, Batch, Shape, pairs
from mapred.batch.arrow import stream


class Sale(NamedTuple):
    units: Annotated[int, Alias("# sold")]
    city: str | None
    tags: tuple[str, ...] = ()


COLUMNS = {"City": ["Oslo", None, "a name of over twelve bytes"], "other": [0.5] * 3, "# sold": [1, 2, 3]}
SALES = list(map(Sale, COLUMNS["# sold"], COLUMNS["City"]))


@pytest.mark.parametrize(
    "frame",
    [
        pa.table(COLUMNS),
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).cast({"City": pl.Categorical}),
        pd.DataFrame(COLUMNS).astype({"City": "category", "# sold": "Int8"}),
        pd.DataFrame(COLUMNS).set_index("City"),
        pd.DataFrame(COLUMNS).drop(columns="# sold").set_axis(pd.RangeIndex(1, 4, name="# sold")),
    ],
)
def test_a_frame_comes_in_by_column_name(frame, monkeypatch):
    assert list(Batch.of(Sale, frame)) == SALES
    monkeypatch.setattr(stream, "_BYTES_AT_ONCE", 1)
    assert list(Batch.of(Sale, frame)) == SALES


def test_a_batch_goes_out_with_the_columns_of_a_file():
    batch = Batch.of(Sale, SALES)
    expected = [{"# sold": sale.units, "city": sale.city, "tags": []} for sale in SALES]
    assert pa.table(batch).to_pylist() == pl.DataFrame(batch).to_dicts() == expected
    assert pa.table(batch[:0]).schema == pa.table(batch).schema
    assert pa.table(pairs(batch["units"], 1)).to_pydict() == {"key": [1, 2, 3], "value": [1, 1, 1]}


def test_random_types_go_through_a_table():
    for seed in range(100):
        chance = random.Random(seed)
        kind = random_kind(chance, depth=1)
        values = [kind.draw(chance) for _ in range(chance.randrange(9))]
        table = pa.table(Batch.of(kind.annotation, values))
        assert spelled(list(Batch.of(kind.annotation, table))) == spelled(values), seed


def test_a_frame_is_copied():
    array = np.arange(4)
    batch = Batch.of(int, pa.table({"x": array}))
    array[0] = 9
    assert list(batch) == [0, 1, 2, 3]


def test_a_frame_may_have_no_columns():
    assert list(Batch.of(Sale, pd.DataFrame())) == list(Batch.of(Sale, pl.DataFrame())) == []
    frame = pd.DataFrame({"other": [0, 0]}, pd.RangeIndex(5, 7, name="# sold"))
    assert list(Batch.of(NamedTuple("Row", [("n", Annotated[int, Alias("# sold")])]), frame)) == [(5,), (6,)]


def test_a_series_is_one_column():
    assert list(Batch.of(str | None, pl.Series(["a", None]))) == ["a", None]
    assert spelled(list(Batch.of(float, pd.Series([1.0, np.nan])))) == spelled([1.0, np.nan])


@pytest.mark.parametrize(
    ("frame", "kind", "complaint"),
    [
        (pa.table({"x": pa.chunked_array([[1, 2], [3, None, 5]])}), int, "row 3 of the frame: in column 'x'.*got null"),
        (pa.table({"x": [[1.0], [2.0], [3.0, 4.0]]}), Annotated[NDArray[np.float64], Shape(None)], "row 2 .*lists of"),
        (pa.table({"city": ["Oslo"]}), Sale, r"needs # sold, but the columns are \['city'\]"),
        (pd.DataFrame({"x": [1, "a"]}), int, "cannot be given as Arrow.*column x"),
    ],
)
def test_a_frame_that_does_not_fit_is_refused(frame, kind, complaint):
    with pytest.raises(ValueError, match=complaint):
        Batch.of(kind, frame)
