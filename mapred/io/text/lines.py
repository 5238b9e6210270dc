"""The two simplest kinds of record: a line, and a whole file by its name."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from mapred.io.reader import Piece, Reader, Rows
from mapred.io.text.blocks import TextReader
from mapred.types.strings import BINARY


class LineReader(TextReader):
    def read(self, piece: Piece) -> Iterator[Rows]:
        binary = self.codec == BINARY
        for block in self.blocks(piece, binary=binary):
            lines = block if binary else self.decoded(block)
            yield lines.records, partial(self.where, lines)


class PathReader(Reader):
    def cut(self, facts: Any, size: int, goal: int) -> list[Piece]:
        return [Piece(size)]

    def read(self, piece: Piece) -> Iterator[Rows]:
        yield self.codec.encode([Path(self.path)]), lambda row: self.path
