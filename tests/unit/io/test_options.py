"""The options for reading."""

import numpy as np
import pytest

from mapred.errors import UsageError
from mapred.io.files import ReadOptions


@pytest.mark.parametrize(
    "option",
    [{"format": "xlsx"}, {"sep": "::"}, {"encoding": "klingon"}, {"dates": "%d"}, {"decimal": ";"}, {"errors": "no"}],
    ids=str,
)
def test_a_wrong_option_is_refused_by_its_value(option):
    with pytest.raises(UsageError, match=repr(*option.values())):
        ReadOptions(**option)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("header", [1, 0, "no"]),
        ("footer", [True, -1, 1.0, "1", 1 << 40]),
        ("escape", ["", "ab", "é", "\n", " ", 92, b"/", True]),
        ("sep", [5, b",", [","]]),
        ("encoding", [5, None, b"utf-8"]),
        ("comment", [True, ["#"]]),
        ("quote", [None, False]),
        ("dates", [5, True]),
        ("format", [["csv"], np.array(["csv", "tsv"])]),
        ("group", [0]),
    ],
)
def test_an_option_of_the_wrong_type_is_refused_by_its_name(name, values):
    for value in values:
        with pytest.raises(UsageError, match=f"^{name} is "):
            ReadOptions(**{name: value})


def test_numpys_scalars_count_as_pythons():
    assert ReadOptions(header=np.False_, footer=np.int64(2)).departures() == ["header=False", "footer=2"]


def test_an_escape_needs_quotes():
    with pytest.raises(UsageError, match="only inside quotes"):
        ReadOptions(escape="/", quote="")
