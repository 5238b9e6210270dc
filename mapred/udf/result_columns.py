"""Cutting a function's results into columns, in a way that does not depend on timing."""

from collections.abc import Iterable, Iterator

import numpy as np

from mapred.columns.column import BATCH_BYTES, Column, Dictionary, Struct, concat
from mapred.columns.shapes import row_shapes
from mapred.types.datatype import DataType

# These are large enough that the results for one chunk are mostly one column.
_COLUMN_BYTES = 4 * BATCH_BYTES
_BYTES_PER_ROW = 48


def evenly(columns: Iterable[Column], calls: int, record_bytes: int = 0) -> Iterator[Column]:
    """Cut the results of so many `calls` into columns, in a way that depends on their rows alone.

    `record_bytes` is the least size of a record, by which a column may be longer for each call.
    """
    return _evenly(columns, _COLUMN_BYTES + (_BYTES_PER_ROW + record_bytes) * calls)


def is_one_column(datatype: DataType) -> bool:
    """Tell whether `evenly` is sure to give one column, if each call has one result of this type."""
    width = datatype.empty().width
    return bool(width and width <= _BYTES_PER_ROW and not row_shapes(datatype.empty()))


def _evenly(columns: Iterable[Column], limit: int) -> Iterator[Column]:
    """Yield the same rows in the longest columns of at most `limit` bytes. A longer row stands alone.

    The cuts depend on the rows alone. So whichever tier or rank made those, a combiner sees the same subsets of
    them, and a sum of floats rounds alike.
    """
    waiting: list[Column] = []  # the start of the next column to yield
    room = limit  # how many more bytes that column can take
    is_unweighed = False  # whether one column waits whose bytes are yet to be taken off `room`
    for column in filter(len, columns):
        if not waiting and _most_bytes(column) <= limit:  # Mostly no other follows, and then its size does not matter.
            waiting = [column]
            is_unweighed = True
            continue
        if is_unweighed:
            room = limit - waiting[0].nbytes
            is_unweighed = False

        nbytes = column.nbytes
        if nbytes > room:
            ends = np.cumsum(column.row_bytes())
            start = 0
            passed = 0  # the bytes of the rows before `start`
            while nbytes - passed > room:
                least_stop = start if waiting else start + 1
                stop = max(int(np.searchsorted(ends, passed + room, "right")), least_stop)
                joined = concat([*waiting, column[start:stop]])
                waiting = []
                room = limit
                start = stop
                passed = int(ends[stop - 1]) if stop else 0
                yield joined
            column = column[start:]
            nbytes -= passed

        if len(column):
            waiting.append(column)
        room -= nbytes

    if waiting:
        yield concat(waiting)


def _most_bytes(column: Column) -> int:
    """Give an upper bound on a column's `nbytes`, without gathering the rows of a Dictionary."""
    if isinstance(column, Dictionary) and len(column.values) < len(column):
        return len(column) * int(column.values.row_bytes().max())
    if isinstance(column, Struct):
        return sum(map(_most_bytes, column.fields))
    return column.nbytes
