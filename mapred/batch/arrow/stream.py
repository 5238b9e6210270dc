"""Frames of pandas, Polars, DuckDB and others, in and out by the Arrow C stream interface."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]

from mapred.batch.arrow.ragged import array_kinds, has_ragged_arrays, with_axes
from mapred.batch.arrow.table import TableConverter, range_indexes
from mapred.batch.arrow.to_arrow import arrow_schema, to_record_batch
from mapred.columns.column import Column
from mapred.errors import BadValue
from mapred.types.datatype import DataType
from mapred.types.fields import flatten

_BYTES_AT_ONCE = 8 << 20
_LARGEST_BATCH = 1 << 28  # Well under the 2 GiB that Arrow's 32-bit offsets reach.


def to_stream(datatype: DataType, column: Column, requested_schema: object) -> object:
    """Export rows as the capsule of an Arrow C stream, with a column for each field."""
    if has_ragged_arrays(datatype):
        datatype = with_axes(datatype, array_kinds(datatype, [column]))
    schema = arrow_schema(datatype)
    batches = [to_record_batch(datatype, piece, schema) for piece in column.pieces(_LARGEST_BATCH)]
    return pa.Table.from_batches(batches, schema).__arrow_c_stream__(requested_schema)


def from_stream(datatype: DataType, frame: Any) -> Iterator[Column]:
    """Copy a frame's rows into columns. Raises BadValue, with the number of a row that does not fit."""
    try:
        yield from _columns(datatype, frame)
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
        details = "; ".join(map(str, error.args))
        raise BadValue(f"the frame cannot be given as Arrow ({details}); drop or cast that column") from None


def _columns(datatype: DataType, frame: Any) -> Iterator[Column]:
    """Convert a frame a few megabytes at a time. Arrow's own errors pass through."""
    stream = _open(frame)
    rows = None
    if range_indexes(stream.schema) or not stream.schema.names:  # Only then is the number of rows needed.
        table = stream.read_all()
        stream = table.to_reader()
        rows = len(table)
    if rows == 0:  # A rank with nothing to give need not spell out the columns.
        return

    try:
        converter = TableConverter(datatype, flatten(datatype), stream.schema, rows)
    except BadValue as error:
        raise BadValue(f"the frame does not fit: {error}") from None
    needed = list({path[0] for paths in converter.paths for path in paths})

    first = 0
    for batch in stream:
        batch = batch.select(needed)
        step = 1 + _BYTES_AT_ONCE * len(batch) // max(1, batch.nbytes)
        for start in range(0, len(batch), step):
            copy = pa.concat_batches([batch.slice(start, step)])  # pandas lends its memory, and may write to it.
            yield _converted(converter, converter.with_index(copy, first), first)
            first += len(copy)


def _open(frame: Any) -> pa.RecordBatchReader:
    """Open a frame's stream. A stream of one column, such as a Series, counts as a table with the column `value`."""
    try:
        return pa.RecordBatchReader.from_stream(frame)
    except pa.ArrowInvalid as error:
        if "non-struct" not in str(error):
            raise
    return pa.Table.from_arrays([pa.chunked_array(frame)], ["value"]).to_reader()


def _converted(converter: TableConverter, batch: pa.RecordBatch, first: int) -> Column:
    """Convert a batch that starts at the frame's row `first`. If that fails, bisect it to name the bad row."""
    try:
        return converter.column(batch)
    except BadValue as error:
        half = len(batch) // 2
        if half:  # One of the halves fails too, unless they differ in the shape of an array.
            _converted(converter, batch[:half], first)
            _converted(converter, batch[half:], first + half)
        raise BadValue(f"row {first + half} of the frame: {error}") from None
