"""CSV, TSV, and tables split at white space, such as edge lists and points."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from mapred.errors import JobError, brief
from mapred.io.csv.dialect import Quotes, blanks, quoting_for
from mapred.io.csv.rows import RowConverter
from mapred.io.csv.sniff import Sniffer
from mapred.io.csv.totals import Suspect
from mapred.io.options import WHITESPACE
from mapred.io.reader import FileRange, Rows, input_error
from mapred.io.text.blocks import DOS_END_OF_FILE, Block, TextReader
from mapred.io.text.quotes import IF_ESCAPED
from mapred.io.text.streams import stream_encoding

_FOOTER_ROWS = 6  # So many of a table's last rows may be taken for totals and notes.


class _RowAtOffset(NamedTuple):
    """A row's text, and where it starts in the stream."""

    offset: int
    text: str


class TableReader(TextReader):
    """Reads a table in the dialect that its first rows show, and refuses one that ends in a row of totals."""

    block_bytes = 1 << 19

    def inspect(self) -> None:
        dialect = Sniffer(self.path, self.format, self.datatype, self.fields, self.options).dialect()
        self._dialect = dialect
        self.origin = dialect.origin
        self.notice = dialect.notice
        self.declared_rows = dialect.entries
        self.quoting = quoting_for(dialect.sep, Quotes.of(self.options), dialect.comment)

    def has_column(self, position: int) -> bool:
        return bool(self._dialect.positions[position])

    def rows_of(self, block: Block) -> Block:
        blank = blanks(self._dialect.sep) + DOS_END_OF_FILE
        if self.quoting:
            blank += self.options.quote.encode()
        return block.filled(blank, self._dialect.comment.encode(), indents=self._dialect.sep == WHITESPACE)

    def count_rows(self, file_range: FileRange) -> int:
        return sum(len(self.rows_of(block).starts) for block in self.blocks(file_range))

    def read(self, file_range: FileRange) -> Iterator[Rows]:
        sep = self._dialect.sep
        comment = self._dialect.comment.encode()
        filled = partial(Block.filled, blank=blanks(sep), comment=comment, indents=sep == WHITESPACE)
        converter = RowConverter(self.datatype, self.fields, self._dialect, self.options)
        may_have_totals = self.options.footer is None and not self._dialect.is_generated
        last_rows: deque[_RowAtOffset] = deque(maxlen=_FOOTER_ROWS)
        last_record_offsets: deque[int] = deque(maxlen=_FOOTER_ROWS)

        for block in self.blocks(file_range):
            undecoded = filled(block)  # A comment may be in any encoding.
            block = self.decoded(undecoded)
            if block is not undecoded:  # A byte order mark may have hidden a comment or an empty row.
                block = filled(block)
            for column, rows in converter.convert(block, self.reject_record):
                last_record_offsets += (rows.base + rows.starts[-_FOOTER_ROWS:]).tolist()
                yield column, partial(self.where, rows)
            if may_have_totals:
                last_rows += self._last_rows(undecoded)

        final_rows = list(last_rows)
        for index, row in enumerate(final_rows):
            if row.offset in last_record_offsets:  # Totals that were skipped as a bad record do no harm.
                self._require_data(row, final_rows[index + 1 :], ends_the_file=file_range.stop is None)

    def reject_record(self, block: Block, row: int, complaint: str) -> None:
        if self.fails_on_bad_record:
            complaint = "; ".join([complaint, *self._further_remedies(block, row, complaint)])
        super().reject_record(block, row, complaint)

    def _further_remedies(self, block: Block, row: int, complaint: str) -> Iterator[str]:
        """What else may put a bad row right, going by the rows around it."""
        has_escapes = b'\\"' in block.records.data.tobytes()
        if self.quoting and self.options.escape is None and has_escapes and IF_ESCAPED not in complaint:
            yield IF_ESCAPED
        may_have_footer = self.options.footer != 0 and not self._dialect.is_generated
        if may_have_footer and self._footer_after(block.offset(row)) is not None:
            yield "if the table ends in N rows of totals or notes, drop them with --footer N"

    def _last_rows(self, block: Block) -> list[_RowAtOffset]:
        """Give a block's last few rows that are not empty, as many as a footer may have."""
        rows = self.rows_of(block.pick(slice(-_FOOTER_ROWS, None)))
        if len(rows.starts) < _FOOTER_ROWS:
            rows = self.rows_of(block).pick(slice(-_FOOTER_ROWS, None))
        encoding = stream_encoding(self.options.encoding)
        return [
            _RowAtOffset(rows.offset(row), rows.record(row).decode(encoding, "replace"))
            for row in range(len(rows.starts))
        ]

    def _footer_after(self, offset: int) -> list[str] | None:
        """The rows after the one that starts at this offset, or None if they are too many to be a footer."""
        rows: list[str] = []
        try:
            for block in self.scan(FileRange(size=0, start=offset)):
                rows += [row.text for row in self._last_rows(block) if row.offset > offset]
                if len(rows) >= _FOOTER_ROWS:
                    return None
        except JobError:  # The range that holds the fault reports it, in its turn.
            return None
        return rows

    def _require_data(self, row: _RowAtOffset, below: Sequence[_RowAtOffset], *, ends_the_file: bool) -> None:
        """Refuse a row that adds up those above it, if only notes follow. `below` has the later rows of its range."""
        suspect = Suspect.of(row.text, self._dialect, self.options)
        footer = [each.text for each in below]
        if suspect is None or not suspect.may_precede(footer):
            return
        if not ends_the_file:
            rest = self._footer_after(row.offset)
            if rest is None or not suspect.may_precede(rest):
                return
            footer = rest

        above = self.scan(FileRange(size=0, start=self.origin, stop=row.offset - 1))
        if suspect.adds_up(map(self.rows_of, above)):
            remedy = f"drop it with --footer {1 + len(footer)} or, if it is data, say so with --footer 0"
            raise input_error(self.line_of(row.offset), f"{brief(row.text)} looks like a row of totals; {remedy}")
