"""The CF attributes, and netCDF's way with dimensions, characters and values that were never written."""

import random
from datetime import date, datetime, timedelta
from typing import Annotated, NamedTuple
from unittest.mock import Mock

import h5py
import numpy as np
import pytest
from harness.formats import read
from harness.hdf5 import complaint, values, with_attributes
from numpy.typing import NDArray

from mapred import Shape
from mapred.io.hdf5 import reader

Pair = Annotated[NDArray[np.float64], Shape(2)]
BARE = "This is a netCDF dimension but not a netCDF variable.         3"


def netcdf(path="in.nc"):
    file = h5py.File(path, "w")
    file.attrs["_NCProperties"] = np.bytes_("version=2")
    return file


@pytest.mark.parametrize(
    ("data", "attributes", "right"),
    [
        (np.array([700, -1], ">i2"), {"scale_factor": [0.5], "add_offset": [3.0], "_FillValue": [-1]}, [353, None]),
        (np.int16([30_000]), {"scale_factor": np.int16(-10), "add_offset": np.int16(1)}, [-299_999]),
        (np.int16([4]), {"scale_factor": "0.25"}, [1]),
        (np.int8([-56, -1, 1]), {"_Unsigned": "true", "_FillValue": np.int8(-1)}, [200, None, 1]),
        (np.int8([-56, -1]), {"_Unsigned": np.bytes_("True"), "missing_value": 255}, [200, None]),
        (np.int8([-56, -5]), {"_Unsigned": "true", "valid_range": np.int8([0, -6])}, [200, None]),
        (np.int8([-56]), {"_Unsigned": "false"}, [-56]),
        (np.int8([1, 2, 3]), {"missing_value": [1, 3, 1000]}, [None, 2, None]),
        (np.float32([1e20, 1]), {"missing_value": 1e20}, [None, 1]),
        ([np.nan, 1], {"_FillValue": np.nan}, [None, 1]),
        ([-9.0, 1], {"missing_value": "-9"}, [None, 1]),
        ([-9.0, 1], {"missing_value": "n/a", "_FillValue": h5py.Empty("f8")}, [-9, 1]),
        ([0, 1, 5, 6], {"valid_min": 1, "valid_max": 5}, [None, 1, 5, None]),
        (np.int16([8, 11]), {"scale_factor": 0.5, "valid_range": np.int16([0, 10])}, [4, None]),
        (np.int16([8, -3]), {"add_offset": 200.0, "valid_range": [199.0, 350.0]}, [208, None]),
        ([1], {"valid_min": "2001-01-01", "valid_max": [0, 0, 0]}, [1]),
        (np.uint16([65535]), {}, [65535]),
    ],
)
def test_attributes_say_what_numbers_mean(data, attributes, right):
    assert values(with_attributes(data, **attributes), float | None) == right


@pytest.mark.parametrize("seed", range(20))
def test_random_attributes_against_plain_python(seed):
    chance = random.Random(seed)
    dtype = np.dtype(chance.choice("<>") + chance.choice(["i1", "i2", "i4", "i8"]))
    stored = [chance.randint(-9, 9) for _ in range(50)]
    fill, other, least = chance.sample(range(-9, 5), 3)
    attributes = {"_FillValue": fill, "missing_value": other, "valid_min": least, "scale_factor": 0.1, "add_offset": 7}
    attributes = {name: value for name, value in attributes.items() if chance.random() < 0.6}

    def meaning(number):
        is_fill = number in (attributes.get("_FillValue"), attributes.get("missing_value"))
        if is_fill or number < attributes.get("valid_min", -9):
            return None
        return number * attributes.get("scale_factor", 1) + attributes.get("add_offset", 0)

    path = with_attributes(np.array(stored, dtype), **attributes)
    assert values(path, float | None, split=500) == list(map(meaning, stored))


def test_a_missing_value_needs_an_optional_type():
    path = with_attributes([1, -9], _FillValue=-9, scale_factor=1.0, add_offset=0.0)
    assert complaint(path, int).startswith("in.h5, row 1: in /x, expected int, got -9, which is a fill")
    assert values(path, int, errors="skip") == [1]


