"""The types that travel as msgpack: containers, enums, optional values and arrays of any shape."""

from collections.abc import Callable, Iterable, Mapping
from enum import Enum, Flag
from typing import Any

import msgpack  # type: ignore[import-untyped, unused-ignore]
import numpy as np

from mapred.schema.codec import BlobCodec, Codec
from mapred.schema.column import Column
from mapred.schema.scalars import BOOL, FLOAT, INT, cast
from mapred.schema.strings import BINARY, TEXT

_AS_THEY_ARE = (BOOL, INT, FLOAT, TEXT, BINARY)


class Packed(BlobCodec):
    """A type whose column holds the msgpack of each value's plain form."""

    def __init__(self, name: str, *children: Codec) -> None:
        self.name, self.children = name, children
        self._pack: Callable[[Any], bytes] = msgpack.Packer().pack

    def _identity(self) -> object:
        return self.name.partition("[")[0]

    def to_bytes(self, value: Any) -> bytes:
        return self._pack(self.plain(value))

    def decode(self, column: Column) -> list[Any]:
        # One array of all the rows takes one call to unpack.
        header = b"\xdd" + len(column).to_bytes(4, "big")
        (blobs,) = column.leaves()
        plain = msgpack.unpackb(header + blobs.compact().data.tobytes(), strict_map_key=False)
        return list(map(self.restore, plain))


def _restored(codec: Codec, plain: list[Any]) -> Iterable[Any]:
    return plain if any(codec is known for known in _AS_THEY_ARE) else map(codec.restore, plain)


class Items(Packed):
    """`list[T]`, `tuple[T, ...]`, `set[T]` or `frozenset[T]`."""

    def __init__(self, cls: type, item: Codec) -> None:
        super().__init__(f"{cls.__name__}[{item.name}{', ...' if cls is tuple else ''}]", item)
        self.cls, self.item = cls, item
        self.unordered = cls in (set, frozenset)

    def plain(self, value: Any) -> list[Any]:
        accepted: Any = (set, frozenset) if self.unordered else self.cls
        if not isinstance(value, accepted):
            raise self.refuse(value)
        items = list(map(self.item.plain, value))
        # A set's order differs from one process to the next, and the same input must give the same bytes.
        return sorted(items, key=msgpack.packb) if self.unordered else items

    def restore(self, plain: Any) -> Any:
        return self.cls(_restored(self.item, plain))


class Dictionary(Packed):
    """`dict[K, V]`, as its keys and its values, because a msgpack map cannot have a tuple for a key."""

    def __init__(self, key: Codec, value: Codec) -> None:
        super().__init__(f"dict[{key.name}, {value.name}]", key, value)
        self.key, self.value = key, value

    def plain(self, value: Any) -> list[Any]:
        if not isinstance(value, Mapping):
            raise self.refuse(value)
        return [list(map(self.key.plain, value)), list(map(self.value.plain, value.values()))]

    def restore(self, plain: Any) -> Any:
        return dict(zip(_restored(self.key, plain[0]), _restored(self.value, plain[1]), strict=True))


class Nullable(Packed):
    """`T | None`."""

    def __init__(self, inner: Codec) -> None:
        super().__init__(f"{inner.name} | None", inner)
        self.inner = inner

    def _identity(self) -> object:
        return None

    def plain(self, value: Any) -> Any:
        return None if value is None else self.inner.plain(value)

    def restore(self, plain: Any) -> Any:
        return None if plain is None else self.inner.restore(plain)


class Choice(Packed):
    """An Enum, by its members' names; a Flag, by its bits."""

    def __init__(self, cls: type[Enum]) -> None:
        super().__init__(cls.__name__)
        self.cls = cls

    def _identity(self) -> object:
        return self.cls

    def plain(self, value: Any) -> Any:
        if not isinstance(value, self.cls):
            raise self.refuse(value)
        return value.value if isinstance(value, Flag) else value.name

    def restore(self, plain: Any) -> Enum:
        return self.cls[plain] if isinstance(plain, str) else self.cls(plain)


class AnyShape(Packed):
    """`NDArray[dtype]` with no Shape. With no dtype either, each array keeps its own."""

    def __init__(self, dtype: np.dtype[Any] | None) -> None:
        super().__init__("NDArray" if dtype is None else f"NDArray[np.{dtype.type.__name__}]")
        self.dtype = dtype

    def _identity(self) -> object:
        return self.name

    def plain(self, value: Any) -> list[Any]:
        if not isinstance(value, np.ndarray):
            raise self.refuse(value)
        if value.dtype.kind not in "biufcmMSU":
            raise self.refuse(value, f" of dtype {value.dtype}")
        array = value if self.dtype is None else cast(value, self.dtype, self.name)
        return [array.dtype.str, array.shape, array.tobytes()]

    def restore(self, plain: Any) -> Any:
        dtype, shape, data = plain
        return np.frombuffer(data, dtype).reshape(shape).copy()
