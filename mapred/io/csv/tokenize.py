"""Records split into cells, at white space or at a separator."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from mapred.columns.column import Binary, Bools, Ints
from mapred.io.csv.dialect import Dialect, Quotes
from mapred.io.options import WHITESPACE
from mapred.kernels import csv, strings, text


class Tokens(ABC):
    widths: Ints
    """The number of cells in each record."""

    @abstractmethod
    def cells(self, positions: Sequence[int]) -> tuple[Binary, Bools]:
        """These columns, one after the other, and which of their cells are not null."""


class WhitespaceTokens(Tokens):
    """No cell is null. What stands for one that a record lacks is arbitrary."""

    def __init__(self, records: Binary) -> None:
        found = text.words(records.data, records.spans)
        firsts = csv.first_words(records.spans, found)
        self._words = Binary(records.data, found if len(found) else np.zeros((1, 2), np.int64))
        self._firsts, self.widths = firsts[:-1], np.diff(firsts)

    def cells(self, positions: Sequence[int]) -> tuple[Binary, Bools]:
        picks = np.add.outer(positions, self._firsts).ravel()
        return self._words[np.minimum(picks, len(self._words) - 1, out=picks)], np.ones(len(picks), np.bool_)


class DelimitedTokens(Tokens):
    """A cell that is lacking, or is empty and has no quotes, is null. Empty cells past `width` do not count.

    If the dialect is padded, the spaces around cells are dropped.
    """

    def __init__(self, records: Binary, quotes: Quotes, dialect: Dialect, width: int, wanted: Sequence[int]) -> None:
        self._slots = np.full(max(width, 1 + max(wanted, default=0)), -1)
        self._slots[list(wanted)] = range(len(wanted))
        self._data, spans = strings.gather(records.data, records.spans)  # Quotes are undone in place.
        self._spans, self._present, self.widths = csv.split(
            self._data, spans, ord(dialect.sep), *quotes.codes, dialect.is_padded, width, self._slots
        )

    def cells(self, positions: Sequence[int]) -> tuple[Binary, Bools]:
        slots = self._slots[positions[0] if len(positions) == 1 else list(positions)]
        return Binary(self._data, self._spans[slots].reshape(-1, 2)), self._present[slots].reshape(-1)


def tokenized(records: Binary, quotes: Quotes, dialect: Dialect, width: int, wanted: Sequence[int]) -> Tokens:
    """The cells of these records, of which at least the `wanted` columns can be asked for."""
    if dialect.sep == WHITESPACE:
        return WhitespaceTokens(records)
    return DelimitedTokens(records, quotes, dialect, width, wanted)
