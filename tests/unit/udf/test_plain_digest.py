"""An equal plain digest must mean that two ranks have the very same functions and values."""

from functools import partial

import pytest
from harness.compiling import module

from mapred.udf.closure import Closure
from mapred.udf.plain_digest import plain_digest

SOURCE = """
import time
def scaled(x, factor=DEFAULT):
    return math.sqrt(x) * factor * TABLE[x]
def f(x, *, shift):
    time.sleep(0)
    return scaled(x) + shift + OTHER
"""


def digests(*changes):
    scope = module("DEFAULT = 2\n" + SOURCE)
    scope["__name__"] = "__main__"
    found = []
    for change in changes:
        exec("TABLE = [1, 2]; OTHER = np.arange(3); SHIFT = 0; scaled.__defaults__ = (2,)", scope)
        exec(change, scope)
        found.append(plain_digest(Closure("f", partial(scope["f"], shift=scope["SHIFT"]))))
    return found


@pytest.mark.parametrize(
    "change",
    [
        "TABLE[1] = 2.0",
        "TABLE = (1, 2)",
        "OTHER[2] = 9",
        "OTHER = OTHER.reshape(1, 3)",
        "SHIFT = 1",
        "scaled.__defaults__ = (3,)",
        "math = time",
        "scaled = lambda x: x",
    ],
)
def test_any_difference_shows(change):
    first, again, changed = digests("pass", "pass", change)
    assert first is not None and first == again and changed not in (first, None)


@pytest.mark.parametrize(
    "change",
    [
        "TABLE = [[1], [2]]",
        "TABLE = list(range(99_999))",
        "OTHER = object()",
        "SHIFT = {1}",
        "TABLE = {1: 2}.get",
        "import random as OTHER",
        "import os; scaled = lambda x: os.environ['RANK']",
        "scaled.calls = 1",
    ],
)
def test_all_else_has_none(change):
    assert digests(change) == [None]
