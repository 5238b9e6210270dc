"""INT96 timestamps, which Spark, Hive and Impala write: an instant as a day and the nanoseconds into it.

Arrow has no type with that range. It drops the nanoseconds if asked for microseconds, and overflows if asked for
nanoseconds, in silence. So such a column is read both ways.
"""

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]

from mapred.batch.arrow.buffers import bitmap, fixed_width, is_list, list_parts, slots, validity
from mapred.batch.bad_rows import BadRows, lists_with, rows_mapped
from mapred.columns.column import Bools

_MOST_MICROSECONDS = np.iinfo(np.int64).max // 1000


def exact(coarse: pa.Array, fine: pa.Array) -> pa.Array:
    """Join two readings of one column, `coarse` in microseconds and `fine` in nanoseconds, at any depth.

    The timestamps come in UTC, and in a unit that holds them.
    """
    if coarse.type == fine.type:
        return coarse
    valid = validity(coarse)
    if pa.types.is_struct(coarse.type):
        fields = [exact(coarse.field(position), fine.field(position)) for position in range(coarse.type.num_fields)]
        kind = pa.struct((field.name, array.type) for field, array in zip(coarse.type, fields, strict=True))
        return pa.Array.from_buffers(kind, len(coarse), [bitmap(valid)], children=fields)
    if is_list(coarse.type):
        offsets, items = list_parts(coarse)
        with rows_mapped(lambda bad: lists_with(bad, offsets)):
            items = exact(items, list_parts(fine)[1])
        buffers = [bitmap(valid), pa.py_buffer(offsets)]
        return pa.Array.from_buffers(pa.large_list(items.type), len(coarse), buffers, children=[items])
    return _exact_timestamps(coarse, fine, valid)


def _exact_timestamps(coarse: pa.Array, fine: pa.Array, valid: Bools | None) -> pa.Array:
    """Give flat timestamps in microseconds, or in nanoseconds if any has those. Refuse times that fit neither."""
    present = True if valid is None else valid
    microseconds = slots(coarse, np.int64) * present  # A null's slot may hold anything, and becomes 0.
    nanoseconds = slots(fine, np.int64) * present
    has_nanoseconds = microseconds * 1000 != nanoseconds  # An overflow wraps around alike on both sides.
    if not has_nanoseconds.any():
        return fixed_width(pa.timestamp("us", "UTC"), microseconds, valid)

    far = np.abs(microseconds) >= _MOST_MICROSECONDS
    if far.any():
        # A far time with no nanoseconds fits a column of its own, so it is not among the bad rows.
        raise BadRows(
            f"{microseconds.view('M8[us]')[far][0]} has nanoseconds, which no type holds in that year; "
            "round the column to microseconds",
            far & has_nanoseconds,
        )
    return fixed_width(pa.timestamp("ns", "UTC"), nanoseconds, valid)
