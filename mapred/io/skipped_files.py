"""Leaving out the files whose `name=value` folders show that a pass needs none of their rows."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from mapred.comm.communicator import Communicator
from mapred.errors import BadValue, JobError
from mapred.io.hive import with_path_values
from mapred.io.pushdown import Cases, Predicate, Pushdown
from mapred.io.reader import FileRange, Reader, Reading, ReadRange, Rows
from mapred.metrics.skipped import FILES
from mapred.types.fields import Field, flatten


def ruled_out_folders(comm: Communicator, reading: Reading, predicate: Predicate | None) -> frozenset[str]:
    """Collective: the folders of an input in which no rank's predicate needs a row, going by their names."""
    a_file_in = {os.path.dirname(path): path for path in reading.inputs if "=" in path}
    if not a_file_in:
        return frozenset()
    fields = flatten(reading.datatype)

    def may_be_needed(path: str) -> bool:
        with_values = with_path_values(fields, path, reading.options, reading.named)
        return predicate is None or predicate(partial(cases_by_path, with_values))

    is_needed = np.array(list(map(may_be_needed, a_file_in.values())), np.uint8)
    is_needed = comm.allreduce(is_needed, "BOR")
    return frozenset(folder for folder, needed in zip(a_file_in, is_needed, strict=True) if not needed)


def cases_by_path(fields: Sequence[Field], position: int) -> Cases:
    """Give the value that the folders above a file give to the field at this position, as a list of one or none."""
    field = fields[position]
    if field.from_path:
        with suppress(JobError, BadValue):  # It is raised again if the file is read.
            return field.datatype.decode(field.without_column(1))
    return []


def skipping(reader: Reader, reading: Reading) -> Reader:
    """Give the reader for a file in a folder that is ruled out.

    The file's header is still read, since a column in the file overrules a folder's name.
    """
    try:
        reader.inspect()
        if any(field.from_path and reader.has_column(position) for position, field in enumerate(reader.fields)):
            return reader
    except (JobError, BadValue, OSError) as fault:
        return _SkippedFile(reader, reading, fault)
    return _SkippedFile(reader, reading, fault=None)


class _SkippedFile(Reader):
    """Stands in for the reader of a file in a folder that is ruled out.

    `fault` is what was wrong with the file's header. It is raised only if the file is read after all.
    """

    def __init__(self, reader: Reader, reading: Reading, fault: Exception | None) -> None:
        super().__init__(reader.path, reader.size, reader.format, reading)
        self._reader = reader
        self._fault = fault

    def split(self, start: int, stop: int) -> list[FileRange]:
        return [FileRange(0) for _ in self.whole(start, stop)]

    def read(self, file_range: FileRange) -> Iterator[Rows]:
        if self._fault:
            raise self._fault
        for whole in self._reader.split(0, self.size):
            yield from self._reader.read(whole)

    def read_function(self, pushdown: Pushdown) -> ReadRange:
        return partial(self._read_if_needed, pushdown)

    def _read_if_needed(self, pushdown: Pushdown, file_range: FileRange) -> Iterator[Rows]:
        """Ask the predicate again, since the job may have changed a value that it compares with. Then read or skip."""
        if pushdown.predicate is None or pushdown.predicate(partial(cases_by_path, self.fields)):
            return self.read(file_range)
        pushdown.skipped[FILES] += 1
        return iter(())
