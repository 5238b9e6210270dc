"""The first rows of a table, split at any separator, from which the sniffer finds out which one it has."""

import csv
import os
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from mapred.io.options import WHITESPACE, ReadOptions
from mapred.io.text.blocks import LONGEST_RECORD, too_long
from mapred.io.text.streams import BOM, can_seek, chunks, open_stream, require_text, stream_encoding
from mapred.kernels import text
from mapred.kernels.csv import Quoting, filled

ROWS = 100
MOST_COLUMNS = 1 << 15
COMMENTS = "#%"
_FEWEST_ROWS = 3
_FIRST_BYTES = 1 << 17
_TAIL_BYTES = 1 << 12


class Row(NamedTuple):
    stop: int
    """Where it ends in the stream."""
    text: str
    cells: list[str]


@cache
def quoting_for(sep: str, quote: str, comment: str) -> Quoting | None:
    return Quoting(ord(sep), ord(quote), comment.encode()) if quote and sep != WHITESPACE else None


def blanks(sep: str) -> bytes:
    """What an empty row may hold."""
    return f" \t{sep}".encode()


class Sample:
    def __init__(self, path: str, options: ReadOptions) -> None:
        self._path, self._options = path, options
        self._load(_FIRST_BYTES)
        self.first_line = next((row.text for row in self.rows(WHITESPACE, "")), "").lstrip()

    def _load(self, size: int) -> None:
        with open_stream(self._path, self._options.encoding) as stream:
            data = b"".join(chunks(stream, size))
        require_text(self._path, self._options.encoding, data)
        self.origin = len(BOM) if data.startswith(BOM) else 0
        self._data = np.frombuffer(data, np.uint8)[self.origin :]
        self._lines, self._is_all = text.lines(self._data), len(data) < size
        if len(long := np.flatnonzero(np.diff(self._lines) > LONGEST_RECORD)):
            raise too_long(f"{self._path}:{long[0] + 1}", "missing line ends")

    def rows(self, sep: str, comment: str) -> Iterator[Row]:
        """Up to ROWS that are neither empty nor comments."""
        quoting = quoting_for(sep, self._options.quote, comment)
        while True:
            spans = quoting.records(self._data, self._lines, 0)[0] if quoting else self._lines
            whole = spans if self._is_all else spans[:-1]
            rows = filled(self._data, whole, blanks(sep), comment.encode(), sep == WHITESPACE)
            if self._is_all or len(rows) >= _FEWEST_ROWS or len(self._data) > LONGEST_RECORD:
                break
            self._load(min(4 * len(self._data), LONGEST_RECORD + _FIRST_BYTES))
        for start, stop in spans[rows[:ROWS]].tolist():
            line = self._data[start:stop].tobytes().decode(stream_encoding(self._options.encoding), "replace")
            yield Row(self.origin + stop, line, self._split(line, sep))

    def last_line(self) -> str:
        """The last that is not empty, if it is short and cheap to reach."""
        tail = self._data[-_TAIL_BYTES:].tobytes() if self._is_all else b""
        if not self._is_all and can_seek(self._path, self._options.encoding):
            with open_stream(self._path, self._options.encoding, os.stat(self._path).st_size - _TAIL_BYTES) as stream:
                tail = stream.read(_TAIL_BYTES)
        return b"".join(tail.rstrip().splitlines()[1:][-1:]).decode(errors="replace")

    def _split(self, line: str, sep: str) -> list[str]:
        """At most one cell more than MOST_COLUMNS."""
        if sep == WHITESPACE or not self._options.quote or self._options.quote not in line:
            return line.split(None if sep == WHITESPACE else sep, MOST_COLUMNS)
        limit = csv.field_size_limit(len(line))
        try:
            return next(csv.reader([line], delimiter=sep, quotechar=self._options.quote))[: MOST_COLUMNS + 1]
        finally:
            csv.field_size_limit(limit)