def test_missing_values_inside_rows():
    path = with_attributes([[1, 2], [-9, -9], [3, -9]], _FillValue=-9, scale_factor=0.5)
    assert values(path, list[float | None] | None) == [[0.5, 1], [None, None], [1.5, None]]
    assert values(path, tuple[float | None, float | None]) == [(0.5, 1), (None, None), (1.5, None)]
    assert values(path, tuple[float, float | None] | None, errors="skip") == [(0.5, 1), (1.5, None)]
    whole, absent = values(path, Pair | None, errors="skip")
    assert (whole.tolist(), absent) == ([0.5, 1], None)
    for kind in Pair, NDArray[np.float64], Pair | None:
        assert "list[float | None]" in complaint(path, kind)
    assert "float | None" in complaint(path, list[float])


def test_missing_values_in_lists_compound_types_enums_and_strings():
    ragged = np.array([np.int16([2, -9]), np.int16([])], h5py.vlen_dtype(np.int16))
    assert values(with_attributes(ragged, missing_value=-9, scale_factor=0.5), list[float | None]) == [[1, None], []]
    compound = np.array([(0, -9.0), (1, 2.0)], [("id", "i4"), ("depth", "f4")])
    for fill in compound[:1], -9:
        assert read(with_attributes(compound, _FillValue=fill), tuple[int, float | None]) == [(0, None), (1, 2)]
    enum = np.array([0, 9], h5py.enum_dtype({"clear": 0, "unknown": 9}, "i1"))
    assert values(with_attributes(enum, _FillValue=9), str | None) == ["clear", None]
    for strings in ["a", "?"], np.array([b"a", b"?"]):
        assert values(with_attributes(strings, _FillValue="?"), str | None) == ["a", None]


@pytest.mark.parametrize(
    ("data", "attributes", "cause"),
    [
        ([1], {"scale_factor": [1.0, 2.0]}, "scale_factor [1.0, 2.0], which is not one number"),
        ([1], {"add_offset": "ten"}, "add_offset"),
        ([1], {"valid_range": [0, -1]}, "which no value lies in"),
        ([2**62], {"scale_factor": 4}, "past the range of int64"),
    ],
)
def test_attributes_that_cannot_be_applied_are_refused(data, attributes, cause):
    assert cause in complaint(with_attributes(data, **attributes), float)


def test_the_default_fill_values_of_netcdf():
    with netcdf() as file:
        file["x"] = np.uint16([1, 65535])
        file["byte/x"] = np.uint8([255])
        file["own/x"] = np.int16([-32767, 5])
        file["own/x"].attrs["_FillValue"] = np.int16([5])
    assert values("in.nc", int | None) == [1, None]
    assert values("in.nc", int, group="byte") == [255]
    assert values("in.nc", int | None, group="own") == [-32767, None]
    with h5py.File("old.nc", "w") as file:
        file.create_dataset("x", (2,), "f4", fillvalue=9.969209968386869e36)[0] = 1
    assert values("old.nc", float | None) == [1, None]


def test_a_dimension_with_no_variable_is_no_data():
    class Row(NamedTuple):
        depth: int
        x: int = 7

    with netcdf() as file:
        file.create_dataset("x", (3,), ">f4").make_scale(BARE)
        file["depth"] = [1, 2, 3]
    assert "/x is a netCDF dimension with no variable" in complaint("in.nc", float)
    assert read("in.nc", int) == [1, 2, 3]
    assert read("in.nc", Row) == [(1, 7), (2, 7), (3, 7)]
    with h5py.File("in.nc", "a") as file:
        file["_nc4_non_coord_x"] = [4, 5, 6]
    assert values("in.nc", int) == [4, 5, 6]


def test_a_variable_is_as_long_as_its_unlimited_dimension():
    with netcdf() as file:
        time = file.create_dataset("time", (0,), ">f4", maxshape=(None,))
        time.make_scale(BARE)
        for name, data in {"x": [1.0], "y": [1.0, 2, 3]}.items():
            file.create_dataset(name, data=data, maxshape=(None,)).dims[0].attach_scale(time)
    assert read("in.nc", NamedTuple("Row", [("x", float | None), ("y", float)])) == [(1, 1), (None, 2), (None, 3)]


