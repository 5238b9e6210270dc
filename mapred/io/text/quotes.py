"""Finding out how a long quoted cell ends without holding it, since a stray quote can swallow a whole file."""

from contextlib import ExitStack

import numpy as np

from mapred.columns.column import Bytes
from mapred.io.text.streams import Stream, can_seek, chunks, open_stream
from mapred.kernels import text
from mapred.kernels.csv import IN_QUOTES, Quoting

LONGEST_RECORD = 64 << 20
LONG_RECORD = 1 << 20
"""A record that is in quotes after so many bytes is scanned to its end before more of it is held."""
_STEP_BYTES = LONG_RECORD // 4

IF_ESCAPED = "if a backslash escapes quotes, as in Spark's files, use --escape '\\'"
_IF_PLAIN = "if quotes are plain text, use --quote ''"
NEVER_CLOSED = f"a quote opens in this record and is never closed; {_IF_PLAIN}; {IF_ESCAPED}"
TEXT_AFTER_QUOTE = f"text follows a closing quote; double a quote inside quotes; {_IF_PLAIN}; {IF_ESCAPED}"


def too_long(cause: str) -> str:
    """Give the complaint about a record that is past LONGEST_RECORD, with its likely cause."""
    return f"this record is past the limit of {LONGEST_RECORD >> 20} MiB; look for {cause}"


class Lookahead(ExitStack):
    """A second stream of a file. It only moves forward, so a compressed file is unpacked at most once more."""

    def __init__(self, path: str, encoding: str) -> None:
        super().__init__()
        self._path = path
        self._encoding = encoding
        self._stream: Stream | None = None
        self._position = 0
        self._sound_record = -1
        """The start of the latest record that was scanned to its end, and had no fault."""

    def fault(self, quoting: Quoting, start: int, held: Bytes, state: int = 0) -> str | None:
        """Tell what is wrong with a record whose bytes from `start` are `held`, and end inside quotes.

        Give None if the record is sound, or is not yet long enough to be scanned.
        """
        position = start + len(held)
        if len(held) < LONG_RECORD or start == self._sound_record:
            return None

        [state] = quoting.after(held, [state])
        stream = self._stream_at(position)
        has_line_ends = False
        while data := stream.read(_STEP_BYTES):
            array = np.frombuffer(data, np.uint8)
            lines = text.lines(array)
            records, broken, unclosed = quoting.records(array, lines, state)
            length = self._position + records[0, 1] - start
            self._position += len(data)
            has_line_ends |= lines[0, 1] < records[0, 1]
            if broken[0] and has_line_ends:
                return TEXT_AFTER_QUOTE
            if length > LONGEST_RECORD:
                return too_long(f"a quote that is never closed; {IF_ESCAPED}")
            has_ended = len(records) > 1 or (not unclosed and records[0, 1] < len(data))
            if has_ended:
                break
            [state] = quoting.after(array, [state])

        if not data and state in IN_QUOTES:
            return NEVER_CLOSED
        self._sound_record = start
        return None

    def _stream_at(self, position: int) -> Stream:
        """Give the stream, moved forward to this position. One that cannot seek is read up to there."""
        if self._stream is None or can_seek(self._path, self._encoding):
            self.close()
            self._stream = self.enter_context(open_stream(self._path, self._encoding, position))
        else:
            for _ in chunks(self._stream, position - self._position):
                pass
        self._position = position
        return self._stream
