"""Records split into cells, at white space or at a separator."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from mapred.columns.column import Binary, Bools, Ints
from mapred.io.csv.dialect import Dialect, Quotes
from mapred.io.options import WHITESPACE
from mapred.kernels import csv, strings, text


class Tokens(ABC):
    """The cells of a block's records, which are taken out by column."""

    widths: Ints
    """The number of cells in each record."""

    @abstractmethod
    def cells(self, positions: Sequence[int]) -> tuple[Binary, Bools]:
        """Give the cells of these columns, one column after the other, and which of them are not null."""


class WhitespaceTokens(Tokens):
    """Records split at white space. No cell is null, and one that a record lacks has arbitrary text."""

    def __init__(self, records: Binary) -> None:
        found = text.words(records.data, records.spans)
        firsts = csv.first_words(records.spans, found)
        if not len(found):  # `cells` needs some word to stand for those that are lacking.
            found = np.zeros((1, 2), np.int64)
        self._words = Binary(records.data, found)
        self._firsts = firsts[:-1]
        """The index of each record's first word."""
        self.widths = np.diff(firsts)

    def cells(self, positions: Sequence[int]) -> tuple[Binary, Bools]:
        picks = np.add.outer(positions, self._firsts).ravel()
        np.minimum(picks, len(self._words) - 1, out=picks)
        return self._words[picks], np.ones(len(picks), np.bool_)


class DelimitedTokens(Tokens):
    """Records split at a separator.

    A cell that is lacking, or is empty and has no quotes, is null. Empty cells past `width` do not count. If the
    dialect is padded, the spaces around cells are dropped.
    """

    def __init__(self, records: Binary, quotes: Quotes, dialect: Dialect, width: int, wanted: Sequence[int]) -> None:
        self._slots = np.full(max(width, 1 + max(wanted, default=0)), -1)
        """For each column, its index among the wanted ones, or -1."""
        self._slots[list(wanted)] = range(len(wanted))
        self._data, spans = strings.gather(records.data, records.spans)  # Quotes are undone in place.
        quote, escape = quotes.codes
        self._spans, self._present, self.widths = csv.split(
            self._data,
            spans,
            sep=ord(dialect.sep),
            quote=quote,
            escape=escape,
            padded=dialect.is_padded,
            width=width,
            slots=self._slots,
        )

    def cells(self, positions: Sequence[int]) -> tuple[Binary, Bools]:
        # A single index gives a view of the spans, where a list would copy them.
        index = positions[0] if len(positions) == 1 else list(positions)
        slots = self._slots[index]
        cells = Binary(self._data, self._spans[slots].reshape(-1, 2))
        return cells, self._present[slots].reshape(-1)


def tokenized(records: Binary, quotes: Quotes, dialect: Dialect, width: int, wanted: Sequence[int]) -> Tokens:
    """The cells of these records, of which at least the `wanted` columns can be asked for."""
    if dialect.sep == WHITESPACE:
        return WhitespaceTokens(records)
    return DelimitedTokens(records, quotes, dialect, width, wanted)
