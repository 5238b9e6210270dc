"""One row group of a Parquet file as Arrow's record batches, each of a bounded size once it is decoded."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]

# The class that pyarrow.parquet wraps. That module also loads the clients of S3, Azure and Google, which takes long.
from pyarrow._parquet import FileMetaData, ParquetReader  # type: ignore[import-untyped]

from mapred.batch.arrow import buffers
from mapred.columns.column import SPAN_BYTES, Column, Primitive, array_of
from mapred.storage.memory import Memory
from mapred.storage.spill_file import SpillFile

NANOSECONDS = "\0"
"""Starts the name of the second copy of a column that has INT96 timestamps. See `int96`."""
POOL = pa.system_memory_pool()
"""numpy's allocator, so that each can use what the other has freed. Arrow's own keeps tens of megabytes to itself."""

_BUFFER_BYTES = 1 << 20
_PAGE_BYTES = 5 << 18  # Writers end a page, and give up on a dictionary, soon after 1 MB.
_INDEX_BYTES = 3  # The most that an index into a dictionary of that size takes. A plain byte string takes 4 at least.
_MOST_INDICES = 10 << 20  # Beyond so many bytes, what might be plain byte strings among them is too much to risk.
_DECODER_BYTES = 32 << 10  # What Arrow's reader of a column takes beside its pages.
_SPARE_BYTES = 16 << 20  # For pages, out of the memory that is promised on top of the budget.
_LEVEL_BYTES = 4  # Each value's definition and repetition level.
_WIDTHS = {"BOOLEAN": 1, "FLOAT": 4, "INT96": 16}  # The others take 8 bytes, once a date or an int has been widened.
_FIRST_ROWS = 16
_WORST_BATCH = 4  # How many times too large a batch may be, if every row has the longest text that was seen.


def open_reader(source: pa.NativeFile, footer: FileMetaData | None = None, unit: str = "us", **options: Any) -> Any:
    """`unit` is that of INT96 timestamps."""
    reader = ParquetReader(POOL)
    reader.open(
        source,
        metadata=footer,
        pre_buffer=False,
        coerce_int96_timestamp_unit=unit,
        page_checksum_verification=True,
        **options,
    )
    return reader


class RowGroup:
    def __init__(self, source: pa.NativeFile, footer: FileMetaData, index: int, columns: Mapping[int, str]) -> None:
        """`columns` has the position of each leaf of the schema to read, and the name of the column that it is in."""
        self._source, self._footer, self._index, self._names = source, footer, index, columns
        if columns:
            # Reading no rows raises an error if a chunk's description is damaged. `column` would abort the process.
            next(open_reader(source, footer, buffer_size=1).iter_batches(0, [index], columns, use_threads=False), None)
        group = footer.row_group(index)
        self._rows: int = group.num_rows
        self._chunks = {column: group.column(column) for column in columns}
        self._dictionaries = [column for column, chunk in self._chunks.items() if _is_all_dictionary(chunk)]

    def batches(self, memory: Memory) -> Iterator[pa.RecordBatch]:
        """They end early if the file is damaged."""
        passes = self._passes(memory.working + _SPARE_BYTES)
        if len(passes) > 1:
            self._dictionaries = []  # Every batch would hold them all.
        row_bytes = sum(map(self._row_bytes, self._chunks))
        step = max(1, min(self._rows, int(memory.decoded / max(8, row_bytes))))
        step = -(-self._rows // -(-self._rows // step))  # Of equal length, so that the last is not tiny.
        if len(passes) == 1:
            return self._decoded(passes[0], step)
        file = SpillFile(memory)
        spilled = [[file.write(_serialized(batch)) for batch in self._decoded(columns, step)] for columns in passes]
        return (_side_by_side([part.load() for part in parts]) for parts in zip(*spilled, strict=False))

    def _passes(self, limit: int) -> list[list[int]]:
        """The columns in sets that can be read together. Arrow holds a page and a dictionary for each."""
        passes: list[list[int]] = [[]]
        held = 0
        for _, leaves in groupby(self._chunks, self._names.__getitem__):
            columns = list(leaves)
            nbytes = sum(_reader_bytes(self._chunks[column]) for column in columns)
            if held and held + nbytes > limit:
                passes.append([])
                held = 0
            passes[-1] += columns
            held += nbytes
        return passes

    def _decoded(self, columns: list[int], step: int) -> Iterator[pa.RecordBatch]:
        batches = self._read(columns, step, self._dictionaries)
        if not (int96 := [column for column in columns if self._chunks[column].physical_type == "INT96"]):
            yield from batches
            return
        whole = {self._names[column] for column in int96}
        again = [column for column in columns if self._names[column] in whole]
        for batch, fine in zip(batches, self._read(again, step, self._dictionaries, "ns"), strict=True):
            for name, array in zip(fine.schema.names, fine.columns, strict=True):
                batch = batch.append_column(NANOSECONDS + name, array)
            yield batch

    def _read(self, columns: list[int], step: int, dictionaries: list[int], unit: str = "us") -> Iterator[Any]:
        # With no buffer, Arrow reads a column's whole chunk at once, which spares it a copy.
        small = all(self._chunks[column].total_compressed_size <= _PAGE_BYTES for column in columns)
        reader = open_reader(
            self._source, self._footer, unit, read_dictionary=dictionaries, buffer_size=0 if small else _BUFFER_BYTES
        )
        batches: Iterator[Any] = reader.iter_batches(step, [self._index], columns, use_threads=False)
        return batches

    def _row_bytes(self, column: int) -> float:
        """What a row of this column takes in a batch. A few bytes in the file can stand for far more."""
        chunk = self._chunks[column]
        values: float = max(1, chunk.num_values / self._rows)
        if chunk.physical_type == "FIXED_LEN_BYTE_ARRAY":
            return values * (_LEVEL_BYTES + max(16, int(self._footer.schema.column(column).length)))
        if chunk.physical_type != "BYTE_ARRAY":
            return values * (_LEVEL_BYTES + _WIDTHS.get(chunk.physical_type, 8))
        if column in self._dictionaries:
            return values * (_LEVEL_BYTES + 4)
        text: float = chunk.total_uncompressed_size / self._rows
        if _has_dictionary(chunk) or "DELTA_BYTE_ARRAY" in chunk.encodings:
            text = max(text, values * self._longest_text(column) / _WORST_BATCH)
        return values * (_LEVEL_BYTES + SPAN_BYTES) + text

    def _longest_text(self, column: int) -> int:
        """In the column's dictionary, or else in its first rows."""
        as_dictionary = [column] if _reads_as_dictionary(self._chunks[column]) else []
        first = next(self._read([column], _FIRST_ROWS, as_dictionary), None)
        if first is None:
            return 0
        array = next(buffers.innermost(first.columns))
        text = array.dictionary if pa.types.is_dictionary(array.type) else array
        is_text = text.type in buffers.STRINGS + buffers.BINARIES  # It may be a decimal.
        return int(buffers.binary(text).lengths.max(initial=0)) if is_text else 0


