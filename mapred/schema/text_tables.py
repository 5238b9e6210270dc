"""The columns of a table of text, whose separator and header are found with no record type to go by."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from mapred.columns.column import fields_of
from mapred.errors import BadValue, brief
from mapred.io.csv import matrix_market
from mapred.io.csv.sample import ROWS, Row, TableSample
from mapred.io.options import ReadOptions
from mapred.schema import guess
from mapred.schema.cells import of_cells
from mapred.schema.guess import FileGuess, Guess
from mapred.schema.sampling import Sampler
from mapred.types.nested import optional
from mapred.types.records import StructType
from mapred.types.strings import TEXT

_CELL = optional(TEXT)
_SEPARATORS = {"csv": "\t;,|", "tsv": "\t;,|", "text": "\t;,| "}
"""The separators to try for each format. The first wins a tie, and a comma comes late as it may be a decimal mark."""
_USUAL = {"csv": ",", "tsv": "\t"}
_LEAST_EVEN = {"csv": 0.5, "tsv": 0.5, "text": 0.9}
"""The share of the first rows that a separator must cut into equally many cells."""
_YEAR = re.compile(r" *(1[89]|20)\d\d *")
_DATE_PATTERNS = ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%Y/%m/%d")
_MATRIX_VALUES = {"pattern": {}, "integer": {"value": guess.INT}, "complex": {"real": guess.FLOAT, "imag": guess.FLOAT}}
"""The fields after the row and the column, by the kind of entry that a Matrix Market banner names."""


class _TableShape(NamedTuple):
    """What the first rows of a file look like when they are cut at one separator."""

    sep: str
    rows: Sequence[Row]
    """The first rows, without any titles above the table."""
    width: int
    """The most common number of cells in a row."""
    evenness: float
    """The share of the rows that have `width` cells."""


class _TextRow(tuple[object, ...]):
    """A row whose fields are all text. Its name is what messages call it."""


_TextRow.__name__ = "Row"


def of_text(sampler: Sampler, format: str) -> FileGuess:
    """Guess the type of the rows of a CSV, TSV, Matrix Market or plain text file."""
    options = sampler.options
    sample = TableSample(sampler.path, options)
    if format == "mtx" or matrix_market.has_banner(sample.first_line):
        return _of_matrix(sample.first_line)
    layout = _layout(sample, format, options)
    if layout is None:
        return FileGuess(guess.STR, notes=("The file is no table, so a record is a line.",), mixed=guess.STR)
    if not layout.rows:
        return FileGuess(guess.UNSEEN, sampled_rows=0, mixed=guess.STR)

    has_header = options.header
    if has_header is None:
        has_header = _has_header(layout.rows, format)
    if has_header and "\ufffd" in layout.rows[0].text:
        raise BadValue(f"its header is not {options.encoding.upper()}; name the file's encoding with --encoding")
    header = layout.rows[0].cells if has_header else []
    names, notes = _usable_names(header)

    # Read every cell as text, and then guess a type for each column.
    datatype = _row_of_cells(names, layout.width)
    rows = sampler.read(datatype, sep=layout.sep, header=has_header)
    columns = [_CELL.decode(column) for column in fields_of(rows.column)]
    guesses = [of_cells(cells, options) for cells in columns]
    row = _row_of_guesses(names, guesses)

    texts = [cells for field, cells in zip(guesses, columns, strict=True) if field.annotation == "str"]
    notes += _about_decimal_marks(texts, options)
    notes += _about_dates(texts, options)
    return FileGuess(row, sampled_rows=len(rows.column), is_whole=rows.is_whole, notes=tuple(notes), mixed=guess.STR)


def _row_of_cells(names: Sequence[str], width: int) -> StructType:
    """Make a type that reads the named columns as text, or all `width` columns if there are no names."""
    if names:
        return StructType([_CELL] * len(names), _TextRow, names)
    return StructType([_CELL] * width)


def _row_of_guesses(names: Sequence[str], guesses: Sequence[Guess]) -> Guess:
    if names:
        return guess.record(dict(zip(names, guesses, strict=True)))
    return guess.unnamed_record(guesses)


def _of_matrix(banner: str) -> FileGuess:
    """Give the type of the entries of a Matrix Market file, from its first line."""
    words = banner.lower().split()
    values = {"value": guess.FLOAT}
    for kind, fields in _MATRIX_VALUES.items():
        if kind in words:
            values = fields
            break
    return FileGuess(guess.record({"row": guess.INT, "column": guess.INT, **values}))


def _layout(sample: TableSample, format: str, options: ReadOptions) -> _TableShape | None:
    """Find the separator that cuts the rows most evenly. It gives None for text that is no table."""
    layouts = [_cut_at(sample, sep) for sep in options.sep or _SEPARATORS[format]]
    if options.sep:
        return layouts[0]
    tables = [each for each in layouts if each.width > 1 and each.evenness >= _LEAST_EVEN[format]]
    if format != "text":
        return max(tables, key=lambda each: each.evenness, default=_cut_at(sample, _USUAL[format]))

    # Prose has commas and spaces too, but no column of numbers.
    cut_at_spaces = layouts[-1]
    tables = [each for each in [*tables, cut_at_spaces] if each.sep == "\t" or _has_numbers(each)]
    return max(tables, key=lambda each: (each.width > 1, each.evenness), default=None)


def _cut_at(sample: TableSample, sep: str) -> _TableShape:
    """Cut the first rows at a separator, and measure how evenly it cuts them."""
    rows = list(islice(sample.rows(sep, sample.comment(sep)), ROWS))
    if not rows:
        return _TableShape(sep, rows, width=0, evenness=0)
    widths = Counter(len(row.cells) for row in rows)
    width = max(widths, key=lambda width: (widths[width], width))

    # The table starts at the first row that fills over half of its cells. Any rows above that are titles.
    is_full = [2 * sum(map(bool, row.cells)) > width for row in rows]
    if any(is_full):
        rows = rows[is_full.index(True) :]
    evenness = sum(len(row.cells) == width for row in rows) / len(rows)
    return _TableShape(sep, rows, width, evenness)


def _has_numbers(layout: _TableShape) -> bool:
    """Tell whether the rows are cut evenly, and some column has only numbers below any header."""
    data = layout.rows[1:] or layout.rows
    is_even = layout.evenness >= _LEAST_EVEN["text"]
    return is_even and any(all(row.has_number_at(position) for row in data) for position in range(layout.width))


def _has_header(rows: Sequence[Row], format: str) -> bool:
    """Guess whether the first row holds names: it has words above numbers, years among words, or no number."""
    first, *below = rows
    if below and first.words_above_numbers(below[:1]):
        return True
    numbers = [cell for position, cell in enumerate(first.cells) if first.has_number_at(position)]
    are_years = 1 < len(numbers) < first.filled and all(map(_YEAR.fullmatch, numbers))
    return are_years or (not numbers and format != "text")


def _usable_names(header: Sequence[str]) -> tuple[list[str], list[str]]:
    """Give the names by which a field can find a column, and notes on the others."""
    counts = Counter(name.strip() for name in header)
    notes = [
        f"Left out: the columns that share the name {brief(name)}." for name in counts if name and counts[name] > 1
    ]
    if any(not name.strip() for name in header[:-1]):
        notes.append("Left out: a column with no name.")
    return [name for name in counts if name and counts[name] == 1], notes


def _about_decimal_marks(texts: Sequence[Sequence[str | None]], options: ReadOptions) -> list[str]:
    """Give a note if columns of text would be numbers once the user named their decimal mark."""
    if options.decimal:
        return []
    for mark in ",.":
        if any(of_cells(cells, replace(options, decimal=mark)).annotation in ("int", "float") for cells in texts):
            return [f"With --decimal {mark} more columns are numbers."]
    return []


def _about_dates(texts: Sequence[Sequence[str | None]], options: ReadOptions) -> list[str]:
    """Give a note if columns of text would be dates once the user named their pattern. It lists all that fit."""
    if options.dates:
        return []
    flags = [
        f"--dates {pattern}"
        for pattern in _DATE_PATTERNS
        if any(of_cells(cells, replace(options, dates=pattern)).annotation == "date" for cells in texts)
    ]
    if not flags:
        return []
    return [f"With {' or '.join(flags)} more columns are dates."]
