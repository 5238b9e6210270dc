"""The pages of a column chunk: their headers, and the levels and lengths inside them.

Arrow tells nothing of a page before it has decoded the values. The ids of fields are from Parquet's `parquet.thrift`.
"""

import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
from numpy.typing import NDArray

from mapred.batch.arrow import buffers
from mapred.io.parquet import thrift
from mapred.io.parquet.decoding import POOL, damaged, open_reader
from mapred.io.parquet.thrift import BINARY, I32, I64, LIST, STRUCT

PLAIN, PLAIN_DICTIONARY, RLE, DELTA_BINARY_PACKED = 0, 2, 3, 5
DELTA_LENGTH_BYTE_ARRAY, DELTA_BYTE_ARRAY, RLE_DICTIONARY = 6, 7, 8
INDICES = (PLAIN_DICTIONARY, RLE_DICTIONARY)
LARGE_PAGE = 4 << 20
CODECS = {"SNAPPY": "snappy", "GZIP": "gzip", "BROTLI": "brotli", "ZSTD": "zstd", "LZ4": "lz4_raw"}

_DATA, _DICTIONARY, _DATA_V2 = 0, 2, 3
_HEADER_OF = {_DATA: 5, _DICTIONARY: 7, _DATA_V2: 8}
_TYPE, _BYTES, _STORED_BYTES, _CHECKSUM = 1, 2, 3, 4
_INT32, _BYTE_ARRAY = 1, 6
_HEADER_SIZES = (1 << 9, 1 << 14, 1 << 24)  # A header may hold the least and the greatest value.
_ABSENT: tuple[int, Any] = (0, None)


class Page(NamedTuple):
    kind: int
    entries: int
    """Each has its levels, and is a value, a null or an empty list."""
    nbytes: int
    """Once decompressed."""
    start: int
    stored_bytes: int
    checksum: Any
    """None if it has none."""
    header: thrift.Struct
    """The part of its header that depends on its kind."""

    @property
    def is_dictionary(self) -> bool:
        return self.kind == _DICTIONARY

    @property
    def encoding(self) -> int:
        return _number(self.header, 4 if self.kind == _DATA_V2 else 2)


class Sections(NamedTuple):
    """What a data page holds, still encoded."""

    repetition_levels: pa.Buffer
    definition_levels: pa.Buffer
    values: pa.Buffer


def pages_of(source: pa.NativeFile, chunk: Any) -> Iterator[Page]:
    """Read the header of each dictionary or data page of a column chunk."""
    position = min(chunk.data_page_offset, chunk.dictionary_page_offset or chunk.data_page_offset)
    left = chunk.num_values
    while left > 0:
        header, length = _header_at(source, position)
        kind = _number(header, _TYPE)
        stored_bytes = _number(header, _STORED_BYTES)
        start = position + length
        position = start + stored_bytes
        if kind not in _HEADER_OF:
            continue
        field_type, own = header.get(_HEADER_OF[kind], _ABSENT)
        if field_type != STRUCT or position > source.size():
            raise damaged("a page's header does not fit the page")
        checksum = header.get(_CHECKSUM, _ABSENT)[1]
        page = Page(kind, _number(own, 1), _number(header, _BYTES), start, stored_bytes, checksum, own)
        yield page
        if not page.is_dictionary:
            left -= page.entries


def _header_at(source: pa.NativeFile, position: int) -> tuple[thrift.Struct, int]:
    for size in _HEADER_SIZES:
        found = thrift.decode_start(source.read_at(size, position))
        if found is not None:
            return found
    raise damaged("a page has no whole header")


def _number(header: thrift.Struct, field: int) -> int:
    kind, value = header.get(field, _ABSENT)
    if kind != I32 or not 0 <= value < 2**31:
        raise damaged("a page's header lacks a count")
    return int(value)


def can_open(page: Page, chunk: Any, column: Any) -> bool:
    """Tell whether `sections` knows a page's codec and levels. It lacks two that the format has deprecated."""
    if chunk.compression != "UNCOMPRESSED" and chunk.compression not in CODECS:
        return False
    if page.kind != _DATA:
        return True
    levels = {3: column.max_definition_level, 4: column.max_repetition_level}
    return all(_number(page.header, field) == RLE for field, most in levels.items() if most)


def sections(source: pa.NativeFile, page: Page, chunk: Any, column: Any) -> Sections:
    """Decompress a page and cut it up. `column` is the leaf of the schema. A dictionary has only values."""
    stored = pa.py_buffer(source.read_at(page.stored_bytes, page.start))
    if isinstance(page.checksum, int) and zlib.crc32(stored) != page.checksum % 2**32:
        raise damaged("a page does not match its checksum")
    if page.kind == _DATA_V2:
        repetition_bytes = _number(page.header, 6)
        level_bytes = repetition_bytes + _number(page.header, 5)
        values = stored[level_bytes:]
        is_compressed = page.header.get(7, (thrift.TRUE, None))[0] == thrift.TRUE
        if is_compressed:
            values = _decompressed(values, page.nbytes - level_bytes, chunk)
        return Sections(stored[:repetition_bytes], stored[repetition_bytes:level_bytes], values)
    rest = _decompressed(stored, page.nbytes, chunk)
    levels = []
    for most in column.max_repetition_level, column.max_definition_level:
        length = 0
        if most and not page.is_dictionary:
            length = int.from_bytes(rest[:4].to_pybytes(), "little")
            rest = rest[4:]
        levels.append(rest[:length])
        rest = rest[length:]
    return Sections(levels[0], levels[1], rest)


