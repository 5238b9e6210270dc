"""The dialect of a table whose columns go by position, from which of its first rows fit the record type."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import takewhile

from mapred.errors import BadValue, brief
from mapred.io.csv.cells import MISSING, parser
from mapred.io.csv.dialect import Dialect
from mapred.io.csv.sample import Row, TableSample
from mapred.io.options import WHITESPACE, ReadOptions
from mapred.types.datatype import DataType
from mapred.types.fields import Field, by_position, is_text, is_vector, takes_all
from mapred.types.nested import OptionalType, required
from mapred.types.scalars import IntegerType

IF_ADJACENCY = "if this is an adjacency list, put one edge on each line, or read its lines as str and split them"
_VOTERS = 12  # So many rows decide on a separator, and so many cells of a long row stand for the rest.
_MOST_TITLES = 3  # Rows above the header.
_USUAL_SPARE = 2  # An edge's weight and time.
_NUMERIC = re.compile(r"[-+.]*\d")
_KONECT = re.compile(r"% *(sym|asym|bip) +\w+")  # The first line of a graph from the KONECT collection.
_WHICH_HEADER = "--header skips it, and --no-header reads it as data"


class PositionalSniffer:
    """Finds the separator, the header and each field's columns, by trying which rows read as records."""

    def __init__(
        self, sample: TableSample, usual_sep: str, datatype: DataType, fields: list[Field], options: ReadOptions
    ) -> None:
        self._sample = sample
        self._usual_sep = usual_sep
        self._fields = fields
        self._options = options
        self._takes_all = takes_all(datatype)
        self._typed = [not is_text(field.datatype) for field in fields]
        """For each field, whether it is not text, so that a cell can fail to fit it."""
        # A decimal comma must not steer the search. If it is there undeclared, reading reports it.
        with_each_mark = [replace(options, decimal=mark) for mark in options.decimal or ".,"]
        self._parsers = [[parser(field.cell, each) for each in with_each_mark] for field in fields]

    def needs_header(self) -> bool:
        """Whether a named record cannot go by position. An edge list or a file of points seldom has a header."""
        rows = self._rows(self._sep)
        is_bare = self._sep == self._usual_sep == WHITESPACE and not self._options.header and any(self._typed)
        return bool(rows) and not (is_bare and self._fits(rows[0]))

    def dialect(self) -> Dialect:
        sep = self._sep
        rows = self._rows(sep)
        skipped = self._rows_above_data(rows)
        header = rows[skipped - 1] if skipped else Row(stop=self._sample.origin, text="", cells=[])
        fitting = list(filter(self._fits, rows[skipped:]))
        cells: list[str] = []
        if fitting:
            cells = self._usual_cells(fitting)
        elif rows:
            cells = rows[-1].cells

        dialect = self._plain_dialect(header, cells)
        if skipped:
            dialect = dialect._replace(
                is_padded=is_padded(header.text, sep),
                header_is_no_data=bool(fitting and header.words_above_numbers(fitting[:1])),
            )
        elif rows:
            dialect = dialect._replace(is_padded=all(_is_spaced(row.text, sep) for row in rows))

        if self._options.header is None and rows:
            notice = as_header(header) if skipped else self._about_first_row(rows)
            dialect = dialect.noting(notice)
        if header.filled >= dialect.needed:
            dialect = dialect.noting(_about_row_names(header, rows[skipped:]))

        is_exact = sep == WHITESPACE and not all(self._typed)  # A space in a text would shift the cells after it.
        header_gives_width = sep != WHITESPACE and len(header.cells) >= len(cells)
        if self._takes_all or is_exact or header_gives_width:
            return dialect
        dialect = self._with_later_columns(dialect)
        if _KONECT.match(self._sample.first_line):  # It says that each row is one edge, which may lack its weight.
            return dialect
        return self._with_length(dialect, fitting)

    def _plain_dialect(self, header: Row, cells: list[str]) -> Dialect:
        """Find the table's width and each field's columns, from its header and the cells of a usual row."""
        sep = self._sep
        # Under a header that names every column, an empty cell is a missing value and not a shorter list.
        names_all = sep != WHITESPACE and header.filled >= len(cells) > 0
        width = header.filled if names_all and not self._takes_all else len(cells)
        if width > len(cells):
            cells = header.cells[:width]

        # pandas and R number the rows in a first column that has no name.
        is_numbered = len(header.cells) > len(self._fields) and not header.cells[0] and all(header.cells[1:])
        first_column = 1 if is_numbered else 0
        positions = self.columns(cells, first_column)
        return Dialect(
            origin=header.stop,
            sep=sep,
            comment=self._sample.comment(sep),
            width=width,
            positions=positions,
            header=header.text,
        )

    def columns(self, cells: Sequence[str], first: int = 0) -> list[list[int]]:
        """Give each field's positions in a row of these cells, starting at the column `first`."""
        used = len(cells)
        while self._takes_all and used > 1 and not cells[used - 1].strip():
            used -= 1
        return by_position(self._fields, used, first)

    # The separator

    @cached_property
    def _sep(self) -> str:
        """The first separator that makes records of most rows. Failing that, the first that splits them."""
        splitting = []
        for sep in self._separators():
            rows = self._rows(sep)[-_VOTERS:]
            split = [row for row in rows if len(row.cells) > 1]
            if rows and 2 * len(split) >= len(rows):
                if 2 * sum(map(self._fits, split)) >= len(rows):
                    return sep
                splitting.append(sep)
        if self._options.sep:
            return self._options.sep
        return splitting[0] if splitting else self._usual_sep

    def _separators(self) -> Sequence[str]:
        """Give the separators to try, the likeliest first. Semicolons precede commas, which may be decimal marks."""
        if self._options.sep:
            return self._options.sep
        if self._usual_sep == WHITESPACE:
            is_fixed_width = all(self._typed) and all(field.datatype.fixed for field in self._fields)
            return " \t;|," if is_fixed_width else "\t;|, "
        if any(self._typed):
            return "\t;|, "
        return list(dict.fromkeys(self._usual_sep + "\t;|,"))

    def _rows(self, sep: str) -> list[Row]:
        return list(self._sample.rows(sep, self._sample.comment(sep)))

    def _fits(self, row: Row) -> bool:
        """Whether the row reads as a record. A row of several cells may stop before optional fields."""
        for index, positions in enumerate(self.columns(row.cells)):
            for position in positions[:_VOTERS]:
                if position < len(row.cells):
                    fits = self._reads(index, row.cells[position].strip())
                else:
                    fits = len(row.cells) > 1 and isinstance(self._fields[index].datatype, OptionalType)
                if not fits:
                    return False
        return True

    def _reads(self, field: int, cell: str) -> bool:
        """Tell whether a cell reads as the field with this index, under either decimal mark."""
        for parse in self._parsers[field]:
            try:
                parse(cell or None)
            except BadValue:
                continue
            return not (self._typed[field] and cell.endswith(","))
        return False

    # The rows above the data

    def _rows_above_data(self, rows: list[Row]) -> int:
        """How many rows come before the data."""
        if self._options.header is False or not rows:
            return 0
        headings = self._headings(rows)
        if headings or not self._options.header:
            return headings
        return 1 + _titles(rows)

    def _headings(self, rows: list[Row]) -> int:
        """How many of the first rows are titles and headers, by their words where values belong."""
        # Optional fields would take a padded title for a record.
        without_values = len(list(takewhile(self._has_no_values, rows[:_MOST_TITLES])))
        unfit = list(takewhile(lambda row: not self._fits(row), rows[without_values:]))
        above = rows[: without_values + len(unfit)]
        if len(above) == len(rows):  # Then the type is at fault, or an option.
            above = rows[: 1 + _titles(rows)]
        if self._options.escape is None:  # An escaped quote may have shifted the cells from there on.
            above = list(takewhile(lambda row: '\\"' not in row.text, above))

        headings = [index for index, row in enumerate(above) if self._is_heading(row) and not self._fits(row)]
        if not headings:
            return 0
        if all(self._typed) or all(len(rows[index].cells) < len(self._fields) for index in headings):
            return headings[-1] + 1

        # A bad row looks like a header too, so the first with the most names settles it.
        last = max(headings, key=lambda index: sum(map(bool, rows[index].cells)))
        data = rows[len(above) :][:1]
        for index in range(last + 1, len(above)):
            if _has_only_units(rows[index]) or (index in headings and self._is_subheading(rows[index], data)):
                last = index
        return last + 1

    def _typed_cells(self, row: Row) -> list[str | None]:
        """Give the cells of the fields that are not text, in lower case. None stands for one that the row lacks."""
        cells: list[str | None] = []
        for is_typed, positions in zip(self._typed, self.columns(row.cells), strict=True):
            if not is_typed:
                continue
            for position in positions:
                if position < len(row.cells):
                    cells.append(row.cells[position].strip().lower())
                else:
                    cells.append(None)
        return cells

    def _has_no_values(self, row: Row) -> bool:
        """Tell whether some fields are not text, and the row's cells for all of those are empty or lacking."""
        return any(self._typed) and not any(self._typed_cells(row))

    def _is_heading(self, row: Row) -> bool:
        """Whether the row has words, and nothing like a value, where values that are not text belong."""
        cells = self._typed_cells(row)
        return not MISSING.issuperset(cells) and not any(_NUMERIC.match(cell) for cell in cells if cell)

    def _is_subheading(self, row: Row, data: list[Row]) -> bool:
        """Whether a heading below the header, such as one of units, is too unlike `data` to be a bad row."""
        return not row.cells[0].strip() or (bool(data) and row.words_above_numbers(data) > 1)

    def _about_first_row(self, rows: list[Row]) -> str:
        """A notice if the first row reads as data, but could be names. Raises BadValue if it probably is."""
        first, *below = rows[_titles(rows) :]
        if any(self._typed):  # pandas names its columns 0, 1, 2, and writes every float with a point.
            counts_up = first.cells == list(map(str, range(len(first.cells))))
            may_be_names = counts_up and bool(below) and all("." in row.text for row in below)
            is_likely = (
                may_be_names
                and self._sep != WHITESPACE
                and all("." in cell for row in below for cell in row.cells if cell)
            )
        else:
            may_be_names = self._usual_sep != WHITESPACE
            has_number = any(map(first.has_number_at, range(len(first.cells))))
            is_likely = len(below) > 1 and first.words_above_numbers(below) > 0 and not has_number

        if is_likely:
            raise BadValue(f"{brief(first.text)} looks like a header, but fits the record type too; {_WHICH_HEADER}")
        if may_be_names:
            return f"taking {brief(rows[0].text)} for data; {_WHICH_HEADER}"
        return ""

    # The length of rows

    def _usual_cells(self, fitting: list[Row]) -> list[str]:
        """Give the cells of the first row that has the commonest number of cells."""
        usual_length = _commonest(len(row.cells) for row in fitting)
        return next(row.cells for row in fitting if len(row.cells) == usual_length)

    def _with_later_columns(self, dialect: Dialect) -> Dialect:
        """Give columns to the last fields too, whose defaults serve the first rows. A later row may have them."""
        positions = list(dialect.positions)
        following = dialect.needed
        for index, field in enumerate(self._fields):
            if not (positions[index] or field.from_path):
                if is_vector(field.datatype) or (dialect.sep == WHITESPACE and is_text(field.datatype)):
                    break
                positions[index] = [following]
                following += 1
        return dialect._replace(positions=positions)

    def _with_length(self, dialect: Dialect, rows: list[Row]) -> Dialect:
        """Note how many cells the rows have, so that a row of another length can be refused.

        Cells that no field takes are ignored. That suits weights, which all rows have, but would cut an adjacency list.
        """
        needed = dialect.needed
        may_be_adjacency = self._may_be_adjacency(dialect, rows)
        if dialect.sep == WHITESPACE or may_be_adjacency:
            length = _commonest(max(row.filled, needed) for row in rows) if rows else needed
        else:
            length = max([needed, *(row.filled for row in rows if len(row.cells) == dialect.width)])
        dialect = dialect._replace(width=max(dialect.width, length), length=length, may_be_adjacency=may_be_adjacency)

        if not may_be_adjacency or length <= needed + _USUAL_SPARE or dialect.header:
            return dialect
        finding = f"rows have {length} cells, and only the first {needed} of each are read; {IF_ADJACENCY}"
        if needed == 2 and _are_neighbours(rows):
            raise BadValue(f"{finding}; if not, declare a field for each column")
        return dialect.noting(finding)

    def _may_be_adjacency(self, dialect: Dialect, rows: list[Row]) -> bool:
        """Whether the fields, and the cells after theirs, are all integers or all text."""
        placed = [index for index, positions in enumerate(dialect.positions) if positions]
        datatypes = {required(self._fields[index].datatype) for index in placed}
        if len(placed) < 2 or len(datatypes) > 1:
            return False
        [datatype] = datatypes
        needed = dialect.needed
        spare = (cell.strip() for row in rows for cell in row.cells[needed : needed + _VOTERS] if cell.strip())
        return is_text(datatype) or (isinstance(datatype, IntegerType) and all(map(str.isdecimal, spare)))


