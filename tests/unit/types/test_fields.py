"""Finding a record's columns by name, and filling in those that a file lacks."""

import tracemalloc
from typing import Annotated

import numpy as np
import pytest
from numpy.typing import NDArray

from mapred import Shape
from mapred.errors import BadValue
from mapred.types import fields
from mapred.types.annotations import datatype_for
from mapred.types.fields import Field, Header, rows_per_chunk

Vector = Annotated[NDArray[np.float64], Shape(1000)]


def test_the_nearest_spelling_wins_among_names_that_are_alike():
    header = Header(["unitPrice", "Unit Price", "unit_price", "ID", "Id"])
    assert [header.position(name) for name in ("unitprice", "unit_price", " Id", "other")] == [0, 2, 4, None]
    with pytest.raises(BadValue, match="more than one column is named 'id'"):
        header.position("id")


def test_matching_takes_a_few_steps_for_each_name(monkeypatch):
    steps = []
    words = fields._words
    monkeypatch.setattr(fields, "_words", lambda name: steps.append(name) or words(name))
    alike = [f"{number:09b}".replace("0", "a").replace("1", "A") for number in range(300)]
    header = Header(alike + [f"v{number}.0" for number in range(300)])
    wanted = [Field(name, datatype_for(int)) for name in alike]
    wanted += [Field(f"v{number}", datatype_for(Vector)) for number in range(300)]
    assert not header.lacks(wanted)
    assert [header.positions(field) for field in wanted] == [[position] for position in range(600)]
    assert len(steps) < 10 * 600


@pytest.mark.parametrize(
    ("annotation", "default"),
    [(Vector, np.ones(1000)), (Vector | None, np.ones(1000)), (str, "x" * 8000), (list[int], [1] * 1000)],
    ids=["array", "optional", "text", "list"],
)
def test_a_wide_default_is_not_copied_for_each_row(annotation, default):
    field = Field("wide", datatype_for(annotation), default)
    tracemalloc.start()
    try:
        column = field.without_column(10_000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1 << 20
    assert np.array_equal(field.datatype.decode(column[-1:])[0], default)
    assert 200 < rows_per_chunk([field]) < 300


def test_a_default_that_does_not_fit_is_no_fault_until_it_is_needed():
    assert rows_per_chunk([Field("count", datatype_for(int), None)]) > 1 << 20
