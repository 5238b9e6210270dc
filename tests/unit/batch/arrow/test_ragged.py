"""Arrays with no Shape go to Parquet and to frames as lists."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness.formats import read, save
from harness.random_types import spelled
from numpy.typing import NDArray

from mapred import Batch


class Row(NamedTuple):
    ids: NDArray[np.int32] | None
    images: dict[str, list[NDArray]]


def test_each_axis_is_a_level_of_lists():
    rows = [Row(np.int32([1, 2, 3]), {"a": [np.ones((2, 1)), np.ones((1, 0))]}), Row(None, {}), Row(np.int32([]), {})]
    table = pq.read_table(save("out.parquet", Row, rows))
    assert table["ids"].to_pylist() == [[1, 2, 3], None, []]
    assert table["images"][0].as_py() == [("a", [[[1.0], [1.0]], [[]]])]
    assert pa.table(Batch.of(Row, rows)).to_pylist() == table.to_pylist()
    assert spelled(read("out.parquet", Row)) == spelled(rows)


@pytest.mark.parametrize("arrays", [[np.ones(2), np.ones((1, 2))], [np.array(1.0)]], ids=["mixed", "no axes"])
def test_what_no_one_type_of_list_holds_is_json_text(arrays):
    assert pq.read_schema(save("out.parquet", NDArray[np.float64], arrays)).types == [pa.string()]
    assert spelled(read("out.parquet", NDArray[np.float64])) == spelled(arrays)
