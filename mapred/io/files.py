"""Files of any formats as one source of records."""

import os
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from functools import cached_property, partial
from itertools import accumulate

from mapred.columns.chunk import Chunk, Origin
from mapred.columns.column import BATCH_BYTES, Column, concat, require_shape
from mapred.comm.communicator import Communicator
from mapred.errors import JobError, UsageError
from mapred.io.filesystem import remote_object
from mapred.io.hive import named_paths
from mapred.io.options import ReadOptions
from mapred.io.pushdown import READ_ALL, Pushdown
from mapred.io.reader import FileRange, Reader, Reading, ReadRange, Rows, input_error, naming
from mapred.io.rejects import Rejects
from mapred.io.skipped_files import ruled_out_folders, skipping
from mapred.io.source import SPLITS_PER_RANK, Source
from mapred.io.splits import Splits
from mapred.io.text.streams import compression_of
from mapred.io.urls import is_url
from mapred.io.versions import FileVersions, changed
from mapred.metrics.log import log
from mapred.storage.memory import Memory
from mapred.types.datatype import DataType
from mapred.types.fields import rows_per_chunk, shapes_of
from mapred.types.strings import BINARY, PATH, TEXT

SPLIT_BYTES = 4 << 20
_REMOTE_SPLIT_BYTES = 16 << 20  # Finding where a split starts may take a request.
_UNKNOWN_SIZE = 1 << 20
_INFLATION = 4  # Typical of compressed text. It only steers which rank reads a file.
_MANY_ROWS = 1 << 12  # Enough for a chunk, however small they are. Joining chunks would undo a dictionary.
_OBJECT_BYTES = 1 << 10  # About what a small file's rows keep alive beside their values.
_BUDGET_PER_READER = 1 << 18  # A rank keeps so few readers, and looks at any further file again when its turn comes.
_FEWEST_READERS = 16
_COLUMNAR = ("parquet", "hdf5")
_SUFFIXES = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".h5": "hdf5",
    ".hdf5": "hdf5",
    ".nc": "hdf5",
    ".nc4": "hdf5",
    ".mtx": "mtx",
    ".npy": "npy",
    ".parquet": "parquet",
    ".pq": "parquet",
}


def open_source(
    files: Sequence[str],
    datatype: DataType,
    options: ReadOptions,
    memory: Memory,
    names: Sequence[str] = (),
    rejects: Rejects | None = None,
) -> Source:
    """The records of these files, which the user's `names` stand for. Nothing is read until the source is prepared."""
    return _Files(files, datatype, options, memory, names, rejects)


def first_columns(
    files: Sequence[str], datatype: DataType, options: ReadOptions, memory: Memory, names: Sequence[str] = ()
) -> Iterator[Column]:
    """The same records on one rank, for a caller that soon stops. No file is opened before its turn."""
    return _Files(files, datatype, options, memory, names, None).in_turn()


