"""From tagged values to runs."""

import random

import numpy as np
import pytest

from mapred.columns.group_ids import TaggedValues
from mapred.columns.grouping import GroupedValues
from mapred.types.scalars import INT


@pytest.mark.parametrize("seed", range(10))
def test_keys_without_values_are_left_out_when_there_are_as_many_values_as_keys(seed):
    chance = random.Random(seed)
    ids = chance.choices(range(8), k=8)
    runs = GroupedValues(INT.encode(range(8)), [TaggedValues(np.array(ids, np.int32), INT.encode(range(8)))]).runs()
    found = zip(np.repeat(INT.decode(runs.keys), runs.sizes).tolist(), INT.decode(runs.values), strict=True)
    assert list(found) == sorted(zip(ids, range(8), strict=True))
