"""Noticing quotes that a backslash escapes, where standard quoting would misread them and find no fault."""

import os
import re
from functools import cache

import numpy as np

from mapred.columns.column import Ints
from mapred.kernels.csv import Quoting

MAY_BE_ESCAPED = (
    "a backslash inside quotes may escape the next character, as in Spark's files; "
    "if it does, use --escape '\\', and if it is plain text, --escape '\"'"
)
_PAIR = re.compile(rb"\\\\")
# Two backslashes after an odd number of quotes.
_QUOTED_PAIR = rb"(?:[^%(quote)s]*+%(quote)s[^%(quote)s]*+%(quote)s)*?[^%(quote)s]*+%(quote)s[^%(quote)s]*?\\\\"
_SPARK_PART = re.compile(r"part-\d{5,}-.*[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def first_escaped(path: str, quoting: Quoting, data: bytes, spans: Ints, rows: range) -> int | None:
    """The first of these rows that seems to use backslashes as escapes. `spans` has all the records in `data`."""
    start = int(spans[rows[0], 0])
    stop = int(spans[rows[-1], 1])
    if data.find(b"\\", start, stop) < 0:
        return None

    doubtful_end, stray_quote = _patterns(quoting.sep, quoting.quote)
    for row in _rows_with(doubtful_end, data, spans, start, stop):
        # Standard quoting ends "a\",b" early, which leaves the true end as a stray quote, perhaps on the next line.
        if any(stray_quote.match(data, *span) for span in spans[row : row + 2].tolist()):
            return row

    if _SPARK_PART.match(os.path.basename(path)):  # In other files, two backslashes are far more often just that.
        in_quotes = re.compile(_QUOTED_PAIR % {b"quote": bytes([quoting.quote])})
        for row in _rows_with(_PAIR, data, spans, start, stop):
            if in_quotes.match(data, *spans[row].tolist()):
                return row
    return None


def _rows_with(pattern: re.Pattern[bytes], data: bytes, spans: Ints, start: int, stop: int) -> list[int]:
    """Give the rows in which a match of the pattern starts, between the offsets `start` and `stop`."""
    found = [match.start() for match in pattern.finditer(data, start, stop)]
    rows: list[int] = np.unique(spans[:, 0].searchsorted(found, "right") - 1).tolist()
    return rows


@cache
def _patterns(sep: int, quote: int) -> tuple[re.Pattern[bytes], re.Pattern[bytes]]:
    """Give two patterns that suggest escaped quotes.

    One finds a backslash and a quote where a cell may end. The other matches a record that has a quote inside an
    unquoted cell.
    """
    characters = {b"sep": re.escape(bytes([sep])), b"quote": bytes([quote])}
    doubtful_end = rb"\\%(quote)s+ *(?![^%(sep)s\r\n])"
    quoted = rb" *%(quote)s(?:[^%(quote)s]++|%(quote)s{2})*+%(quote)s *"
    plain = rb"[^%(quote)s%(sep)s]*+"
    stray_quote = rb"(?:(?:" + quoted + rb"|" + plain + rb")%(sep)s)*+(?! *%(quote)s)" + plain + rb"%(quote)s"
    return re.compile(doubtful_end % characters), re.compile(stray_quote % characters)
