"""Text files, cut anywhere and read as blocks of whole records."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Binary, Bools, Ints, binary_of
from mapred.io.reader import FileRange, Reader, input_error
from mapred.io.text.escapes import MAY_BE_ESCAPED, first_escaped
from mapred.io.text.quotes import IF_ESCAPED, LONGEST_RECORD, NEVER_CLOSED, TEXT_AFTER_QUOTE, Lookahead, too_long
from mapred.io.text.signatures import require_text, require_unpacked
from mapred.io.text.streams import BOM, LineCounter, can_seek, chunks, extends_ascii, open_stream, stream_encoding
from mapred.kernels import strings, text
from mapred.kernels.csv import STATES, Quoting, filled
from mapred.types.strings import TEXT

DOS_END_OF_FILE = b"\x1a"
_PAST_THE_STOP = 1 << 10  # Mostly enough to finish a range's last record without another read.
_TELLING_BYTES = 1 << 15  # So many of a range's last bytes mostly tell the quoting state at its end.
_SIGNATURE_BYTES = 512


class Block(NamedTuple):
    """Some records of a text file, without their line ends, and where they are in its stream."""

    records: Binary
    base: int
    starts: Ints
    """Where each record starts in the stream, counted from `base`."""
    broken: Bools | None = None
    """Which records have text after a closing quote, if any has."""

    def pick(self, rows: slice | NDArray[Any]) -> "Block":
        """Give a block of only these records."""
        broken = None if self.broken is None else self.broken[rows]
        return Block(self.records[rows], self.base, self.starts[rows], broken)

    def without(self, rows: Iterable[int]) -> "Block":
        """Give a block of all but these records."""
        return self.pick(np.delete(np.arange(len(self.starts)), list(rows)))

    def offset(self, row: int) -> int:
        """Where a record starts in the stream."""
        return self.base + int(self.starts[row])

    def filled(self, blank: bytes, comment: bytes, *, indents: bool) -> "Block":
        """Drop the records that hold only `blank` bytes, and those that start with a `comment` byte.

        With `indents`, a comment may start after blank bytes.
        """
        rows = filled(self.records.data, self.records.spans, blank, comment, indents)
        return self if len(rows) == len(self.starts) else self.pick(rows)

    def record(self, row: int) -> bytes:
        return self.records.data[slice(*self.records.spans[row])].tobytes()


class TextReader(Reader):
    """The base of the readers of text, which cut a file at any byte and read it as blocks of whole records.

    A range holds the records that start after its `start` and no later than its `stop`. So its reader skips the record
    that it lands in, unless it is at the origin, and finishes the one at its stop.
    """

    reads_text = True
    block_bytes = 1 << 18
    origin = 0
    """Where the records begin, past any header."""
    quoting: Quoting | None = None
    """Set if a record may go on over several lines."""

    def split(self, start: int, stop: int) -> list[FileRange]:
        if not can_seek(self.path, self.options.encoding):
            return [whole._replace(start=self.origin) for whole in self.whole(start, stop)]
        start = max(start, self.origin)
        if start >= stop:
            return []
        range_stop = stop if stop < self.size else None  # The last range reads to the end of the file.
        return [FileRange(stop - start, start, range_stop)]

    def transition(self, file_range: FileRange) -> Sequence[int]:
        if not self.quoting or file_range.stop is None:
            return ()
        # One quoted field mostly leads every state to the same one, and then what came before it does not matter.
        near_the_stop = max(file_range.start, file_range.stop - _TELLING_BYTES)
        for start in (near_the_stop, file_range.start):
            states: Sequence[int] = STATES
            with open_stream(self.path, self.options.encoding, start) as stream:
                for data in chunks(stream, file_range.stop - start):
                    states = self.quoting.after(np.frombuffer(data, np.uint8), states)
            if len(set(states)) == 1:
                break
        return states

    def blocks(self, file_range: FileRange, *, binary: bool = False) -> Iterator[Block]:
        """Give a range's records, not yet decoded. The footer is left out, and badly quoted records are rejected."""
        blocks = self.scan(file_range, binary=binary)
        if self.options.footer:
            to_the_end = self.scan(file_range._replace(stop=None), binary=binary)
            blocks = _before_last(self.options.footer, blocks, map(self.rows_of, to_the_end))
        return map(self._well_quoted, blocks)

    def rows_of(self, block: Block) -> Block:
        """Give the records of a block that count as rows of a footer, which are those that are not empty."""
        return block.filled(b" \t" + DOS_END_OF_FILE, comment=b"", indents=True)

    def scan(self, file_range: FileRange, *, binary: bool = False) -> Iterator[Block]:
        """All of a range's records. None is rejected or counted as bad, so a range may be scanned again."""
        stop = file_range.stop
        data = b""  # What has been read, from the first record that is not yet passed on.
        base = file_range.start  # Where `data` starts in the stream.
        state = file_range.state  # The quoting state there.
        skip = 1 if base > self.origin else 0  # How many records at the start of `data` an earlier range holds.
        encoding = self.options.encoding
        with open_stream(self.path, encoding, base) as stream, Lookahead(self.path, encoding) as ahead:
            while _may_own_more(stop, base, len(data), skip):
                wanted = self.block_bytes
                if stop is not None:
                    wanted = min(wanted, stop - base + _PAST_THE_STOP)
                more = stream.read(max(wanted, len(data)))  # For a long record, each read doubles what is held.
                if base == 0 and not data:
                    self._require_readable(more, binary=binary)
                data += more

                array = np.frombuffer(data, np.uint8)
                block, unclosed = self._cut(array, base, state)
                found = len(block.starts)
                owned = found if stop is None else int(block.starts.searchsorted(stop - base, "right"))
                is_never_closed = unclosed and not more
                if len(data) > LONGEST_RECORD or is_never_closed:
                    self._require_ends(block.pick(slice(skip, owned)), unclosed=is_never_closed and owned == found)

                whole = found - 1 if more else found  # The last record may go on in what has not been read.
                rows = range(skip, min(whole, owned))
                if rows:
                    self._require_sure_bounds(block, rows, data)
                    yield block.pick(slice(rows.start, rows.stop))
                if not more:
                    return

                if whole:  # Keep only the last record.
                    used = int(block.starts[-1])
                    base += used
                    data = data[used:]
                    state = 0
                    skip = 0
                elif unclosed and skip and self.quoting:  # An earlier range has the record, so none of it is held.
                    [state] = self.quoting.after(array, [state])
                    base += len(data)
                    data = b""
                if unclosed and self.quoting:
                    fault = ahead.fault(self.quoting, base, np.frombuffer(data, np.uint8), state)
                    if fault:
                        raise input_error(self.line_of(base), fault)

    def _require_readable(self, head: bytes, *, binary: bool) -> None:
        """Refuse a file whose first bytes show that it is packed or, unless it is read as bytes, that it is no text."""
        if binary:
            require_unpacked(self.path, head)
        else:
            require_text(self.path, self.options.encoding, head)

    def _cut(self, data: NDArray[np.uint8], base: int, state: int) -> tuple[Block, bool]:
        """The records in some of the stream, and whether the last one ends inside quotes."""
        spans = text.lines(data)
        if not self.quoting:
            return Block(Binary(data, spans), base, spans[:, 0]), False
        spans, broken, unclosed = self.quoting.records(data, spans, state)
        broken_if_any = broken if broken.any() else None
        return Block(Binary(data, spans), base, spans[:, 0], broken_if_any), unclosed

    def _require_ends(self, block: Block, *, unclosed: bool) -> None:
        """Refuse a record that is too long and, if `unclosed`, the last one, whose quote is never closed.

        Neither fault can be skipped, because where the next record starts is unknown.
        """
        long = np.flatnonzero(block.records.lengths > LONGEST_RECORD)
        if len(long):
            cause = "missing line ends, or read the file as a Path"
            if self.quoting:
                cause = f"a quote that is never closed; {IF_ESCAPED}"
            raise input_error(self.where(block, long[0]), too_long(cause))
        if unclosed and len(block.starts):
            raise input_error(self.where(block, -1), NEVER_CLOSED)

    def _require_sure_bounds(self, block: Block, rows: range, data: bytes) -> None:
        """Refuse quotes that may have joined records or cut one in two. Such a fault cannot be skipped."""
        if block.broken is not None:
            for row in np.flatnonzero(block.broken).tolist():
                if row in rows and len(block.record(row).splitlines()) > 1:
                    raise input_error(self.where(block, row), TEXT_AFTER_QUOTE)
        if self.quoting and self.options.escape is None:
            escaped = first_escaped(self.path, self.quoting, data, block.records.spans, rows)
            if escaped is not None:
                raise input_error(self.where(block, escaped), MAY_BE_ESCAPED)

    def _well_quoted(self, block: Block) -> Block:
        """Reject the records that have text after a closing quote, and give the others."""
        if block.broken is None:
            return block
        for row in np.flatnonzero(block.broken).tolist():
            self.reject_record(block, row, TEXT_AFTER_QUOTE)
        return block.pick(np.flatnonzero(~block.broken))

    def reject_record(self, block: Block, row: int, complaint: str) -> None:
        """Fail on a bad record of a block or, if the user asked for that, leave it out."""
        self.reject(partial(self.where, block), row, complaint, block.record(row))

    def decoded(self, block: Block) -> Block:
        """The records as valid UTF-8, with no byte order mark at the start of any."""
        spans = block.records.spans
        if not len(spans):
            return block
        non_ascii = text.non_ascii(block.records.data[spans[0, 0] : spans[-1, 1]])
        if not non_ascii:
            return block

        if stream_encoding(self.options.encoding) != "utf-8":
            return self._recoded(block)
        if BOM in non_ascii:
            block = _without_marks(block)
        try:
            non_ascii.decode()
        except UnicodeDecodeError:
            return self._recoded(block)
        return block

    def _recoded(self, block: Block) -> Block:
        """Decode the records one by one. One that is not in the encoding is an error, or is rejected or repaired."""
        encoding = stream_encoding(self.options.encoding)
        decoded = []
        kept = []
        for row, record in enumerate(strings.to_bytes(block.records.data, block.records.spans)):
            try:
                decoded.append(record.decode(encoding))
            except UnicodeDecodeError as error:
                if self.fails_on_bad_record:
                    raise self._undecodable(block.offset(row) + error.start, error) from None
                if self.options.errors != "replace":
                    self.reject_record(block, row, self._not_in_encoding(error))
                    continue
                self.count_bad()
                decoded.append(record.decode(encoding, "replace"))
            kept.append(row)
        return Block(binary_of(TEXT.encode(decoded)), block.base, block.starts[kept])

    def _undecodable(self, offset: int, error: UnicodeDecodeError) -> Exception:
        """Make the error for a bad byte at this offset. If the file's start shows a better cause, raise that."""
        encoding = self.options.encoding
        with open_stream(self.path, encoding) as stream:
            require_text(self.path, encoding, stream.read(_SIGNATURE_BYTES))
        return input_error(self.line_of(offset), self._not_in_encoding(error))

    def _not_in_encoding(self, error: UnicodeDecodeError) -> str:
        encoding = self.options.encoding
        what = f"byte {error.object[error.start]:#04x}" if extends_ascii(encoding) else "this line"
        return f"{what} is not {encoding.upper()}; name the file's encoding with --encoding"

    def where(self, block: Block, row: int) -> str:
        """Give the "file:line" of a record in a block."""
        return self.line_of(block.offset(row))

    def line_of(self, offset: int) -> str:
        """The "file:line" of a byte of the stream. It reads the file up to there."""
        return f"{self.path}:{self._lines_so_far.line_at(offset)}"

    @cached_property
    def _lines_so_far(self) -> LineCounter:
        return LineCounter(self.path, self.options.encoding)


