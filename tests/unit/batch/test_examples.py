"""The examples in the docstrings of Batch and Groups print what they say."""

import doctest
from typing import NamedTuple

import numpy as np
import pytest

from mapred import Batch, Groups
from mapred.batch import batch, groups
from mapred.columns.group_ids import TaggedValues
from mapred.types.scalars import INT


@pytest.mark.parametrize("module", [batch, groups], ids=lambda module: module.__name__)
def test_the_examples_run(module):
    values = TaggedValues(np.array([0, 0, 1], np.int32), INT.encode([1, 4, 2]))
    example = Groups(2, lambda: Batch.of(str, ["a", "b"]), INT, [values])
    results = doctest.testmod(module, extraglobs={"groups": example, "NamedTuple": NamedTuple})
    assert results.attempted and not results.failed
