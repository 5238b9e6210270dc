"""The first rows of a table, split at any separator, from which the sniffer finds out which one it has."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from mapred.columns.column import Bytes
from mapred.io.csv.dialect import COMMENTS, MOST_COLUMNS, Quotes, blanks, quoting_for
from mapred.io.options import WHITESPACE, ReadOptions
from mapred.io.reader import input_error
from mapred.io.text.quotes import LONGEST_RECORD, Lookahead, too_long
from mapred.io.text.signatures import require_text
from mapred.io.text.streams import BOM, LineCounter, Stream, chunks, open_stream, stream_encoding
from mapred.kernels import text
from mapred.kernels.csv import Quoting, filled

ROWS = 100
_FEWEST_ROWS = 3
_FIRST_BYTES = 1 << 17
_NUMBER_OR_DATE = re.compile(r" *[-+]?\.?\d[-+\d.,:/ ]*")


class Row(NamedTuple):
    """One of a table's first rows, split at some separator."""

    stop: int
    """Where it ends in the stream."""
    text: str
    cells: list[str]

    @property
    def filled(self) -> int:
        """The number of cells up to the last that is not empty."""
        count = len(self.cells)
        while count and not self.cells[count - 1]:
            count -= 1
        return count

    def words_above_numbers(self, below: Sequence["Row"]) -> int:
        """The number of columns in which this row has a word, and all of those `below` a number or a date."""
        return sum(
            cell.strip(" ([")[:1].isalpha() and all(row.has_number_at(position) for row in below)
            for position, cell in enumerate(self.cells)
        )

    def has_number_at(self, position: int) -> bool:
        return position < len(self.cells) and bool(_NUMBER_OR_DATE.fullmatch(self.cells[position]))


class _RawRecord(NamedTuple):
    """A record's bytes, and where they start in the stream."""

    start: int
    data: bytes
    is_stray: bool
    """Whether a stray quote in it swallows other records."""


class TableSample:
    """The start of a file, whose rows it gives under any separator that is to be tried."""

    def __init__(self, path: str, options: ReadOptions) -> None:
        self._path = path
        self._options = options
        self._quotes = Quotes.of(options)
        with open_stream(path, options.encoding) as stream:
            self._head = b"".join(chunks(stream, _FIRST_BYTES))
        require_text(path, options.encoding, self._head)
        self.origin = len(BOM) if self._head.startswith(BOM) else 0
        self._lines = text.lines(np.frombuffer(self._head, np.uint8)[self.origin :])
        self.first_line = next((row.text for row in self.rows(WHITESPACE, "")), "").lstrip()

    def comment(self, sep: str) -> str:
        """The characters that start a comment, if this is the separator."""
        if self._options.comment is not None:
            return self._options.comment
        if sep == WHITESPACE or self.first_line.startswith(("# ", "% ", "%%", "##")):
            return COMMENTS
        return ""  # In other tables, a row may well start with #tag or #N/A.

    def rows(self, sep: str, comment: str) -> Iterator[Row]:
        """Give up to ROWS rows that are neither empty nor comments, nor known to be in the footer.

        A row in which a stray quote swallows others is the last, and stops where it starts. So even if it is taken
        for a header it is read, and its fault is reported.
        """
        for start, data, is_stray in self._records(sep, comment):
            line = data.decode(stream_encoding(self._options.encoding), "replace")
            if is_stray:
                yield Row(start, line, line.split(sep, MOST_COLUMNS))
                return
            yield Row(start + len(data), line, self._quotes.split(line, sep))

    def _records(self, sep: str, comment: str) -> Iterator[_RawRecord]:
        """Give the records in the first bytes or, if those are too few, in more. What is passed over is not held."""
        quoting = quoting_for(sep, self._quotes, comment)
        base = self.origin
        data = np.frombuffer(self._head, np.uint8)[base:]
        lines = self._lines
        is_at_end = len(self._head) < _FIRST_BYTES
        count = 0
        stream: Stream | None = None
        with ExitStack() as stack:
            while True:
                if quoting:
                    spans, broken, unclosed = quoting.records(data, lines, 0)
                else:
                    spans = lines
                    broken = np.zeros(len(lines), bool)
                    unclosed = False

                complete = spans if is_at_end else spans[:-1]  # The last record may go on in what has not been read.
                rows = filled(data, complete, blanks(sep), comment.encode(), indents=sep == WHITESPACE)
                if is_at_end and self._options.footer:
                    fewest_kept = 1 if count == 0 else 0  # The first row may be the header.
                    rows = rows[: max(len(rows) - self._options.footer, fewest_kept)]
                for row in rows[: ROWS - count].tolist():
                    start, stop = spans[row].tolist()
                    is_open = unclosed and row == len(spans) - 1
                    yield _record(base + start, data[start:stop].tobytes(), is_broken=broken[row], is_open=is_open)
                count += len(rows)
                if is_at_end or count >= _FEWEST_ROWS:
                    return

                # Keep only the last record, and read on unless it is faulty or a limit is reached.
                used = int(spans[-1, 0])
                base += used
                data = data[used:]
                if unclosed and quoting and self._is_faulty(quoting, base, data):
                    yield _record(base, data.tobytes(), is_broken=False, is_open=True)
                    return
                if base > LONGEST_RECORD or len(data) > LONGEST_RECORD:
                    self._require_rows(count, base, len(data))
                    return

                if stream is None:
                    stream = stack.enter_context(open_stream(self._path, self._options.encoding, len(self._head)))
                room = LONGEST_RECORD + _FIRST_BYTES - len(data)
                wanted = min(max(3 * len(data), _FIRST_BYTES), room)
                more = b"".join(chunks(stream, wanted))
                is_at_end = len(more) < wanted
                data = np.concatenate([data, np.frombuffer(more, np.uint8)])
                lines = text.lines(data)

    def _is_faulty(self, quoting: Quoting, start: int, held: Bytes) -> bool:
        """Tell whether a long record, whose `held` bytes end inside quotes, turns out to be badly quoted."""
        with Lookahead(self._path, self._options.encoding) as ahead:
            return ahead.fault(quoting, start, held) is not None

    def _require_rows(self, count: int, start: int, length: int) -> None:
        """Refuse a file whose search ended at a limit, after `count` rows, in a record of at least this length."""
        if length > LONGEST_RECORD:
            line = LineCounter(self._path, self._options.encoding).line_at(start)
            raise input_error(f"{self._path}:{line}", too_long("missing line ends"))
        if not count:
            limit = f"the limit of {LONGEST_RECORD >> 20} MiB"
            raise input_error(self._path, f"starts with empty lines or comments past {limit}; remove them")


def _record(start: int, data: bytes, is_broken: bool, is_open: bool) -> _RawRecord:
    """The record, or only its first line if a stray quote has joined others to it."""
    if not (is_broken or is_open):
        return _RawRecord(start, data, is_stray=False)
    first_line = data.partition(b"\n")[0].partition(b"\r")[0]
    return _RawRecord(start, first_line, is_stray=is_open or first_line != data)
