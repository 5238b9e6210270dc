"""A column as one run of bytes that describes itself: the form it has in scratch files, checkpoints and messages.

A frame is the length of its header (8 bytes), a msgpack header `[rows, layout]`, then each buffer. Every part is
padded to a multiple of 8 bytes. A layout is `None` for binary rows (buffers: int64 offsets, then data),
`{"dtype", "shape"}` for primitive rows, and a list of layouts for a struct.
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import msgpack  # type: ignore[import-untyped, unused-ignore]
import numpy as np

from mapred.columns.column import Binary, Bytes, Column, Primitive, Struct, offsets_of


def to_frame(column: Column) -> Bytes:
    return np.concatenate(frame_parts(column))


def frame_parts(column: Column) -> list[Bytes]:
    """The frame in pieces, for a writer that need not join them."""
    buffers = [_header([len(column), _layout(column)])]
    for leaf in column.leaves():
        if isinstance(leaf, Binary):
            leaf = leaf.dense()
            buffers.append(offsets_of(leaf.lengths).view(np.uint8))
        buffers.append(leaf.data)
    return [part for buffer in buffers for part in (buffer, np.zeros(-len(buffer) % 8, np.uint8)) if len(part)]


def to_frames(label: object, columns: Sequence[Column]) -> Bytes:
    """One message: a header with a label that msgpack can carry, and then a frame for each column."""
    return np.concatenate([_header([label, len(columns)]), *(part for each in columns for part in frame_parts(each))])


def from_frame(frame: Bytes) -> Column:
    """The column in a frame, sharing its memory."""
    return _Cursor(frame).column()


def from_frames(message: Bytes) -> tuple[Any, list[Column]]:
    cursor = _Cursor(message)
    label, count = cursor.header()
    return label, [cursor.column() for _ in range(count)]


def _header(content: object) -> Bytes:
    data = msgpack.packb(content)
    return np.frombuffer(len(data).to_bytes(8, "little") + data + bytes(-len(data) % 8), np.uint8)


class _Cursor:
    def __init__(self, data: Bytes) -> None:
        self._data, self._at = data, 0

    def take(self, size: int) -> Bytes:
        start, self._at = self._at, self._at + size + -size % 8
        return self._data[start : start + size]

    def header(self) -> Any:
        return msgpack.unpackb(self.take(int.from_bytes(self.take(8).tobytes(), "little")).tobytes())

    def column(self) -> Column:
        rows, layout = self.header()
        return _built(layout, rows, self.take)


def _built(layout: Any, rows: int, take: Callable[[int], Bytes]) -> Column:
    if isinstance(layout, list):
        return Struct(*(_built(field, rows, take) for field in layout))
    if layout is None:
        offsets = take(8 * (rows + 1)).view(np.int64)
        return Binary.from_offsets(take(int(offsets[-1])), offsets)
    dtype, shape = np.dtype(layout["dtype"]), (rows, *layout["shape"])
    return Primitive(take(prod(shape) * dtype.itemsize).view(dtype).reshape(shape))


def _layout(column: Column) -> object:
    if isinstance(column, Struct):
        return [_layout(field) for field in column.fields]
    if isinstance(column, Primitive):
        return {"dtype": column.array.dtype.str, "shape": column.array.shape[1:]}
    return None