def _may_own_more(stop: int | None, base: int, held: int, skip: int) -> bool:
    """Tell whether another record may start by a range's `stop`, when `held` bytes from `base` on have been read."""
    if stop is None:
        return True
    if skip:  # What is held belongs to an earlier range's record.
        return base + held <= stop + 1
    return base <= stop


def _before_last(count: int, blocks: Iterator[Block], rows: Iterator[Block]) -> Iterator[Block]:
    """Give the records of `blocks` that come before the file's last `count` rows.

    `rows` starts where `blocks` does, and goes on to the end of the file. So a range needs to know nothing of the
    others. `rows` is read only as far ahead as it takes, and none of it is held.
    """
    latest = np.empty(0, np.int64)  # Where the last `count` rows that were seen start.
    for block in blocks:
        while len(latest) < count or latest[0] <= block.offset(-1):
            ahead = next(rows, None)
            if ahead is None:
                if len(latest) == count:
                    before_footer = block.starts.searchsorted(latest[0] - block.base)
                    yield block.pick(slice(before_footer))
                return
            latest = np.concatenate([latest, ahead.base + ahead.starts[-count:]])[-count:]
        yield block


def _without_marks(block: Block) -> Block:
    """Drop the byte order marks that joining files leaves at the starts of lines."""
    data = block.records.data
    spans = block.records.spans.copy()
    marked = np.flatnonzero(block.records.lengths >= len(BOM))
    for position, byte in enumerate(BOM):
        marked = marked[data[spans[marked, 0] + position] == byte]
    spans[marked, 0] += len(BOM)

    block = Block(Binary(data, spans), block.base, block.starts)
    if len(spans) and spans[-1, 0] == len(data):  # A mark with nothing after it is an empty file, not an empty line.
        return block.pick(slice(-1))
    return block
