"""Reading Parquet, a row group at a time, and only the columns that are needed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import accumulate
from math import ceil
from typing import NamedTuple

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]

from mapred.batch.arrow.buffers import fixed_width
from mapred.batch.arrow.table import TableConverter
from mapred.batch.bad_rows import each_field, prefixed
from mapred.columns.chunk import Origin
from mapred.columns.column import Column, Dictionary, Ints, Struct
from mapred.columns.nested import Nullable
from mapred.errors import BadValue
from mapred.io.parquet import int96
from mapred.io.parquet.calendar import OldCalendar, old_calendar
from mapred.io.parquet.decoding import damaged, open_reader
from mapred.io.parquet.row_group import NANOSECONDS, RowGroup, Selection, batch_bytes
from mapred.io.reader import FileRange, Reader, Rows
from mapred.io.text.streams import compression_of
from mapred.types.datatype import DataType
from mapred.types.fields import is_vector
from mapred.types.nested import OptionalType

_CHUNK_ROWS = 1 << 17  # More than other sources give at once, since a row costs so little to read.
_SHORT_TEXT = 100


class _Layout(NamedTuple):
    """What a file's footer says, for one record type."""

    selection: Selection
    converter: TableConverter
    calendar: OldCalendar | None


class ParquetReader(Reader):
    why_uncut = "a row group cannot be cut, and this file has a large one"

    def inspect(self) -> None:
        with self._open() as (_, layout):
            footer = layout.selection.footer
            groups = map(footer.row_group, range(footer.num_row_groups))
            sizes = [(group.num_rows, max(0, group.total_byte_size)) for group in groups]
            if any(rows < 0 for rows, _ in sizes) or sum(rows for rows, _ in sizes) != footer.num_rows:
                raise damaged("its row groups do not add up to its number of rows")
        self._firsts = [0, *accumulate(rows for rows, _ in sizes)]
        total = max(1, sum(nbytes for _, nbytes in sizes))
        self._ends = [self.size * end // total for end in accumulate(nbytes for _, nbytes in sizes)]

    def split(self, start: int, stop: int) -> list[FileRange]:
        groups = [i for i in self.centred_in(start, stop, self._ends) if self._firsts[i] < self._firsts[i + 1]]
        return [FileRange(self._ends[i] - (self._ends[i - 1] if i else 0), i) for i in groups]

    def read(self, file_range: FileRange) -> Iterator[Rows]:
        first, stop = self._firsts[file_range.start : file_range.start + 2]
        with self._open() as (source, (selection, converter, calendar)):
            limit = batch_bytes(self.memory, len(selection.columns)) // 2

            def convert(batch: pa.RecordBatch) -> Column:
                return converter.column(_with_exact_times(batch, calendar))

            for batch in RowGroup(source, selection, file_range.start, first, self.memory).batches():
                for column, origin in self.bisect_bad_rows(convert, converter.with_index(batch, first), first, _take):
                    yield from _in_pieces(column, origin, limit)
                first += len(batch)
        if first != stop:
            raise damaged(f"a row group that should end at row {stop:,} ends at {first:,}")

    @contextmanager
    def _open(self) -> Iterator[tuple[pa.NativeFile, _Layout]]:
        if compression_of(self.path):
            raise BadValue("Parquet compresses itself, and cannot be read from an archive; unpack it first")
        status = os.stat(self.path)  # Its error is clearer than Arrow's.
        try:
            with pa.OSFile(os.fsencode(self.path)) as source:
                yield source, _layout(self, (status.st_ino, status.st_size, status.st_mtime_ns))
        except (PermissionError, MemoryError):
            raise
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise damaged(str(error).strip()) from None


@lru_cache(maxsize=1)  # A rank reads a file's row groups one after another, and the footers of many would add up.
def _layout(reader: ParquetReader, version: object) -> _Layout:
    with pa.OSFile(os.fsencode(reader.path)) as source:
        file = open_reader(source)
    footer, options = file.metadata, reader.options
    converter = TableConverter(
        reader.datatype,
        reader.fields,
        file.schema_arrow,
        footer.num_rows,
        by_name=options.header is not False,
        dates=options.dates,
    )
    needed = converter.paths
    columns = {
        position: path[0]
        for position, path in enumerate(file.column_paths)
        if any(tuple(path[:depth]) in needed for depth in range(1, len(path) + 1))
    }
    selection = Selection(footer, columns, _fixed_bytes(reader.datatype.empty()), _pads_nulls(reader.datatype))
    return _Layout(selection, converter, old_calendar(footer))


def _fixed_bytes(column: Column) -> int:
    """Add up what every row of a column's type takes, whatever it holds."""
    if isinstance(column, Struct | Nullable):
        return sum(map(_fixed_bytes, column.children))
    return column.width or 0


def _pads_nulls(datatype: DataType) -> bool:
    """Tell whether an array with a Shape(None) may be null, and so take room that neither file nor type shows."""
    optionals = (part for part in datatype.walk() if isinstance(part, OptionalType))
    return any(is_vector(inner) and None in inner.dims for part in optionals for inner in part.walk())


def _take(batch: pa.RecordBatch, rows: Ints) -> pa.RecordBatch:
    try:
        return batch.take(fixed_width(pa.int64(), rows))
    except pa.ArrowNotImplementedError:  # Arrow cannot take from string views, but it can join slices of them.
        runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
        return pa.concat_batches([batch.slice(run[0], len(run)) for run in runs])


def _with_exact_times(batch: pa.RecordBatch, calendar: OldCalendar | None) -> pa.RecordBatch:
    """Join the two readings of each column that has INT96 timestamps, and refuse times that a calendar has shifted."""
    names = batch.schema.names
    if calendar is None and not any(name.startswith(NANOSECONDS) for name in names):
        return batch
    arrays = dict(zip(names, batch.columns, strict=True))

    def exact(name: str) -> pa.Array:
        in_nanoseconds = arrays.get(NANOSECONDS + name, arrays[name])
        try:
            if calendar is not None:
                calendar.require_unshifted(arrays[name], in_nanoseconds)
            return int96.exact(arrays[name], in_nanoseconds)
        except BadValue as error:
            raise prefixed(f"column {name!r}", error) from None

    own = [name for name in names if not (name.startswith(NANOSECONDS) and name[1:] in arrays)]
    return pa.RecordBatch.from_arrays(each_field(exact, own), own) if own else batch


def _in_pieces(column: Column, origin: Origin, limit: int) -> Iterator[Rows]:
    first = 0
    for piece in _pieces(column, limit):
        yield piece, lambda row, first=first: origin(first + row)  # type: ignore[misc]
        first += len(piece)


def _pieces(column: Column, limit: int) -> Iterator[Column]:
    """Of equal length, which spares looking at each row, unless a dictionary has long entries."""
    if _longest_entry(column) > _SHORT_TEXT:
        return column.pieces(limit // 4)
    nbytes = sum(
        leaf.indices.nbytes + len(leaf) * _longest_entry(leaf) if isinstance(leaf, Dictionary) else leaf.nbytes
        for leaf in column.leaves()
    )
    if (count := ceil(max(nbytes / limit, len(column) / _CHUNK_ROWS))) == 1:
        return iter([column])
    step = ceil(len(column) / count)
    return (column[start : start + step] for start in range(0, len(column), step))


def _longest_entry(column: Column) -> int:
    """In any dictionary inside the column."""
    if isinstance(column, Dictionary):
        return int(column.values.lengths.max())
    return max(map(_longest_entry, column.children), default=0)
