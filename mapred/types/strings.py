"""Text, bytes and paths. Their columns hold the bytes themselves, which is msgpack's payload without its header."""

import os
from pathlib import Path, PurePath
from typing import Any

from mapred.columns.column import Column, blobs_of
from mapred.kernels import strings as spans
from mapred.kernels.builders import Sink, Strings
from mapred.types.datatype import LONGEST_VALUE, BlobCodec


class Text(BlobCodec):
    name = "str"
    comes_back_plain = True

    def sink(self) -> Sink:
        return Strings(True, self._limited, LONGEST_VALUE)

    def to_bytes(self, value: Any) -> bytes:
        if not isinstance(value, str):
            raise self.refuse(value)
        try:
            return value.encode()
        except UnicodeEncodeError:
            raise self.refuse(value, ", which holds a lone surrogate; declare it as bytes") from None

    def decode(self, column: Column) -> list[Any]:
        blobs = blobs_of(column)
        return spans.to_str(blobs.data, blobs.spans)

    def plain(self, value: Any) -> str:
        return value if type(value) is str and value.isascii() else self.to_bytes(value).decode()


class Binary(BlobCodec):
    name = "bytes"
    comes_back_plain = True

    def to_bytes(self, value: Any) -> bytes:
        if not isinstance(value, bytes | bytearray | memoryview):
            raise self.refuse(value)
        return bytes(value)

    def decode(self, column: Column) -> list[Any]:
        blobs = blobs_of(column)
        return spans.to_bytes(blobs.data, blobs.spans)

    def plain(self, value: Any) -> bytes:
        return self.to_bytes(value)


class FilePath(Binary):
    name = "Path"
    comes_back_plain = False

    def to_bytes(self, value: Any) -> bytes:
        if not isinstance(value, PurePath):
            raise self.refuse(value)
        return os.fsencode(value)

    def decode(self, column: Column) -> list[Any]:
        return list(map(self.restore, super().decode(column)))

    def restore(self, plain: bytes) -> Path:
        return Path(os.fsdecode(plain))


TEXT, BINARY, PATH = Text(), Binary(), FilePath()
