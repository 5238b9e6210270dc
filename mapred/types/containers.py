"""The types that travel as msgpack: dicts, sets, and arrays with no Shape."""

from collections.abc import Callable, Mapping
from typing import Any

import msgpack  # type: ignore[import-untyped, unused-ignore]
import numpy as np

from mapred.columns.column import Column, binary_of
from mapred.kernels.builders import BinaryBuilder, Builder
from mapred.kernels.forms import Form, Packing
from mapred.types.casts import cast, require_plain
from mapred.types.datatype import LONGEST_VALUE, DataType, VariableWidthType
from mapred.types.nested import ListType, OptionalType
from mapred.types.records import StructType
from mapred.types.scalars import BOOL, FLOAT, INT
from mapred.types.strings import BINARY, TEXT

_NATIVE = {BOOL: bool, INT: int, FLOAT: float, TEXT: str, BINARY: bytes}
"""The scalars that msgpack knows."""
_ARRAY_32 = b"\xdd"  # In msgpack, this starts an array whose length is in the next four bytes.
_INTEGER_EXTENSION = 0  # the code of the msgpack extension type for an integer past 64 bits


class MsgpackType(VariableWidthType):
    """A type whose column holds the msgpack of each value's plain form."""

    def __init__(self, name: str, *children: DataType) -> None:
        self.name = name
        self.children = children
        self._pack: Callable[[Any], bytes] = msgpack.Packer(default=_packed_integer).pack

    def _identity(self) -> object:
        return self.name.partition("[")[0]

    def to_bytes(self, value: Any) -> bytes:
        return self._pack(self.plain(value))

    def from_bytes(self, data: bytes) -> Any:
        """Give the value that one row's bytes hold. This is the inverse of `to_bytes`."""
        return self.restore(_unpacked(data))

    def form(self) -> Form:
        """Describe the values that are their own plain form, which spares them the checks in Python."""
        return Form(None)

    def packing(self) -> Callable[[Any], bytes]:
        """Give a quicker `to_bytes`, which also checks the size."""
        return Packing(self.form(), self._pack, self._limited, LONGEST_VALUE)

    def builder(self) -> Builder:
        return BinaryBuilder(text=False, convert=self.packing(), longest=LONGEST_VALUE)

    def decode(self, column: Column) -> list[Any]:
        # One array of all the rows takes one call to unpack.
        header = _ARRAY_32 + len(column).to_bytes(4, "big")
        plain = _unpacked(header + binary_of(column).dense().data.tobytes())
        return list(self.restore_all(plain))


def _packed_integer(number: int) -> msgpack.ExtType:
    """Pack a long integer as an extension type. JSON has integers of any size, and msgpack's own stop at 64 bits."""
    nbytes = number.bit_length() // 8 + 1
    return msgpack.ExtType(_INTEGER_EXTENSION, number.to_bytes(nbytes, "big", signed=True))


def _unpacked_integer(code: int, data: bytes) -> int:
    return int.from_bytes(data, "big", signed=True)


def _unpacked(data: bytes) -> Any:
    return msgpack.unpackb(data, strict_map_key=False, ext_hook=_unpacked_integer)


def form_of(datatype: DataType) -> Form:
    """Do as `MsgpackType.form`, for any type inside one."""
    if isinstance(datatype, MsgpackType):
        return datatype.form()
    inner = map(form_of, datatype.children)
    if isinstance(datatype, OptionalType):
        return Form(None, inner, optional=True)
    if isinstance(datatype, ListType):
        return Form(datatype.cls, inner, repeated=True)
    if isinstance(datatype, StructType) and issubclass(datatype.cls, tuple):
        return Form(datatype.cls, inner)
    return Form(_NATIVE.get(datatype))


class SetType(MsgpackType):
    """`set[T]` or `frozenset[T]`."""

    def __init__(self, cls: type, item: DataType) -> None:
        super().__init__(f"{cls.__name__}[{item.name}]", item)
        self.cls = cls
        self.item = item

    def plain(self, value: Any) -> list[Any]:
        if not isinstance(value, set | frozenset):
            raise self.type_error(value)
        # A set's order differs from one process to the next, and the same input must give the same bytes.
        return sorted(map(self.item.plain, value), key=self._pack)

    def restore(self, plain: Any) -> Any:
        return self.cls(self.item.restore_all(plain))


class MapType(MsgpackType):
    """`dict[K, V]`. Its plain form is a map if msgpack knows the keys as scalars, and otherwise `[keys, values]`."""

    cls = dict

    def __init__(self, key: DataType, value: DataType) -> None:
        super().__init__(f"dict[{key.name}, {value.name}]", key, value)
        self.key = key
        self.value = value
        self.as_map = key in _NATIVE
        self.comes_back_plain = self.as_map and value.comes_back_plain

    def form(self) -> Form:
        if self.as_map:
            return Form(dict, map(form_of, self.children))
        return Form(None)

    def plain(self, value: Any) -> Any:
        if not isinstance(value, Mapping):
            raise self.type_error(value)
        keys = list(map(self.key.plain, value))
        values = list(map(self.value.plain, value.values()))
        if self.as_map:
            return dict(zip(keys, values, strict=True))
        return [keys, values]

    def restore(self, plain: Any) -> Any:
        if self.as_map:
            keys = plain
            values = plain.values()
        else:
            keys, values = plain
        return dict(zip(self.key.restore_all(keys), self.value.restore_all(values), strict=True))


class NdArrayType(MsgpackType):
    """`NDArray[dtype]` with no Shape. With no dtype either, each array keeps its own."""

    def __init__(self, dtype: np.dtype[Any] | None, axes: int = 0) -> None:
        name = "NDArray" if dtype is None else f"NDArray[np.{dtype.type.__name__}]"
        super().__init__(name)
        self.dtype = dtype
        self.axes = axes
        """How many axes every array has, where a look at all of them has shown that. Otherwise 0."""

    def _identity(self) -> object:
        return self.name, self.axes

    def plain(self, value: Any) -> list[Any]:
        if not isinstance(value, np.ndarray):
            raise self.type_error(value)
        require_plain(value, self.name)
        if value.dtype.kind not in "biufcmMSU":  # bools, numbers, times, bytes and text
            raise self.type_error(value, f" of dtype {value.dtype}")
        dtype = value.dtype if self.dtype is None else self.dtype
        array = cast(value, dtype, self.name)
        return [array.dtype.str, array.shape, array.tobytes()]

    def restore(self, plain: Any) -> Any:
        dtype, shape, data = plain
        return np.frombuffer(data, dtype).reshape(shape).copy()

    def canonical(self, column: Column) -> Column:
        """Give the same arrays with only one kind of zero and of NaN, so that equal arrays have equal bytes."""
        if self.dtype is not None and self.dtype.kind not in "fc":
            return column
        with np.errstate(invalid="ignore"):
            return self.encode(
                # Adding 0 turns -0.0 into 0.0.
                np.where(np.isnan(array), array.dtype.type(np.nan), array + 0) if array.dtype.kind in "fc" else array
                for array in self.decode(column)
            )
