"""CSV, TSV, and tables split at white space, such as edge lists and points."""

import sys
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple, TypeAlias

import numpy as np

from mapred.columns.column import Column, array_of
from mapred.errors import brief
from mapred.io.csv import matrix_market
from mapred.io.csv.cells import CellConverter
from mapred.io.csv.sample import COMMENTS, blanks, quoting_for
from mapred.io.csv.sniff import Sniffer, cell_type, ragged
from mapred.io.csv.tokenize import DelimitedTokens, Tokens, WhitespaceTokens
from mapred.io.options import WHITESPACE
from mapred.io.reader import FileRange, Rows, log
from mapred.io.text.blocks import Block, TextReader
from mapred.types.datatype import DataType
from mapred.types.fields import Field, is_text, is_vector, nested, rows_per_chunk, shaped, takes_all
from mapred.types.nested import OptionalType

_Faults: TypeAlias = dict[int, str]
"""What is wrong with each bad row of a block."""

_MOST_CELLS = 1 << 20  # At once. Short rows under a wide header take far more room than their bytes.


class _Placed(NamedTuple):
    field: Field
    positions: Sequence[int]
    cell: DataType
    converter: CellConverter


class TableReader(TextReader):
    block_bytes = 1 << 19

    def inspect(self) -> None:
        self._dialect = dialect = Sniffer(self.path, self.format, self.datatype, self.fields, self.options).dialect()
        self.origin, self.notice, self.declared_rows = dialect.origin, dialect.notice, dialect.entries
        self.quoting = quoting_for(dialect.sep, self.options.quote, dialect.comment)

    @cached_property
    def _placed(self) -> list[_Placed]:
        placed = []
        for field, positions in zip(self.fields, self._dialect.positions, strict=True):
            cell = cell_type(field, self._dialect, positions) if positions else field.datatype
            gap = "a vector has no gaps, so write NaN or drop the row" if is_vector(field.datatype) else ""
            placed.append(_Placed(field, positions, cell, CellConverter(cell, self.options, gap)))
        return placed

    @cached_property
    def _wanted(self) -> list[int]:
        return sorted({position for positions in self._dialect.positions for position in positions} | {*self._watched})

    @cached_property
    def _watched(self) -> list[int]:
        """The spare columns on both sides of where the first rows end, which show if another row ends elsewhere."""
        dialect = self._dialect
        return [at for at in (dialect.filled - 1, dialect.filled) if dialect.needed <= at < dialect.width]

    @cached_property
    def _widths(self) -> tuple[int, int | None]:
        """The fewest and the most cells that a row may have."""
        dialect, needed = self._dialect, self._dialect.needed
        most = needed if takes_all(self.datatype) and not dialect.names else max(needed, dialect.width)
        if dialect.sep != WHITESPACE:
            required = (each.positions for each in self._placed if not isinstance(each.cell, OptionalType))
            return 1 + max((max(positions) for positions in required if positions), default=0), most
        # With no empty cells to hold their places, a gap or a space in a text shifts the columns after it.
        if dialect.names or any(is_text(each.cell) for each in self._placed):
            return most, most
        return needed, most if takes_all(self.datatype) else None

    def count_rows(self, file_range: FileRange) -> int:
        blank, comment = b" \t\x1a", self._dialect.comment.encode()
        return sum(len(block.filled(blank, comment, indents=True).starts) for block in self.blocks(file_range))

    def read(self, file_range: FileRange) -> Iterator[Rows]:
        sep, comment = self._dialect.sep, self._dialect.comment.encode()
        filled = partial(Block.filled, blank=blanks(sep), comment=comment, indents=sep == WHITESPACE)
        step = max(1, _MOST_CELLS // (self._widths[1] or self._widths[0]))
        step = min(step, rows_per_chunk([each.field for each in self._placed if not each.positions]))
        for block in self.blocks(file_range):
            block = self.decoded(raw := filled(block))  # A comment may be in any encoding.
            if block is not raw:  # A byte order mark may have hidden one.
                block = filled(block)
            for start in range(0, len(block.starts), step):
                yield from self._records(block.pick(slice(start, start + step)))

    def _records(self, block: Block) -> Iterator[Rows]:
        """The good rows. If there are bad ones, it finds them all and then starts again without them."""
        sep, (fewest, most) = self._dialect.sep, self._widths
        tokens = (
            WhitespaceTokens(block.records)
            if sep == WHITESPACE
            else DelimitedTokens(block.records, sep, self.options.quote, most or fewest, self._wanted, self._is_padded)
        )
        uneven = np.flatnonzero((tokens.widths < fewest) | (tokens.widths > (most or sys.maxsize))).tolist()
        faults = {row: self._uneven(block.record(row).decode(), int(tokens.widths[row])) for row in uneven}
        leaves = [self._leaf(placed, tokens, faults) for placed in self._placed]
        if faults:
            for row in sorted(faults):
                if not self._is_filler(block.record(row).decode()):
                    self.reject(partial(self.where, block), row, faults[row])
            if len(faults) < len(block.starts):
                yield from self._records(block.pick(np.delete(np.arange(len(block.starts)), list(faults))))
            return
        if self._dialect.filled:
            self._warn_if_ragged(block, tokens)
        column = nested(self.datatype, iter(leaves))
        if self._dialect.symmetry:
            column, rows = matrix_market.mirrored(column, self._dialect.symmetry)
            block = block.pick(rows)
        yield column, partial(self.where, block)

    def _warn_if_ragged(self, block: Block, tokens: Tokens) -> None:
        """For rows past those that the sniffer saw. A rank warns once for each file."""
        dialect = self._dialect
        if dialect.sep == WHITESPACE:
            differs = tokens.widths != dialect.filled
        else:
            differs = np.zeros(len(tokens.widths), bool)
            for at in self._watched:
                differs |= tokens.cells([at])[1] != (at < dialect.filled)
        if differs.any():
            row = int(differs.argmax())
            log.warning("%s: %s", self.where(block, row), ragged(block.record(row).decode(), dialect.needed))
            self._dialect = dialect._replace(filled=0)

    def _leaf(self, placed: _Placed, tokens: Tokens, faults: _Faults) -> Column:
        """One field's column, which is of no use if there are faults."""
        field, positions, cell, converter = placed
        count = len(tokens.widths)
        if not positions:
            return field.without_column(count)
        column, complaints = converter.convert(*tokens.cells(positions))
        for index, complaint in complaints.items():
            faults.setdefault(index % count, f"in column {self._name(positions[index // count])}, {complaint}")
        if faults or cell is field.datatype or not is_vector(field.datatype):
            return column
        return shaped(field.datatype, count, np.ascontiguousarray(array_of(column).reshape(-1, count).T))

    @cached_property
    def _is_padded(self) -> bool:
        """Whether the header shows that spaces beside a separator are there for the eye."""
        header, sep = self._dialect.header, self._dialect.sep
        return sep != WHITESPACE and (header.count(f"{sep} ") == header.count(sep) > 0 or f" {sep}" in header)

    def _name(self, position: int) -> str:
        return repr(self._dialect.names[position].strip()) if self._dialect.names else str(position + 1)

    def _uneven(self, record: str, width: int) -> str:
        fewest, most = self._widths
        if record.lstrip().startswith(tuple(COMMENTS)):
            remedy = f"if it is a comment, use --comment '{record.lstrip()[0]}'"
        elif width < fewest or self._dialect.sep == WHITESPACE:
            sep = "white space" if self._dialect.sep == WHITESPACE else repr(self._dialect.sep)
            remedy = f"if cells are not separated by {sep}, use --sep"
        else:
            remedy = f"a cell that holds {self._dialect.sep!r} needs quotes, with no space before them"
            remedy += "" if self._dialect.names else ", and an adjacency list needs a line for each edge"
        expected = fewest if width < fewest else most
        return f"expected {expected} cell{'s' * (expected != 1)}, got {width} in {brief(record)}; {remedy}"

    def _is_filler(self, record: str) -> bool:
        """A row of quoted empty cells, DOS's end of file, or the header again where files were joined."""
        return (
            record == self._dialect.header or not record.strip(f"{self._dialect.sep}{self.options.quote}\x1a").strip()
        )