def test_arrays_of_characters_are_strings():
    def characters(*strings):
        return np.array(strings, "S10").view("S1").reshape(-1, 10)

    path = with_attributes(characters(b"Oslo", "Tromsø".encode(), b""))
    assert values(path, str) == ["Oslo", "Tromsø", ""]
    assert values(with_attributes(characters(b"a", b"b")[None]), list[str]) == [["a", "b"]]
    assert values(with_attributes(characters(b"2024-05-01")), date) == [date(2024, 5, 1)]
    assert values(with_attributes(characters(b"Troms\xf8"), _Encoding="latin-1"), str) == ["Tromsø"]
    assert values(with_attributes(characters(b"a*b*******", b"*" * 10), _FillValue="*"), str | None) == ["a*b", None]


@pytest.mark.parametrize(
    ("number", "units", "calendar", "right"),
    [
        (1.5, "days since 2000-01-01", "", datetime(2000, 1, 2, 12)),
        (-90, "Minutes since 2000-1-1T06:00:00Z", "gregorian", datetime(2000, 1, 1, 4, 30)),
        (0.1, "seconds since 1992-10-8 15:15:42.5 -6:00", "", datetime(1992, 10, 8, 21, 15, 42, 600_000)),
        (17_067_072.0, "hours since 1-1-1 00:00:0.0", "standard", datetime(1948, 1, 1)),
        (1, "days since 1582-10-04", "standard", datetime(1582, 10, 15)),
        (1, "days since 1582-10-04", "proleptic_gregorian", datetime(1582, 10, 5)),
        (2000, "nanoseconds since 2020-01-01", "", datetime(2020, 1, 1, microsecond=2)),
        (36, "hours", "", timedelta(1.5)),
        (3, "days since 2000-01-01", "", date(2000, 1, 4)),
        (1, "ns since 2000-01-01", "", np.datetime64("2000-01-01T00:00:00.000000001")),
    ],
)
def test_times(number, units, calendar, right):
    path = with_attributes([number], units=units, calendar=calendar)
    assert values(path, type(right)) == [right]
    assert values(path, float) == [number]


@pytest.mark.parametrize(
    ("number", "units", "calendar", "cause"),
    [
        (1, "days since 2000-01-01", "noleap", "the calendar 'noleap'"),
        (1, "months since 2000-01-01", "", "the units"),
        (1, "days since 2000-13-01", "", "the units"),
        (1, "days since 1582-10-10", "", "the units"),
        (1, "days since 2000-01-01 00:00 EST", "", "the units"),
        (0, "days since 1500-01-01", "", "Julian"),
        (1e18, "days since 2000-01-01", "", "too far"),
        (1, "days", "", "timedelta64"),
    ],
)
def test_times_that_a_datetime_would_misstate_are_refused(number, units, calendar, cause):
    assert cause in complaint(with_attributes([number], units=units, calendar=calendar), datetime)


def test_missing_times():
    path = with_attributes([1, np.nan, -1], units="days since 2000-01-01", _FillValue=-1)
    assert values(path, date | None) == [date(2000, 1, 2), None, None]


@pytest.mark.parametrize("kind", [float, list[int], list[list[int]], tuple[int, int] | None, Pair])
def test_missing_values_are_skipped_in_bulk(kind, monkeypatch):
    shape = {float: (), list[list[int]]: (2, 2)}.get(kind, (2,))
    stored = np.random.default_rng(0).integers(0, 6, (500, *shape))
    convert = Mock(wraps=reader.to_column)
    monkeypatch.setattr(reader, "to_column", convert)
    found = values(with_attributes(stored, _FillValue=0), kind, errors="skip")
    assert [np.asarray(row).tolist() for row in found if row is not None] == [
        row.tolist() for row in stored if row.all()
    ]
    assert convert.call_count == 2


def test_a_file_in_which_every_array_is_missing():
    paths = [with_attributes([row], f"{row[0]}.h5", _FillValue=0) for row in ([0, 0], [1, 2])]
    for split in None, 500:
        absent, present = values(paths, Annotated[NDArray[np.int64], Shape(None)] | None, split=split)
        assert (absent, present.tolist()) == (None, [1, 2])
