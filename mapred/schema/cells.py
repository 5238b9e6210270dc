"""The type that some cells of text suggest. It is stricter than a reader: 007 stays text, and 1 is no bool."""

import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time, timedelta
from typing import Annotated, Any, NamedTuple
from uuid import UUID

import numpy as np

from mapred.columns.column import binary_of
from mapred.io.csv.cells import MISSING, CellConverter
from mapred.io.options import ReadOptions
from mapred.schema import guess
from mapred.schema.guess import Guess
from mapred.types.annotations import datatype_for
from mapred.types.strings import TEXT
from mapred.types.temporal import Zone

_FIRST_CELLS = 20  # Most types fail on these, which spares converting the rest.


class _CellType(NamedTuple):
    """A type to try for some cells."""

    guess: Guess
    annotation: Any
    spelling: str
    """A pattern that every cell must match, beside being read as this type."""


_NUMBERS = [
    _CellType(guess.BOOL, bool, "true|false"),
    _CellType(guess.INT, int, r"-?(0|[1-9]\d*|[1-9]\d{0,2}(,\d{3})+)"),
    _CellType(guess.UINT64, np.uint64, r"0|[1-9]\d*"),
    # A float would round an integer of over 15 digits.
    _CellType(guess.FLOAT, float, r"(?!\+\d+$|-?0\d|-?\d{16,}$)[-+]?([\d.,]+(e[-+]?\d+)?|nan|inf|infinity)"),
]
_TIMES = [
    _CellType(guess.DATE, date, r"[^:]*[-/. ][^:]*"),
    _CellType(guess.INSTANT, Annotated[datetime, Zone("UTC")], r".*:.*"),
    _CellType(guess.DATETIME, datetime, r".*[-/. ].*"),
    _CellType(guess.TIME, time, r"\d\d?:\d\d(:.*)?"),
    _CellType(guess.TIMEDELTA, timedelta, r"-?\d+:\d\d:\d\d.*"),
    _CellType(guess.UUID, UUID, r"\w{8}(-\w{4}){3}-\w{12}"),
]


def of_cells(cells: Iterable[str | None], options: ReadOptions) -> Guess:
    """Guess the type of a table's column. None stands for an empty cell with no quotes."""
    distinct = dict.fromkeys(cells)
    texts = [cell for cell in distinct if cell is not None]
    has_empty = len(texts) < len(distinct)
    if not texts:
        return guess.UNSEEN.optional(has_empty)

    is_missing = {text: text.strip().lower() in MISSING for text in texts}
    values = [text for text in texts if not is_missing[text]]
    found = _first_that_reads(values, _NUMBERS + _TIMES, options) if values else None
    if found is None:
        return guess.STR.optional(has_empty)

    # A word such as "NA" makes the column optional, unless the type reads it, as a float reads "nan".
    gaps = [text for text in texts if is_missing[text]]
    return found.guess.optional(has_empty or not _reads(found, gaps, options))


def of_strings(strings: Iterable[str], options: ReadOptions) -> Guess:
    """Guess the type of some JSON strings. They are never numbers, which JSON spells without quotes."""
    found = _first_that_reads(list(dict.fromkeys(strings)), _TIMES, options, padding="")
    return found.guess if found else guess.STR


def _first_that_reads(
    texts: Sequence[str], candidates: Iterable[_CellType], options: ReadOptions, padding: str = " "
) -> _CellType | None:
    """Find the first candidate that reads all the texts, once their `padding` is stripped."""
    cells = [text.strip(padding) for text in texts]
    for candidate in candidates:
        if _reads(candidate, cells[:_FIRST_CELLS], options) and _reads(candidate, cells, options):
            return candidate
    return None


def _reads(candidate: _CellType, cells: Sequence[str], options: ReadOptions) -> bool:
    """Tell whether every cell has a candidate's spelling, and the CSV reader converts it to that type."""
    spelling = re.compile(candidate.spelling, re.IGNORECASE)
    if not all(map(spelling.fullmatch, cells)):
        return False
    converter = CellConverter(datatype_for(candidate.annotation), options)
    _, faults = converter.convert(binary_of(TEXT.encode(cells)), np.ones(len(cells), np.bool_))
    return not faults
