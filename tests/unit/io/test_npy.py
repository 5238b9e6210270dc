""".npy files as numpy writes them."""

import re
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import pytest
from harness import write
from harness.formats import read, refusal
from numpy.typing import NDArray

from mapred import Shape

Edge = tuple[int, int]
Point = Annotated[NDArray[np.float64], Shape(None)]


@pytest.mark.parametrize("dtype", ["<i8", ">i4", "u1"])
@pytest.mark.parametrize("order", "CF")
def test_npy_in_any_layout(dtype, order):
    array = np.arange(90).reshape(30, 3).astype(dtype, order=order)
    np.save("in.npy", array)
    assert read("in.npy", Edge, split=50) == [(a, b) for a, b, _ in array.tolist()]
    assert np.array_equal(read("in.npy", Point, split=50), array)


def test_a_bad_npy_file_is_refused():
    np.save("in.npy", [[1.5, 2]])
    assert re.match("in.npy, row 0: expected int, got 1.5", refusal("in.npy", Edge))
    assert "not a whole .npy file" in refusal(write("cut.npy", Path("in.npy").read_bytes()[:-1]), Point)
    np.save("objects.npy", np.array([{}], object))
    assert "fixed-width" in refusal("objects.npy", Edge)


def test_arrays_that_were_saved_one_after_another_are_refused():
    with open("in.npy", "wb") as file:
        np.save(file, [[1, 2]])
        np.save(file, [[3, 4]])
    assert "one array in each file" in refusal("in.npy", Edge)


@pytest.mark.parametrize(("width", "warned"), [(4, False), (5, True)])
def test_many_columns_to_spare_get_a_warning(width, warned, caplog):
    np.save("in.npy", np.ones((9, width), int))
    assert read("in.npy", Edge) == [(1, 1)] * 9
    assert ("only the first 2 numbers" in caplog.text) == warned


def test_a_structured_array_of_many_fields():
    names = [f"a_long_name_of_column_{index}" for index in range(500)]
    np.save("in.npy", np.array([tuple(range(500))], [(name.upper(), ">i2") for name in names]))
    assert read("in.npy", NamedTuple("Wide", [(name, int) for name in reversed(names)])) == [tuple(range(500))[::-1]]


def test_names_in_another_case_are_not_taken_by_position():
    class Link(NamedTuple):
        source: int
        target: int

    np.save("in.npy", np.array([(2, 1)], [("Target", int), ("Source", int)]))
    assert read("in.npy", Link) == [Link(source=1, target=2)]