class _Files(Source):
    def __init__(
        self,
        files: Sequence[str],
        datatype: DataType,
        options: ReadOptions,
        memory: Memory,
        names: Sequence[str],
        rejects: Rejects | None,
    ) -> None:
        self._files = files
        self._reading = Reading(datatype, options, memory, self._count_bad, files, named_paths(names), rejects)
        self._objects = {index: remote_object(path) for index, path in enumerate(files) if is_url(path)}
        """The files that are at URLs, by their index."""
        for each in self._objects.values():
            if datatype == PATH:
                raise UsageError(f"{each}: a Path cannot stand for a URL; hand the URLs to from_local, as str")
            each.scratch = memory.scratch
        self._shapes: list[tuple[int, ...]] = []
        self._versions = FileVersions(files)
        self._is_watched = datatype != PATH  # The user's own code opens those, and may change them.
        self._pushdown = READ_ALL
        self._latest: tuple[Reader, ReadRange] | None = None
        """The file that a scan is at, which may be open."""
        self._ruled_out: frozenset[str] = frozenset()
        self._prepared: dict[frozenset[str], Splits] = {}
        """The latest splits, under the folders that they leave out. All scans of the input share this."""

    @cached_property
    def takes_pushdown(self) -> bool:
        options = self._reading.options
        return any("=" in path or format_of(path, options) in _COLUMNAR for path in self._files)

    @cached_property
    def knows_its_rows(self) -> bool:
        return all(format_of(path, self._reading.options) in _COLUMNAR for path in self._files)

    def scan(self, comm: Communicator, pushdown: Pushdown) -> Source:
        scan = copy(self)
        scan._pushdown = pushdown
        scan._ruled_out = ruled_out_folders(comm, self._reading, pushdown.predicate)
        return scan

    def require_unchanged(self, comm: Communicator) -> None:
        for index in comm.share_of(range(len(self._files))) if self._is_watched else ():
            self._size(index)
            comm.poll()

    def require_unchanged_in(self, splits: Iterable[int]) -> None:
        if self._objects:
            from mapred.io.remote.requests import concurrently

            indexes = {index for split in splits for index, _ in self._splits[split]}
            concurrently(lambda index: self._objects[index].require_unchanged(), indexes & self._objects.keys())

    def share_bytes(self, comm: Communicator) -> int:
        return sum(map(self._size, comm.share_of(range(len(self._files)))))

    def prepare(self, comm: Communicator, splits: int | None = None) -> int:
        if self._ruled_out in self._prepared:
            self.require_unchanged(comm)
        else:
            sizes = comm.parallel_map(self._size, range(len(self._files)))
            most_readers = max(_FEWEST_READERS, self._reading.memory.budget // _BUDGET_PER_READER)
            whole = {index for index, each in self._objects.items() if not each.takes_ranges}
            self._prepared.clear()
            # The splits outlive this scan, and must not keep its file open.
            self._prepared[self._ruled_out] = Splits(
                comm, sizes, copy(self)._inspected_reader, most_readers, splits or self._count_for(comm, sizes), whole
            )
        self._splits = self._prepared[self._ruled_out]
        return self._splits.count

    def _count_for(self, comm: Communicator, sizes: Sequence[int]) -> int:
        split_bytes = _REMOTE_SPLIT_BYTES if self._objects else SPLIT_BYTES
        return comm.size * max(SPLITS_PER_RANK, -(-sum(sizes) // (comm.size * split_bytes)))

    def size(self, split: int) -> int:
        return sum(max(1, file_range.size) for _, file_range in self._splits[split])

    def read(self, split: int) -> Iterator[Chunk]:
        held: list[Rows] = []
        nbytes = 0
        file_ranges = self._splits[split]
        for index, file_range in file_ranges:
            for column, origin in self._rows(index, self._splits.reader(index), file_range):
                held.append((column, origin))
                if len(file_ranges) > 1 and len(column) < _MANY_ROWS:
                    nbytes += column.nbytes + _OBJECT_BYTES
                else:
                    nbytes += BATCH_BYTES
                if nbytes >= BATCH_BYTES // 2:
                    yield self._joined(held)
                    held = []
                    nbytes = 0
        if held:
            yield self._joined(held)

    def in_turn(self) -> Iterator[Column]:
        for index in range(len(self._files)):
            reader = self._inspected_reader(index, self._size(index))
            if reader.notice:
                log.warning("%s: %s", reader.path, reader.notice)
            for file_range in reader.split(0, reader.size):
                yield from (column for column, _ in self._rows(index, reader, file_range))

    def _rows(self, index: int, reader: Reader, file_range: FileRange) -> Iterator[Rows]:
        """The records in a range of the file with this index, in columns that are not empty."""
        with self._blaming_changes(index), naming(reader.path):
            step = rows_per_chunk(reader.fields)
            if self._latest is None or self._latest[0] is not reader:
                self._latest = reader, reader.reading(self._pushdown)
            for column, origin in self._latest[1](file_range):
                if len(column):
                    self._require_one_shape(column)
                    yield from _cut(column, origin, step)
        if self._is_watched:
            self._size(index)

    def _require_one_shape(self, column: Column) -> None:
        self._shapes[:] = self._shapes or shapes_of(column)
        for expected, found in zip(self._shapes, shapes_of(column), strict=True):
            require_shape(expected, found)

    def _joined(self, held: list[Rows]) -> Chunk:
        starts = [0, *accumulate(len(column) for column, _ in held)]

        def origin(row: int) -> str:
            index = bisect_right(starts, row) - 1
            return held[index][1](row - starts[index])

        return Chunk(concat([column for column, _ in held]), origin)

    def _size(self, index: int) -> int:
        """About how many bytes of records a file holds. Raises JobError if a watched file has changed."""
        path = self._files[index]
        with naming(path):
            if index in self._objects:  # A request for each range would be too many. See `require_unchanged_in`.
                known = self._objects[index].status.size
                size = _UNKNOWN_SIZE if known is None else known
            else:
                size = self._versions.size(index) if self._is_watched else os.stat(path).st_size
        return max(1, size * (_INFLATION if compression_of(path) else 1))

    def _inspected_reader(self, index: int, size: int) -> Reader:
        reader = self._reader(index, size)
        if os.path.dirname(reader.path) in self._ruled_out:
            return skipping(reader, self._reading)
        with self._blaming_changes(index), naming(reader.path):
            reader.inspect()
        return reader

    @contextmanager
    def _blaming_changes(self, index: int) -> Iterator[None]:
        """A block that reads a file. If that is an object that has changed, this is the cause of any fault."""
        try:
            yield
        except JobError:
            if index in self._objects:
                self._objects[index].require_unchanged()
            raise

    def _reader(self, index: int, size: int) -> Reader:
        path, datatype, options = self._files[index], self._reading.datatype, self._reading.options
        if self._is_watched and self._size(index) != size:
            raise changed(path)
        format = format_of(path, options)
        kind: type[Reader]
        # Each import waits until its format is met, because it may take longer than a small job does.
        if datatype == PATH:
            from mapred.io.text.lines import PathReader as kind
        elif format == "hdf5":
            from mapred.io.hdf5 import Hdf5Reader as kind
        elif format == "npy":
            from mapred.io.npy import NpyReader as kind
        elif format == "parquet":
            from mapred.io.parquet.reader import ParquetReader as kind
        elif datatype in (TEXT, BINARY) and options.format in (None, "text"):
            from mapred.io.text.lines import LineReader as kind
        elif format == "jsonl":
            from mapred.io.json.reader import JsonReader as kind
        else:
            from mapred.io.csv.reader import TableReader as kind
        if options.footer and not kind.reads_text:
            raise input_error(path, "is not read as text, so it has no footer to drop; give it footer=0 in ctx.read")
        return kind(path, size, format, self._reading)

    def _count_bad(self) -> None:
        self.bad_records += 1


def format_of(path: str, options: ReadOptions) -> str:
    name = os.path.splitext(path)[0] if compression_of(path) else path
    return options.format or _SUFFIXES.get(os.path.splitext(name)[1].lower(), "text")


def _cut(column: Column, origin: Origin, step: int) -> Iterator[Rows]:
    """The same records, no more than `step` at once."""
    if len(column) <= step:
        yield column, origin
        return
    for start in range(0, len(column), step):
        yield column[start : start + step], partial(_shifted, origin, start)


def _shifted(origin: Origin, start: int, row: int) -> str:
    return origin(start + row)
