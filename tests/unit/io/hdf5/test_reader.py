"""HDF5 as simulations and analysis tools write it."""

import os
import re
import sys
from datetime import date
from enum import Enum
from pathlib import Path
from typing import Annotated, NamedTuple

import h5py
import numpy as np
import pytest
from harness import write
from harness.formats import read, refusal
from harness.hdf5 import complaint, saved, values
from harness.random_types import spelled
from numpy.typing import NDArray

from mapred import Alias, Shape

Vector = Annotated[NDArray[np.float64], Shape(3)]


class Particle(NamedTuple):
    id: Annotated[int, Alias("ParticleIDs")]
    mass: float
    position: Vector
    charge: int = 0


class Phase(Enum):
    GAS = "g"
    STAR = "s"


def snapshot(first, count):
    ids = np.arange(first, first + count)
    datasets = {"ParticleIDs": ids.astype(">u4"), "Mass": np.float32(ids / 2), "position": np.outer(ids, [1.0, 2, 3])}
    return {f"gas/{name}": data for name, data in datasets.items()}


def particles(count):
    return spelled([Particle(i, i / 2, np.array([1.0, 2, 3]) * i) for i in range(count)])


@pytest.mark.parametrize(
    "options", [{}, {"chunks": True}, {"compression": "gzip", "shuffle": True, "fletcher32": True}]
)
def test_fields_are_datasets_however_the_file_is_cut(options):
    saved(snapshot(0, 700), **options)
    for split in None, 3000:
        assert spelled(read("in.h5", Particle, group="gas", split=split)) == particles(700)


def test_a_folder_of_snapshots():
    os.mkdir("run")
    for number, (first, count) in enumerate([(0, 3), (3, 0), (3, 4)]):
        saved(snapshot(first, count), f"run/snap.{number}.hdf5")
    assert spelled(read("run", Particle, group="/gas/")) == particles(7)


def test_nested_records_are_groups_compound_types_or_numbered_columns():
    class Pair(NamedTuple):
        x: int
        y: float

    class Row(NamedTuple):
        group: Pair
        compound: Pair
        columns: tuple[int, int]
        deep: Annotated[int, Alias("group/x")]

    compound = np.array([(0.5, 3)], [("Y", ">f8"), ("X", "i2")])
    saved({"group/x": [1], "group/y": [2], "compound": compound, "columns": [[4, 5]]})
    assert read("in.h5", Row) == [((1, 2.0), (3, 0.5), (4, 5), 1)]
    assert read("in.h5", Pair, group="compound") == [(3, 0.5)]
    assert read("in.h5", tuple[float, int], group="compound") == [(0.5, 3)]
    assert read("in.h5", Pair, group="columns") == read("in.h5", tuple[int, int], group="columns") == [(4, 5)]


def test_a_lone_dataset_needs_no_name():
    assert spelled(read(saved({"points": np.ones((1, 3))}), Vector)) == spelled([np.ones(3)])
    assert read(saved({"words": ["é", ""]}), str) == ["é", ""]


@pytest.mark.parametrize(
    ("data", "kind", "value"),
    [
        (np.array([b"ab"], "S5"), str | None, "ab"),
        (np.array([b"\xff"]), bytes, b"\xff"),
        (["2024-05-01"], date, date(2024, 5, 1)),
        ([True], bool, True),
        ([1 + 2j], np.complex128, np.complex128(1 + 2j)),
        (np.array([7], h5py.enum_dtype({"GAS": 0, "STAR": 7}, "i1")), Phase, Phase.STAR),
        ([[[1, 2]]], list[list[float]], [[1.0, 2.0]]),
        ([["a", "b"]], list[str], ["a", "b"]),
        ([[1, 2]], NDArray[np.float32], np.float32([1, 2])),
    ],
)
def test_the_types_of_hdf5(data, kind, value):
    assert spelled(read(saved({"x": data}), kind)) == spelled([value])


def test_arrays_of_variable_length():
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("x", (3,), h5py.vlen_dtype(np.int32))[1] = [1, 2]
    assert read("in.h5", list[int]) == [[], [1, 2], []]


def test_a_bad_row_is_located_or_skipped():
    saved({"key": np.uint64([1, 2**63, 3]), "value": [b"a", b"b", b"\xe9"]})
    assert re.match("in.h5, row 1: in /key, .*cannot hold", refusal("in.h5", tuple[int, bytes]))
    assert re.match("in.h5, row 2: in /value, .*not UTF-8", refusal("in.h5", tuple[np.uint64, str]))
    assert read("in.h5", tuple[int, str], errors="skip") == [(1, "a")]


@pytest.mark.parametrize(
    ("changes", "group", "cause"),
    [
        ({}, None, r"needs ParticleIDs, mass, position, and / holds \['gas/'\].*--group"),
        ({}, "gas/hot/core", "has no group 'gas/hot/core'; /gas holds"),
        ({"gas/Mass": [1.0]}, "gas", "/gas/ParticleIDs has 2 but /gas/Mass has 1"),
        ({"gas/Mass": 1.0}, "gas", "/gas/Mass holds a single value"),
        ({"gas/position": np.ones((2, 2))}, "gas", "in /gas/position, .*2 numbers in a row"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(changes, group, cause):
    assert re.match(f"in.h5.*{cause}", refusal(saved(snapshot(0, 2) | changes), Particle, group=group))


@pytest.mark.parametrize("dtype", [">i4", "<i4", ">f8", ">u2"])
def test_lists_keep_their_numbers_in_either_byte_order(dtype):
    ragged = h5py.vlen_dtype(np.dtype(dtype))
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("x", (2,), ragged)[0] = np.array([1, 2], dtype)
        file.create_dataset("table", (1,), [("id", "i1"), ("x", ragged)])[0] = (7, np.array([3, 4], dtype))
    assert values("in.h5", list[float]) == [[1, 2], []]
    assert spelled(values("in.h5", NDArray[np.float64])) == spelled([np.array([1.0, 2]), np.empty(0)])
    assert values("in.h5", list[float], group="table") == [[3, 4]]


def test_a_damaged_file_an_unknown_filter_and_a_missing_extra(monkeypatch):
    write("cut.h5", Path(saved({"x": [1]})).read_bytes()[:-4])
    assert refusal("cut.h5", int).startswith("cut.h5: is truncated")
    with h5py.File("in.h5", "w") as file:
        dataset = file.create_dataset("x", (1,), "i8", chunks=(1,), compression=32001, allow_unknown_filter=True)
        dataset.id.write_direct_chunk((0,), b"12345678")
    assert "hdf5plugin" in refusal("in.h5", int)
    monkeypatch.delitem(sys.modules, "mapred.io.hdf5")
    monkeypatch.setitem(sys.modules, "h5py", None)
    assert "mapred[hdf5]" in refusal("in.h5", int)


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        (b"CDF\x01", r"netCDF-3 \(classic\).*nccopy"),
        (b"CDF\x02", r"netCDF-3 \(64-bit offset\).*nccopy"),
        (b"CDF\x05", "CDF-5.*nccopy"),
        (b"\x0e\x03\x13\x01", "HDF4.*h4toh5"),
    ],
)
def test_older_formats_are_named(start, cause):
    assert re.search(cause, complaint(write("in.nc", start + bytes(100)), int))


def test_a_file_that_the_job_has_open_too():
    for locking in None, False:
        with h5py.File(saved({"x": [1]}), locking=locking) as file:
            assert values("in.h5", int) == [1]
            assert file["x"][0] == 1
