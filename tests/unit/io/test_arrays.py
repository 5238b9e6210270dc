"""What holds for the arrays of both HDF5 and .npy files."""

import os
from typing import Annotated, NamedTuple

import h5py
import numpy as np
import pytest
from harness.formats import read, refusal
from harness.hdf5 import saved
from numpy.typing import NDArray

from mapred import Shape

Edge = tuple[int, int]
Vector = Annotated[NDArray[np.int64], Shape(3)]
Rest = Annotated[NDArray[np.int64], Shape(None)]


@pytest.fixture(params=["h5", "npy"])
def ones(request):
    def save(shape, name="in"):
        path = f"{name}.{request.param}"
        if request.param == "h5":
            return saved({"x": np.ones(shape, int)}, path)
        np.save(path, np.ones(shape, int))
        return path

    return save


@pytest.mark.parametrize(
    ("shape", "kind"),
    [
        ((2, 3), Edge),
        ((2, 100), Edge),
        ((3, 100), Edge),
        ((1, 100), Edge),
        ((9, 9), Edge),
        ((3, 2), tuple[int, int, int]),
        ((3, 100), Vector),
        ((4, 100), tuple[int, Vector]),
        ((1, 100), int),
        ((2, 3, 100), Annotated[NDArray[np.int64], Shape(2, 3)]),
    ],
)
def test_an_array_that_looks_transposed_is_refused(ones, shape, kind):
    assert "save its transpose" in refusal(ones(shape), kind, errors="skip")


@pytest.mark.parametrize(
    ("shape", "kind"),
    [
        ((2, 2), Edge),
        ((3, 4), Edge),
        ((1, 6), Edge),
        ((0, 100), Edge),
        ((100, 10), Edge),
        ((3, 3), Vector),
        ((100, 1), int),
        ((2, 100), Rest),
        ((2, 100), tuple[int, int, Rest]),
    ],
)
def test_an_array_whose_rows_are_records_is_read(ones, shape, kind):
    assert len(read(ones(shape), kind)) == shape[0]


def test_a_short_part_is_judged_by_the_others(ones):
    assert read([ones((2, 3), "a"), ones((50, 3), "b")], Edge) == [(1, 1)] * 52
    assert "transpose" in refusal([ones((2, 50), "a"), ones((2, 50), "b")], Edge)


def test_other_datasets_show_which_axis_counts_the_records():
    class Body(NamedTuple):
        mass: float
        position: tuple[float, float]

    assert len(read(saved({"mass": np.ones(2), "position": np.ones((2, 3))}), Body)) == 2
    assert "transpose" in refusal(saved({"mass": np.ones(50), "position": np.ones((2, 50))}), Body)


def test_an_enormous_row_is_refused_before_it_is_read():
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("x", (2, 1 << 30), "i8")
    np.lib.format.open_memmap("in.npy", "w+", "i1", (1, 1 << 23))  # It is 8 times as large once it is converted.
    assert "a row of /x, whose shape is (2, 1073741824), takes 8,589,934,592 bytes" in refusal("in.h5", Rest)
    assert "limit of 32 MiB; save it with more and smaller rows, or raise --memory to 192M" in refusal("in.npy", Rest)
    os.remove("in.npy")
