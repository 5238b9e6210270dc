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
from mapred.schema.guess import FileGuess
from mapred.schema.sampling import Sampler
from mapred.types.nested import optional
from mapred.types.records import StructType
from mapred.types.strings import TEXT

_CELL = optional(TEXT)
_SEPARATORS = {"csv": "\t;,|", "tsv": "\t;,|", "text": "\t;,| "}  # A comma may be a decimal mark.
_USUAL = {"csv": ",", "tsv": "\t"}
_LEAST_EVEN = {"csv": 0.5, "tsv": 0.5, "text": 0.9}
"""The share of the first rows that a separator must cut into equally many cells."""
_YEAR = re.compile(r" *(1[89]|20)\d\d *")
_DATE_PATTERNS = ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%Y/%m/%d")
_MATRIX_VALUES = {"pattern": {}, "integer": {"value": guess.INT}, "complex": {"real": guess.FLOAT, "imag": guess.FLOAT}}


class _TableShape(NamedTuple):
    sep: str
    rows: Sequence[Row]
    """The first ones, without any titles."""
    width: int
    evenness: float


class _TextRow(tuple[object, ...]):
    """A row whose fields are all text. Its name is what messages call it."""


_TextRow.__name__ = "Row"


def of_text(sampler: Sampler, format: str) -> FileGuess:
    options = sampler.options
    sample = TableSample(sampler.path, options)
    if format == "mtx" or matrix_market.has_banner(sample.first_line):
        return _of_matrix(sample.first_line)
    layout = _layout(sample, format, options)
    if layout is None:
        return FileGuess(guess.STR, notes=("The file is no table, so a record is a line.",), mixed=guess.STR)
    if not layout.rows:
        return FileGuess(guess.UNSEEN, sampled_rows=0, mixed=guess.STR)
    has_header = _has_header(layout.rows, format) if options.header is None else options.header
    if has_header and "\ufffd" in layout.rows[0].text:
        raise BadValue(f"its header is not {options.encoding.upper()}; name the file's encoding with --encoding")
    names, notes = _usable_names(layout.rows[0].cells) if has_header else ([], [])
    datatype = StructType([_CELL] * len(names), _TextRow, names) if names else StructType([_CELL] * layout.width)
    rows = sampler.read(datatype, sep=layout.sep, header=has_header)
    columns = [_CELL.decode(column) for column in fields_of(rows.column)]
    guesses = [of_cells(cells, options) for cells in columns]
    row = guess.record(dict(zip(names, guesses, strict=True))) if names else guess.unnamed_record(guesses)
    texts = [cells for field, cells in zip(guesses, columns, strict=True) if field.annotation == "str"]
    notes += _about_decimal_marks(texts, options)
    notes += _about_dates(texts, options)
    return FileGuess(row, len(rows.column), rows.is_whole, tuple(notes), mixed=guess.STR)


def _of_matrix(banner: str) -> FileGuess:
    words = banner.lower().split()
    values = next((fields for kind, fields in _MATRIX_VALUES.items() if kind in words), {"value": guess.FLOAT})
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
    tables = [each for each in [*tables, layouts[-1]] if each.sep == "\t" or _has_numbers(each)]
    return max(tables, key=lambda each: (each.width > 1, each.evenness), default=None)


def _cut_at(sample: TableSample, sep: str) -> _TableShape:
    rows = list(islice(sample.rows(sep, sample.comment(sep)), ROWS))
    if not rows:
        return _TableShape(sep, rows, width=0, evenness=0)
    widths = Counter(len(row.cells) for row in rows)
    width = max(widths, key=lambda width: (widths[width], width))
    is_full = [2 * sum(map(bool, row.cells)) > width for row in rows]
    rows = rows[is_full.index(True) if any(is_full) else 0 :]
    return _TableShape(sep, rows, width, sum(len(row.cells) == width for row in rows) / len(rows))


def _has_numbers(layout: _TableShape) -> bool:
    data = layout.rows[1:] or layout.rows
    is_even = layout.evenness >= _LEAST_EVEN["text"]
    return is_even and any(all(row.has_number_at(position) for row in data) for position in range(layout.width))


def _has_header(rows: Sequence[Row], format: str) -> bool:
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
    """Tell of text that would be numbers if the user named its decimal mark."""
    for mark in "" if options.decimal else ",.":
        if any(of_cells(cells, replace(options, decimal=mark)).annotation in ("int", "float") for cells in texts):
            return [f"With --decimal {mark} more columns are numbers."]
    return []


def _about_dates(texts: Sequence[Sequence[str | None]], options: ReadOptions) -> list[str]:
    """Tell of text that would be dates if the user named their pattern. Where two patterns fit, both are told."""
    if options.dates:
        return []
    flags = [
        f"--dates {pattern}"
        for pattern in _DATE_PATTERNS
        if any(of_cells(cells, replace(options, dates=pattern)).annotation == "date" for cells in texts)
    ]
    return [f"With {' or '.join(flags)} more columns are dates."] if flags else []
