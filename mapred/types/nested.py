"""The types that travel as msgpack: containers, enums, optional values and arrays of any shape."""

from collections.abc import Callable, Mapping
from enum import Enum, Flag
from typing import Any

import msgpack  # type: ignore[import-untyped, unused-ignore]
import numpy as np

from mapred.columns.column import Column
from mapred.kernels.builders import BinaryBuilder, Builder
from mapred.kernels.forms import Form, Packing
from mapred.types.datatype import LONGEST_VALUE, DataType, VariableWidthType
from mapred.types.records import StructType
from mapred.types.scalars import BOOL, FLOAT, INT, cast
from mapred.types.strings import BINARY, TEXT

_NATIVE = {BOOL: bool, INT: int, FLOAT: float, TEXT: str, BINARY: bytes}
"""The scalars that msgpack knows."""


class MsgpackType(VariableWidthType):
    """A type whose column holds the msgpack of each value's plain form."""

    def __init__(self, name: str, *children: DataType) -> None:
        self.name, self.children = name, children
        self._pack: Callable[[Any], bytes] = msgpack.Packer().pack

    def _identity(self) -> object:
        return self.name.partition("[")[0]

    def to_bytes(self, value: Any) -> bytes:
        return self._pack(self.plain(value))

    def builder(self) -> Builder:
        return BinaryBuilder(False, Packing(_form(self), self._pack, self._limited, LONGEST_VALUE), LONGEST_VALUE)

    def decode(self, column: Column) -> list[Any]:
        # One array of all the rows takes one call to unpack.
        header = b"\xdd" + len(column).to_bytes(4, "big")
        (binary,) = column.leaves()
        plain = msgpack.unpackb(header + binary.compact().data.tobytes(), strict_map_key=False)
        return list(self.restore_all(plain))


def _form(datatype: DataType) -> Form:
    """The values that are their own plain form, which spares them the checks in Python."""
    inner = map(_form, datatype.children)
    if isinstance(datatype, OptionalType):
        return Form(None, inner, optional=True)
    if isinstance(datatype, ListType) and not datatype.unordered:
        return Form(datatype.cls, inner, repeated=True)
    if isinstance(datatype, MapType) and datatype.as_map:
        return Form(dict, inner)
    if isinstance(datatype, StructType) and issubclass(datatype.cls, tuple):
        return Form(datatype.cls, inner)
    return Form(_NATIVE.get(datatype))


class ListType(MsgpackType):
    """`list[T]`, `tuple[T, ...]`, `set[T]` or `frozenset[T]`."""

    def __init__(self, cls: type, item: DataType) -> None:
        super().__init__(f"{cls.__name__}[{item.name}{', ...' if cls is tuple else ''}]", item)
        self.cls, self.item = cls, item
        self.unordered = cls in (set, frozenset)
        self.comes_back_plain = cls is list and item.comes_back_plain

    def plain(self, value: Any) -> list[Any]:
        accepted: Any = (set, frozenset) if self.unordered else self.cls
        if not isinstance(value, accepted):
            raise self.type_error(value)
        items = list(map(self.item.plain, value))
        # A set's order differs from one process to the next, and the same input must give the same bytes.
        return sorted(items, key=msgpack.packb) if self.unordered else items

    def restore(self, plain: Any) -> Any:
        return self.cls(self.item.restore_all(plain))


class MapType(MsgpackType):
    """`dict[K, V]`: a map if the keys are scalars that msgpack knows, and otherwise the keys and the values."""

    def __init__(self, key: DataType, value: DataType) -> None:
        super().__init__(f"dict[{key.name}, {value.name}]", key, value)
        self.key, self.value, self.as_map = key, value, key in _NATIVE
        self.comes_back_plain = self.as_map and value.comes_back_plain

    def plain(self, value: Any) -> Any:
        if not isinstance(value, Mapping):
            raise self.type_error(value)
        keys, values = list(map(self.key.plain, value)), list(map(self.value.plain, value.values()))
        return dict(zip(keys, values, strict=True)) if self.as_map else [keys, values]

    def restore(self, plain: Any) -> Any:
        keys, values = (plain, plain.values()) if self.as_map else plain
        return dict(zip(self.key.restore_all(keys), self.value.restore_all(values), strict=True))


class OptionalType(MsgpackType):
    """`T | None`."""

    def __init__(self, inner: DataType) -> None:
        super().__init__(f"{inner.name} | None", inner)
        self.inner, self.comes_back_plain = inner, inner.comes_back_plain

    def _identity(self) -> object:
        return None

    def plain(self, value: Any) -> Any:
        return None if value is None else self.inner.plain(value)

    def restore(self, plain: Any) -> Any:
        return None if plain is None else self.inner.restore(plain)


class EnumType(MsgpackType):
    """An Enum, by its members' names; a Flag, by its bits."""

    def __init__(self, cls: type[Enum]) -> None:
        super().__init__(cls.__name__)
        self.cls = cls

    def _identity(self) -> object:
        return self.cls

    def plain(self, value: Any) -> Any:
        if not isinstance(value, self.cls):
            raise self.type_error(value)
        return value.value if isinstance(value, Flag) else value.name

    def restore(self, plain: Any) -> Enum:
        return self.cls[plain] if isinstance(plain, str) else self.cls(plain)


class NdArrayType(MsgpackType):
    """`NDArray[dtype]` with no Shape. With no dtype either, each array keeps its own."""

    def __init__(self, dtype: np.dtype[Any] | None) -> None:
        super().__init__("NDArray" if dtype is None else f"NDArray[np.{dtype.type.__name__}]")
        self.dtype = dtype

    def _identity(self) -> object:
        return self.name

    def plain(self, value: Any) -> list[Any]:
        if not isinstance(value, np.ndarray):
            raise self.type_error(value)
        if value.dtype.kind not in "biufcmMSU":
            raise self.type_error(value, f" of dtype {value.dtype}")
        array = value if self.dtype is None else cast(value, self.dtype, self.name)
        return [array.dtype.str, array.shape, array.tobytes()]

    def restore(self, plain: Any) -> Any:
        dtype, shape, data = plain
        return np.frombuffer(data, dtype).reshape(shape).copy()
