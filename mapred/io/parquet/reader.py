"""Reading Parquet, a row group at a time, and only the columns that are needed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import accumulate
from math import ceil

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]

from mapred.batch.arrow.buffers import fixed_width
from mapred.batch.bad_rows import each_field, prefixed
from mapred.columns.chunk import Origin
from mapred.columns.column import Column, Dictionary, Ints
from mapred.errors import BadValue
from mapred.io.parquet import int96
from mapred.io.parquet.calendar import OldCalendar
from mapred.io.parquet.decoding import damaged
from mapred.io.parquet.layout import ParquetLayout
from mapred.io.parquet.open_file import OpenFile
from mapred.io.parquet.row_group import NANOSECONDS, RowGroup, batch_bytes
from mapred.io.pushdown import READ_ALL, Pushdown
from mapred.io.reader import FileRange, Reader, ReadRange, Rows
from mapred.io.text.streams import compression_of
from mapred.io.urls import is_url
from mapred.metrics.skipped import ROW_GROUPS

_CHUNK_ROWS = 1 << 17  # More than other sources give at once, since a row costs so little to read.
_SHORT_TEXT = 100


class ParquetReader(Reader):
    why_uncut = "a row group cannot be cut, and this file has a large one"
    least_noticed = 32 << 20  # Most small files have one row group, which takes no time to read.

    def inspect(self) -> None:
        with explaining_damage():
            footer = self._layout().footer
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

    def has_column(self, position: int) -> bool:
        with explaining_damage():
            return self._layout().converter.has_values_for(position)

    def read(self, file_range: FileRange) -> Iterator[Rows]:
        return self.reading(READ_ALL)(file_range)

    def reading(self, pushdown: Pushdown) -> ReadRange:
        with explaining_damage():
            layout = self._layout()
            if pushdown.predicate and layout.is_needed_throughout(pushdown.predicate):
                pushdown = pushdown._replace(predicate=None)
            return partial(self._row_group, OpenFile(self.path, layout.footer), layout, pushdown)

    def _row_group(
        self, file: OpenFile, layout: ParquetLayout, pushdown: Pushdown, file_range: FileRange
    ) -> Iterator[Rows]:
        group = file_range.start
        first, stop = self._firsts[group : group + 2]
        with explaining_damage():
            if pushdown.predicate and layout.rules_out(group, stop - first, pushdown.predicate):
                pushdown.skipped[ROW_GROUPS] += 1
                return
            unread = layout.sound_among(group, pushdown.unused)
            selection, names = layout.selection_without(unread)
            pushdown.skipped.update(names)
            limit = batch_bytes(self.memory, len(selection.columns)) // 2
            converter = layout.converter

            def convert(batch: pa.RecordBatch) -> Column:
                is_exact = layout.calendar is None and not layout.has_int96
                return converter.column(batch if is_exact else _with_exact_times(batch, layout.calendar), unread)

            for batch in RowGroup(file, selection, group, first, self.memory).batches():
                for column, origin in self.bisect_bad_rows(convert, converter.with_index(batch, first), first, _take):
                    yield from _in_pieces(column, origin, limit)
                first += len(batch)
        if first != stop:
            raise damaged(f"a row group that should end at row {stop:,} ends at {first:,}")

    def _layout(self) -> ParquetLayout:
        if compression_of(self.path):
            raise BadValue("Parquet compresses itself, and cannot be read from an archive; unpack it first")
        if is_url(self.path):
            return _layout(self, None)
        status = os.stat(self.path)  # Its error is clearer than Arrow's.
        return _layout(self, (status.st_ino, status.st_size, status.st_mtime_ns))


@contextmanager
def explaining_damage() -> Iterator[None]:
    try:
        yield
    except (PermissionError, FileNotFoundError, MemoryError):
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise damaged(str(error).strip()) from None


@lru_cache(maxsize=1)  # A rank reads a file's row groups one after another, and the footers of many would add up.
def _layout(reader: ParquetReader, version: object) -> ParquetLayout:
    return ParquetLayout(reader.path, reader.datatype, reader.fields, reader.options)


def _take(batch: pa.RecordBatch, rows: Ints) -> pa.RecordBatch:
    try:
        return batch.take(fixed_width(pa.int64(), rows))
    except pa.ArrowNotImplementedError:  # Arrow cannot take from string views, but it can join slices of them.
        runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
        return pa.concat_batches([batch.slice(run[0], len(run)) for run in runs])


def _with_exact_times(batch: pa.RecordBatch, calendar: OldCalendar | None) -> pa.RecordBatch:
    """Join the two readings of each column that has INT96 timestamps, and refuse times that a calendar has shifted."""
    names = batch.schema.names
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
