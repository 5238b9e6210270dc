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
    origin: int
    """Where the rows begin, past any header."""
    sep: str
    comment: str
    width: int
    """The number of cells in the header or, with none, in most of the first rows."""
    positions: Sequence[Sequence[int]]
    """Each field's columns. With none it has its default."""
    names: Sequence[str] = ()
    """The header's cells, if fields were found by name."""
    header: str = ""
    header_is_no_data: bool = False
    """Whether the header has a word above a column of numbers, although every field is text."""
    is_padded: bool = False
    """Whether spaces beside a separator are there for the eye."""
    is_generated: bool = False
    """Whether mapred or Spark wrote the file, so that every row below the header is data."""
    length: int = 0
    """If not 0, the number of cells that rows have, counting all that the fields take."""
    may_be_adjacency: bool = False
    """Whether the cells to spare could be further neighbours. An empty one then makes its row shorter."""
    symmetry: str = ""
    entries: int | None = None
    """The number of rows, if the file declares it."""
    notice: str = ""

    @property
    def needed(self) -> int:
        """How many of a row's first cells the fields take."""
        return 1 + max(max(positions, default=0) for positions in self.positions)

    def noting(self, notice: str) -> "Dialect":
        return self._replace(notice="; ".join(filter(None, [self.notice, notice])))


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
            row = re.sub(f"{re.escape(self.escape)}(.)", self._standard, row)
        limit = csv.field_size_limit(len(row))
        try:
            return next(csv.reader([row], delimiter=sep, quotechar=self.quote))[: MOST_COLUMNS + 1]
        except csv.Error:  # A stray quote hides a line end from the kernel, but not from this reader.
            return row.split(sep, MOST_COLUMNS)
        finally:
            csv.field_size_limit(limit)

    def _standard(self, escaped: re.Match[str]) -> str:
        return {self.quote: 2 * self.quote, self.escape: self.escape}.get(escaped[1], escaped[0])


def _code(character: str) -> int:
    return ord(character) if character else -1


@cache
def quoting_for(sep: str, quotes: Quotes, comment: str) -> Quoting | None:
    if not quotes.quote or sep == WHITESPACE:
        return None
    return Quoting(ord(sep), *quotes.codes, comment.encode())


def blanks(sep: str) -> bytes:
    """What an empty row may hold."""
    return f" \t{sep}".encode()
