"""Telling a row of totals from data. Its label, or the lack of one, makes it a suspect, and its numbers decide."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from math import isfinite, nan

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Binary, array_of
from mapred.errors import BadValue
from mapred.io.csv.cells import Parser, parser
from mapred.io.csv.dialect import Dialect, Quotes
from mapred.io.csv.tokenize import Tokens, tokenized
from mapred.io.options import WHITESPACE, ReadOptions
from mapred.io.text.blocks import Block
from mapred.io.text.streams import stream_encoding
from mapred.kernels import strings
from mapred.parsing.cells import Partial, plain_scalars
from mapred.types.fields import normalized
from mapred.types.scalars import FLOAT

_WORD = (
    "(?:sub[- ]?)?totals?|sums?|totale|totaal|totalt|totaux|somme|suma|summa|summe|gesamt|gesamtsumme|gesamtergebnis"
    "|insgesamt|razem|итого|всего|合計|合计|总计|総計"
)
_QUALIFIER = r"g[eé]n[eé]ral|geral|result|sum|amount|count|sales|all\b.*|of .*|for .*|\d+|\(.*"
_LABEL = re.compile(rf"(?:overall |net )?(?:{_WORD})(?: (?:{_QUALIFIER}))?")
_MENTION = re.compile(rf"\b(?:{_WORD}|all|overall)\b")
_SUBTOTAL = re.compile(rb"(?i:total|sum)")
_STATISTIC = re.compile(r"\b(?:average|avg|mean|median|min|max|minimum|maximum|count|std|stdev|share|percent)\b")
_TRIMMING = " \t*:=-_.()[]"
_UNITS = " \t$€£¥%"
_CLOCK = re.compile(r"(\d{1,9}):([0-5]\d)(?::([0-5]\d))?")
_MOST_SUMS = 64
_LONGEST_LABEL = 80
_ROUNDING = 1e-3  # How far a total may be from the sum, relative to itself, unless both are whole numbers.
_FLOAT_ERROR = 1e-12  # How far it may be if both are.
_NEARLY_ALL = 0.99
_RULES_OUT_CHANCE = 5
"""If so many numbers add up to a row's own, that is hardly chance."""


class _TotalLabel(Enum):
    """How strongly a row's text says that it holds totals, from the strongest label to none."""

    GRAND_TOTAL = auto()
    TOTAL = auto()
    """A label like Total or SUM, which may also be the name of a firm."""
    WORD = auto()
    """A label like total or All, which may also be an entry in a list of words."""
    MENTION = auto()
    """A text that only contains such a word, like Total Wine."""
    EMPTY = auto()
    """No label. Such a row is a suspect only if it has an empty cell, and numbers in all others."""


_SURE_LABELS = (_TotalLabel.GRAND_TOTAL, _TotalLabel.TOTAL)


@dataclass
class _SuspectedSum:
    """A number in the suspect row, and what is known so far of those above it."""

    claimed: float
    total: float = 0
    count: int = 0
    nonzero: int = 0
    has_negatives: bool = False
    numbers_the_rows: bool = False
    """Whether the column is the first, and counts up by one to `claimed`."""

    def add(self, values: NDArray[np.float64]) -> None:
        values = values[np.isfinite(values)]
        with np.errstate(over="ignore", invalid="ignore"):
            self.total += float(values.sum())
        self.count += len(values)
        self.nonzero += int(np.count_nonzero(values))
        self.has_negatives |= bool((values < 0).any())

    @property
    def is_equal(self) -> bool:
        """Whether the numbers so far add up to the claimed one."""
        are_whole = self.claimed.is_integer() and self.total.is_integer()
        tolerance = _FLOAT_ERROR if are_whole else _ROUNDING
        return self.count > 0 and abs(self.claimed - self.total) <= tolerance * abs(self.claimed)

    @property
    def is_exceeded(self) -> bool:
        """Whether the numbers so far rule out that all will add up, unless negative ones come later."""
        return not self.has_negatives and self.total > self.claimed and not self.is_equal

    @property
    def covers_the_rest(self) -> bool:
        """Whether the claim is about the sum or more, as when rows are rounded or only the largest are listed."""
        return not self.has_negatives and self.claimed >= _NEARLY_ALL * self.total


