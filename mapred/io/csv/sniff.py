"""Finding a table's separator, its header and the columns of each field, from its first rows and the record type."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, takewhile
from typing import NamedTuple

from mapred.errors import BadValue, brief
from mapred.io.csv import matrix_market
from mapred.io.csv.cells import MISSING, parser
from mapred.io.csv.sample import COMMENTS, MOST_COLUMNS, ROWS, Row, Sample
from mapred.io.options import WHITESPACE, ReadOptions
from mapred.types.datatype import DataType
from mapred.types.fields import Field, Header, by_position, is_named, is_text, is_vector, takes_all

_USUAL = {"csv": ",", "tsv": "\t"}
_VOTERS = 12
_USUAL_SPARE = 2  # An edge's weight and time.
_SPACES = "a space follows each separator, and is kept in text; strip it, or add a header that is spaced alike"
_ROW_NAMES = "rows have one cell more than the header; if they start with R's row names, add a field for those"
_TOTAL = re.compile(r'[\s,;|"]*(Grand [Tt]otal|Totals?|TOTALS?|Sum|SUM)[ :"]*[\t,;|]')
_NUMERIC = re.compile(r"[-+.]*\d")


class Dialect(NamedTuple):
    origin: int
    """Where the rows begin, past any header."""
    sep: str
    comment: str
    width: int
    """The number of cells in the header or, with none, in the first row."""
    positions: Sequence[Sequence[int]]
    """Each field's columns. With none it has its default."""
    names: Sequence[str] = ()
    """The header's cells, if fields were found by name."""
    header: str = ""
    symmetry: str = ""
    notice: str = ""
    filled: int = 0
    """If not 0, a row with another number of filled cells calls for a warning."""
    entries: int | None = None
    """The number of rows, if the file declares it."""

    @property
    def needed(self) -> int:
        """How many of a row's first cells the fields take."""
        return 1 + max(max(positions, default=0) for positions in self.positions)

    def noting(self, notice: str) -> "Dialect":
        return self._replace(notice="; ".join(filter(None, [self.notice, notice])))


