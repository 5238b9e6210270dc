"""The bytes of rows as a user counts them."""

import numpy as np

from mapred.columns.weights import data_bytes
from mapred.types.annotations import datatype_for


def test_only_the_data_counts():
    column = datatype_for(tuple[int | None, list[str], np.int16]).encode([(None, [], 1), (1, ["é", "", "abc"], 2)])
    assert data_bytes(column[np.array([1, 0])]).tolist() == [8 + 5 + 2, 2]
