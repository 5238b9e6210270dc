"""Writing Parquet. Each rank encodes its own row groups, so that joining them is only a matter of copying bytes.

A row group travels as a whole Parquet file of its own. Its pages hold no offsets, and so can be moved; those in the
footer are corrected as the footers are merged. The ids of the footer's fields are from Parquet's `parquet.thrift`.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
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
_BATCH_BYTES = 2 << 20
_SMALLEST_BATCH = 1 << 17
_SMALLEST_ARRAY = 1 << 12  # Several times what the objects around an array take.
_SAMPLE = 1024
_REPEATS = 0.05  # The share of a sample that repeats if a column has about 10,000 distinct values.
_COMPRESSED = 0.7  # Numbers are compressed if a sample shrinks to this share of its size.
_NUMBERS = ("INT32", "INT64", "FLOAT", "DOUBLE")
_OPTIONS: dict[str, Any] = {"version": "2.6", "data_page_version": "1.0", "writer_engine_version": "V2"}
_OPTIONS |= {"use_dictionary": False, "write_statistics": False, "write_batch_size": 8192}

_FILE_ROWS, _FILE_GROUPS = 3, 4
_GROUP_COLUMNS, _GROUP_OFFSET, _GROUP_ORDINAL = 1, 5, 7
_CHUNK_OFFSET, _CHUNK_METADATA = 2, 3
_PAGE_OFFSETS = (9, 10, 11)  # Those of the first data, index and dictionary page.


def row_groups(datatype: DataType, columns: Iterable[Column]) -> Iterator[Bytes]:
    """The rows, encoded and compressed. Each chunk must reach `save` in one piece."""
    schema = arrow_schema(datatype)
    stored = _stored_columns(datatype, schema)
    batches: list[pa.RecordBatch] = []
    nbytes = 0
    smallest = min(_GROUP_BYTES // 2, max(_SMALLEST_BATCH, _SMALLEST_ARRAY * len(stored)))
    for piece in coalesced((piece for column in columns for piece in column.pieces(_BATCH_BYTES)), smallest):
        batches.append(to_record_batch(datatype, piece, schema))
        if (nbytes := nbytes + batches[-1].get_total_buffer_size()) >= _GROUP_BYTES:
            yield _encoded(schema, batches, _encodings(stored, batches[0]))
            batches, nbytes = [], 0
    if batches:
        yield _encoded(schema, batches, _encodings(stored, batches[0]))


class _StoredColumn(NamedTuple):
    """A column of the file, which has one for each leaf of a nested type."""

    path: str
    physical_type: str
    has_dictionary: bool | None
    """None if each row group decides for itself."""


def _stored_columns(datatype: DataType, schema: pa.Schema) -> list[_StoredColumn]:
    """List the columns of the file.

    The type alone decides whether text has a dictionary, unless it is in a list. fastparquet gives null for the plain
    strings of a column that also has a dictionary, be that in another row group or in another file of the folder.
    """
    categorical = {field.name for field in flatten(datatype) if isinstance(required(field.datatype), CategoricalType)}
    reader = open_reader(pa.BufferReader(pa.py_buffer(_encoded(schema, [], {}))))
    stored = []
    for column in reader.metadata.schema:
        has_dictionary = None
        if column.converted_type == "UTF8" and not column.max_repetition_level:
            has_dictionary = column.path in categorical
        stored.append(_StoredColumn(column.path, column.physical_type, has_dictionary))
    return stored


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
    if array.type in (pa.string(), pa.binary()):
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
    """A Parquet file with one row group, or with none if there are no batches."""
    sink = pa.BufferOutputStream(POOL)
    writer = ParquetWriter(sink, schema, memory_pool=POOL, **_OPTIONS | options)
    if batches:
        writer.write_table(pa.Table.from_batches(batches), sum(map(len, batches)))
    writer.close()
    return np.frombuffer(sink.getvalue(), np.uint8).copy()  # The sink has room for up to twice as much.


def save(file: BinaryIO, datatype: DataType, chunks: Iterable[Bytes]) -> None:
    """Write one file with the chunks that `row_groups` gave, on any ranks."""
    groups, rows, position = [], 0, file.write(thrift.MAGIC)
    for chunk in chunks:
        pages, footer = _parts(chunk, _moving(position - len(thrift.MAGIC)))
        groups += footer[_FILE_GROUPS][1][1]
        rows += footer[_FILE_ROWS][1]
        file.write(pages.data)
        position += len(pages)
    footer = _parts(_encoded(arrow_schema(datatype), [], {}), {})[1]
    footer |= {_FILE_ROWS: (thrift.I64, rows), _FILE_GROUPS: (thrift.LIST, (thrift.STRUCT, groups))}
    file.write(thrift.file_end(footer))


def _parts(file: Bytes, edits: thrift.Edits) -> tuple[Bytes, thrift.Struct]:
    """A file's pages and its footer."""
    start = len(file) - 8 - int.from_bytes(file[-8:-4].tobytes(), "little")
    return file[len(thrift.MAGIC) : start], thrift.decode(file[start:-8].tobytes(), edits)


def _moving(distance: int) -> thrift.Edits:
    """What changes in a footer when its pages lie `distance` bytes further on."""

    def moved(numbers: Sequence[int], struct: thrift.Struct) -> thrift.Struct:
        present = [number for number in numbers if number in struct and struct[number][1]]  # 0 stands for none.
        return struct | {number: (thrift.I64, struct[number][1] + distance) for number in present}

    def moved_group(group: thrift.Struct) -> thrift.Struct:
        group.pop(_GROUP_ORDINAL, None)  # Only encrypted files need it, and it has just 16 bits.
        return moved([_GROUP_OFFSET], group)

    return {
        (_FILE_GROUPS,): moved_group,
        (_FILE_GROUPS, _GROUP_COLUMNS): partial(moved, [_CHUNK_OFFSET]),
        (_FILE_GROUPS, _GROUP_COLUMNS, _CHUNK_METADATA): partial(moved, _PAGE_OFFSETS),
    }
