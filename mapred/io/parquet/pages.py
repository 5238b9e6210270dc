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

# Encodings
PLAIN = 0
PLAIN_DICTIONARY = 2
RLE = 3
DELTA_BINARY_PACKED = 5
DELTA_LENGTH_BYTE_ARRAY = 6
DELTA_BYTE_ARRAY = 7
RLE_DICTIONARY = 8
INDICES = (PLAIN_DICTIONARY, RLE_DICTIONARY)

LARGE_PAGE = 4 << 20
CODECS = {"SNAPPY": "snappy", "GZIP": "gzip", "BROTLI": "brotli", "ZSTD": "zstd", "LZ4": "lz4_raw"}

# Kinds of page
_DATA = 0
_DICTIONARY = 2
_DATA_V2 = 3

# Fields of PageHeader
_TYPE = 1
_BYTES = 2
_STORED_BYTES = 3
_CHECKSUM = 4
_HEADER_OF = {_DATA: 5, _DICTIONARY: 7, _DATA_V2: 8}

# Fields of the header that each kind of page has inside that
_ENTRIES = 1
_ENCODING = 2
_DEFINITION_ENCODING = 3
_REPETITION_ENCODING = 4
_V2_ENCODING = 4
_V2_DEFINITION_BYTES = 5
_V2_REPETITION_BYTES = 6
_V2_IS_COMPRESSED = 7

# Physical types
_INT32 = 1
_BYTE_ARRAY = 6

_HEADER_SIZES = (1 << 9, 1 << 14, 1 << 24)  # A header may hold the least and the greatest value.
_ABSENT: tuple[int, Any] = (0, None)


class Page(NamedTuple):
    """What the header of a dictionary or data page says."""

    kind: int
    entries: int
    """How many entries the page has. Each has its levels, and is a value, a null or an empty list."""
    nbytes: int
    """The page's size once decompressed."""
    start: int
    """Where its data starts in the file, after its header."""
    stored_bytes: int
    checksum: Any
    """The CRC-32 of its stored data, or None if it has none."""
    header: thrift.Struct
    """The part of its header that depends on its kind."""

    @property
    def is_dictionary(self) -> bool:
        return self.kind == _DICTIONARY

    @property
    def encoding(self) -> int:
        field = _V2_ENCODING if self.kind == _DATA_V2 else _ENCODING
        return _number(self.header, field)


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
        _, checksum = header.get(_CHECKSUM, _ABSENT)
        page = Page(
            kind=kind,
            entries=_number(own, _ENTRIES),
            nbytes=_number(header, _BYTES),
            start=start,
            stored_bytes=stored_bytes,
            checksum=checksum,
            header=own,
        )
        yield page
        if not page.is_dictionary:
            left -= page.entries


def _header_at(source: pa.NativeFile, position: int) -> tuple[thrift.Struct, int]:
    """Decode the page header at a position, and give it with its length. It reads more only if it must."""
    for size in _HEADER_SIZES:
        found = thrift.decode_start(source.read_at(size, position))
        if found is not None:
            return found
    raise damaged("a page has no whole header")


def _number(header: thrift.Struct, field: int) -> int:
    """Give a field of a header that must be a 32-bit integer and not negative."""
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
    levels = {_DEFINITION_ENCODING: column.max_definition_level, _REPETITION_ENCODING: column.max_repetition_level}
    return all(_number(page.header, field) == RLE for field, most in levels.items() if most)


def sections(source: pa.NativeFile, page: Page, chunk: Any, column: Any) -> Sections:
    """Decompress a page and cut it up. `column` is the leaf of the schema. A dictionary has only values."""
    stored = pa.py_buffer(source.read_at(page.stored_bytes, page.start))
    if isinstance(page.checksum, int) and zlib.crc32(stored) != page.checksum % 2**32:
        raise damaged("a page does not match its checksum")
    if page.kind == _DATA_V2:
        return _sections_v2(stored, page, chunk)

    rest = _decompressed(stored, page.nbytes, chunk)
    levels = []
    for most in column.max_repetition_level, column.max_definition_level:
        length = 0
        if most and not page.is_dictionary:  # The levels come after their length, which takes 4 bytes.
            length = int.from_bytes(rest[:4].to_pybytes(), "little")
            rest = rest[4:]
        levels.append(rest[:length])
        rest = rest[length:]
    return Sections(repetition_levels=levels[0], definition_levels=levels[1], values=rest)


