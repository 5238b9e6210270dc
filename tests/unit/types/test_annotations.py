"""The type table: what comes back as it was, and what is refused."""

from datetime import UTC, date, datetime
from typing import Annotated

import numpy as np
import pytest
from harness.samples import VALUES, Colour, some
from numpy.typing import NDArray

from mapred import Batch, JobError, Shape
from mapred.columns.serialize import frame_parts, from_frame
from mapred.types.annotations import datatype_for


@pytest.mark.parametrize("t", VALUES, ids=str)
def test_a_value_comes_back_as_declared(t):
    values, datatype = some(t), datatype_for(t)
    assert repr(list(Batch.of(t, values))) == repr(values)
    frame = np.concatenate(frame_parts(datatype.encode(values)[::2]))
    assert repr(datatype.decode(from_frame(frame))) == repr(values[::2])


@pytest.mark.parametrize(
    ("t", "value"),
    [
        *((int, value) for value in (1.5, 1.0, "7", None, 2**63)),
        (float, 2**53 + 1),
        (float, None),
        (bool, 1),
        (str, b"a"),
        (str, "\ud800"),
        (np.uint8, 256),
        (date, datetime(2020, 1, 1)),
        (datetime, datetime(2020, 1, 1, tzinfo=UTC)),
        (tuple[int, int], (1, 2, 3)),
        (tuple[int, int], [1, 2]),
        (list[int], [1, 2.5]),
        (list[int], [2**63]),
        (list[bool], [0]),
        (list[str], ["\ud800"]),
        (list[tuple[int, int]], [(1,)]),
        (dict[str, int], {"a": None}),
        (Colour, 1),
        (Annotated[NDArray[np.int64], Shape(2)], np.array([1.5, 2])),
        (Annotated[NDArray[np.int64], Shape(2)], np.arange(3)),
    ],
)
def test_nothing_is_coerced(t, value):
    with pytest.raises(ValueError, match="expected"):
        Batch.of(t, [value])


def test_a_value_has_the_same_bytes_however_it_was_spelled():
    datatype = datatype_for(dict[str, list[tuple[int, float] | None]])
    column = datatype.encode([{"a": [(1, 2.0), None]}, {"a": [(np.int8(1), 2), None]}])
    assert column[:1].compact().data.tobytes() == column[1:].compact().data.tobytes()


def test_an_array_is_not_coerced_either():
    for array in np.array([1.5]), np.array([2**63], np.uint64), np.array(["7"]):
        with pytest.raises(ValueError, match="expected int"):
            Batch.of(int, array)


def test_nesting_has_a_limit():
    t = int
    for _ in range(40):
        t = list[t]
    with pytest.raises(JobError, match="deeper than 32"):
        Batch.of(t, [])
