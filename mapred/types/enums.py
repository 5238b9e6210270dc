"""Types with a few named values: Enum, Literal and Flag."""

from collections.abc import Sequence
from enum import Enum, Flag
from typing import Any

import numpy as np

from mapred.columns.column import Column, Primitive, array_of
from mapred.kernels.builders import Builder, PrimitiveBuilder
from mapred.types.datatype import DataType


class CategoricalType(DataType):
    """A type with a fixed list of `members`, in sorted order. Its column holds each value's position, as an int32."""

    def __init__(self, name: str, members: Sequence[Any]) -> None:
        self.name = name
        self.members = tuple(members)
        # The class is part of the key, as True and 1 are equal but may be different members.
        self._codes = {(type(member), member): code for code, member in enumerate(self.members)}

    def code(self, value: Any) -> int:
        """Give a value's position among the members. Raises BadValue if it is none of them."""
        plain = value.item() if isinstance(value, np.generic) else value
        try:
            return self._codes[type(plain), plain]
        except (KeyError, TypeError):
            raise self.type_error(value) from None

    def builder(self) -> Builder:
        return PrimitiveBuilder(trusted=None, check=self.code)

    def column(self, buffers: Any) -> Column:
        return Primitive(buffers.view(np.int64).astype(np.int32))

    def decode(self, column: Column) -> list[Any]:
        return list(map(self.members.__getitem__, array_of(column).tolist()))


class EnumType(CategoricalType):
    """An Enum. Members sort as they were defined, unless they are also ints or strs. Their plain form is their name."""

    def __init__(self, cls: type[Enum]) -> None:
        members: list[Any] = list(cls)
        if issubclass(cls, int | str):
            members.sort()
        super().__init__(cls.__name__, members)
        self.cls = cls

    def _identity(self) -> object:
        return self.cls

    def plain(self, value: Any) -> str:
        return str(self.members[self.code(value)].name)

    def restore(self, plain: str) -> Enum:
        return self.cls[plain]


class LiteralType(CategoricalType):
    """A Literal. Its values sort as Python sorts them, with numbers before text and text before bytes."""

    def __init__(self, values: Sequence[bool | int | str | bytes]) -> None:
        members = sorted(values, key=lambda value: (isinstance(value, bytes), isinstance(value, str), value))
        super().__init__(f"Literal[{', '.join(map(repr, members))}]", members)
        self.comes_back_plain = True

    def plain(self, value: Any) -> Any:
        return self.members[self.code(value)]


class FlagType(DataType):
    """A Flag, stored as its bits in a uint64."""

    def __init__(self, cls: type[Flag]) -> None:
        self.name = cls.__name__
        self.cls = cls

    def _identity(self) -> object:
        return self.cls

    def plain(self, value: Any) -> int:
        if not isinstance(value, self.cls):
            raise self.type_error(value)
        if not 0 <= value.value < 2**64:
            raise self.type_error(value, ", whose bits do not fit in 64")
        return int(value.value)

    def restore(self, plain: int) -> Flag:
        return self.cls(plain)

    def builder(self) -> Builder:
        return PrimitiveBuilder(trusted=None, check=self._signed)

    def _signed(self, value: Any) -> int:
        """Give a flag's bits as an int64, which is what the builder takes."""
        bits = self.plain(value)
        return bits - 2**64 if bits >= 2**63 else bits

    def column(self, buffers: Any) -> Column:
        return Primitive(buffers.view(np.uint64))

    def decode(self, column: Column) -> list[Any]:
        return list(map(self.cls, array_of(column).tolist()))


def enum_type(cls: type[Enum]) -> EnumType | FlagType:
    return FlagType(cls) if issubclass(cls, Flag) else EnumType(cls)
