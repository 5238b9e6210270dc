import numpy as np

from mapred.columns.packed import PackedColumn
from mapred.types.annotations import datatype_for


def test_joined_parts_give_back_all_rows_or_some():
    datatype = datatype_for(tuple[str, tuple[int, bytes], list[str] | None])
    rows = [("é" * (i % 4), (i, bytes(i % 3)), None if i % 5 else ["a"] * i) for i in range(30)]
    columns = [datatype.encode(some) for some in (rows[:7], [], rows[7:])]
    packed = PackedColumn.joined([PackedColumn.of(column) for column in columns])
    assert datatype.decode(packed.load()) == rows
    assert datatype.decode(packed.take(np.array([29, 0, 7, 7], np.int32))) == [rows[29], rows[0], rows[7], rows[7]]
