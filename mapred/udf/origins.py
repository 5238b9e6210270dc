"""Where the rows that a stage gives came from. Each refers straight to the input, however many stages lie between."""

import re
from dataclasses import dataclass
from typing import Literal, TypeAlias

from mapred.columns.chunk import Origin
from mapred.columns.column import Ints

Form: TypeAlias = Literal["rows", "one place", "span"] | None
"""What another rank must know of an origin, to word an error as its owner would."""

_THROUGH = " through "
# What a `stand_in` gives in place of a file and a line: the mark of one row, or of a first and a last.
_MARKS = re.compile(f"\0row ([0-9]+)\0(?:{_THROUGH}\0row ([0-9]+)\0)?")
_ALL_ROWS = range(1 << 62)


@dataclass(frozen=True)
class _Rows:
    """An origin in which row i came from the source's row `rows[i]`."""

    source: Origin
    rows: Ints | range

    def __call__(self, row: int) -> str:
        return self.source(int(self.rows[row]))


@dataclass(frozen=True)
class _Span:
    """An origin in which any row may have come from any of the source's rows, from `first` to `last`."""

    source: Origin
    first: int
    last: int

    def __call__(self, row: int) -> str:
        # The source's own places may be spans, of which only the outer ends count.
        first = self.source(self.first).partition(_THROUGH)[0]
        last = self.source(self.last).rpartition(_THROUGH)[2]
        return first if first == last else f"{first}{_THROUGH}{last}"


def _as_rows(origin: Origin) -> _Rows:
    return origin if isinstance(origin, _Rows) else _Rows(origin, _ALL_ROWS)


def starting_at(origin: Origin, first: int) -> Origin:
    """Give the origin of the rows from `first` on."""
    if isinstance(origin, _Span):
        return origin
    known = _as_rows(origin)
    return _Rows(known.source, known.rows[first:])


def picked(origin: Origin, rows: Ints | slice) -> Origin:
    """Give the origin of just these rows."""
    if isinstance(origin, _Span):
        return origin
    if isinstance(rows, slice):
        return starting_at(origin, rows.start)
    known = _as_rows(origin)
    if isinstance(known.rows, range):
        return _Rows(known.source, rows + known.rows.start)
    return _Rows(known.source, known.rows[rows])


def anywhere_in(origin: Origin, first: int, last: int) -> Origin:
    """Give the origin of results that any row from `first` to `last` may have given."""
    if isinstance(origin, _Span):
        return origin
    known = _as_rows(origin)
    final = len(known.rows) - 1
    first_in_source = int(known.rows[min(first, final)])
    last_in_source = int(known.rows[min(last, final)])
    return _Span(known.source, first_in_source, last_in_source)


def is_exact(place: str) -> bool:
    """Tell whether a place that an origin gave names one record, and not a span of them."""
    return _THROUGH not in place


def form_of(origin: Origin | None) -> Form:
    """Give what another rank needs to make a `stand_in` for this origin."""
    if isinstance(origin, _Span):
        return "one place" if origin.first == origin.last else "span"
    return "rows" if origin else None


def stand_in(form: Form, first: int) -> Origin | None:
    """Make an origin that gives marks, for records that start at the row `first` of another rank's chunk.

    Only their owner can say where they are from, so a failure goes there to be `filled_in`.
    """
    if form is None:
        return None
    if form == "rows":
        return starting_at(_mark, first)
    last = first + 1 if form == "span" else first
    return _Span(_mark, first, last)


def filled_in(text: str, origin: Origin | None) -> str:
    """Replace the marks that a `stand_in` has left in a text with the places that this origin gives."""

    def place(marks: re.Match[str]) -> str:
        assert origin
        first = int(marks[1])
        last = int(marks[2] or marks[1])
        return anywhere_in(origin, first, last)(0)

    return _MARKS.sub(place, text) if origin else text


def _mark(row: int) -> str:
    return f"\0row {row}\0"