def as_header(row: Row) -> str:
    """Give the notice that the rows up to this one are taken for a header."""
    return f"taking the rows up to {brief(row.text)} for a header; --header says so, and --no-header reads them as data"


def is_padded(header: str, sep: str) -> bool:
    """Whether a header shows that spaces beside a separator are there for the eye."""
    return _is_spaced(header, sep) or (sep != WHITESPACE and f" {sep}" in header)


def _commonest(lengths: Iterable[int]) -> int:
    """Give the length that occurs most often. Of several such, it is the first."""
    [(length, _)] = Counter(lengths).most_common(1)
    return length


def _is_spaced(row: str, sep: str) -> bool:
    """Tell whether a row has separators, and a space after each of them."""
    return sep != WHITESPACE and row.count(f"{sep} ") == row.count(sep) > 0


def _has_only_units(row: Row) -> bool:
    """Tell whether each cell that is not empty starts with a bracket, as in (kg) or [m/s]."""
    return all(cell.strip().startswith(("(", "[")) for cell in row.cells if cell.strip())


def _titles(rows: list[Row]) -> int:
    """How many of the first rows have nothing but their first cell, above one that has more."""
    for index, row in enumerate(rows[: _MOST_TITLES + 1]):
        if row.filled > 1:
            return index
    return 0