def _decompressed(stored: pa.Buffer, nbytes: int, chunk: Any) -> pa.Buffer:
    if chunk.compression == "UNCOMPRESSED" or nbytes <= 0:
        return stored
    return pa.decompress(stored, nbytes, CODECS[chunk.compression], memory_pool=POOL)


class Numbers:
    """Up to `count` encoded integers, which are decoded a few at a time, as a few bytes can stand for billions."""

    def __init__(self, encoding: int, data: bytes, count: int, dictionary: NDArray[Any] | None = None) -> None:
        pages = _page(_DATA, encoding, count, data)
        if dictionary is not None:
            pages = _page(_DICTIONARY, PLAIN, len(dictionary), dictionary.astype("<i4").tobytes()) + pages
        self._reader = _reader_of(pages, _INT32, count)
        self._batches: Iterator[pa.RecordBatch] | None = None

    @staticmethod
    def of_levels(data: pa.Buffer, count: int, most: int) -> "Numbers":
        """Levels are encoded as indices into a dictionary are, but without their width in front."""
        return Numbers(RLE_DICTIONARY, bytes([most.bit_length()]) + data.to_pybytes(), count, np.arange(most + 1))

    @staticmethod
    def of_array(numbers: NDArray[Any]) -> "Numbers":
        return Numbers(PLAIN, numbers.astype("<i4").tobytes(), len(numbers))

    def read(self, count: int) -> NDArray[np.int32]:
        if not count:
            return np.empty(0, np.int32)
        self._reader.set_batch_size(count)
        if self._batches is None:
            self._batches = self._reader.iter_batches(count, [0], use_threads=False)
        batch = next(self._batches, None)
        if batch is None or len(batch) != count:
            raise damaged("a page has fewer values than it says")
        return buffers.slots(batch.column(0), np.int32)


def plain_lengths(data: pa.Buffer, most: int) -> NDArray[np.int64]:
    """Find the lengths of the plain byte strings that fill a page, of which there are up to `most`."""
    view = memoryview(data)
    lengths: list[int] = []
    position = 0
    while position + 4 <= len(view) and len(lengths) < most:
        lengths.append(int.from_bytes(view[position : position + 4], "little"))
        position += 4 + lengths[-1]
    if position > len(view):
        raise damaged("a string is longer than its page")
    return np.array(lengths, np.int64)


def dictionary_lengths(data: pa.Buffer, count: int) -> NDArray[np.int64]:
    """Find the length of each entry of a dictionary of byte strings. Arrow does that faster, but copies them."""
    if not count or data.size > LARGE_PAGE:
        return plain_lengths(data, count)
    reader = _reader_of(_page(_DATA, PLAIN, count, data.to_pybytes()), _BYTE_ARRAY, count)
    batch = next(reader.iter_batches(count, [0], use_threads=False))
    return buffers.binary(batch.column(0)).lengths


def _page(kind: int, encoding: int, count: int, data: bytes) -> bytes:
    own: thrift.Struct = {1: (I32, count), 2: (I32, encoding)}
    if kind == _DATA:
        own |= {3: (I32, RLE), 4: (I32, RLE)}
    size = (I32, len(data))
    return (
        thrift.encode({_TYPE: (I32, kind), _BYTES: size, _STORED_BYTES: size, _HEADER_OF[kind]: (STRUCT, own)}) + data
    )


def _reader_of(pages: bytes, physical_type: int, count: int) -> Any:
    """Open a file in memory whose one column has these pages and no levels. That is the way to Arrow's decoders."""
    name = (BINARY, b"x")
    size = (I64, len(pages))
    rows = (I64, count)
    start = (I64, len(thrift.MAGIC))
    root = {4: name, 5: (I32, 1)}
    leaf = {1: (I32, physical_type), 3: (I32, 0), 4: name}
    chunk = {1: leaf[1], 2: (LIST, (I32, [])), 3: (LIST, (BINARY, [b"x"])), 4: (I32, 0), 5: rows, 6: size, 7: size}
    group = {1: (LIST, (STRUCT, [{2: start, 3: (STRUCT, chunk | {9: start})}])), 2: size, 3: rows}
    footer = {1: (I32, 1), 2: (LIST, (STRUCT, [root, leaf])), 3: rows, 4: (LIST, (STRUCT, [group]))}
    return open_reader(pa.BufferReader(b"".join([thrift.MAGIC, pages, thrift.file_end(footer)])))
