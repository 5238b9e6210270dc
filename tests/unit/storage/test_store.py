"""Columns that are kept in memory and on disk."""

import pytest

from mapred.storage.memory import Memory
from mapred.storage.store import Store
from mapred.types.annotations import datatype_for


@pytest.mark.parametrize("count", [0, 5, 5000, 200_000])
def test_rows_come_back_and_memory_is_given_back(count, tmp_path):
    datatype, memory = datatype_for(tuple[str, int, tuple[float, list[int]]]), Memory(1 << 20, tmp_path)
    rows, free = [("é" * (i % 3), 7, (i / 2, [1] * (i % 2))) for i in range(count)], memory.free
    store = Store(memory, [datatype.encode(rows).with_constants()])
    assert store.spilled == (count == 200_000)
    for columns in store, store.drain():
        assert [row for column in columns for row in datatype.decode(column)] == rows
    assert memory.free == free


def test_a_constant_takes_neither_memory_nor_disk(tmp_path):
    datatype, memory = datatype_for(int), Memory(1 << 20, tmp_path)
    free = memory.free
    store = Store(memory, [datatype.encode([7] * 4096).with_constants()] * 100)
    assert (memory.free, memory.spilled) == (free, 0)
    assert [row for column in store for row in datatype.decode(column)] == [7] * 409_600