def _sections_v2(stored: pa.Buffer, page: Page, chunk: Any) -> Sections:
    """Cut up a data page of version 2. Its header has the lengths of the levels, and only its values are compressed."""
    repetition_bytes = _number(page.header, _V2_REPETITION_BYTES)
    level_bytes = repetition_bytes + _number(page.header, _V2_DEFINITION_BYTES)
    values = stored[level_bytes:]
    is_compressed, _ = page.header.get(_V2_IS_COMPRESSED, (thrift.TRUE, None))  # A bool's value is in its type.
    if is_compressed == thrift.TRUE:
        values = _decompressed(values, page.nbytes - level_bytes, chunk)
    return Sections(stored[:repetition_bytes], stored[repetition_bytes:level_bytes], values)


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
        """Decode levels from 0 to `most`. They are encoded as indices are, but without their bit width in front."""
        bit_width = bytes([most.bit_length()])
        return Numbers(RLE_DICTIONARY, bit_width + data.to_pybytes(), count, dictionary=np.arange(most + 1))

    @staticmethod
    def of_array(numbers: NDArray[Any]) -> "Numbers":
        """Wrap numbers that need no decoding, so that they are read in the same way."""
        return Numbers(PLAIN, numbers.astype("<i4").tobytes(), len(numbers))

    def read(self, count: int) -> NDArray[np.int32]:
        """Decode the next `count` numbers."""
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
    """Make an uncompressed page, with its header, of `count` values that are already encoded."""
    own: thrift.Struct = {_ENTRIES: (I32, count), _ENCODING: (I32, encoding)}
    if kind == _DATA:
        own |= {_DEFINITION_ENCODING: (I32, RLE), _REPETITION_ENCODING: (I32, RLE)}
    size = (I32, len(data))
    header: thrift.Struct = {_TYPE: (I32, kind), _BYTES: size, _STORED_BYTES: size, _HEADER_OF[kind]: (STRUCT, own)}
    return thrift.encode(header) + data


def _reader_of(pages: bytes, physical_type: int, count: int) -> Any:
    """Open a file in memory whose one column has these pages and no levels. That is the way to Arrow's decoders."""
    name = (BINARY, b"x")
    size = (I64, len(pages))
    rows = (I64, count)
    start = (I64, len(thrift.MAGIC))

    root = {
        4: name,
        5: (I32, 1),  # num_children
    }
    leaf = {
        1: (I32, physical_type),
        3: (I32, 0),  # repetition_type: REQUIRED
        4: name,
    }
    metadata = {
        1: (I32, physical_type),
        2: (LIST, (I32, [])),  # encodings
        3: (LIST, (BINARY, [b"x"])),  # path_in_schema
        4: (I32, 0),  # codec: UNCOMPRESSED
        5: rows,  # num_values
        6: size,  # total_uncompressed_size
        7: size,  # total_compressed_size
        9: start,  # data_page_offset
    }
    chunk = {
        2: start,  # file_offset
        3: (STRUCT, metadata),
    }
    group = {
        1: (LIST, (STRUCT, [chunk])),
        2: size,  # total_byte_size
        3: rows,
    }
    footer: thrift.Struct = {
        1: (I32, 1),  # version
        2: (LIST, (STRUCT, [root, leaf])),  # schema
        3: rows,
        4: (LIST, (STRUCT, [group])),
    }
    return open_reader(pa.BufferReader(b"".join([thrift.MAGIC, pages, thrift.file_end(footer)])))
