"""Files of any formats as one source of records."""

import os
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

from mapred.columns.chunk import Chunk
from mapred.columns.column import BATCH_BYTES, Column, concat, require_shape
from mapred.comm.communicator import Communicator
from mapred.errors import BadValue
from mapred.io.options import ReadOptions
from mapred.io.reader import FileRange, Reader, Rows, input_error, log
from mapred.io.source import SPLITS_PER_RANK, Source
from mapred.io.text.lines import LineReader, PathReader
from mapred.io.text.streams import compression_of
from mapred.kernels.csv import STATES
from mapred.types.datatype import DataType
from mapred.types.fields import shapes_of
from mapred.types.strings import BINARY, PATH, TEXT

SPLIT_BYTES = 4 << 20
_WORTH_A_NOTICE = 1 << 20
_SUFFIXES = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".mtx": "mtx",
    ".npy": "npy",
    ".parquet": "parquet",
    ".pq": "parquet",
}


def open_source(files: Sequence[str], datatype: DataType, options: ReadOptions) -> Source:
    """The records of these files. Nothing is read until the source is prepared."""
    return _Files(files, datatype, options)


class _Files(Source):
    """A split is one range of a large file, or several small files."""

    def __init__(self, files: Sequence[str], datatype: DataType, options: ReadOptions) -> None:
        self._files, self._datatype, self._options = files, datatype, options
        self._splits: list[list[tuple[Reader, FileRange]]] = []
        self._shapes: list[tuple[int, ...]] = []

    def prepare(self, comm: Communicator) -> Sequence[int]:
        readers = list(map(self._reader, self._files))
        inspected = comm.parallel_map(_inspect, readers)
        goal = min(SPLIT_BYTES, 1 + sum(size for size, _ in inspected) // (comm.size * SPLITS_PER_RANK))
        file_ranges = [
            (reader, file_range)
            for reader, (size, facts) in zip(readers, inspected, strict=True)
            for file_range in reader.split(facts, size, goal)
        ]
        _require_declared_rows(comm, file_ranges)
        self._splits = []
        sizes: list[int] = []
        for reader, file_range in _with_states(comm, file_ranges):
            size = max(1, file_range.size)
            if not sizes or sizes[-1] + size > goal:
                self._splits.append([])
                sizes.append(0)
            self._splits[-1].append((reader, file_range))
            sizes[-1] += size
        if comm.rank == 0 and self._datatype != PATH:
            _give_notices(readers, file_ranges, comm.size)
        return sizes

    def read(self, split: int) -> Iterator[Chunk]:
        held: list[Rows] = []
        nbytes = 0
        several = len(self._splits[split]) > 1
        for reader, file_range in self._splits[split]:
            with _naming(reader):
                for column, origin in reader.read(file_range):
                    if len(column):
                        self._require_one_shape(column)
                        held.append((column, origin))
                        nbytes += column.nbytes if several else BATCH_BYTES
                    if nbytes >= BATCH_BYTES // 2:
                        yield self._joined(held)
                        held, nbytes = [], 0
        if held:
            yield self._joined(held)

    def _require_one_shape(self, column: Column) -> None:
        self._shapes = self._shapes or shapes_of(column)
        for expected, found in zip(self._shapes, shapes_of(column), strict=True):
            require_shape(expected, found)

    def _joined(self, held: list[Rows]) -> Chunk:
        starts = [0, *accumulate(len(column) for column, _ in held)]

        def origin(row: int) -> str:
            index = bisect_right(starts, row) - 1
            return held[index][1](row - starts[index])

        return Chunk(concat([column for column, _ in held]), origin)

    def _reader(self, path: str) -> Reader:
        name = os.path.splitext(path)[0] if compression_of(path) else path
        format = self._options.format or _SUFFIXES.get(os.path.splitext(name)[1].lower(), "text")
        kind: type[Reader]
        # Each import waits until its format is met, because Arrow takes longer to load than a small job to run.
        if self._datatype == PATH:
            kind = PathReader
        elif format == "npy":
            from mapred.io.npy import NpyReader as kind
        elif format == "parquet":
            from mapred.io.parquet.reader import ParquetReader as kind
        elif self._datatype in (TEXT, BINARY) and self._options.format in (None, "text"):
            kind = LineReader
        elif format == "jsonl":
            from mapred.io.json.reader import JsonReader as kind
        else:
            from mapred.io.csv.reader import TableReader as kind
        return kind(path, format, self._datatype, self._options, self._count_bad)

    def _count_bad(self) -> None:
        self.bad_records += 1


@contextmanager
def _naming(reader: Reader) -> Iterator[None]:
    """Put the file's name on errors that lack it."""
    try:
        yield
    except OSError as error:
        remedy = "; every rank must see the input at the same path" if isinstance(error, FileNotFoundError) else ""
        raise input_error(reader.path, f"cannot be read: {error.strerror or error}{remedy}") from None
    except BadValue as error:
        raise input_error(reader.path, str(error)) from None


def _inspect(reader: Reader) -> tuple[int, Any]:
    with _naming(reader):
        return os.stat(reader.path).st_size, reader.inspect()


def _require_declared_rows(comm: Communicator, file_ranges: list[tuple[Reader, FileRange]]) -> None:
    """Collective: count the rows of files that declare their number. Later, no rank would see all of a file."""

    def count(item: tuple[Reader, FileRange]) -> int:
        with _naming(item[0]):
            return item[0].count_rows(item[1])

    declaring = [item for item in file_ranges if item[0].declared_rows is not None]
    found: Counter[Reader] = Counter()
    for (reader, _), rows in zip(declaring, comm.parallel_map(count, declaring) if declaring else [], strict=True):
        found[reader] += rows
    for reader, rows in found.items():
        if rows != reader.declared_rows:
            complaint = f"declares {reader.declared_rows:,} entries, but has {rows:,}"
            raise input_error(reader.path, f"{complaint}; get a whole copy, or correct its size line")


def _with_states(comm: Communicator, file_ranges: list[tuple[Reader, FileRange]]) -> Iterator[tuple[Reader, FileRange]]:
    """Collective: tell each range whether it starts inside quotes, by chaining the transitions of those before it."""

    def transition(item: tuple[Reader, FileRange]) -> Sequence[int]:
        with _naming(item[0]):
            return item[0].transition(item[1])

    state = 0
    for (reader, file_range), ends in zip(file_ranges, comm.parallel_map(transition, file_ranges), strict=True):
        yield reader, file_range._replace(state=state)
        state = ends[STATES.index(state)] if ends else 0


def _give_notices(readers: list[Reader], file_ranges: list[tuple[Reader, FileRange]], ranks: int) -> None:
    if noticed := [reader for reader in readers if reader.notice]:
        others = f" (and likewise in {len(noticed) - 1} more files)" if len(noticed) > 1 else ""
        log.warning("%s: %s%s", noticed[0].path, noticed[0].notice, others)
    if file_ranges:
        reader, largest = max(file_ranges, key=lambda item: item[1].size)
        share = sum(file_range.size for _, file_range in file_ranges) / ranks
        if largest.size > max(1.5 * share, _WORTH_A_NOTICE):
            log.warning("%s: %s, so other ranks are idle while one reads it", reader.path, reader.why_uncut)
