"""The part of msgpack that mapred uses."""

from collections.abc import Callable
from typing import Any, NamedTuple

from typing_extensions import Buffer

class ExtType(NamedTuple):
    code: int
    data: bytes

class Packer:
    def __init__(self, *, default: Callable[[Any], object] = ...) -> None: ...
    def pack(self, obj: object) -> bytes: ...
    def pack_array_header(self, size: int) -> bytes: ...

def packb(o: object, *, default: Callable[[Any], object] = ..., strict_types: bool = ...) -> bytes: ...
def unpackb(packed: Buffer, *, strict_map_key: bool = ..., ext_hook: Callable[[int, bytes], object] = ...) -> Any: ...
