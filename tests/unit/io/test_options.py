"""The options for reading."""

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
