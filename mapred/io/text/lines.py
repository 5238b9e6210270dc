"""The two simplest kinds of record: a line, and a whole file by its name."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from mapred.io.reader import FileRange, Reader, Rows
from mapred.io.text.blocks import TextReader
from mapred.types.strings import BINARY


class LineReader(TextReader):
    """Reads each line as one record, of the type str or bytes."""

    def read(self, file_range: FileRange) -> Iterator[Rows]:
        binary = self.datatype == BINARY
        for block in self.blocks(file_range, binary=binary):
            lines = block if binary else self.decoded(block)
            yield lines.records, partial(self.where, lines)


class PathReader(Reader):
    """Gives a file's Path as its one record, without opening the file."""

    why_uncut = ""  # The user's own code reads it.

    def split(self, start: int, stop: int) -> list[FileRange]:
        return self.whole(start, stop)

    def read(self, file_range: FileRange) -> Iterator[Rows]:
        yield self.datatype.encode([Path(self.path)]), lambda row: self.path
