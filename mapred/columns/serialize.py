"""The one byte form of a column: on the wire, in scratch files and in checkpoints.

A column is a list of buffers, in pre-order:

| layout | buffers | in a header |
|---|---|---|
| Primitive | its rows | `{"dtype", "shape"}` |
| Binary | int32 lengths, then the rows end to end | `None` |
| Struct | those of its fields | a list of layouts |
| Nullable | a byte for each row, then those of its values | `{"nullable": layout}` |
| List | int32 lengths, then those of its items | `{"list": layout}` |

Lengths stand in for offsets, so two columns are joined by joining their buffers.

A frame describes itself: the length of its header (8 bytes), the msgpack header `[rows, layout, sizes]`, and then each
buffer. Every part is padded to a multiple of 8 bytes. In an exchange the ranks know the layout, so the bytes for a rank
are just its share of each buffer.
"""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import msgpack  # type: ignore[import-untyped, unused-ignore]
import numpy as np

from mapred.columns.column import Binary, Bytes, Column, Ints, Primitive, Struct, offsets_of
from mapred.columns.nested import List, Nullable
from mapred.kernels import strings

Layout: TypeAlias = Any


def buffers_of(column: Column) -> list[Bytes]:
    return [buffer for buffer, _ in _buffers(column, np.array([0, len(column)]))]


def _buffers(column: Column, cuts: Ints) -> Iterator[tuple[Bytes, Ints]]:
    """Each buffer, and where in it the rows at `cuts` start."""
    if isinstance(column, Primitive):
        yield column.data, cuts * column.width
    elif isinstance(column, Binary | List):
        dense = column.dense()
        yield dense.lengths.astype(np.int32).view(np.uint8), 4 * cuts
        inner = np.where(cuts > 0, dense.spans[cuts - 1, 1], 0) if len(dense) else cuts
        yield from [(dense.data, inner)] if isinstance(dense, Binary) else _buffers(dense.items, inner)
    else:
        if isinstance(column, Nullable):
            yield Primitive(column.valid).data, cuts
        for child in column.children:
            yield from _buffers(child, cuts)


def layout_of(column: Column) -> Layout:
    if isinstance(column, Primitive):
        return {"dtype": column.array.dtype.str, "shape": column.array.shape[1:]}
    if isinstance(column, Binary):
        return None
    inner = list(map(layout_of, column.children))
    return inner if isinstance(column, Struct) else {"list" if isinstance(column, List) else "nullable": inner[0]}


def _column(layout: Layout, rows: int, buffers: Iterator[Bytes]) -> Column:
    if isinstance(layout, list):
        return Struct(*[_column(field, rows, buffers) for field in layout])
    first = next(buffers)
    if layout is None:
        return Binary.from_offsets(next(buffers), offsets_of(first.view(np.int32)))
    if "list" in layout:
        offsets = offsets_of(first.view(np.int32))
        return List.from_offsets(offsets, _column(layout["list"], int(offsets[-1]), buffers))
    if "nullable" in layout:
        return Nullable(first.view(np.bool_), _column(layout["nullable"], rows, buffers))
    return Primitive(first.view(layout["dtype"]).reshape(rows, *layout["shape"]))


def shares(column: Column, counts: Ints) -> tuple[Sequence[Bytes], Ints]:
    """A column's buffers, and the size of each rank's share of each if the ranks get so many rows."""
    buffers, cuts = zip(*_buffers(column, offsets_of(counts)), strict=True)
    return buffers, np.diff(np.column_stack(cuts), axis=0)


def from_buffers(layout: Layout, rows: int, buffers: Sequence[Bytes]) -> Column:
    return _column(layout, rows, iter(buffers))


def pack(column: Column, counts: Ints) -> tuple[Bytes, Ints]:
    """The bytes for ranks that get so many rows each, end to end, and the size of each rank's share of each buffer."""
    buffers, sizes = shares(column, counts)
    return interleaved(buffers, sizes), sizes


def unpack(layout: Layout, rows: int, packed: Bytes, sizes: Ints) -> Column:
    """One column from the bytes that several ranks packed for this one."""
    return from_buffers(layout, rows, separated(packed, sizes))


def interleaved(buffers: Sequence[Bytes], sizes: Ints) -> Bytes:
    """The first rank's share of every buffer, then the second's, and so on."""
    if len(buffers) == 1:
        return buffers[0]
    packed = np.empty(sizes.sum(), np.uint8)
    strings.interleave([packed, *buffers], np.ascontiguousarray(sizes), False)
    return packed


def separated(packed: Bytes, sizes: Ints) -> list[Bytes]:
    """The buffers that were `interleaved`."""
    if sizes.shape[1] == 1:
        return [packed]
    buffers = [np.empty(size, np.uint8) for size in sizes.sum(axis=0)]
    strings.interleave([packed, *buffers], np.ascontiguousarray(sizes), True)
    return buffers


def frame_parts(column: Column) -> list[Bytes]:
    """A column's frame in parts, for a writer that need not join them."""
    buffers = buffers_of(column)
    padded = (part for buffer in buffers for part in (buffer, np.zeros(-len(buffer) % 8, np.uint8)))
    return [_header([len(column), layout_of(column), list(map(len, buffers))]), *filter(len, padded)]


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
        rows, layout, sizes = self.header()
        return _column(layout, rows, map(self.take, sizes))
