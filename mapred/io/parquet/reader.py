"""Reading Parquet, a row group at a time. A nested record's fields are columns with dots in their names."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]

from mapred.columns.column import BATCH_BYTES, Column, array_of
from mapred.errors import BadValue, brief
from mapred.io.parquet import convert
from mapred.io.reader import FileRange, Reader, Rows
from mapred.io.text.streams import compression_of
from mapred.types.fields import Field, Header, by_position, flatten, is_named, is_vector, nested, shaped, takes_all

_MOST_ROWS = 1 << 14  # At once. A file tells only its encoded size, which may be far below that of its values.


class ParquetReader(Reader):
    why_uncut = "a row group cannot be cut, and this file has a large one"

    def inspect(self) -> Any:
        with self._open() as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            sizes = [(group.num_rows, group.total_byte_size) for group in groups]
            return self._paths(file.schema_arrow), sizes

    def split(self, facts: Any, size: int, goal: int) -> list[FileRange]:
        self._columns, self._groups = facts
        total = max(1, sum(nbytes for _, nbytes in self._groups))
        return [FileRange(size * nbytes // total, index) for index, (rows, nbytes) in enumerate(self._groups) if rows]

    def _paths(self, schema: pa.Schema) -> list[list[list[str]]]:
        """Each field's columns, each as the names that lead to it."""
        fields, paths = flatten(self.datatype), list(_nested_names(schema))
        header = Header([".".join(path) for path in paths])
        if self.options.header is not False and not (lacking := header.lacks(fields)):
            return [[paths[position] for position in header.positions(field)] for field in fields]
        if self.options.header is not False and is_named(self.datatype):
            raise BadValue(
                f"{self.datatype.name} needs {', '.join(lacking)}, but the columns are {brief(schema.names)}; "
                "rename the fields, or read by position with --no-header"
            )
        columns = [column for column in schema if not column.name.startswith("__index_level_")]
        if any(pa.types.is_nested(column.type) for column in columns):
            positions = [[position] for position in range(len(fields))]
        else:
            positions = by_position(fields, len(columns))
        needed = sum(map(len, positions))
        if needed > len(columns) or (needed < len(columns) and takes_all(self.datatype)):
            raise BadValue(f"has the columns {brief(schema.names)}, which do not make a {self.datatype.name}")
        return [[[columns[position].name] for position in each] for each in positions]

    def read(self, file_range: FileRange) -> Iterator[Rows]:
        first = sum(rows for rows, _ in self._groups[: file_range.start])
        rows, nbytes = self._groups[file_range.start]
        step = min(_MOST_ROWS, 1 + BATCH_BYTES * rows // max(1, nbytes))
        names = list({path[0]: None for paths in self._columns for path in paths})
        with self._open() as file:
            for batch in file.iter_batches(step, [file_range.start], names, use_threads=False):
                yield from self.bisect_bad_rows(self._column, batch, first)
                first += len(batch)

    def _column(self, batch: pa.RecordBatch) -> Column:
        return nested(self.datatype, map(partial(self._leaf, batch), flatten(self.datatype), self._columns))

    def _leaf(self, batch: pa.RecordBatch, field: Field, paths: Sequence[Sequence[str]]) -> Column:
        if not paths:
            return field.datatype.encode([field.default])[np.zeros(len(batch), np.int64)]
        arrays = [_at(batch, path) for path in paths]
        try:
            if not is_vector(field.datatype) or not pa.types.is_primitive(arrays[0].type):
                return convert.to_column(field.datatype, arrays[0], self.options)
            elements = [array_of(convert.to_column(field.cell, array, self.options)) for array in arrays]
            return shaped(field.datatype, len(batch), np.stack(elements, axis=1))
        except BadValue as error:
            raise BadValue(f"in column {'.'.join(paths[0])!r}, {error}") from None

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        if compression_of(self.path):
            raise BadValue("Parquet compresses itself, and cannot be read from an archive; unpack it first")
        os.stat(self.path)  # Its error is clearer than Arrow's.
        try:
            with pa.OSFile(os.fsencode(self.path)) as source:
                yield pq.ParquetFile(source, buffer_size=BATCH_BYTES, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise BadValue(f"is truncated, damaged or not Parquet ({str(error).strip()}); get a whole copy") from None


def _nested_names(columns: Iterable[pa.Field]) -> Iterator[list[str]]:
    for column in columns:
        yield [column.name]
        if pa.types.is_struct(column.type):
            yield from ([column.name, *rest] for rest in _nested_names(column.type))


def _at(batch: pa.RecordBatch, path: Sequence[str]) -> pa.Array:
    array = batch.column(path[0])
    for name in path[1:]:
        array = array.flatten()[array.type.get_field_index(name)]
    return array