class Sniffer:
    def __init__(self, path: str, format: str, datatype: DataType, fields: list[Field], options: ReadOptions) -> None:
        self._format, self._datatype, self._options = format, datatype, options
        self._sample, self._fields = Sample(path, options), fields
        self._usual = _USUAL.get(format, WHITESPACE)
        self._typed = [not is_text(field.datatype) for field in self._fields]
        # A decimal comma must not steer the search. If it is there undeclared, reading reports it.
        marks = [replace(options, decimal=mark) for mark in options.decimal or ".,"]
        self._parsers = [[parser(field.cell, each) for each in marks] for field in self._fields]

    def dialect(self) -> Dialect:
        dialect = self._dialect()
        if dialect.width > MOST_COLUMNS:
            raise BadValue(
                f"has more than the limit of {MOST_COLUMNS:,} columns; look for missing line ends, or use .npy"
            )
        if dialect.header and _TOTAL.match(last := self._sample.last_line()):
            return dialect.noting(f"the last row, {brief(last)}, is read as data; if it adds up the others, remove it")
        return dialect

    def _dialect(self) -> Dialect:
        if self._format == "mtx" or matrix_market.has_banner(self._sample.first_line):
            return self._of_matrix()
        if self._options.header is False:
            return self._by_position()
        if found := self._by_name():
            return found
        rows = self._rows(sep := self._separator())
        # An edge list or a file of points seldom has a header, whatever type it is read as.
        bare = sep == self._usual == WHITESPACE and not self._options.header and any(self._typed)
        if is_named(self._datatype) and rows and not (bare and self._fits(rows[0])):
            raise self._no_header()
        return self._by_position()

    def _separators(self) -> Sequence[str]:
        """In the order of trust. Semicolons come before commas, which may be decimal marks."""
        if self._options.sep:
            return self._options.sep
        if self._usual == WHITESPACE:
            return " \t;|," if all(self._typed) and all(field.datatype.fixed for field in self._fields) else "\t;|, "
        return "\t;|, " if any(self._typed) else list(dict.fromkeys(self._usual + "\t;|,"))

    def _comment(self, sep: str) -> str:
        if self._options.comment is not None:
            return self._options.comment
        # Elsewhere a row may well start with #tag or #N/A.
        return COMMENTS if sep == WHITESPACE or self._sample.first_line.startswith(("# ", "% ", "%%", "##")) else ""

    def _rows(self, sep: str, count: int = ROWS) -> list[Row]:
        return list(islice(self._sample.rows(sep, self._comment(sep)), count))

    def _headers(self) -> list[tuple[int, str, str, Row]]:
        """The rows that might be the header, best first: how many fields each lacks, separator, comment and row."""
        found, wanted = [], [field for field in self._fields if not field.from_path]
        for sep in self._options.sep or dict.fromkeys(self._usual.strip(" ") + ",\t;| "):
            comment = self._comment(sep) if sep == WHITESPACE else self._options.comment or ""
            # The names of a tuple's columns are mapred's own, so no title comes before them.
            for row in islice(self._sample.rows(sep, comment), ROWS if is_named(self._datatype) else 1):
                header = Header(row.cells)
                found.append((sum(not header.holds(field) for field in wanted), sep, comment, row))
                if not found[-1][0]:
                    return found[-1:]
        return sorted(found, key=lambda candidate: candidate[0])

    def _by_name(self) -> Dialect | None:
        for _, sep, comment, row in self._headers()[:1]:
            if not (header := Header(row.cells)).lacks(self._fields):
                positions = list(map(header.positions, self._fields))
                dialect = Dialect(row.stop, sep, comment, len(row.cells), positions, row.cells, row.text)
                # With every field in the path, nothing shows that this row is a header.
                return dialect if any(positions) or self._options.header else dialect.noting(_as_header(row))
        return None

    def _no_header(self) -> BadValue:
        row = self._headers()[0][-1]
        lacking = ", ".join(Header(row.cells).lacks(self._fields))
        remedy = "rename the fields, give the separator with --sep, or read by position with --no-header"
        return BadValue(
            f"none of the first {ROWS} rows is a header with all the fields of {self._datatype.name}; the nearest, "
            f"{brief(row.text)}, lacks {lacking}; "
            + ("name the file's encoding with --encoding" if "\ufffd" in row.text else remedy)
        )

    def _separator(self) -> str:
        """The first that makes records of most rows. Failing that, the first that splits them."""
        splitting = []
        for sep in self._separators():
            rows = self._rows(sep)[-_VOTERS:]
            split = [row for row in rows if len(row.cells) > 1]
            if rows and 2 * len(split) >= len(rows):
                if 2 * sum(map(self._fits, split)) >= len(rows):
                    return sep
                splitting.append(sep)
        return self._options.sep or next(iter(splitting), self._usual)

    def _columns(self, cells: Sequence[str], first: int = 0) -> list[list[int]]:
        used = len(cells)
        while used > 1 and not cells[used - 1].strip() and takes_all(self._datatype):
            used -= 1
        return by_position(self._fields, used, first)

    def _fits(self, row: Row) -> bool:
        return all(
            position < len(row.cells) and self._reads(index, row.cells[position].strip())
            for index, positions in enumerate(self._columns(row.cells))
            for position in positions[:_VOTERS]
        )

    def _reads(self, field: int, cell: str) -> bool:
        for parse in self._parsers[field]:
            try:
                parse(cell or None)
            except BadValue:
                continue
            return not (self._typed[field] and cell.endswith(","))
        return False

    def _is_heading(self, row: Row) -> bool:
        """Whether it has words, and nothing like a value, where values that are not text belong."""
        positions = [
            at for typed, ats in zip(self._typed, self._columns(row.cells), strict=True) if typed for at in ats
        ]
        cells = [row.cells[at].strip().lower() for at in positions if at < len(row.cells)]
        return (len(cells) < len(positions) or not MISSING.issuperset(cells)) and not any(map(_NUMERIC.match, cells))

    def _heading(self, rows: list[Row]) -> int:
        """How many rows come before the data."""
        unfit = list(takewhile(lambda row: not self._fits(row), rows))
        headings = [index for index, row in enumerate(unfit[: 1 if unfit == rows else None]) if self._is_heading(row)]
        if not all(self._typed):  # Then a bad row looks like a header, so the first of full width settles it.
            full = [index for index in headings if len(rows[index].cells) >= len(self._fields)]
            headings = full[:1] or headings
        return headings[-1] + 1 if headings else 0

    def _by_position(self) -> Dialect:
        sep, header = self._separator(), self._options.header
        rows, notice = self._rows(sep), ""
        skipped = 0 if header is False or not rows else self._heading(rows) or int(bool(header))
        if header is None and skipped:
            notice = _as_header(rows[skipped - 1])
        elif header is None and rows and self._may_be_header(rows):
            notice = f"taking {brief(rows[0].text)} for data; --no-header says so, and --header skips it"
        above = rows[skipped - 1] if skipped else Row(self._sample.origin, "", [])
        cells = next((row.cells for row in rows[skipped:] if self._fits(row)), rows[-1].cells if rows else [])
        # pandas and R number the rows in a first column that has no name.
        numbered = len(above.cells) > len(self._fields) and not above.cells[0] and all(above.cells[1:])
        positions = self._columns(cells, int(numbered))
        dialect = Dialect(above.stop, sep, self._comment(sep), len(cells), positions, (), above.text, notice=notice)
        if not above.text and not all(self._typed) and len(cells) > 1 and all(cell[:1] == " " for cell in cells[1:]):
            dialect = dialect.noting(_SPACES)
        if above.filled >= dialect.needed and all(row.filled == above.filled + 1 for row in rows[skipped:]):
            dialect = dialect.noting(_ROW_NAMES if rows[skipped:] else "")
        # Under a header that names every column, an empty cell is a missing value and not a shorter list.
        if takes_all(self._datatype) or (sep != WHITESPACE and len(above.cells) >= len(cells)):
            return dialect
        return self._watching_widths(dialect, rows[skipped:])

    def _may_be_header(self, rows: list[Row]) -> bool:
        """Whether a first row that reads as data could as well be names: all text, or pandas' 0, 1, 2 over floats."""
        if not any(self._typed):
            return self._usual != WHITESPACE
        counts_up = rows[0].cells == list(map(str, range(len(rows[0].cells))))
        return counts_up and len(rows) > 1 and all("." in row.text for row in rows[1:])

    def _watching_widths(self, dialect: Dialect, rows: list[Row]) -> Dialect:
        """Cells to spare are ignored. That suits weights, which all rows have, but would cut an adjacency list."""
        needed = dialect.needed
        if dialect.sep == WHITESPACE and not all(self._typed):  # Then uneven rows are errors.
            return dialect
        filled = [(max(row.filled, needed), row) for row in rows if self._fits(row)]
        if len({count for count, _ in filled}) > 1:
            return dialect.noting(ragged(max(filled)[1].text, needed))
        if filled and filled[0][0] > needed + _USUAL_SPARE and not dialect.header:
            dialect = dialect.noting(f"rows have {filled[0][0]} cells, {_only_the_first(needed)}")
        return dialect._replace(filled=filled[0][0] if filled else needed)

    def _of_matrix(self) -> Dialect:
        symmetry = matrix_market.symmetry(self._sample.first_line, self._fields)
        size, *entries = list(islice(self._sample.rows(WHITESPACE, "%"), 2)) or [Row(0, "", [])]
        if len(size.cells) != 3 or not all(map(str.isdecimal, size.cells)):
            raise BadValue(f"expected a size line of rows, columns and entries, got {brief(size.text)}")
        cells = entries[0].cells if entries else []
        dialect = Dialect(size.stop, WHITESPACE, "%", len(cells), self._columns(cells))
        return dialect._replace(symmetry=symmetry, entries=int(size.cells[2]))


def _as_header(row: Row) -> str:
    return f"taking the rows up to {brief(row.text)} for a header; --header says so, and --no-header reads them as data"


def ragged(row: str, needed: int) -> str:
    return f"rows such as {brief(row)} differ in length from others, {_only_the_first(needed)}"


def _only_the_first(needed: int) -> str:
    return (
        f"and only the first {needed} cells of each are read; "
        "if this is an adjacency list, put one edge on each line, or read its lines as str and split them"
    )


def cell_type(field: Field, dialect: Dialect, positions: Sequence[int]) -> DataType:
    """A vector has a number in each of its columns, unless one column has its name and holds it as a list."""
    as_list = is_vector(field.datatype) and dialect.names and Header(dialect.names).position(field.name) == positions[0]
    return field.datatype if as_list else field.cell
