"""Finding a table's dialect from its first rows and the record type: by its header's names if it has such."""

import os
import re
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from mapred.errors import BadValue, brief
from mapred.io.csv import matrix_market
from mapred.io.csv.dialect import MOST_COLUMNS, Dialect
from mapred.io.csv.positional import PositionalSniffer, as_header, is_padded
from mapred.io.csv.sample import ROWS, Row, TableSample
from mapred.io.options import WHITESPACE, ReadOptions
from mapred.types.datatype import DataType
from mapred.types.fields import Field, Header, is_named, is_text
from mapred.types.spelling import nearest, require_no_misspelling

_USUAL_SEPARATORS = {"csv": ",", "tsv": "\t"}
_PART = re.compile(r"part-\d{5}")
_ROWS_SHOWING_NUMBERS = 12  # So many of the first rows show whether a header has a word above a column of numbers.


class _HeaderCandidate(NamedTuple):
    """A row that might be the header."""

    lacking: int
    """The number of fields that it does not name."""
    sep: str
    comment: str
    row: Row


class Sniffer:
    """Finds a file's dialect: by its Matrix Market banner, by a header that names the fields, or by position."""

    def __init__(self, path: str, format: str, datatype: DataType, fields: list[Field], options: ReadOptions) -> None:
        self._path = path
        self._format = format
        self._datatype = datatype
        self._fields = fields
        self._options = options
        self._sample = TableSample(path, options)
        self._usual_sep = _USUAL_SEPARATORS.get(format, WHITESPACE)

    @cached_property
    def _positional(self) -> PositionalSniffer:
        return PositionalSniffer(self._sample, self._usual_sep, self._datatype, self._fields, self._options)

    def dialect(self) -> Dialect:
        dialect = self._dialect()
        if dialect.width > MOST_COLUMNS:
            raise BadValue(
                f"has more than the limit of {MOST_COLUMNS:,} columns; look for missing line ends, or use .npy"
            )

        names = list(dialect.names)
        has_own_header = bool(names) and (names == ["key", "value"] or not is_named(self._datatype))
        is_part = bool(_PART.match(os.path.basename(self._path)))
        return dialect._replace(is_generated=has_own_header or is_part)

    def _dialect(self) -> Dialect:
        if self._format == "mtx" or matrix_market.has_banner(self._sample.first_line):
            return self._of_matrix()
        if self._options.header is False:
            return self._positional.dialect()

        best = self._best_header()
        if best and not Header(best.row.cells).lacks(self._fields):
            return self._by_name(best)
        if best and is_named(self._datatype) and self._positional.needs_header():
            raise self._no_header(best.row)
        return self._positional.dialect()

    def _best_header(self) -> _HeaderCandidate | None:
        """The first of the rows that name the most fields, under any separator."""
        best = None
        wanted = [field for field in self._fields if not field.from_path]
        separators = self._options.sep or dict.fromkeys(self._usual_sep.strip(" ") + ",\t;| ")
        # The names of a tuple's columns are mapred's own, so no title comes before them.
        most_rows = ROWS if is_named(self._datatype) else 1
        for sep in separators:
            comment = self._options.comment or ""
            if sep == WHITESPACE:
                comment = self._sample.comment(sep)
            for row in islice(self._sample.rows(sep, comment), most_rows):
                header = Header(row.cells)
                lacking = sum(not header.holds(field) for field in wanted)
                if best is None or lacking < best.lacking:
                    best = _HeaderCandidate(lacking, sep, comment, row)
                if not lacking:
                    return best
        return best

    def _by_name(self, candidate: _HeaderCandidate) -> Dialect:
        """Give the dialect in which each field has the columns that bear its name in this header."""
        _, sep, comment, row = candidate
        positions = list(map(Header(row.cells).positions, self._fields))
        placed = list(zip(self._fields, positions, strict=True))
        taken = {position for columns in positions for position in columns}
        lacking = [field.name for field, columns in placed if not (columns or field.from_path)]
        unused = [name for position, name in enumerate(row.cells) if position not in taken]
        require_no_misspelling(lacking, unused)

        dialect = Dialect(
            origin=row.stop,
            sep=sep,
            comment=comment,
            width=len(row.cells),
            positions=positions,
            names=row.cells,
            header=row.text,
            is_padded=is_padded(row.text, sep),
        )
        if all(is_text(field.datatype) for field, columns in placed if columns):
            first_rows = islice(self._sample.rows(sep, comment), _ROWS_SHOWING_NUMBERS)
            below = [each for each in first_rows if each.stop > row.stop]
            data = [each for each in below if each.text != row.text]
            dialect = dialect._replace(header_is_no_data=bool(data and row.words_above_numbers(data)))
        if not (taken or self._options.header):  # With every field in the path, nothing shows that it is a header.
            return dialect.noting(as_header(row))
        return dialect

    def _no_header(self, row: Row) -> BadValue:
        """Make the error for a file in which no row names all the fields. `row` names the most."""
        header = Header(row.cells)
        lacking = header.lacks(self._fields)
        remedy = "rename the fields, give the separator with --sep, or read by position with --no-header"
        if "\ufffd" in row.text:
            remedy = "name the file's encoding with --encoding"
        return BadValue(
            f"none of the first {ROWS} rows is a header with all the fields of {self._datatype.name}; the nearest, "
            f"{brief(row.text)}, lacks {', '.join(lacking)}; {remedy}{nearest(lacking, header.unused_by(self._fields))}"
        )

    def _of_matrix(self) -> Dialect:
        """Give the dialect of a Matrix Market file, whose entries follow its banner, its comments and a size line."""
        symmetry = matrix_market.symmetry(self._sample.first_line, self._fields)
        first_rows = list(islice(self._sample.rows(WHITESPACE, "%"), 2))
        size = first_rows[0] if first_rows else Row(stop=0, text="", cells=[])
        if len(size.cells) != 3 or not all(map(str.isdecimal, size.cells)):
            raise BadValue(f"expected a size line of rows, columns and entries, got {brief(size.text)}")

        cells = first_rows[1].cells if len(first_rows) > 1 else []
        return Dialect(
            origin=size.stop,
            sep=WHITESPACE,
            comment="%",
            width=len(cells),
            positions=self._positional.columns(cells),
            symmetry=symmetry,
            entries=int(size.cells[2]),
        )
