"""Text, bytes, paths and UUIDs. Their columns hold the bytes themselves."""

import os
from pathlib import Path, PurePath
from typing import Any

from mapred.columns.column import Column, binary_of
from mapred.kernels import strings
from mapred.kernels.builders import BinaryBuilder, Builder
from mapred.types.datatype import LONGEST_VALUE, VariableWidthType


class StringType(VariableWidthType):
    """`str`, stored as UTF-8."""

    name = "str"
    comes_back_plain = True

    def builder(self) -> Builder:
        return BinaryBuilder(text=True, convert=self._limited, longest=LONGEST_VALUE)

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
        if type(value) is str and value.isascii():
            return value
        return self.to_bytes(value).decode()


class BinaryType(VariableWidthType):
    """`bytes`. It also takes a bytearray or a memoryview."""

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
    """`Path`, stored in the file system's encoding."""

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
    """`UUID`, stored as its 16 bytes."""

    name = "UUID"

    def __init__(self, cls: type) -> None:
        """`cls` is `uuid.UUID`. The caller passes it, so that a job with no UUID need not import that module."""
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


TEXT = StringType()
BINARY = BinaryType()
PATH = PathType()
