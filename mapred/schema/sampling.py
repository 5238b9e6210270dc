"""The first rows of one file, as any type that one wants to try."""

from dataclasses import replace
from typing import Any, NamedTuple

from mapred.columns.column import Column, concat
from mapred.io.files import first_columns
from mapred.io.options import ReadOptions
from mapred.storage.memory import Memory
from mapred.types.datatype import DataType


class SampledRows(NamedTuple):
    """The first rows of a file, and whether they are all that it has."""

    column: Column
    is_whole: bool


class Sampler(NamedTuple):
    """Reads the start of one file, until it has `most_rows` or `most_bytes`."""

    path: str
    options: ReadOptions
    memory: Memory
    most_rows: int
    most_bytes: int

    def read(self, datatype: DataType, **changes: Any) -> SampledRows:
        """Read the first rows as `Context.read` would, with these changes to the options."""
        columns = [datatype.empty()]
        rows = 0
        nbytes = 0
        for column in first_columns([self.path], datatype, replace(self.options, **changes), self.memory):
            if rows >= self.most_rows or nbytes >= self.most_bytes:
                return SampledRows(concat(columns), is_whole=False)
            columns.append(column.compact())
            rows += len(column)
            nbytes += column.nbytes
        return SampledRows(concat(columns), is_whole=True)
