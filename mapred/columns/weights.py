"""The bytes of rows: as a user counts them, and as a quick estimate of what they take in memory."""

import numpy as np

from mapred.columns.column import Binary, Column, Ints, offsets_of
from mapred.columns.grouping import Runs
from mapred.columns.nested import List, Nullable


def data_bytes(column: Column) -> Ints:
    """For each row: a number's width, a string's length, and the sum of these for all else. Spans do not count."""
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


def mean_row_bytes(column: Column) -> int:
    """The mean size of a row, judged by a few."""
    if width := column.width:
        return width
    sample = column[:: len(column) // 256 + 1]
    return max(1, sample.nbytes // max(1, len(sample)))


def estimated_bytes(column: Column) -> int:
    """About the column's `nbytes`, in a time that does not grow with its length."""
    return len(column) * mean_row_bytes(column)
