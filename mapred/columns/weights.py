"""The bytes of rows: as a user counts them, and as a quick estimate of what they take in memory."""

import numpy as np

from mapred.columns.column import Binary, Column, Ints, offsets_of
from mapred.columns.grouping import Runs
from mapred.columns.nested import List, Nullable

_SAMPLE_ROWS = 256


def data_bytes(column: Column) -> Ints:
    """Give each row's bytes: a number's width, a string's length, and the sum of these for all else.

    Spans do not count.
    """
    if isinstance(column, Binary):
        return column.lengths
    if isinstance(column, List):
        dense = column.dense()
        ends = offsets_of(data_bytes(dense.items)).take(dense.spans)
        return ends[:, 1] - ends[:, 0]
    if isinstance(column, Nullable):
        return data_bytes(column.values) * column.valid
    if column.children:
        sums: Ints = np.sum(list(map(data_bytes, column.children)), axis=0)
        return sums
    return column.row_bytes()


def run_bytes(runs: Runs) -> Ints:
    """Give the bytes of each run's key and values. An empty value counts as one byte, as it is not free."""
    bytes_before_run = offsets_of(np.maximum(data_bytes(runs.values), 1))[runs.offsets]
    return data_bytes(runs.keys) + np.diff(bytes_before_run)


def mean_row_bytes(column: Column) -> int:
    """Estimate the mean size of a row from a few rows."""
    width = column.width
    if width:
        return width
    sample = column[:: len(column) // _SAMPLE_ROWS + 1]
    return max(1, sample.nbytes // max(1, len(sample)))


def estimated_bytes(column: Column) -> int:
    """Estimate a column's `nbytes`, in a time that does not grow with its length."""
    return len(column) * mean_row_bytes(column)
