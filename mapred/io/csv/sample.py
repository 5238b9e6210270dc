"""The first rows of a table, split at any separator, from which the sniffer finds out which one it has."""

import csv
import os
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from mapred.io.options import WHITESPACE, ReadOptions
from mapred.io.reader import input_error
from mapred.io.text.quotes import LONGEST_RECORD, Lookahead, too_long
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

    @property
    def filled(self) -> int:
        """The number of cells up to the last that is not empty."""
        return max((position + 1 for position, cell in enumerate(self.cells) if cell), default=0)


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
            raise input_error(f"{self._path}:{long[0] + 1}", too_long("missing line ends"))

    def rows(self, sep: str, comment: str) -> Iterator[Row]:
        """Up to ROWS that are neither empty nor comments.

        A row in which a stray quote swallows others is the last, and stops where it starts. So even if it is taken
        for a header it is read, and its fault is reported.
        """
        quoting = quoting_for(sep, self._options.quote, comment)
        while True:
            spans, broken, unclosed = self._lines, np.zeros(len(self._lines), bool), False
            if quoting:
                spans, broken, unclosed = quoting.records(self._data, self._lines, 0)
            whole = spans if self._is_all else spans[:-1]
            rows = filled(self._data, whole, blanks(sep), comment.encode(), sep == WHITESPACE)
            if self._is_all or len(rows) >= _FEWEST_ROWS or len(self._data) > LONGEST_RECORD:
                break
            with Lookahead(self._path, self._options.encoding) as ahead:
                start, stop = self.origin + int(spans[-1, 0]), self.origin + len(self._data)
                if quoting and unclosed and ahead.fault(quoting, start, stop):
                    rows = np.append(rows, len(spans) - 1)
                    break
            self._load(min(4 * len(self._data), LONGEST_RECORD + _FIRST_BYTES))
        for row in rows[:ROWS]:
            start, stop = spans[row].tolist()
            line = self._data[start:stop].tobytes().decode(stream_encoding(self._options.encoding), "replace")
            first = line.partition("\n")[0].partition("\r")[0]
            if (broken[row] and first != line) or (unclosed and row == len(spans) - 1):
                yield Row(self.origin + start, first, first.split(sep, MOST_COLUMNS))
                return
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
