"""A text file as a stream of bytes in which ASCII stands for itself, however it is compressed or encoded."""

import codecs
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Protocol

from mapred.io.reader import input_error

BOM = codecs.BOM_UTF8
COMPRESSIONS = {".gz": "gzip", ".bgz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd"}
_CHUNK_BYTES = 1 << 20
_SIGNATURES = {
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "is UTF-32, not {encoding}; read it with --encoding utf-32",
    rb"\xff\xfe|\xfe\xff": "is UTF-16, not {encoding}; read it with --encoding utf-16",
    rb"(?:[\t-~]\0){8}": "looks like UTF-16, not {encoding}; read it with --encoding utf-16-le",
    rb"(?:\0[\t-~]){8}": "looks like UTF-16, not {encoding}; read it with --encoding utf-16-be",
    rb"\x1f\x8b\x08": "holds gzip data; give it a name that ends in .gz",
    rb"BZh[1-9]1AY&SY": "holds bzip2 data; give it a name that ends in .bz2",
    rb"\x28\xb5\x2f\xfd": "holds zstd data; give it a name that ends in .zst",
    rb"\xfd7zXZ\0|7z\xbc\xaf|(?s:.{257})ustar(?:\0|  \0)": "is an xz, 7z or tar archive; unpack it first",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "is a zip archive or an Office file; unpack it, or save it as CSV",
    rb"PAR1\x15": "is a Parquet file; read it with --format parquet",
    rb"\x89HDF\r\n": "is an HDF5 file; read it with --format hdf5",
    rb"\x93NUMPY": "is a numpy file; read it with --format npy",
}
_ANY_SIGNATURE = re.compile(b"|".join(b"(%s)" % signature for signature in _SIGNATURES))

# What a decoder cannot read becomes a byte that is not UTF-8, to be dealt with where the record is known.
codecs.register_error("mapred.mark", lambda error: ("\udcff", getattr(error, "end", 0)))


class Stream(Protocol):
    def read(self, size: int, /) -> bytes:
        """Up to `size` bytes, or about that many. Nothing only at the end."""


class _Transcoded:
    def __init__(self, stream: Stream, encoding: str) -> None:
        self._stream, self._decoder = stream, codecs.getincrementaldecoder(encoding)("mapred.mark")
        self._ready = b""

    def read(self, size: int, /) -> bytes:
        while len(self._ready) < size:
            data = self._stream.read(max(size, 1024))
            self._ready += self._decoder.decode(data, not data).encode(errors="surrogateescape")
            if not data:
                break
        data, self._ready = self._ready[:size], self._ready[size:]
        return data


@cache
def extends_ascii(encoding: str) -> bool:
    """Whether line ends, quotes and separators can be found without decoding."""
    decoder = codecs.getincrementaldecoder(encoding)
    if encoding.startswith("utf"):
        return encoding == "utf-8"
    characters = [decoder("replace").decode(bytes([byte])) for byte in range(256)]
    return all(characters) and characters[:128] == list(map(chr, range(128)))


def stream_encoding(encoding: str) -> str:
    """That of the stream of a file in this encoding."""
    return encoding if extends_ascii(encoding) else "utf-8"


def compression_of(path: str) -> str | None:
    return COMPRESSIONS.get(os.path.splitext(path)[1].lower())


def can_seek(path: str, encoding: str) -> bool:
    return extends_ascii(encoding) and not compression_of(path)


@contextmanager
def open_stream(path: str, encoding: str, start: int = 0) -> Iterator[Stream]:
    """The stream from its byte `start`. An encoding that does not extend ASCII is turned into UTF-8."""
    compression = compression_of(path)
    with open(path, "rb", buffering=0) as file, ExitStack() as stack:
        if can_seek(path, encoding):
            file.seek(start)
            yield file
            return
        try:
            stream: Stream = file
            if compression and not os.fstat(file.fileno()).st_size:
                raise EOFError("it is empty")
            if compression == "gzip":
                import gzip

                stream = stack.enter_context(gzip.GzipFile(fileobj=file))
            elif compression:  # Python's bz2 takes a damaged later member for the end of the file.
                import pyarrow as pa  # type: ignore[import-untyped]

                stream = stack.enter_context(pa.CompressedInputStream(pa.OSFile(os.fsencode(path)), compression))
            if not extends_ascii(encoding):
                stream = _Transcoded(stream, encoding)
            for _ in chunks(stream, start):
                pass
            yield stream
        except UnicodeError as error:
            raise input_error(path, f"is not {encoding} ({error}); name the file's encoding with --encoding") from None
        except (OSError, EOFError, zlib.error) as error:
            if not compression:
                raise
            raise input_error(path, f"is truncated, damaged or not {compression} ({error}); get a whole copy") from None


def chunks(stream: Stream, size: int) -> Iterator[bytes]:
    """The next `size` bytes, a little at a time."""
    while size > 0 and (data := stream.read(min(size, _CHUNK_BYTES))):
        size -= len(data)
        yield data


def line_at(path: str, encoding: str, offset: int) -> int:
    """The number of the line that holds this byte of the stream."""
    line, after_return = 1, False
    with open_stream(path, encoding) as stream:
        for data in chunks(stream, offset):
            line += data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n") - (after_return and data[0] == 10)
            after_return = data.endswith(b"\r")
    return line


def require_text(path: str, encoding: str, head: bytes) -> None:
    """Refuse a stream whose first bytes show it to be something else."""
    if found := _ANY_SIGNATURE.match(head):
        complaint = list(_SIGNATURES.values())[(found.lastindex or 1) - 1]
        raise input_error(path, complaint.format(encoding=encoding.upper()))
