"""Writing Parquet. Each rank encodes its own row groups, so that joining them is only a matter of copying bytes.

A row group travels as a whole Parquet file of its own. Its pages hold no offsets, and so can be moved; those in the
footer are corrected as the footers are merged. The ids of the footer's fields are from Parquet's `parquet.thrift`.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]

# pyarrow.parquet has only a wrapper of this class, and importing it loads the clients of cloud stores. See `decoding`.
from pyarrow._parquet import ParquetWriter  # type: ignore[import-untyped]

from mapred.batch.arrow import buffers
from mapred.batch.arrow.to_arrow import arrow_schema, to_record_batch
from mapred.columns.column import Binary, Bytes, Column, coalesced
from mapred.columns.keys import hashes_of
from mapred.io.parquet import thrift
from mapred.io.parquet.decoding import POOL, open_reader
from mapred.types.datatype import DataType
from mapred.types.enums import CategoricalType
from mapred.types.fields import flatten
from mapred.types.nested import required

_GROUP_BYTES = 8 << 20
_GROUP_BYTES_PER_COLUMN = 32 << 10
_LARGEST_GROUP = 256 << 20  # It travels in one message.
_BATCHES_PER_GROUP = 4
_SMALLEST_BATCH = 1 << 17
_SMALLEST_ARRAY = 1 << 12  # Several times what the objects around an array take.
_PAGE_BYTES = 1 << 20
_MOST_VALUES_AT_ONCE = 8192
_BYTES = (pa.string(), pa.binary())
_SAMPLE = 1024
_REPEATS = 0.05  # The share of a sample that repeats if a column has about 10,000 distinct values.
_COMPRESSED = 0.7  # Numbers are compressed if a sample shrinks to this share of its size.
_NUMBERS = ("INT32", "INT64", "FLOAT", "DOUBLE")
_OPTIONS: dict[str, Any] = {
    "version": "2.6",
    "data_page_version": "1.0",
    "writer_engine_version": "V2",
    "use_dictionary": False,
    "write_statistics": False,
}
_TRAILER_BYTES = 8  # A file ends with the size of its footer in 4 bytes, and the magic number.

# Fields of FileMetaData, RowGroup, ColumnChunk and ColumnMetaData
_FILE_ROWS = 3
_FILE_GROUPS = 4
_GROUP_COLUMNS = 1
_GROUP_OFFSET = 5
_GROUP_ORDINAL = 7
_CHUNK_OFFSET = 2
_CHUNK_METADATA = 3
_PAGE_OFFSETS = (9, 10, 11)  # The offsets of the first data, index and dictionary page.


def row_groups(datatype: DataType, columns: Iterable[Column], budget: int = 0) -> Iterator[Bytes]:
    """Encode and compress the rows. Each chunk must reach `save` in one piece.

    A row group grows with the number of columns, as far as the memory `budget` allows. Otherwise the time and the
    footer would grow with the square of that number.
    """
    schema = arrow_schema(datatype)
    stored = _stored_columns(datatype, schema)
    group_bytes = max(_GROUP_BYTES, min(_GROUP_BYTES_PER_COLUMN * len(stored), budget // 16, _LARGEST_GROUP))
    smallest = min(group_bytes // 2, max(_SMALLEST_BATCH, _SMALLEST_ARRAY * len(stored)))
    pieces = (piece for column in columns for piece in column.pieces(group_bytes // _BATCHES_PER_GROUP))

    batches: list[pa.RecordBatch] = []
    nbytes = 0
    for piece in coalesced(pieces, smallest):
        batches.append(to_record_batch(datatype, piece, schema))
        nbytes += batches[-1].get_total_buffer_size()
        if nbytes >= group_bytes:
            yield _row_group(schema, stored, batches)
            batches = []
            nbytes = 0
    if batches:
        yield _row_group(schema, stored, batches)


class _StoredColumn(NamedTuple):
    """A column of the file, which has one for each leaf of a nested type."""

    path: str
    physical_type: str
    has_dictionary: bool | None
    """Whether the column is written with a dictionary, or None if each row group decides for itself."""


def _stored_columns(datatype: DataType, schema: pa.Schema) -> list[_StoredColumn]:
    """List the columns of the file.

    The type alone decides whether text has a dictionary, unless it is in a list. fastparquet gives null for the plain
    strings of a column that also has a dictionary, be that in another row group or in another file of the folder.
    """
    categorical = {field.name for field in flatten(datatype) if isinstance(required(field.datatype), CategoricalType)}
    reader = open_reader(pa.BufferReader(pa.py_buffer(_encoded(schema, batches=[], options={}))))
    stored = []
    for column in reader.metadata.schema:
        has_dictionary = None
        if column.converted_type == "UTF8" and not column.max_repetition_level:
            has_dictionary = column.path in categorical
        stored.append(_StoredColumn(column.path, column.physical_type, has_dictionary))
    return stored


def _row_group(schema: pa.Schema, stored: Sequence[_StoredColumn], batches: Sequence[pa.RecordBatch]) -> Bytes:
    """Encode some batches as a Parquet file with one row group."""
    options = _encodings(stored, batches[0])
    options["write_batch_size"] = _values_at_once(batches)
    return _encoded(schema, batches, options)


def _values_at_once(batches: Sequence[pa.RecordBatch]) -> int:
    """Choose how many values Arrow writes before it sees whether a page is full. Long strings need fewer."""
    arrays = (array for batch in batches for array in buffers.innermost(batch.columns))
    lengths = [array.get_total_buffer_size() // len(array) for array in arrays if len(array) and array.type in _BYTES]
    return max(1, min(_MOST_VALUES_AT_ONCE, _PAGE_BYTES // max(lengths, default=1)))


def _encodings(stored: Sequence[_StoredColumn], batch: pa.RecordBatch) -> dict[str, Any]:
    """Choose the writer's options for each column, from the first rows of a row group.

    Values are plain or in a dictionary, since only those encodings are read rightly by every program. Arrow's own
    choice, a dictionary and Snappy for everything, is several times slower and often larger.
    """
    dictionary: list[str] = []
    statistics: list[str] = []
    compression: dict[str, str] = {}
    for (path, physical_type, has_dictionary), array in zip(stored, buffers.innermost(batch.columns), strict=True):
        compression[path] = "snappy"
        if has_dictionary is None:
            sample = _sample(array)
            has_dictionary = _repeats(sample)
            if not has_dictionary and physical_type in _NUMBERS and not _shrinks(sample):
                compression[path] = "none"
        if has_dictionary:
            dictionary.append(path)
        if physical_type != "BYTE_ARRAY":  # Comparing byte strings takes half as long as writing them.
            statistics.append(path)
    return {"use_dictionary": dictionary, "compression": compression, "write_statistics": statistics}


def _sample(array: pa.Array) -> Binary:
    """Take the bytes of evenly spaced values that are not null. Booleans, which are bits, give none."""
    if array.type == pa.bool_():
        return buffers.of_one_length(np.empty((0, 1), np.uint8))
    valid = buffers.validity(array)
    rows = np.arange(len(array)) if valid is None else np.flatnonzero(valid)
    rows = rows[:: 1 + len(rows) // _SAMPLE]
    if array.type in _BYTES:
        return buffers.binary(array)[rows]
    return buffers.of_one_length(buffers.slots(array, (np.uint8, (array.type.byte_width,)))[rows])


def _repeats(sample: Binary) -> bool:
    """Tell whether a column with this sample has enough repeats for a dictionary to pay."""
    hashes = np.sort(hashes_of(sample))
    return bool(np.count_nonzero(hashes[1:] == hashes[:-1]) > _REPEATS * len(hashes))


def _shrinks(sample: Binary) -> bool:
    """Tell whether Snappy is worth its time for numbers like these. It takes longer than all the rest of writing."""
    compressed = pa.compress(pa.py_buffer(sample.data), "snappy", memory_pool=POOL)
    return bool(compressed.size < _COMPRESSED * len(sample.data))


def _encoded(schema: pa.Schema, batches: Sequence[pa.RecordBatch], options: dict[str, Any]) -> Bytes:
    """Encode a Parquet file with one row group, or with none if there are no batches."""
    sink = pa.BufferOutputStream(POOL)
    writer = ParquetWriter(sink, schema, memory_pool=POOL, **_OPTIONS | options)
    if batches:
        writer.write_table(pa.Table.from_batches(batches), sum(map(len, batches)))
    writer.close()
    return np.frombuffer(sink.getvalue(), np.uint8).copy()  # The sink has room for up to twice as much.


def save(file: BinaryIO, datatype: DataType, chunks: Iterable[Bytes]) -> None:
    """Write one file with the chunks that `row_groups` gave, on any ranks."""
    position = file.write(thrift.MAGIC)
    groups = []
    rows = 0
    for chunk in chunks:
        pages, footer = _parts(chunk, _moving(position - len(thrift.MAGIC)))
        _, (_, chunk_groups) = footer[_FILE_GROUPS]
        _, chunk_rows = footer[_FILE_ROWS]
        groups += chunk_groups
        rows += chunk_rows
        file.write(pages.data)
        position += len(pages)

    empty_file = _encoded(arrow_schema(datatype), batches=[], options={})
    _, footer = _parts(empty_file, edits={})
    footer |= {_FILE_ROWS: (thrift.I64, rows), _FILE_GROUPS: (thrift.LIST, (thrift.STRUCT, groups))}
    file.write(thrift.file_end(footer))


def _parts(file: Bytes, edits: thrift.Edits) -> tuple[Bytes, thrift.Struct]:
    """Cut a file into its pages and its footer, which is decoded with these edits."""
    footer_stop = len(file) - _TRAILER_BYTES
    footer_start = footer_stop - int.from_bytes(file[footer_stop : -len(thrift.MAGIC)].tobytes(), "little")
    footer = thrift.decode(file[footer_start:footer_stop].tobytes(), edits)
    return file[len(thrift.MAGIC) : footer_start], footer


def _moving(distance: int) -> thrift.Edits:
    """Give the edits that a footer needs when its pages lie `distance` bytes further on."""

    def moved(field_ids: Sequence[int], struct: thrift.Struct) -> thrift.Struct:
        present = [
            field_id for field_id in field_ids if field_id in struct and struct[field_id][1]
        ]  # 0 stands for none.
        return struct | {field_id: (thrift.I64, struct[field_id][1] + distance) for field_id in present}

    def moved_group(group: thrift.Struct) -> thrift.Struct:
        group.pop(_GROUP_ORDINAL, None)  # Only encrypted files need it, and it has just 16 bits.
        return moved([_GROUP_OFFSET], group)

    return {
        (_FILE_GROUPS,): moved_group,
        (_FILE_GROUPS, _GROUP_COLUMNS): partial(moved, [_CHUNK_OFFSET]),
        (_FILE_GROUPS, _GROUP_COLUMNS, _CHUNK_METADATA): partial(moved, _PAGE_OFFSETS),
    }
