"""A text file as a stream of bytes in which ASCII stands for itself, however it is compressed or encoded."""

import codecs
import os
import zlib
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from operator import attrgetter
from typing import NamedTuple, Protocol

from mapred.io.filesystem import arrow_file, open_file, size_of
from mapred.io.reader import input_error
from mapred.io.text.signatures import require_known_suffix, require_unpacked, require_whole_bgzip

BOM = codecs.BOM_UTF8
COMPRESSIONS = {".gz": "gzip", ".bgz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd"}
_CHUNK_BYTES = 1 << 20
_FEWEST_DECODED = 1 << 10
_ZSTD_WINDOW_ERROR = "Frame requires too much memory"  # Arrow cannot raise the library's limit.
_LONG_WINDOW = (
    "was packed with a zstd window past the limit of 128 MiB; "
    "unpack it with `zstd -d --long=31`, or pack it again without --long"
)

# What a decoder cannot read becomes a byte that is not UTF-8, to be dealt with where the record is known.
codecs.register_error("mapred.mark", lambda error: ("\udcff", getattr(error, "end", 0)))


class Stream(Protocol):
    """Bytes that are read from front to back."""

    def read(self, size: int, /) -> bytes:
        """Read up to `size` bytes, or about that many. The result is empty only at the end."""


class _Transcoded:
    """A stream in any encoding, turned into UTF-8 as it is read."""

    def __init__(self, path: str, stream: Stream, encoding: str) -> None:
        self._stream = stream
        self._decoder = codecs.getincrementaldecoder(encoding)("mapred.mark")
        head = stream.read(_FEWEST_DECODED)
        require_unpacked(path, head)  # Decoding would hide the signature.
        self._ready = self._recoded(head)

    def read(self, size: int, /) -> bytes:
        while len(self._ready) < size:
            data = self._stream.read(max(size, _FEWEST_DECODED))
            self._ready += self._recoded(data)
            if not data:
                break
        data = self._ready[:size]
        self._ready = self._ready[size:]
        return data

    def _recoded(self, data: bytes) -> bytes:
        return self._decoder.decode(data, final=not data).encode(errors="surrogateescape")


@cache
def extends_ascii(encoding: str) -> bool:
    """Whether line ends, quotes and separators can be found without decoding."""
    decoder = codecs.getincrementaldecoder(encoding)
    if encoding.startswith("utf"):
        return encoding == "utf-8"
    characters = [decoder("replace").decode(bytes([byte])) for byte in range(256)]
    return all(characters) and characters[:128] == list(map(chr, range(128)))


def stream_encoding(encoding: str) -> str:
    """Give the encoding of the bytes that `open_stream` gives for a file in this encoding."""
    return encoding if extends_ascii(encoding) else "utf-8"


def compression_of(path: str) -> str | None:
    return COMPRESSIONS.get(os.path.splitext(path)[1].lower())


def can_seek(path: str, encoding: str) -> bool:
    """Tell whether a file's stream is just its bytes, so that it can be opened at any offset."""
    return extends_ascii(encoding) and not compression_of(path)


@contextmanager
def open_stream(path: str, encoding: str, start: int = 0) -> Iterator[Stream]:
    """The stream from its byte `start`. An encoding that does not extend ASCII is turned into UTF-8."""
    require_known_suffix(path)
    compression = compression_of(path)
    with open_file(path) as file, ExitStack() as stack:
        if can_seek(path, encoding):
            file.seek(start)
            yield file
            return

        try:
            stream: Stream = file
            if compression and not size_of(path):
                raise EOFError("it is empty")
            if compression == "gzip":
                import gzip

                require_whole_bgzip(path)
                stream = stack.enter_context(gzip.GzipFile(fileobj=file))
            elif compression:  # Python's bz2 takes a damaged later member for the end of the file.
                import pyarrow as pa  # type: ignore[import-untyped]

                stream = stack.enter_context(pa.CompressedInputStream(arrow_file(path), compression))
            if not extends_ascii(encoding):
                stream = _Transcoded(path, stream, encoding)
            for _ in chunks(stream, start):  # It cannot seek, so it is read up to the start.
                pass
            yield stream
        except UnicodeError as error:
            raise input_error(path, f"is not {encoding} ({error}); name the file's encoding with --encoding") from None
        except (OSError, EOFError, zlib.error) as error:
            if not compression:
                raise
            if _ZSTD_WINDOW_ERROR in str(error):
                raise input_error(path, _LONG_WINDOW) from None
            raise input_error(path, f"is truncated, damaged or not {compression} ({error}); get a whole copy") from None


def chunks(stream: Stream, size: int) -> Iterator[bytes]:
    """The next `size` bytes, a little at a time."""
    while size > 0:
        data = stream.read(min(size, _CHUNK_BYTES))
        if not data:
            return
        size -= len(data)
        yield data


class _CountedOffset(NamedTuple):
    """An offset in a stream up to which the lines have been counted."""

    offset: int
    line: int
    after_return: bool
    """Whether a carriage return comes just before it."""


class LineCounter:
    """Finds the line number of a byte. It goes on from earlier counts, as a job with rejects may ask for many."""

    def __init__(self, path: str, encoding: str) -> None:
        self._path = path
        self._encoding = encoding
        self._known = [_CountedOffset(offset=0, line=1, after_return=False)]
        """The offsets that were asked about, in rising order."""

    def line_at(self, offset: int) -> int:
        """The number of the line that holds this byte of the stream."""
        index = bisect_right(self._known, offset, key=attrgetter("offset"))
        start, line, after_return = self._known[index - 1]
        with open_stream(self._path, self._encoding, start) as stream:
            for data in chunks(stream, offset - start):
                line += data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")
                if after_return and data.startswith(b"\n"):  # The two are one line end, which is counted already.
                    line -= 1
                after_return = data.endswith(b"\r")
        self._known.insert(index, _CountedOffset(offset, line, after_return))
        return line
