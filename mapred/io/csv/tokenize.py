"""Records split into cells, at white space or at a separator."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
from pyarrow import csv

from mapred.columns.column import Binary, Ints, binary_of
from mapred.io import arrow
from mapred.kernels import render, text
from mapred.kernels.csv import first_words
from mapred.types.strings import BINARY


class Tokens(ABC):
    widths: Ints
    """The number of cells in each record."""

    @abstractmethod
    def cells(self, positions: Sequence[int]) -> pa.Array:
        """These columns, one after the other. What stands for a cell that a record lacks is arbitrary."""


class WhitespaceTokens(Tokens):
    def __init__(self, records: Binary) -> None:
        found = text.words(records.data, records.spans)
        firsts = first_words(records.spans, found)
        self._words = Binary(records.data, found if len(found) else np.zeros((1, 2), np.int64))
        self._firsts, self.widths = firsts[:-1], np.diff(firsts)

    def cells(self, positions: Sequence[int]) -> pa.Array:
        picks = np.add.outer(positions, self._firsts).ravel()
        return arrow.strings(self._words, np.minimum(picks, len(self._words) - 1, out=picks))


class DelimitedTokens(Tokens):
    """A cell that is lacking, or is empty and has no quotes, is null. Empty cells past `width` do not count."""

    def __init__(self, records: Binary, sep: str, quote: str, width: int, wanted: Sequence[int]) -> None:
        self._sep, self._quote, self._width, self._wanted = sep, quote, width, list(map(str, wanted))
        self.widths = np.full(len(records), width)
        self._table = self._parsed(records)
        if len(self._table) < len(records):
            self._table = self._parsed(self._evened(records))

    def _parsed(self, records: Binary) -> pa.Table:
        def uneven(row: csv.InvalidRow) -> str:
            self.widths[row.number - 1] = row.actual_columns
            return "skip"

        data = render.rows([b"\n", records], len(records))  # Arrow would drop a byte order mark at the very start.
        names = list(map(str, range(self._width)))
        return csv.read_csv(
            pa.BufferReader(pa.py_buffer(data)),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            csv.ParseOptions(
                delimiter=self._sep,
                quote_char=self._quote or False,
                newlines_in_values=True,
                invalid_row_handler=uneven,
            ),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(self._wanted, pa.string()),
                include_columns=self._wanted,
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )

    def _evened(self, records: Binary) -> Binary:
        """The records with `width` cells each, which is all that Arrow takes."""
        lines, sep = BINARY.decode(records), self._sep.encode()
        for row in np.flatnonzero(self.widths != self._width).tolist():
            spare = int(self.widths[row]) - self._width
            if spare < 0:
                lines[row] += sep * -spare
            elif lines[row].rstrip(b" ").endswith(sep * spare):
                lines[row], self.widths[row] = lines[row].rstrip(b" ")[:-spare], self._width
            else:
                lines[row] = b" " + sep * (self._width - 1)
        return binary_of(BINARY.encode(lines))

    def cells(self, positions: Sequence[int]) -> pa.Array:
        chunks = [chunk for position in positions for chunk in self._table.column(str(position)).chunks]
        return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)
