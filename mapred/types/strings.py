"""Text, bytes, paths and UUIDs. Their columns hold the bytes themselves."""

import os
from pathlib import Path, PurePath
from typing import Any

from mapred.columns.column import Column, binary_of
from mapred.kernels import strings
from mapred.kernels.builders import BinaryBuilder, Builder
from mapred.types.datatype import LONGEST_VALUE, VariableWidthType


class StringType(VariableWidthType):
    name = "str"
    comes_back_plain = True

    def builder(self) -> Builder:
        return BinaryBuilder(True, self._limited, LONGEST_VALUE)

    def to_bytes(self, value: Any) -> bytes:
        if not isinstance(value, str):
            raise self.type_error(value)
        try:
            return value.encode()
        except UnicodeEncodeError:
            remedy = "encode it with errors='surrogatepass', and declare it as bytes"
            raise self.type_error(value, f", which holds a lone surrogate; {remedy}") from None

    def decode(self, column: Column) -> list[Any]:
        binary = binary_of(column)
        return strings.to_str(binary.data, binary.spans)

    def plain(self, value: Any) -> str:
        return value if type(value) is str and value.isascii() else self.to_bytes(value).decode()


class BinaryType(VariableWidthType):
    name = "bytes"
    comes_back_plain = True

    def to_bytes(self, value: Any) -> bytes:
        if not isinstance(value, bytes | bytearray | memoryview):
            raise self.type_error(value)
        return bytes(value)

    def decode(self, column: Column) -> list[Any]:
        binary = binary_of(column)
        return strings.to_bytes(binary.data, binary.spans)

    def plain(self, value: Any) -> bytes:
        return self.to_bytes(value)


class PathType(BinaryType):
    name = "Path"
    comes_back_plain = False

    def to_bytes(self, value: Any) -> bytes:
        if not isinstance(value, PurePath):
            raise self.type_error(value)
        return os.fsencode(value)

    def decode(self, column: Column) -> list[Any]:
        return list(map(self.restore, super().decode(column)))

    def restore(self, plain: bytes) -> Path:
        return Path(os.fsdecode(plain))


class UuidType(VariableWidthType):
    name = "UUID"

    def __init__(self, cls: type) -> None:
        """It is given the class, so that a job with no UUID need not import it."""
        self.cls = cls

    def to_bytes(self, value: Any) -> bytes:
        if not isinstance(value, self.cls):
            raise self.type_error(value)
        return bytes(value.bytes)  # type: ignore[attr-defined]

    def decode(self, column: Column) -> list[Any]:
        return list(map(self.restore, BINARY.decode(column)))

    def plain(self, value: Any) -> bytes:
        return self.to_bytes(value)

    def restore(self, plain: bytes) -> Any:
        return self.cls(bytes=plain)


TEXT, BINARY, PATH = StringType(), BinaryType(), PathType()