def _serialized(batch: pa.RecordBatch) -> Primitive:
    sink = pa.BufferOutputStream(POOL)
    with pa.ipc.new_stream(sink, batch.schema.remove_metadata()) as writer:
        writer.write_batch(batch)
    return Primitive(np.frombuffer(sink.getvalue(), np.uint8))


def _side_by_side(serialized: Sequence[Column]) -> pa.RecordBatch:
    batches = [pa.ipc.open_stream(pa.py_buffer(array_of(each))).read_next_batch() for each in serialized]
    names = [name for batch in batches for name in batch.schema.names]
    return pa.RecordBatch.from_arrays([array for batch in batches for array in batch.columns], names)


def _reader_bytes(chunk: Any) -> int:
    """A page as it is stored and decompressed, and a dictionary as it is decoded, indexed and handed over."""
    copies = 1 + _has_dictionary(chunk) + 3 * _is_all_dictionary(chunk)
    stored, page = min(chunk.total_compressed_size, _PAGE_BYTES), min(chunk.total_uncompressed_size, _PAGE_BYTES)
    return int(_DECODER_BYTES + stored + copies * page)


def _has_dictionary(chunk: Any) -> bool:
    return not {"PLAIN_DICTIONARY", "RLE_DICTIONARY"}.isdisjoint(chunk.encodings)


def _reads_as_dictionary(chunk: Any) -> bool:
    is_delta = any(encoding.startswith("DELTA") for encoding in chunk.encodings)
    return chunk.physical_type == "BYTE_ARRAY" and _has_dictionary(chunk) and not is_delta


def _is_all_dictionary(chunk: Any) -> bool:
    """Whether few of its byte strings can be plain ones, which Arrow would have to add to the dictionary."""
    small = chunk.total_uncompressed_size <= _PAGE_BYTES + min(_INDEX_BYTES * chunk.num_values, _MOST_INDICES)
    return small and _reads_as_dictionary(chunk)