class Suspect:
    """A row that may hold totals."""

    def __init__(self, cells: list[str], label: _TotalLabel, dialect: Dialect, options: ReadOptions) -> None:
        self._label = label
        self._dialect = dialect
        self._options = options
        self._quotes = Quotes.of(options)
        amounts = [(position, _amount(cell, options.decimal)) for position, cell in enumerate(cells) if cell]
        numbers = [(position, amount) for position, amount in amounts if isfinite(amount)]
        self._sums = {position: _SuspectedSum(amount) for position, amount in numbers[:_MOST_SUMS]}
        """The row's numbers, by their column."""
        self._gaps = [position for position, cell in enumerate(cells) if not cell][:_MOST_SUMS]
        """The columns in which the row is empty."""
        self._has_only_numbers = len(numbers) == len(amounts)

    @staticmethod
    def of(row: str, dialect: Dialect, options: ReadOptions) -> "Suspect | None":
        """Give the suspect for a row, or None if it is not like a row of totals. That takes little time to see."""
        has_word = bool(_MENTION.search(row.lower()))
        if not has_word and dialect.sep == WHITESPACE:
            return None

        cells = [cell.strip() for cell in Quotes.of(options).split(row, dialect.sep)]
        while len(cells) > dialect.needed and not cells[-1]:
            cells.pop()
        label = _label_of(cells, dialect) if has_word else _TotalLabel.EMPTY
        if label is _TotalLabel.EMPTY and all(cells):
            return None

        suspect = Suspect(cells, label, dialect, options)
        if not suspect._sums or (label is _TotalLabel.EMPTY and not suspect._has_only_numbers):
            return None
        return suspect

    def may_precede(self, rows: Sequence[str]) -> bool:
        """Whether these rows could follow totals, each being a note or another statistic."""
        for row in rows:
            cells = self._quotes.split(row, self._dialect.sep)
            amounts = (_amount(cells[at], self._options.decimal) for at in self._sums if at < len(cells))
            is_statistic = _STATISTIC.search(row.lower()) or _label_of(cells, self._dialect) in _SURE_LABELS
            if not is_statistic and any(map(isfinite, amounts)):
                return False
        return True

    def adds_up(self, blocks: Iterable[Block]) -> bool:
        """Tell whether this row holds the totals of the rows in these blocks, which are all that come before it."""
        if self._label is _TotalLabel.GRAND_TOTAL:
            return True

        wanted = sorted({*self._sums, *self._gaps})
        is_first = True
        for block in blocks:
            block = self._without_subtotals(block)
            if not len(block.starts):
                continue
            tokens = tokenized(block.records, self._quotes, self._dialect, 1 + wanted[-1], wanted)
            if is_first and self._label is _TotalLabel.EMPTY and not self._has_labels(tokens):
                return False

            for position, column in self._sums.items():
                cells, _ = tokens.cells([position])
                values = self._amounts(cells)[tokens.widths > position]
                column.add(values)
                if position == 0 and is_first:
                    column.numbers_the_rows = bool((np.diff(values, append=column.claimed) == 1).all())

            # Many a table ends in a row with a gap. It must not be read twice for that.
            if self._label is _TotalLabel.EMPTY and all(column.is_exceeded for column in self._sums.values()):
                return False
            is_first = False
        return self._verdict()

    def _verdict(self) -> bool:
        """Decide whether the row holds totals, once all above it are added up. A weaker label needs more evidence."""
        columns = [column for column in self._sums.values() if column.count and not column.numbers_the_rows]
        addends = max((column.nonzero for column in columns if column.is_equal), default=0)
        if self._label is _TotalLabel.MENTION:
            return addends >= _RULES_OUT_CHANCE
        if self._label is not _TotalLabel.TOTAL:
            return addends > 1
        is_largest = any(column.nonzero > 1 and column.covers_the_rest for column in columns)
        are_all_equal = bool(columns) and all(column.is_equal for column in columns)
        return addends > 1 or is_largest or are_all_equal

    def _has_labels(self, tokens: Tokens) -> bool:
        """Whether most of these rows have a label where the suspect has a gap: text, or anything in the first cell."""
        for position in self._gaps:
            cells, present = tokens.cells([position])
            if position:
                present = present & ~self._plain(cells).done
            if 2 * np.count_nonzero(present) > len(present):
                return True
        return False

    def _without_subtotals(self, block: Block) -> Block:
        """Drop a block's rows of subtotals, which would count twice. That is done only for a row labelled Total."""
        spans = block.records.spans
        if self._label is not _TotalLabel.TOTAL or not len(spans):
            return block
        mentions = _SUBTOTAL.finditer(block.records.data.data, spans[0, 0], spans[-1, 1])
        offsets = [mention.start() for mention in mentions]
        rows = np.unique(spans[:, 0].searchsorted(offsets, "right") - 1)
        subtotals = [row for row in rows.tolist() if self._is_subtotal(block.record(row))]
        return block.without(subtotals)

    def _is_subtotal(self, row: bytes) -> bool:
        cells = self._quotes.split(self._decoded(row), self._dialect.sep)
        return _label_of(cells, self._dialect) in _SURE_LABELS or any(cell.endswith(" Total") for cell in cells)

    def _plain(self, cells: Binary) -> Partial:
        """Convert the cells that hold plain numbers."""
        return plain_scalars(FLOAT, cells, " ", self._options.decimal)

    def _amounts(self, cells: Binary) -> NDArray[np.float64]:
        """The number in each cell, or NaN."""
        done, plain = self._plain(cells)
        values = np.full(len(cells), nan)
        values[done] = array_of(plain)
        rest = np.flatnonzero(~done & (cells.lengths > 0))
        texts = map(self._decoded, strings.to_bytes(cells.data, cells[rest].spans))
        values[rest] = [_amount(text, self._options.decimal) for text in texts]
        return values

    def _decoded(self, data: bytes) -> str:
        return data.decode(stream_encoding(self._options.encoding), "replace")


