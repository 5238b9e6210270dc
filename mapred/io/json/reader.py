"""JSON Lines: a record on each line that is not empty."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from mapred.columns.column import Binary
from mapred.errors import BadValue
from mapred.io.json.columns import JsonConverter
from mapred.io.json.first_lines import ONE_ON_EACH_LINE, FirstLines
from mapred.io.reader import FileRange, Rows
from mapred.io.text.blocks import DOS_END_OF_FILE, Block, TextReader
from mapred.parsing.json_loading import LONE_SURROGATE, FromPath, Loader, from_json, loader
from mapred.types.fields import rows_per_chunk

# An escaped backslash and a pair of surrogates are matched only to be passed over.
_SURROGATE = re.compile(rb"\\(?:\\|u[dD][89abAB]..\\u[dD][c-fC-F]..|u([dD][89a-fA-F][0-9a-fA-F]{2}))")


class JsonReader(TextReader):
    """Reads JSON Lines in bulk. A line that the bulk converter leaves is parsed on its own."""

    block_bytes = 1 << 20  # Keys and punctuation are most of it.

    def inspect(self) -> None:
        first_lines = FirstLines(self.path, self.datatype, self.options, self._from_path())
        first_lines.require_lines()
        first_lines.require_spelling()

    def has_column(self, position: int) -> bool:
        first_lines = FirstLines(self.path, self.datatype, self.options, self._from_path())
        _, _, key = self.fields[position].name.rpartition(".")
        return first_lines.shows_key(key)

    def _from_path(self) -> FromPath:
        """Give the values that the folders above the file give to fields."""
        return FromPath({field.name: field.from_path for field in self.fields if field.from_path})

    def rows_of(self, block: Block) -> Block:
        comment = (self.options.comment or "").encode()
        return block.filled(b" \t" + DOS_END_OF_FILE, comment, indents=True)

    def read(self, file_range: FileRange) -> Iterator[Rows]:
        from_path = self._from_path()
        converter = JsonConverter(self.datatype, self.options, from_path)
        parse_line = partial(_record, loader(self.datatype, self.options.dates, from_path))
        for block in self._lines(file_range):
            column, faults = converter.convert(block.records).completed(self.datatype, block.records, parse_line)
            for row, complaint in faults.items():
                self.reject_record(block, row, complaint)
            if faults:
                block = block.without(faults)
            yield column, partial(self.where, block)

    def _lines(self, file_range: FileRange) -> Iterator[Block]:
        """The lines that hold records, no more at once than make a chunk."""
        step = rows_per_chunk(self.fields)
        for block in self.blocks(file_range):
            block = self.rows_of(self.decoded(block))
            if self.options.errors == "replace" and len(block.starts):
                block = self._without_lone_surrogates(block)
            for start in range(0, len(block.starts), step):
                yield block.pick(slice(start, start + step))

    def _without_lone_surrogates(self, block: Block) -> Block:
        """Put U+FFFD in place of each escaped lone surrogate. The lines that change count as bad."""
        spans = block.records.spans
        escapes = _SURROGATE.finditer(block.records.data.data, spans[0, 0], spans[-1, 1])
        starts = [escape.start(1) for escape in escapes if escape[1]]
        if not starts:
            return block

        data = block.records.data.copy()
        data[np.add.outer(starts, range(4))] = list(b"fffd")  # The four digits of each escape.
        for _ in np.unique(spans[:, 0].searchsorted(starts, "right")):
            self.count_bad()
        return block._replace(records=Binary(data, spans))


def _record(load: Loader, line: str) -> Any:
    """Parse one line as a record. An error gets a remedy where the line suggests one."""
    try:
        return load(from_json(line))
    except BadValue as error:
        if str(error).endswith(LONE_SURROGATE):
            raise BadValue(f"{error}, or put U+FFFD in its place with --errors replace") from None
        if line.strip() in ("[", "{") or line.lstrip().startswith(("[{", "[ {")):
            raise BadValue(f"{error}; {ONE_ON_EACH_LINE}") from None
        raise
