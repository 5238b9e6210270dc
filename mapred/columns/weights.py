"""The bytes of rows as a user counts them, without the spans and masks that `nbytes` includes."""

import numpy as np

from mapred.columns.column import Binary, Column, Ints, offsets_of
from mapred.columns.grouping import Runs
from mapred.columns.nested import List, Nullable


def data_bytes(column: Column) -> Ints:
    """For each row: a number's width, a string's length, and the sum of these for all else."""
    if isinstance(column, Binary):
        return column.lengths
    if isinstance(column, List):
        dense = column.dense()
        ends = offsets_of(data_bytes(dense.items)).take(dense.spans)
        return ends[:, 1] - ends[:, 0]
    if isinstance(column, Nullable):
        return data_bytes(column.values) * column.valid
    return np.sum(list(map(data_bytes, column.children)), axis=0) if column.children else column.row_bytes()


def run_bytes(runs: Runs) -> Ints:
    """For each run, the bytes of its key and its values. An empty value counts as one, as it is not free."""
    return data_bytes(runs.keys) + np.diff(offsets_of(np.maximum(data_bytes(runs.values), 1))[runs.offsets])
