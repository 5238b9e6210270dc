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
    """Reads the records of one Parquet file. The `start` of each of its file ranges is the number of a row group."""

    why_uncut = "a row group cannot be cut, and this file has a large one"
    least_noticed = 32 << 20  # Most small files have one row group, which takes no time to read.

    def inspect(self) -> None:
        with explaining_damage():
            footer = self._layout().footer
            group_rows = []
            group_bytes = []
            for group in map(footer.row_group, range(footer.num_row_groups)):
                group_rows.append(group.num_rows)
                group_bytes.append(max(0, group.total_byte_size))
            if any(rows < 0 for rows in group_rows) or sum(group_rows) != footer.num_rows:
                raise damaged("its row groups do not add up to its number of rows")

        # The number of each group's first row, and the end of each group's share of the file's size.
        self._firsts = [0, *accumulate(group_rows)]
        total = max(1, sum(group_bytes))
        self._ends = [self.size * end // total for end in accumulate(group_bytes)]

    def split(self, start: int, stop: int) -> list[FileRange]:
        ranges = []
        for group in self.centred_in(start, stop, self._ends):
            has_rows = self._firsts[group] < self._firsts[group + 1]
            if has_rows:
                previous_end = self._ends[group - 1] if group else 0
                ranges.append(FileRange(self._ends[group] - previous_end, group))
        return ranges

    def has_column(self, position: int) -> bool:
        with explaining_damage():
            return self._layout().converter.has_values_for(position)

    def read(self, file_range: FileRange) -> Iterator[Rows]:
        return self.read_function(READ_ALL)(file_range)

    def read_function(self, pushdown: Pushdown) -> ReadRange:
        with explaining_damage():
            layout = self._layout()
            if pushdown.predicate and layout.is_needed_throughout(pushdown.predicate):
                pushdown = pushdown._replace(predicate=None)
            return partial(self._row_group, OpenFile(self.path, layout.footer), layout, pushdown)

    def _row_group(
        self, file: OpenFile, layout: ParquetLayout, pushdown: Pushdown, file_range: FileRange
    ) -> Iterator[Rows]:
        """Read one row group, unless its statistics rule it out. Unused columns that surely fit are not read."""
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
                if layout.calendar is not None or layout.has_int96:
                    batch = _with_exact_times(batch, layout.calendar)
                return converter.column(batch, unread)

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
            return _layout(self, version=None)
        status = os.stat(self.path)  # Its error is clearer than Arrow's.
        return _layout(self, version=(status.st_ino, status.st_size, status.st_mtime_ns))


@contextmanager
def explaining_damage() -> Iterator[None]:
    """Turn the errors that Arrow raises for a damaged file into a BadValue with a remedy."""
    try:
        yield
    except (PermissionError, FileNotFoundError, MemoryError):
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise damaged(str(error).strip()) from None


@lru_cache(maxsize=1)  # A rank reads a file's row groups one after another, and the footers of many would add up.
def _layout(reader: ParquetReader, version: object) -> ParquetLayout:
    """Read the layout of a reader's file. `version` only keys the cache, so that a changed file is read again."""
    return ParquetLayout(reader.path, reader.datatype, reader.fields, reader.options)


def _take(batch: pa.RecordBatch, rows: Ints) -> pa.RecordBatch:
    """Pick these rows of a batch."""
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

    second_readings = {NANOSECONDS + name for name in names}
    own = [name for name in names if name not in second_readings]
    if not own:
        return batch
    return pa.RecordBatch.from_arrays(each_field(exact, own), own)


def _in_pieces(column: Column, origin: Origin, limit: int) -> Iterator[Rows]:
    """Cut a column into pieces of about `limit` bytes, each with the origin of its rows."""
    first = 0
    for piece in _pieces(column, limit):
        yield piece, lambda row, first=first: origin(first + row)  # type: ignore[misc]
        first += len(piece)


def _pieces(column: Column, limit: int) -> Iterator[Column]:
    """Cut a column into pieces. They are of equal length, which spares a look at each row, unless entries are long."""
    if _longest_entry(column) > _SHORT_TEXT:
        return column.pieces(limit // 4)

    nbytes = sum(map(_expanded_bytes, column.leaves()))
    count = ceil(max(nbytes / limit, len(column) / _CHUNK_ROWS))
    if count == 1:
        return iter([column])
    step = ceil(len(column) / count)
    return (column[start : start + step] for start in range(0, len(column), step))


def _expanded_bytes(leaf: Column) -> int:
    """Give the size of a leaf. Each row of a dictionary counts as its index and the longest entry."""
    if isinstance(leaf, Dictionary):
        return leaf.indices.nbytes + len(leaf) * _longest_entry(leaf)
    return leaf.nbytes


def _longest_entry(column: Column) -> int:
    """Give the length of the longest entry of any dictionary inside a column, or 0 if it has none."""
    if isinstance(column, Dictionary):
        return int(column.values.lengths.max())
    return max(map(_longest_entry, column.children), default=0)
