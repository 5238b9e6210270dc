"""Text files, cut anywhere and read as blocks of whole records."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Binary, Ints, binary_of
from mapred.io.reader import FileRange, Reader, input_error
from mapred.io.text.quotes import LONGEST_RECORD, NEVER_CLOSED, TEXT_AFTER_QUOTE, Lookahead, too_long
from mapred.io.text.streams import (
    BOM,
    can_seek,
    chunks,
    extends_ascii,
    line_at,
    open_stream,
    require_text,
    stream_encoding,
)
from mapred.kernels import strings, text
from mapred.kernels.csv import IN_QUOTES, STATES, Quoting, filled
from mapred.types.strings import TEXT

_PAST_THE_STOP = 1 << 10  # Mostly enough to finish a range's last record without another read.
_TELLING_BYTES = 1 << 15


class Block(NamedTuple):
    """Records, without their line ends."""

    records: Binary
    base: int
    starts: Ints
    """Where each record starts in the stream, counted from `base`."""

    def pick(self, rows: slice | NDArray[Any]) -> "Block":
        return Block(self.records[rows], self.base, self.starts[rows])

    def filled(self, blank: bytes, comment: bytes, *, indents: bool) -> "Block":
        """Without empty records and comments."""
        rows = filled(self.records.data, self.records.spans, blank, comment, indents)
        return self if len(rows) == len(self.starts) else self.pick(rows)

    def record(self, row: int) -> bytes:
        return self.records.data[slice(*self.records.spans[row])].tobytes()


class TextReader(Reader):
    """A range holds the records that start after its `start` and no later than its `stop`.

    So its reader skips the record that it lands in, unless it is at the origin, and finishes the one at its stop.
    """

    block_bytes = 1 << 18
    origin = 0
    """Where the records begin, past any header."""
    quoting: Quoting | None = None
    """Set if a record may go on over several lines."""

    def split(self, start: int, stop: int) -> list[FileRange]:
        if not can_seek(self.path, self.options.encoding):
            return [whole._replace(start=self.origin) for whole in self.whole(start, stop)]
        start = max(start, self.origin)
        return [FileRange(stop - start, start, stop if stop < self.size else None)] if start < stop else []

    def transition(self, file_range: FileRange) -> Sequence[int]:
        if not self.quoting or file_range.stop is None:
            return ()
        # One quoted field mostly leads every state to the same one, and then what came before it does not matter.
        for start in (max(file_range.start, file_range.stop - _TELLING_BYTES), file_range.start):
            states: Sequence[int] = STATES
            with open_stream(self.path, self.options.encoding, start) as stream:
                for data in chunks(stream, file_range.stop - start):
                    states = self.quoting.after(np.frombuffer(data, np.uint8), states)
            if len(set(states)) == 1:
                break
        return states

    def blocks(self, file_range: FileRange, *, binary: bool = False) -> Iterator[Block]:
        """A range's records as they are in the stream."""
        base, state, skip, data = file_range.start, file_range.state, int(file_range.start > self.origin), b""
        encoding = self.options.encoding
        with open_stream(self.path, encoding, base) as stream, Lookahead(self.path, encoding) as ahead:
            while file_range.stop is None or base + (len(data) if skip else 0) <= file_range.stop + skip:
                wanted = self.block_bytes if file_range.stop is None else file_range.stop - base + _PAST_THE_STOP
                more = stream.read(max(min(wanted, self.block_bytes), len(data)))
                if not (base or data or binary):
                    require_text(self.path, encoding, more)
                data += more
                array = np.frombuffer(data, np.uint8)
                found, broken, unclosed = text.lines(array), None, False
                if self.quoting:
                    found, broken, unclosed = self.quoting.records(array, found, state)
                block = Block(Binary(array, found), base, found[:, 0])
                owned = (
                    len(found)
                    if file_range.stop is None
                    else int(block.starts.searchsorted(file_range.stop - base, "right"))
                )
                if len(data) > LONGEST_RECORD or (unclosed and not more):
                    self._require_ends(block.pick(slice(skip, owned)), unclosed and not more and owned == len(found))
                whole = len(found) - bool(more)  # The last record may go on in what has not been read.
                if skip < (stop := min(whole, owned)):
                    block = block.pick(slice(skip, stop))
                    yield block if broken is None else self._well_quoted(block, broken[skip:stop])
                if not more:
                    return
                if whole:
                    used = int(found[-1, 0])
                    base, state, skip, data = base + used, 0, 0, data[used:]
                elif unclosed and skip:  # The record belongs to an earlier range, so none of it need be held.
                    base, state, data = base + len(data), IN_QUOTES, b""
                if unclosed and self.quoting and (fault := ahead.fault(self.quoting, base, base + len(data))):
                    raise input_error(f"{self.path}:{line_at(self.path, encoding, base)}", fault)

    def _require_ends(self, block: Block, unclosed: bool) -> None:
        """Neither fault can be skipped, because where the next record starts is unknown."""
        if len(long := np.flatnonzero(block.records.lengths > LONGEST_RECORD)):
            cause = "a quote that is never closed" if self.quoting else "missing line ends, or read the file as a Path"
            raise input_error(self.where(block, long[0]), too_long(cause))
        if unclosed and len(block.starts):
            raise input_error(self.where(block, -1), NEVER_CLOSED)

    def _well_quoted(self, block: Block, broken: NDArray[np.bool_]) -> Block:
        if not broken.any():
            return block
        for row in np.flatnonzero(broken).tolist():
            if len(block.record(row).splitlines()) > 1:  # A stray quote may have swallowed any number of records.
                raise input_error(self.where(block, row), TEXT_AFTER_QUOTE)
            self.reject(partial(self.where, block), row, TEXT_AFTER_QUOTE)
        return block.pick(np.flatnonzero(~broken))

    def decoded(self, block: Block) -> Block:
        """The records as valid UTF-8, with no byte order mark at the start of any."""
        data, found = block.records.data, block.records.spans
        if not len(found) or not (high := text.non_ascii(data[found[0, 0] : found[-1, 1]])):
            return block
        if stream_encoding(self.options.encoding) != "utf-8":
            return self._recoded(block)
        if BOM in high:
            block = _without_marks(block)
        try:
            high.decode()
        except UnicodeDecodeError:
            return self._recoded(block)
        return block

    def _recoded(self, block: Block) -> Block:
        decoded, kept, encoding = [], [], stream_encoding(self.options.encoding)
        for row, record in enumerate(strings.to_bytes(block.records.data, block.records.spans)):
            try:
                decoded.append(record.decode(encoding))
            except UnicodeDecodeError as error:
                if self.options.errors == "raise":
                    raise self._undecodable(block.base + int(block.starts[row]) + error.start, error) from None
                self.count_bad()
                if self.options.errors == "skip":
                    continue
                decoded.append(record.decode(encoding, "replace"))
            kept.append(row)
        return Block(binary_of(TEXT.encode(decoded)), block.base, block.starts[kept])

    def _undecodable(self, offset: int, error: UnicodeDecodeError) -> Exception:
        encoding = self.options.encoding
        with open_stream(self.path, encoding) as stream:
            require_text(self.path, encoding, stream.read(512))
        what = f"byte {error.object[error.start]:#04x}" if extends_ascii(encoding) else "this line"
        where = f"{self.path}:{line_at(self.path, encoding, offset)}"
        return input_error(where, f"{what} is not {encoding.upper()}; name the file's encoding with --encoding")

    def where(self, block: Block, row: int) -> str:
        return f"{self.path}:{line_at(self.path, self.options.encoding, block.base + int(block.starts[row]))}"


def _without_marks(block: Block) -> Block:
    """Joining files leaves their byte order marks at the starts of lines."""
    data, found = block.records.data, block.records.spans.copy()
    marked = np.flatnonzero(block.records.lengths >= len(BOM))
    for position, byte in enumerate(BOM):
        marked = marked[data[found[marked, 0] + position] == byte]
    found[marked, 0] += len(BOM)
    block = Block(Binary(data, found), block.base, block.starts)
    # A mark with nothing after it is an empty file, not an empty line.
    return block.pick(slice(-1)) if len(found) and found[-1, 0] == len(data) else block
