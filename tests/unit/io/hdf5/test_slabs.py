"""How much of an HDF5 file is read at once, and how the work grows with its fields."""

import random
import sys
from typing import NamedTuple

import h5py
import numpy as np
import pytest
from harness.formats import read
from harness.hdf5 import complaint, saved, values, virtual

from mapred.io.hdf5 import reader, slabs
from mapred.io.hdf5.variable_length import heap_bytes

TEXT = h5py.string_dtype()
LIST = h5py.vlen_dtype(np.dtype("i2"))
STORAGES = [
    {},
    {"chunks": (7, 2)},
    {"chunks": (7, 3), "compression": "gzip", "shuffle": True},
    {"chunks": (16, 1), "compression": "lzf"},
]


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("kind", ["text", "list", "compound"])
def test_the_lengths_of_values_are_known_before_they_are_read(kind, storage):
    chance = random.Random(kind)
    compound = [("a", "i1"), ("text", TEXT), ("list", LIST), ("texts", TEXT, (2,)), ("b", "f4"), ("last", TEXT)]
    right = np.zeros(40, int)
    with h5py.File("in.h5", "w", userblock_size=512) as file:
        dataset = file.create_dataset("x", (40, 3), {"text": TEXT, "list": LIST, "compound": compound}[kind], **storage)
        for row in range(25):
            for column in range(3):
                size = chance.randrange(2, 50)
                text = "a" * size
                items = np.ones(size, "i2")
                element = {"text": text, "list": items, "compound": (1, text, items, (text, text), 2, text)}[kind]
                dataset[row, column] = element
                right[row] += size * {"text": 1, "list": 2, "compound": 6}[kind]
    with h5py.File("in.h5") as file:
        assert heap_bytes(file["x"], range(9, 40)).tolist() == right[9:].tolist()


@pytest.mark.parametrize("path", ["in.h5", "top.h5"])
def test_slabs_end_early_at_long_values_and_refuse_an_enormous_one(path, monkeypatch):
    texts = [str(index) * (500 if index % 7 == 3 else 1) for index in range(60)]
    virtual("top.h5", [saved({"x": texts}, compression="gzip")], rows=60, dtype=TEXT)
    monkeypatch.setattr(slabs, "_SMALL_FILE", 0)
    monkeypatch.setattr(reader, "_SLAB_BYTES", 2000)
    assert values(path, str) == texts
    monkeypatch.setattr(reader, "size_limit", lambda memory: 999)
    assert "row 17 of /x takes 1,000 bytes, which is past the limit" in complaint(path, str)


def test_an_enormous_chunk_is_refused_before_it_is_read():
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("x", (1 << 28,), "f8", chunks=(1 << 28,), compression="gzip")
    virtual("top.h5", ["in.h5"], rows=1 << 28)
    for path in "in.h5", "top.h5":
        assert "a chunk of /x takes 2,147,483,648 bytes, which is past the limit of 32 MiB" in complaint(path, float)


@pytest.mark.parametrize("is_compound", [False, True])
def test_calls_grow_with_the_fields_and_not_their_square(is_compound):
    def calls(width):
        names = [f"column_{index}" for index in range(width)]
        table = np.zeros(3, [(name, int) for name in names])
        saved({"all/table": table} if is_compound else {f"all/{name}": table[name] for name in names})
        record = NamedTuple("Wide", [(name, int) for name in names])
        events = []
        sys.setprofile(lambda *event: events.append(None))
        try:
            assert len(read("in.h5", record, group="all/table" if is_compound else "all")) == 3
        finally:
            sys.setprofile(None)
        return len(events)

    calls(2)  # Modules are imported.
    assert calls(120) < 4.5 * calls(30)
