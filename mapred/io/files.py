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
_UNKNOWN_SIZE = 1 << 20  # Assumed for an object whose server does not tell its size.
_INFLATION = 4  # Typical of compressed text. It only steers which rank reads a file.
_MANY_ROWS = 1 << 12  # Enough for a chunk, however small they are. Joining chunks would undo a dictionary.
_OBJECT_BYTES = 1 << 10  # About what a small file's rows keep alive beside their values.
# A rank keeps one reader for so many bytes of its budget. It inspects any further file again when its turn comes.
_BUDGET_PER_READER = 1 << 18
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
    """Give the source of the records in these files. Nothing is read until it is prepared.

    `names` are the files, folders and globs that the user gave, which `files` were found for.
    """
    return _Files(files, datatype, options, memory, names, rejects)


def first_columns(
    files: Sequence[str], datatype: DataType, options: ReadOptions, memory: Memory, names: Sequence[str] = ()
) -> Iterator[Column]:
    """Read the files' records on one rank, for a caller that soon stops. No file is opened before its turn."""
    return _Files(files, datatype, options, memory, names, rejects=None).in_turn()


class _Files(Source):
    """The source for a list of files. It picks a reader for each file, and notices a file that changes."""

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
        self._reading = Reading(
            datatype=datatype,
            options=options,
            memory=memory,
            count_bad=self._count_bad,
            inputs=files,
            named=named_paths(names),
            rejects=rejects,
        )
        self._objects = {index: remote_object(path) for index, path in enumerate(files) if is_url(path)}
        """The files that are at URLs, by their index."""
        for remote in self._objects.values():
            if datatype == PATH:
                raise UsageError(f"{remote}: a Path cannot stand for a URL; hand the URLs to from_local, as str")
            remote.scratch = memory.scratch

        self._shapes: list[tuple[int, ...]] = []
        """The shapes of the arrays in the first column that was read, which all later columns must match."""
        self._versions = FileVersions(files)
        self._is_watched = datatype != PATH
        """Whether a changed file is an error. A file read as a Path is opened by user code, which may change it."""
        self._pushdown = READ_ALL
        self._latest: tuple[Reader, ReadRange] | None = None
        """The reader of the file that a scan is at, and its function for reading a range. The file may be open."""
        self._ruled_out: frozenset[str] = frozenset()
        """The partition folders of which this scan needs no row."""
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
        if not self._is_watched:
            return
        for index in comm.share_of(range(len(self._files))):
            self._size(index)  # It raises if the file has changed.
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
            without_ranges = {index for index, remote in self._objects.items() if not remote.takes_ranges}
            self._prepared.clear()
            self._prepared[self._ruled_out] = Splits(
                comm,
                sizes,
                # The splits outlive this scan and must not keep its file open, so they refer to a copy of it.
                new_reader=copy(self)._inspected_reader,
                most_readers=most_readers,
                count=splits or self._default_split_count(comm, sizes),
                whole=without_ranges,
            )
        self._splits = self._prepared[self._ruled_out]
        return self._splits.count

    def _default_split_count(self, comm: Communicator, sizes: Sequence[int]) -> int:
        split_bytes = _REMOTE_SPLIT_BYTES if self._objects else SPLIT_BYTES
        splits_per_rank = -(-sum(sizes) // (comm.size * split_bytes))  # Rounded up.
        return comm.size * max(SPLITS_PER_RANK, splits_per_rank)

    def size(self, split: int) -> int:
        return sum(max(1, file_range.size) for _, file_range in self._splits[split])

    def read(self, split: int) -> Iterator[Chunk]:
        """Read a split. The few rows of small files are held, and joined into one chunk."""
        held: list[Rows] = []
        nbytes = 0
        file_ranges = self._splits[split]
        for index, file_range in file_ranges:
            for column, origin in self._rows(index, self._splits.reader(index), file_range):
                held.append((column, origin))
                if len(file_ranges) > 1 and len(column) < _MANY_ROWS:
                    nbytes += column.nbytes + _OBJECT_BYTES
                else:
                    nbytes += BATCH_BYTES  # It counts as a full chunk, so that it is passed on at once.
                if nbytes >= BATCH_BYTES // 2:
                    yield self._joined(held)
                    held = []
                    nbytes = 0
        if held:
            yield self._joined(held)

    def in_turn(self) -> Iterator[Column]:
        """Read the files one after another, on this rank alone."""
        for index in range(len(self._files)):
            reader = self._inspected_reader(index, self._size(index))
            if reader.notice:
                log.warning("%s: %s", reader.path, reader.notice)
            for file_range in reader.split(0, reader.size):
                yield from (column for column, _ in self._rows(index, reader, file_range))

    def _rows(self, index: int, reader: Reader, file_range: FileRange) -> Iterator[Rows]:
        """The records in a range of the file with this index, in columns that are not empty."""
        with self._blaming_changes(index), naming(reader.path):
            most_rows = rows_per_chunk(reader.fields)
            if self._latest is None or self._latest[0] is not reader:
                self._latest = reader, reader.read_function(self._pushdown)
            _, read_range = self._latest
            for column, origin in read_range(file_range):
                if len(column):
                    self._require_one_shape(column)
                    yield from _cut(column, origin, most_rows)
        if self._is_watched:
            self._size(index)  # It raises if the file has changed meanwhile.

    def _require_one_shape(self, column: Column) -> None:
        if not self._shapes:
            self._shapes[:] = shapes_of(column)  # In place, since all scans of the input share the list.
        for expected, found in zip(self._shapes, shapes_of(column), strict=True):
            require_shape(expected, found)

    def _joined(self, held: list[Rows]) -> Chunk:
        """Join columns into one chunk, which still knows the file and the line of each row."""
        starts = [0, *accumulate(len(column) for column, _ in held)]

        def origin(row: int) -> str:
            index = bisect_right(starts, row) - 1
            _, origin_in_column = held[index]
            return origin_in_column(row - starts[index])

        return Chunk(concat([column for column, _ in held]), origin)

    def _size(self, index: int) -> int:
        """About how many bytes of records a file holds. Raises JobError if a watched file has changed."""
        path = self._files[index]
        with naming(path):
            if index in self._objects:  # A request for each range would be too many. See `require_unchanged_in`.
                known = self._objects[index].status.size
                size = _UNKNOWN_SIZE if known is None else known
            elif self._is_watched:
                size = self._versions.size(index)
            else:
                size = os.stat(path).st_size
        if compression_of(path):
            size *= _INFLATION
        return max(1, size)

    def _inspected_reader(self, index: int, size: int) -> Reader:
        """Make a file's reader and have it inspect the file. In a folder that is ruled out, it may skip the file."""
        reader = self._reader(index, size)
        if os.path.dirname(reader.path) in self._ruled_out:
            return skipping(reader, self._reading)
        with self._blaming_changes(index), naming(reader.path):
            reader.inspect()
        return reader

    @contextmanager
    def _blaming_changes(self, index: int) -> Iterator[None]:
        """Wrap a block that reads a file. If it fails on a remote object that has changed, report the change."""
        try:
            yield
        except JobError:
            if index in self._objects:
                self._objects[index].require_unchanged()
            raise

    def _reader(self, index: int, size: int) -> Reader:
        """Make the reader that suits the format of the file with this index, and the record type."""
        path = self._files[index]
        datatype = self._reading.datatype
        options = self._reading.options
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
    """Give the format that the options name or, failing that, the one that the file's suffix stands for."""
    name = os.path.splitext(path)[0] if compression_of(path) else path
    suffix = os.path.splitext(name)[1].lower()
    return options.format or _SUFFIXES.get(suffix, "text")


def _cut(column: Column, origin: Origin, most_rows: int) -> Iterator[Rows]:
    """Cut a column into pieces of at most `most_rows` rows, each with the origin of its rows."""
    if len(column) <= most_rows:
        yield column, origin
        return
    for start in range(0, len(column), most_rows):
        yield column[start : start + most_rows], partial(_shifted, origin, start)


def _shifted(origin: Origin, start: int, row: int) -> str:
    return origin(start + row)