def _about_row_names(header: Row, rows: list[Row]) -> str:
    """A notice if the rows may start with names that the header lacks, as R's do. Raises BadValue if they count up."""
    if not rows or any(row.filled != header.filled + 1 for row in rows):
        return ""
    firsts = [row.cells[0].strip('"') for row in rows]
    finding = "rows have one cell more than the header; if they start with R's row names, add a first field for those"
    if firsts == list(map(str, range(1, len(rows) + 1))):
        raise BadValue(f"{finding}, and if not, a last field for the other cell")
    are_distinct = len(set(firsts)) == len(firsts)
    return finding if are_distinct else ""


def _are_neighbours(rows: list[Row]) -> bool:
    """Tell whether rows look like an adjacency list: each has a vertex of its own, and then its neighbours.

    Most of the vertices must be listed in turn by one of their neighbours.
    """
    vertices = {row.cells[0] for row in rows}
    if len(vertices) < len(rows) or any(len(set(row.cells[: row.filled])) < row.filled for row in rows):
        return False
    neighbours = {row.cells[0]: set(row.cells[1:]) for row in rows}

    def is_listed_back(vertex: str) -> bool:
        return any(vertex in neighbours.get(other, ()) for other in neighbours[vertex])

    mutual = sum(map(is_listed_back, neighbours))
    return 2 * mutual > len(rows)
