"""One row group of a Parquet file as Arrow's record batches, each of a bounded size once it is decoded."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
from numpy.typing import NDArray

from mapred.columns.column import Column, Primitive, array_of
from mapred.io.arrays import size_limit
from mapred.io.parquet.chunk_sizes import USUAL_PAGE, ChunkScan, ChunkSizes, has_dictionary, too_large_row
from mapred.io.parquet.decoding import POOL
from mapred.io.parquet.open_file import OpenFile
from mapred.storage.memory import Memory
from mapred.storage.spill_file import SpillFile

NANOSECONDS = "\0"
"""This starts the name of the second copy of a column that has INT96 timestamps. See `int96`."""

_BUFFER_BYTES = 1 << 20
_INDEX_BYTES = 3  # The most that an index into a usual dictionary takes. A plain byte string takes 4 at least.
_MOST_INDICES = 10 << 20  # Beyond so many bytes, what might be plain byte strings among them is too much to risk.
_DECODER_BYTES = 32 << 10  # What Arrow's reader of a column takes beside its pages.
_SPARE_BYTES = 16 << 20  # For pages, out of the memory that is promised on top of the budget.
_BATCH_BYTES_PER_COLUMN = 16 << 10  # Each column of a batch takes a few calls, which a few rows would not repay.
_UNSCANNED_BATCHES = 2  # Chunks are not looked into while they could add only so many times a batch's room to one.


class Selection(NamedTuple):
    """The part of a file that is read."""

    footer: Any
    columns: Mapping[int, str]
    """The position of each leaf of the schema that is needed, and the name of the column that it is in."""
    least_row_bytes: int = 0
    """What a row takes once it is converted, even if it is null or lacks columns."""
    pads_nulls: bool = False
    """Whether a null may be converted to as many zeros as the largest row has numbers."""


def batch_bytes(memory: Memory, columns: int) -> int:
    """Give the size of a decoded batch. It grows with the number of columns, as far as the budget allows."""
    return max(memory.decoded, min(columns * _BATCH_BYTES_PER_COLUMN, memory.budget // 16))


class RowGroup:
    """Decodes the selected columns of one row group, within the memory budget."""

    def __init__(self, file: OpenFile, selection: Selection, index: int, first: int, memory: Memory) -> None:
        """`first` is the number that the group's first row has in the file."""
        self._file = file
        self._source = file.source
        self._selection = selection
        self._index = index
        self._memory = memory
        footer = selection.footer
        columns = selection.columns
        if columns:
            # Reading no rows raises an error if a chunk's description is damaged. `column` would abort the process.
            next(file.reader(buffer_size=1).iter_batches(0, [index], columns, use_threads=False), None)

        group = footer.row_group(index)
        self._rows = range(first, first + group.num_rows)
        self._chunks = {column: group.column(column) for column in columns}
        file.prefetch(self._chunks.values(), memory.working)
        self._dictionaries = {column for column, chunk in self._chunks.items() if _is_all_dictionary(chunk)}
        """The columns that Arrow gives as a dictionary and indices."""
        self._batch_bytes = batch_bytes(memory, len(columns))
        self._with_large_pages: set[int] = set()
        """The columns that are read without Arrow's reader, each in a pass of its own."""

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Give the rows in batches, which end early if the file is damaged.

        If the columns cannot all be read at once, each pass over some of them is spilled, and the batches are joined.
        """
        sizes = self._sizes(self._chunks)
        self._with_large_pages = {column for column in sizes if self._has_large_pages(column, sizes[column])}
        passes = self._passes(sizes)
        if len(passes) > 1:
            dictionaries = self._dictionaries
            self._dictionaries = set()  # Every batch would hold them all.
            sizes |= self._sizes(dictionaries)
        lengths = self._lengths(list(sizes.values()))
        if len(passes) == 1:
            return self._decoded(passes[0], lengths)

        file = SpillFile(self._memory)
        spilled = []
        for columns in passes:
            spilled.append([file.write(_serialized(batch)) for batch in self._decoded(columns, lengths)])
        return (_side_by_side([part.load() for part in parts]) for parts in zip(*spilled, strict=False))

    def _sizes(self, columns: Iterable[int]) -> dict[int, ChunkSizes]:
        """Predict the decoded sizes of the rows in each of these columns."""
        schema = self._selection.footer.schema
        room = max(self._batch_bytes, self._memory.budget // 64)
        allowance = _UNSCANNED_BATCHES * room // max(1, len(self._chunks))
        if self._selection.pads_nulls:
            allowance = 0
        sizes = {}
        for column in columns:
            scan = ChunkScan(self._source, self._chunks[column], schema.column(column), self._rows, self._memory)
            sizes[column] = scan.sizes(allowance, as_dictionary=column in self._dictionaries)
        return sizes

    def _has_large_pages(self, column: int, sizes: ChunkSizes) -> bool:
        """Tell whether a column has pages that are too large for Arrow's reader, and `LargePages` can read them."""
        from mapred.io.parquet import large_pages

        if sizes.largest_page <= max(self._memory.decoded, self._memory.working // 4):
            return False
        return large_pages.can_read(self._source, self._chunks[column], self._selection.footer.schema.column(column))

    def _passes(self, sizes: Mapping[int, ChunkSizes]) -> list[list[int]]:
        """Divide the columns into sets that can be read together. Arrow holds a page and a dictionary for each."""
        passes: list[list[int]] = [[]]
        held = 0
        others = [column for column in self._chunks if column not in self._with_large_pages]
        for _, leaves in groupby(others, self._selection.columns.__getitem__):  # A column's leaves stay together.
            columns = list(leaves)
            nbytes = sum(_reader_bytes(self._chunks[column], sizes[column].largest_page) for column in columns)
            if held and held + nbytes > self._memory.working + _SPARE_BYTES:
                passes.append([])
                held = 0
            passes[-1] += columns
            held += nbytes

        alone = [[column] for column in sorted(self._with_large_pages)]
        if alone and not others:
            return alone
        return passes + alone

    def _lengths(self, sizes: Sequence[ChunkSizes]) -> list[int]:
        """Cut the rows into batches of equal size, so that the last is not tiny."""
        summed = _summed(sizes)
        starts = summed.starts
        row_bytes = summed.row_bytes
        largest = int(row_bytes.argmax())
        if row_bytes[largest] > size_limit(self._memory):
            raise too_large_row(f"row {self._rows.start + starts[largest]}", int(row_bytes[largest]), self._memory)

        least = max(8, self._selection.least_row_bytes)
        if self._selection.pads_nulls:
            least += sum(each.largest_row for each in sizes)
        if len(self._rows) * max(least, row_bytes[largest]) <= self._batch_bytes:
            return [len(self._rows)]
        return _equal_cuts(np.append(starts, len(self._rows)), np.maximum(row_bytes, least), self._batch_bytes)

    def _decoded(self, columns: list[int], lengths: list[int]) -> Iterator[pa.RecordBatch]:
        """Decode some columns in batches of these lengths. A column with INT96 timestamps comes twice."""
        from mapred.io.parquet import large_pages

        if self._with_large_pages.intersection(columns):
            leaf = self._selection.footer.schema.column(columns[0])
            yield from large_pages.LargePages(self._source, self._chunks[columns[0]], leaf).batches(lengths)
            return

        batches = self._read(columns, lengths, "us")
        names = self._selection.columns
        with_int96 = {names[column] for column in columns if self._chunks[column].physical_type == "INT96"}
        if not with_int96:
            yield from batches
            return

        again = [column for column in columns if names[column] in with_int96]
        for batch, fine in zip(batches, self._read(again, lengths, "ns"), strict=True):
            marked = [NANOSECONDS + name for name in fine.schema.names]
            yield pa.RecordBatch.from_arrays(batch.columns + fine.columns, batch.schema.names + marked)

    def _read(self, columns: list[int], lengths: list[int], unit: str) -> Iterator[pa.RecordBatch]:
        """Have Arrow decode some columns in batches of at most these lengths, with INT96 timestamps in `unit`."""
        # With no buffer, Arrow reads a column's whole chunk at once, which spares it a copy.
        is_small = all(self._chunks[column].total_compressed_size <= USUAL_PAGE for column in columns)
        buffer_size = 0 if is_small else _BUFFER_BYTES
        reader = self._file.reader(buffer_size, frozenset(self._dictionaries), unit)

        batches = None
        for wanted in lengths:
            while wanted > 0:  # Arrow cuts a batch short where a dictionary has changed.
                reader.set_batch_size(wanted)
                if batches is None:
                    batches = reader.iter_batches(wanted, [self._index], columns, use_threads=False)
                batch = next(batches, None)
                if batch is None:
                    return
                wanted -= len(batch)
                yield batch


def _equal_cuts(bounds: NDArray[np.int64], row_bytes: NDArray[np.float64], limit: int) -> list[int]:
    """Give the lengths of batches of equal size, none of which is over `limit` bytes by more than a row.

    The rows from each of the `bounds` to the next take `row_bytes` each.
    """
    ends = np.append(0, np.cumsum(np.diff(bounds) * row_bytes))
    count = ceil(ends[-1] / limit)
    byte_stops = ends[-1] * (np.arange(count + 1) / count)
    row_stops = np.interp(byte_stops, ends, bounds).round().astype(np.int64)
    return [length for length in np.diff(row_stops).tolist() if length]


def _summed(sizes: Sequence[ChunkSizes]) -> ChunkSizes:
    """Add up the sizes that several columns give the same rows."""
    if all(len(each.starts) == 1 for each in sizes):
        return ChunkSizes.even(sum(each.row_bytes[0] for each in sizes))

    # Each stretch changes the total by the difference from its column's previous stretch.
    row_bytes = np.concatenate([each.row_bytes for each in sizes])
    starts = np.concatenate([each.starts for each in sizes])
    changes = np.where(starts == 0, row_bytes, np.diff(row_bytes, prepend=0))
    distinct, stretches = np.unique(starts, return_inverse=True)
    return ChunkSizes(distinct, np.cumsum(np.bincount(stretches, changes)))


def _serialized(batch: pa.RecordBatch) -> Primitive:
    """Give a batch as bytes in Arrow's IPC format, for the spill file."""
    sink = pa.BufferOutputStream(POOL)
    with pa.ipc.new_stream(sink, batch.schema.remove_metadata()) as writer:
        writer.write_batch(batch)
    return Primitive(np.frombuffer(sink.getvalue(), np.uint8))


def _side_by_side(serialized: Sequence[Column]) -> pa.RecordBatch:
    """Join the columns of serialized batches that have the same rows into one batch."""
    batches = [pa.ipc.open_stream(pa.py_buffer(array_of(each))).read_next_batch() for each in serialized]
    names = [name for batch in batches for name in batch.schema.names]
    return pa.RecordBatch.from_arrays([array for batch in batches for array in batch.columns], names)


def _reader_bytes(chunk: Any, largest_page: int) -> int:
    """Estimate the memory that Arrow's reader holds for one column chunk.

    That is a page as it is stored and decompressed, and a dictionary as it is decoded, indexed and handed over.
    """
    copies = 1
    if has_dictionary(chunk):
        copies += 1
    if _is_all_dictionary(chunk):
        copies += 3
    page = min(chunk.total_uncompressed_size, max(USUAL_PAGE, largest_page))
    return int(_DECODER_BYTES + min(chunk.total_compressed_size, page) + copies * page)


def _is_all_dictionary(chunk: Any) -> bool:
    """Tell whether a chunk has a dictionary, and at most few plain strings, which Arrow would have to add to it."""
    if chunk.physical_type != "BYTE_ARRAY" or not has_dictionary(chunk):
        return False
    is_delta = any(encoding.startswith("DELTA") for encoding in chunk.encodings)
    most = USUAL_PAGE + min(_INDEX_BYTES * chunk.num_values, _MOST_INDICES)
    return not is_delta and chunk.total_uncompressed_size <= most
