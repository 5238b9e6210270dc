"""Thrift's compact protocol, in which a Parquet file's footer and the headers of its pages are written.

A struct is a dict from each field's id to its type and value. A list is its items' type and its items.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from operator import length_hint
from typing import Any, TypeAlias

Struct: TypeAlias = dict[int, tuple[int, Any]]
Path: TypeAlias = tuple[int, ...]
"""The ids of the fields that lead to a struct, or to a list of them."""
Edits: TypeAlias = Mapping[Path, Callable[[Struct], Struct]]
"""The structs at these paths are changed and encoded again as soon as they are read, since dicts take far more room."""

MAGIC = b"PAR1"
TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT = range(1, 13)
_RAW_BYTES = {TRUE: 1, FALSE: 1, BYTE: 1, DOUBLE: 8}
_LONG_LIST = 15  # From this length on, a list's length follows its first byte, which has only 4 bits for it.


def decode(data: bytes, edits: Edits | None = None) -> Struct:
    """Decode what Arrow has just written, which is not checked."""
    return _Decoder(iter(data), edits or {}).struct(())


def decode_start(data: bytes) -> tuple[Struct, int] | None:
    """Decode the struct that any bytes start with, and give its length. It is None if they hold no whole struct."""
    rest = iter(data)
    try:
        struct = _Decoder(rest, {}).struct(())
    except (StopIteration, KeyError, ValueError, RecursionError):
        return None
    return struct, len(data) - length_hint(rest)


def file_end(footer: Struct) -> bytes:
    """Give the bytes that follow a file's last page."""
    encoded = encode(footer)
    return b"".join([encoded, len(encoded).to_bytes(4, "little"), MAGIC])


class _Decoder:
    """Decodes values from an iterator of bytes. A `path` says where in the outermost struct a value lies."""

    def __init__(self, data: Iterator[int], edits: Edits) -> None:
        self._data = data
        self._next = data.__next__
        self._edits = edits

    def struct(self, path: Path) -> Struct:
        """Decode the fields of a struct, up to the zero byte that ends it."""
        fields: Struct = {}
        number = 0
        while head := self._next():
            step, kind = divmod(head, 16)
            number = number + step if step else self._value(I16)  # With no step, the id follows in full.
            if kind in (TRUE, FALSE):  # A bool's value is in its type.
                fields[number] = (kind, None)
            else:
                fields[number] = (kind, self._value(kind, (*path, number)))
        return fields

    def _value(self, kind: int, path: Path = ()) -> Any:
        if kind in (I16, I32, I64):
            zigzag = self._varint()
            return (zigzag >> 1) ^ -(zigzag & 1)
        if kind == STRUCT:
            fields = self.struct(path)
            if path in self._edits:
                return encode(self._edits[path](fields))
            return fields
        if kind in (LIST, SET):
            count, item = divmod(self._next(), 16)
            if count == _LONG_LIST:
                count = self._varint()
            return item, [self._value(item, path) for _ in range(count)]
        size = self._varint() if kind == BINARY else _RAW_BYTES[kind]
        return bytes(islice(self._data, size))

    def _varint(self) -> int:
        """Decode an unsigned integer, which has 7 bits in each byte. The high bit says that more follow."""
        number = 0
        shift = 0
        while (byte := self._next()) >= 0x80:
            number |= (byte & 0x7F) << shift
            shift += 7
            if shift > 63:
                raise ValueError("a number has over 64 bits")
        return number | byte << shift


def encode(fields: Struct) -> bytes:
    """Encode a struct. A struct inside it may be given as the bytes of its own encoding."""
    out = bytearray()
    last = 0
    for number, (kind, value) in sorted(fields.items()):
        if number - last < 16:
            out.append((number - last) << 4 | kind)
        else:
            out.append(kind)
            _put(out, I16, number)
        if kind not in (TRUE, FALSE):
            _put(out, kind, value)
        last = number
    out.append(0)
    return bytes(out)


def _put(out: bytearray, kind: int, value: Any) -> None:
    """Append the encoding of one value of the type `kind`."""
    if kind in (I16, I32, I64):
        _put_varint(out, (value << 1) ^ (value >> 63))  # Zigzag encoding, which moves the sign to the lowest bit.
    elif kind in (LIST, SET):
        item, items = value
        out.append(min(len(items), _LONG_LIST) << 4 | item)
        if len(items) >= _LONG_LIST:
            _put_varint(out, len(items))
        for each in items:
            _put(out, item, each)
    else:
        if kind == BINARY:
            _put_varint(out, len(value))
        out += encode(value) if isinstance(value, dict) else value


def _put_varint(out: bytearray, number: int) -> None:
    while number >= 0x80:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    out.append(number)
