"""Rows as the bytes of each format that mapred writes."""

import bz2
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from math import prod
from typing import BinaryIO, TypeAlias

import numpy as np

from mapred.columns.column import Bytes, Column, Primitive, coalesced
from mapred.errors import UsageError
from mapred.io.targets import COMPRESSIONS
from mapred.types.datatype import DataType
from mapred.types.strings import BINARY, TEXT

Shapes: TypeAlias = Sequence[tuple[int, ...]]
"""The shape of each field's values, which for Shape(None) only the rows can tell."""

_GZIP_LEVEL = 4  # Higher levels take twice as long or more, to save a few percent.
_GZIP_WBITS = 31  # It has zlib write gzip's header and trailer, and use its largest window.


class Format:
    """How rows become the bytes of a file, which is an opening and then the chunks of any number of ranks."""

    is_concatenation = True
    """Whether `save` adds nothing, so that any rank can put its own chunks in place."""

    def __init__(self, to_bytes: Callable[[Column], Bytes]) -> None:
        self._to_bytes = to_bytes

    def opening(self, rows: int, shapes: Shapes) -> bytes:
        """Give the bytes before the first chunk, such as a header. Their length does not depend on `rows`."""
        return b""

    def chunks(self, columns: Iterable[Column]) -> Iterator[Bytes]:
        """Render the rows as chunks of bytes."""
        return (self._to_bytes(piece) for column in columns for piece in column.pieces())

    def save(self, file: BinaryIO, chunks: Iterable[Bytes]) -> None:
        """Write chunks, which may be those of several ranks, to a file that already has its opening."""
        file.writelines(chunk.data for chunk in chunks)


class _TableFormat(Format):
    """CSV or TSV, which opens with a row of names."""

    def __init__(self, to_bytes: Callable[[Column], Bytes], header: Callable[[list[int]], bytes]) -> None:
        """`header` is given the number of columns that each field takes."""
        super().__init__(to_bytes)
        self._header = header

    def opening(self, rows: int, shapes: Shapes) -> bytes:
        return self._header([prod(shape) or 1 for shape in shapes])


class _Npy(Format):
    """numpy's format: a header, and then the bytes of the rows."""

    def __init__(self, datatype: DataType) -> None:
        super().__init__(lambda column: Primitive(datatype.to_array(column)).data)
        self._datatype = datatype

    def opening(self, rows: int, shapes: Shapes) -> bytes:
        from mapred.io import npy

        return npy.header(self._datatype, rows, shapes)  # numpy leaves room in it for any number of rows.


class _Parquet(Format):
    """Parquet. Each chunk is a row group, and one rank puts the file together."""

    is_concatenation = False

    def __init__(self, datatype: DataType, budget: int) -> None:
        from mapred.io.parquet import writer

        self._datatype = datatype
        self._writer = writer
        self._budget = budget

    def chunks(self, columns: Iterable[Column]) -> Iterator[Bytes]:
        return self._writer.row_groups(self._datatype, columns, self._budget)

    def save(self, file: BinaryIO, chunks: Iterable[Bytes]) -> None:
        self._writer.save(file, self._datatype, chunks)


class _Compressed(Format):
    """A format of text under gzip, bzip2 or zstd.

    Each chunk is an archive of its own. All three allow archives to be joined, so every rank compresses.
    """

    def __init__(self, inner: Format, compress: Callable[[bytes], bytes]) -> None:
        self._inner = inner
        self._compress = compress

    def opening(self, rows: int, shapes: Shapes) -> bytes:
        return self._compress(self._inner.opening(rows, shapes))  # Even of nothing: an empty file is no archive.

    def chunks(self, columns: Iterable[Column]) -> Iterator[Bytes]:
        plain = self._inner.chunks(coalesced(columns))
        return (np.frombuffer(self._compress(chunk.tobytes()), np.uint8) for chunk in plain)


def format_for(datatype: DataType, suffix: str | None, budget: int) -> Format:
    """Give the format of a file with this suffix or, if the suffix is None, that of standard output."""
    if suffix and suffix.endswith(COMPRESSIONS):
        suffix, compression = os.path.splitext(suffix)
        return _Compressed(format_for(datatype, suffix, budget), _compressor(compression))
    if suffix == ".parquet":
        return _Parquet(datatype, budget)
    if suffix == ".npy" and datatype.fixed:
        return _Npy(datatype)
    return _text_format(datatype, suffix)


def _text_format(datatype: DataType, suffix: str | None) -> Format:
    from mapred.io.output import render

    if suffix is None:
        # A row of one string has no other cells to be told from, so a tab in it needs no quotes.
        sep = b"\n" if datatype == TEXT else b"\t"
        return Format(partial(render.delimited, datatype, sep=sep, for_eyes=True))
    if suffix in (".tsv", ".csv"):
        sep = b"," if suffix == ".csv" else b"\t"
        return _TableFormat(partial(render.delimited, datatype, sep=sep), partial(render.header, datatype, sep=sep))
    if suffix == ".jsonl":
        return Format(partial(render.json_lines, datatype))
    if suffix == ".txt" and datatype in (TEXT, BINARY):
        return Format(partial(render.bare_lines, datatype))
    if suffix == ".txt" and datatype.fixed:  # Edge lists and points, as other programs expect them.
        return Format(partial(render.delimited, datatype, sep=b" ", for_eyes=True))
    raise UsageError(f"a {suffix} file cannot hold {datatype.name}; write .tsv, .csv, .jsonl or .parquet")


def _compressor(compression: str) -> Callable[[bytes], bytes]:
    if compression == ".zst":
        import pyarrow as pa  # type: ignore[import-untyped]

        return partial(pa.compress, codec="zstd", asbytes=True)
    if compression == ".bz2":
        return bz2.compress
    return partial(zlib.compress, level=_GZIP_LEVEL, wbits=_GZIP_WBITS)
