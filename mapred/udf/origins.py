"""Where the rows that a stage gives came from. Each refers straight to the input, however many stages lie between."""

from dataclasses import dataclass

from mapred.columns.chunk import Origin
from mapred.columns.column import Ints

_THROUGH = " through "


@dataclass(frozen=True)
class _Rows:
    """Row i came from the source's row `rows[i]`."""

    source: Origin
    rows: Ints | range

    def __call__(self, row: int) -> str:
        return self.source(int(self.rows[row]))


@dataclass(frozen=True)
class _Span:
    """Any row may have come from any of the source's, from `first` to `last`."""

    source: Origin
    first: int
    last: int

    def __call__(self, row: int) -> str:
        first, last = self.source(self.first).partition(_THROUGH)[0], self.source(self.last).rpartition(_THROUGH)[2]
        return first if first == last else f"{first}{_THROUGH}{last}"


def _as_rows(origin: Origin) -> _Rows:
    return origin if isinstance(origin, _Rows) else _Rows(origin, range(1 << 62))


def starting_at(origin: Origin, first: int) -> Origin:
    """The origin of the rows from `first` on."""
    if isinstance(origin, _Span):
        return origin
    known = _as_rows(origin)
    return _Rows(known.source, known.rows[first:])


def picked(origin: Origin, rows: Ints) -> Origin:
    """The origin of these rows."""
    if isinstance(origin, _Span):
        return origin
    known = _as_rows(origin)
    return _Rows(known.source, rows + known.rows.start if isinstance(known.rows, range) else known.rows[rows])


def anywhere_in(origin: Origin, first: int, last: int) -> Origin:
    """The origin of results that any row from `first` to `last` may have given."""
    if isinstance(origin, _Span):
        return origin
    known = _as_rows(origin)
    final = len(known.rows) - 1
    return _Span(known.source, int(known.rows[min(first, final)]), int(known.rows[min(last, final)]))


def is_exact(place: str) -> bool:
    """Whether what an origin gave names one record."""
    return _THROUGH not in place
