""".npy files as numpy writes them."""

import re
from pathlib import Path
from typing import Annotated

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
