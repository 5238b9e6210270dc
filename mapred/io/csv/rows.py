"""A table's rows as records: their cells are counted, converted and put together."""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from mapred.columns.column import Bools, Column, Ints, array_of
from mapred.errors import brief
from mapred.io.csv import matrix_market
from mapred.io.csv.cells import CellConverter
from mapred.io.csv.dialect import COMMENTS, Dialect, Quotes
from mapred.io.csv.positional import IF_ADJACENCY
from mapred.io.csv.tokenize import Tokens, tokenized
from mapred.io.options import WHITESPACE, ReadOptions
from mapred.io.text.blocks import Block
from mapred.parsing.cells import Partial
from mapred.types.datatype import DataType
from mapred.types.fields import NO_DEFAULT, Field, Header, is_text, is_vector, nested, rows_per_chunk, shaped, takes_all
from mapred.types.nested import OptionalType

OnBadRow: TypeAlias = Callable[[Block, int, str], None]
_Faults: TypeAlias = dict[int, str]
"""What is wrong with each bad row of a block."""

_MOST_CELLS = 1 << 20  # At once. Short rows under a wide header take far more room than their bytes.
_REPEATED_HEADER = (
    "this row repeats the header, as where files were joined; if it is data, change the quotes of one of its cells"
)


class _Placed(NamedTuple):
    """A field with its columns in the table, and the converter of their cells."""

    field: Field
    positions: Sequence[int]
    cell: DataType
    """The type of one cell."""
    converter: CellConverter
    may_lack: bool
    """Whether a row may stop before the field's columns."""


