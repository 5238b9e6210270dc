"""How a table is laid out: its separator, its quotes, its header and the columns of each field."""

import csv
import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from mapred.io.options import WHITESPACE, ReadOptions
from mapred.kernels.csv import Quoting

MOST_COLUMNS = 1 << 15
COMMENTS = "#%"


class Dialect(NamedTuple):
    """What was found out about one file's table, which is all that is needed to read its rows."""

    origin: int
    """Where the rows begin, past any header."""
    sep: str
    comment: str
    """The characters that start a comment."""
    width: int
    """The number of cells in the header or, with none, in most of the first rows."""
    positions: Sequence[Sequence[int]]
    """Each field's columns. A field with none gets its default."""
    names: Sequence[str] = ()
    """The header's cells, if fields were found by name."""
    header: str = ""
    """The text of the header, if there is one."""
    header_is_no_data: bool = False
    """Whether the header has a word above a column of numbers, although every field is text."""
    is_padded: bool = False
    """Whether spaces beside a separator are there for the eye."""
    is_generated: bool = False
    """Whether mapred or Spark wrote the file, so that every row below the header is data."""
    length: int = 0
    """The number of cells that rows have, counting all that the fields take. It is 0 if that is not checked."""
    may_be_adjacency: bool = False
    """Whether the cells to spare could be further neighbours. An empty one then makes its row shorter."""
    symmetry: str = ""
    """The symmetry of a Matrix Market file that holds only one triangle."""
    entries: int | None = None
    """The number of rows, if the file declares it."""
    notice: str = ""

    @property
    def needed(self) -> int:
        """How many of a row's first cells the fields take."""
        return 1 + max(max(positions, default=0) for positions in self.positions)

    def noting(self, notice: str) -> "Dialect":
        """Give this dialect with one more notice for the user, unless that is empty."""
        notices = [text for text in (self.notice, notice) if text]
        return self._replace(notice="; ".join(notices))


class Quotes(NamedTuple):
    """The quote character, and the one that escapes it if that is another. Either may be empty."""

    quote: str
    escape: str

    @staticmethod
    def of(options: ReadOptions) -> "Quotes":
        if options.escape is None or options.escape == options.quote:
            return Quotes(options.quote, "")
        return Quotes(options.quote, options.escape)

    @property
    def codes(self) -> tuple[int, int]:
        """The two characters as the kernels take them."""
        return _code(self.quote), _code(self.escape)

    def split(self, row: str, sep: str) -> list[str]:
        """The cells of one row, up to one more than MOST_COLUMNS."""
        if sep == WHITESPACE:
            return row.split(None, MOST_COLUMNS)
        if not self.quote or self.quote not in row:
            return row.split(sep, MOST_COLUMNS)
        if self.escape:  # The csv module's own escapes would count outside quotes too.
            row = re.sub(f"{re.escape(self.escape)}(.)", self._without_escape, row)
        earlier_limit = csv.field_size_limit(len(row))
        try:
            return next(csv.reader([row], delimiter=sep, quotechar=self.quote))[: MOST_COLUMNS + 1]
        except csv.Error:  # A stray quote hides a line end from the kernel, but not from this reader.
            return row.split(sep, MOST_COLUMNS)
        finally:
            csv.field_size_limit(earlier_limit)

    def _without_escape(self, escaped: re.Match[str]) -> str:
        """Respell an escape and the character after it as standard CSV has them."""
        character = escaped[1]
        if character == self.escape:
            return self.escape
        if character == self.quote:
            return 2 * self.quote
        return escaped[0]


def _code(character: str) -> int:
    return ord(character) if character else -1


@cache
def quoting_for(sep: str, quotes: Quotes, comment: str) -> Quoting | None:
    """Give the automaton that finds the line ends inside quotes, or None if the table has no quoting."""
    if not quotes.quote or sep == WHITESPACE:
        return None
    return Quoting(ord(sep), *quotes.codes, comment.encode())


def blanks(sep: str) -> bytes:
    """Give the bytes that a row may hold and still count as empty."""
    return f" \t{sep}".encode()