def _label_of(cells: Sequence[str], dialect: Dialect) -> _TotalLabel:
    """The strongest label among a row's cells."""
    labels = (_cell_label(cell.strip(_TRIMMING), dialect) for cell in cells if len(cell) <= _LONGEST_LABEL)
    return min(labels, key=lambda label: label.value, default=_TotalLabel.EMPTY)


def _cell_label(cell: str, dialect: Dialect) -> _TotalLabel:
    """Tell how strongly one cell says that its row holds totals."""
    lowered = " ".join(cell.lower().split())
    if not _MENTION.search(lowered):
        return _TotalLabel.EMPTY

    first, _, rest = lowered.partition(" ")
    is_grand = first == "grand" and _LABEL.fullmatch(rest)
    names_a_column = rest and _LABEL.fullmatch(first) and normalized(rest) in map(normalized, dialect.names)
    if not (is_grand or names_a_column or _LABEL.fullmatch(lowered)):
        return _TotalLabel.WORD if lowered in ("all", "overall") else _TotalLabel.MENTION
    if cell[0].islower():
        return _TotalLabel.WORD
    return _TotalLabel.GRAND_TOTAL if is_grand else _TotalLabel.TOTAL


@cache
def _number_parsers(decimal: str | None) -> list[Parser]:
    return [parser(FLOAT, ReadOptions(decimal=mark)) for mark in decimal or ".,"]


def _amount(cell: str, decimal: str | None) -> float:
    """The number in a cell, which may have a currency's sign or be hours and minutes. NaN if there is none."""
    text = cell.strip(_UNITS)
    if not text[-1:].isdigit():
        return nan
    clock = _CLOCK.fullmatch(text)
    if clock:
        hours, minutes, seconds = map(int, clock.groups(default="0"))
        return float(3600 * hours + 60 * minutes + seconds)
    for parse in _number_parsers(decimal):
        with suppress(BadValue):
            return float(parse(text))
    return nan