class RowConverter:
    """Makes records of the rows of a table with a known dialect, and rejects the rows that are bad."""

    def __init__(self, datatype: DataType, fields: list[Field], dialect: Dialect, options: ReadOptions) -> None:
        self._datatype = datatype
        self._dialect = dialect
        self._options = options
        self._quotes = Quotes.of(options)
        self._needed = dialect.needed
        self._placed = list(self._place(fields))
        self._fewest, self._most = self._widths()

        self._watched = [at for at in (dialect.length - 1, dialect.length) if self._needed <= at < dialect.width]
        """The spare columns on both sides of where rows end, which show if a row ends elsewhere."""
        taken = {position for positions in dialect.positions for position in positions}
        self._wanted = sorted(taken.union(self._watched))

        defaulted = [each.field for each in self._placed if each.may_lack or not each.positions]
        cells_per_row = self._most or self._needed
        self._most_rows = max(1, min(_MOST_CELLS // cells_per_row, rows_per_chunk(defaulted)))

        is_all_text = all(is_text(each.cell) for each in self._placed if each.positions)
        is_settled = dialect.is_generated or dialect.width == 1 or bool(dialect.names and options.header)
        self._seeks_header = bool(dialect.header) and is_all_text and not is_settled
        """Whether a repeated header would pass for a record, and so must be looked for."""

    def _place(self, fields: list[Field]) -> Iterator[_Placed]:
        """Pair each field with its columns, and with the converter for their cells."""
        names = self._dialect.names
        has_vectors = any(is_vector(field.datatype) for field in fields)
        header = Header(names if has_vectors else ())
        for field, positions in zip(fields, self._dialect.positions, strict=True):
            cell = field.cell if positions else field.datatype
            may_lack = isinstance(cell, OptionalType)
            gap = ""
            if is_vector(field.datatype):
                gap = "a vector has no gaps, so write NaN or drop the row"
                if positions and header.position(field.name) == positions[0]:  # One column holds it as a list.
                    cell = field.datatype
            elif not names and field.default is not NO_DEFAULT:
                may_lack = True
            yield _Placed(field, positions, cell, CellConverter(cell, self._options, gap), may_lack)

    def _widths(self) -> tuple[int, int | None]:
        """Give the fewest and the most cells that a row may have. The most is None if there is no limit."""
        dialect = self._dialect
        is_whole = takes_all(self._datatype)
        most = self._needed
        if dialect.names or not is_whole:
            most = max(most, dialect.width)
        required_positions = (position for each in self._placed if not each.may_lack for position in each.positions)
        fewest = 1 + max(required_positions, default=0)
        if dialect.sep != WHITESPACE:
            return fewest, most
        # With no empty cells to hold their places, a gap or a space in a text shifts the columns after it.
        if dialect.names or any(is_text(each.cell) for each in self._placed):
            return most, most
        if is_whole:
            return fewest, most
        return fewest, None

    def convert(self, block: Block, reject: OnBadRow) -> Iterator[tuple[Column, Block]]:
        """The records of the good rows, in columns, each with the row that each of its records came from."""
        for start in range(0, len(block.starts), self._most_rows):
            yield from self._records(block.pick(slice(start, start + self._most_rows)), reject)

    def _records(self, block: Block, reject: OnBadRow) -> Iterator[tuple[Column, Block]]:
        """Convert a block's rows. If some are bad, reject them all, and then start again without them."""
        tokens = tokenized(block.records, self._quotes, self._dialect, self._most or self._fewest, self._wanted)
        faults = self._uneven_rows(block, tokens)
        if self._seeks_header:
            repeats = _rows_equal_to(self._dialect.header.encode(), block).tolist()
            faults |= dict.fromkeys(repeats, _REPEATED_HEADER)
        leaves = [self._leaf(placed, tokens, faults) for placed in self._placed]

        if faults:
            for row in sorted(faults):
                if not self._is_filler(block.record(row).decode()):
                    reject(block, row, faults[row])
            if len(faults) < len(block.starts):
                yield from self._records(block.without(faults), reject)
            return

        column = nested(self._datatype, iter(leaves))
        if self._dialect.symmetry:
            column, rows = matrix_market.mirrored(column, self._dialect.symmetry)
            block = block.pick(rows)
        yield column, block

    def _uneven_rows(self, block: Block, tokens: Tokens) -> _Faults:
        """Find the rows that have a wrong number of cells."""
        faults = {}
        if self._dialect.length:
            for row in np.flatnonzero(self._has_another_length(tokens)).tolist():
                faults[row] = self._ragged_complaint(block.record(row).decode())
        is_uneven = (tokens.widths < self._fewest) | (tokens.widths > (self._most or sys.maxsize))
        for row in np.flatnonzero(is_uneven).tolist():
            faults[row] = self._width_complaint(block.record(row).decode(), int(tokens.widths[row]))
        return faults

    def _has_another_length(self, tokens: Tokens) -> Bools:
        """Which rows have more or fewer cells to spare than most."""
        length = self._dialect.length
        differs = np.zeros(len(tokens.widths), bool)
        if length > self._needed:
            differs |= tokens.widths < length

        if self._dialect.sep == WHITESPACE:
            differs |= tokens.widths > length
        elif self._dialect.may_be_adjacency:
            for position in self._watched:
                _, present = tokens.cells([position])
                differs |= present != (position < length)
        return differs

    def _leaf(self, placed: _Placed, tokens: Tokens, faults: _Faults) -> Column:
        """Convert one field's cells, and add the bad rows to `faults`. If there are any, the column is of no use."""
        field, positions, cell, converter, may_lack = placed
        count = len(tokens.widths)
        if not positions:
            return field.without_column(count)
        if may_lack and not self._dialect.names and (tokens.widths.min() <= positions[0] or self._is_late(placed)):
            return self._leaf_with_gaps(placed, tokens, faults)

        column, complaints = converter.convert(*tokens.cells(positions))
        for index, complaint in complaints.items():
            nth_column, row = divmod(index, count)  # The cells come one column after the other.
            faults.setdefault(row, f"in column {self._column_name(positions[nth_column])}, {complaint}")
        if faults or cell is field.datatype or not is_vector(field.datatype):
            return column
        return shaped(field.datatype, count, np.ascontiguousarray(array_of(column).reshape(-1, count).T))

    def _is_late(self, placed: _Placed) -> bool:
        """Whether the field's column is one that the first rows lack."""
        return placed.positions[0] >= self._dialect.width

    def _leaf_with_gaps(self, placed: _Placed, tokens: Tokens, faults: _Faults) -> Column:
        """Do as `_leaf`, for a field that some rows stop before. Those rows get its default, or else None."""
        [position] = placed.positions
        default = None if placed.field.default is NO_DEFAULT else placed.field.default
        filler = placed.field._replace(default=default, from_path=None)
        has_cell = tokens.widths > position
        if not has_cell.any():
            return filler.without_column(len(has_cell))

        cells, present = tokens.cells([position])
        if self._is_late(placed):  # A separator at the end of a row does not make a cell of it.
            has_cell &= present
        rows = np.flatnonzero(has_cell)
        column, complaints = placed.converter.convert(cells[rows], present[rows])
        for index, complaint in complaints.items():
            faults.setdefault(int(rows[index]), f"in column {self._column_name(position)}, {complaint}")
        if faults or has_cell.all():
            return column
        return Partial(has_cell, column).filled_with(filler.without_column(1), 0)

    def _column_name(self, position: int) -> str:
        """Name a column for a message: by its header, or else by its number from 1."""
        if self._dialect.names:
            return repr(self._dialect.names[position].strip())
        return str(position + 1)

    def _ragged_complaint(self, record: str) -> str:
        return (
            f"{brief(record)} differs in length from other rows, and only the first {self._needed} cells of each are "
            f"read; {IF_ADJACENCY}; if not, declare optional fields for the cells that only some rows have"
        )

    def _width_complaint(self, record: str, width: int) -> str:
        sep = self._dialect.sep
        if record.lstrip().startswith(tuple(COMMENTS)):
            remedy = f"if it is a comment, use --comment '{record.lstrip()[0]}'"
        elif width < self._fewest or sep == WHITESPACE:
            sep_name = "white space" if sep == WHITESPACE else repr(sep)
            remedy = f"if cells are not separated by {sep_name}, use --sep"
        else:
            remedy = f"a cell that holds {sep!r} needs quotes, with no space before them"
        if not self._dialect.names and (self._dialect.length or sep == WHITESPACE):
            remedy += f"; if rows differ in length, declare optional fields or, {IF_ADJACENCY}"

        expected = self._fewest if width < self._fewest else self._most
        noun = "cell" if expected == 1 else "cells"
        return f"expected {expected} {noun}, got {width} in {brief(record)}; {remedy}"

    def _is_filler(self, record: str) -> bool:
        """Tell whether a bad row is dropped in silence.

        Those are a row of quoted empty cells, DOS's end of file, and a repeated header that cannot be data.
        """
        if record == self._dialect.header:
            return self._dialect.header_is_no_data or not self._seeks_header
        return not record.strip(f"{self._dialect.sep}{self._options.quote}\x1a").strip()


def _rows_equal_to(record: bytes, block: Block) -> Ints:
    """Give the indexes of a block's rows that have exactly these bytes."""
    rows = np.flatnonzero(block.records.lengths == len(record))
    for position, byte in enumerate(record):
        if not len(rows):
            break
        rows = rows[block.records.data[block.records.spans[rows, 0] + position] == byte]
    return rows
