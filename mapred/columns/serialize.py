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
"""How a column's buffers nest, in the form that a header has."""

_ALIGNMENT = 8  # Every part of a frame is padded to a multiple of so many bytes.
_HEADER_LENGTH_BYTES = 8
_ROW_LENGTH_BYTES = 4  # an int32


def buffers_of(column: Column) -> list[Bytes]:
    """Give the buffers of a column, in pre-order."""
    return [buffer for buffer, _ in _buffers(column, np.array([0, len(column)]))]


def _buffers(column: Column, cuts: Ints) -> Iterator[tuple[Bytes, Ints]]:
    """Give each buffer of a column, and where in it the rows at `cuts` start."""
    if isinstance(column, Primitive):
        yield column.data, cuts * column.width
    elif isinstance(column, Binary | List):
        dense = column.dense()
        yield dense.lengths.astype(np.int32).view(np.uint8), _ROW_LENGTH_BYTES * cuts
        inner_cuts = cuts
        if len(dense):  # A row's bytes or items start where those of the row before it stop.
            inner_cuts = np.where(cuts > 0, dense.spans[cuts - 1, 1], 0)
        if isinstance(dense, Binary):
            yield dense.data, inner_cuts
        else:
            yield from _buffers(dense.items, inner_cuts)
    else:
        if isinstance(column, Nullable):
            yield Primitive(column.valid).data, cuts
        for child in column.children:
            yield from _buffers(child, cuts)


def layout_of(column: Column) -> Layout:
    """Describe a column's layout, so that it can be built again from its buffers."""
    if isinstance(column, Primitive):
        return {"dtype": column.array.dtype.str, "shape": column.array.shape[1:]}
    if isinstance(column, Binary):
        return None
    inner = list(map(layout_of, column.children))
    if isinstance(column, Struct):
        return inner
    if isinstance(column, List):
        return {"list": inner[0]}
    return {"nullable": inner[0]}


def _column(layout: Layout, rows: int, buffers: Iterator[Bytes]) -> Column:
    """Build a column of so many rows from as many of the next buffers as its layout has."""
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
    """Give a column's buffers, and the size of each rank's share of each, if rank i gets `counts[i]` rows."""
    buffers, cuts = zip(*_buffers(column, offsets_of(counts)), strict=True)
    return buffers, np.diff(np.column_stack(cuts), axis=0)


def from_buffers(layout: Layout, rows: int, buffers: Sequence[Bytes]) -> Column:
    """Build a column of so many rows from its layout and its buffers, whose memory it shares."""
    return _column(layout, rows, iter(buffers))


def pack(column: Column, counts: Ints) -> tuple[Bytes, Ints]:
    """Give the bytes for all ranks end to end, and the size of each rank's share of each buffer.

    Rank i gets `counts[i]` rows.
    """
    buffers, sizes = shares(column, counts)
    return interleaved(buffers, sizes), sizes


def unpack(layout: Layout, rows: int, packed: Bytes, sizes: Ints) -> Column:
    """Build one column from the bytes that several ranks have packed for this one."""
    return from_buffers(layout, rows, separated(packed, sizes))


def interleaved(buffers: Sequence[Bytes], sizes: Ints) -> Bytes:
    """Join buffers into one: the first rank's share of every buffer, then the second's, and so on."""
    if len(buffers) == 1:
        return buffers[0]
    packed = np.empty(sizes.sum(), np.uint8)
    strings.interleave([packed, *buffers], np.ascontiguousarray(sizes), apart=False)
    return packed


def separated(packed: Bytes, sizes: Ints) -> list[Bytes]:
    """Give back the buffers that were `interleaved`."""
    if sizes.shape[1] == 1:
        return [packed]
    buffers = [np.empty(size, np.uint8) for size in sizes.sum(axis=0)]
    strings.interleave([packed, *buffers], np.ascontiguousarray(sizes), apart=True)
    return buffers


def frame_parts(column: Column) -> list[Bytes]:
    """Give a column's frame in parts, for a writer that need not join them."""
    buffers = buffers_of(column)
    sizes = [len(buffer) for buffer in buffers]
    parts = [_header([len(column), layout_of(column), sizes])]
    for buffer, size in zip(buffers, sizes, strict=True):
        if size:
            parts.append(buffer)
        if size % _ALIGNMENT:
            parts.append(np.zeros(_padding(size), np.uint8))
    return parts


def to_frames(label: object, columns: Sequence[Column]) -> Bytes:
    """Make one message: a header with a label that msgpack can carry, and then a frame for each column."""
    parts = [_header([label, len(columns)])]
    for column in columns:
        parts += frame_parts(column)
    return np.concatenate(parts)


def from_frame(frame: Bytes) -> Column:
    """Give the column in a frame, sharing its memory."""
    return _Cursor(frame).column()


def from_frames(message: Bytes) -> tuple[Any, list[Column]]:
    """Give the label and the columns of a message that `to_frames` has made."""
    cursor = _Cursor(message)
    label, count = cursor.header()
    return label, [cursor.column() for _ in range(count)]


def _padding(size: int) -> int:
    """Give the number of zeros that follow a part of this size."""
    return -size % _ALIGNMENT


def _header(content: object) -> Bytes:
    """Pack a header as msgpack, with its length before it and its padding after it."""
    data = msgpack.packb(content)
    length = len(data).to_bytes(_HEADER_LENGTH_BYTES, "little")
    return np.frombuffer(length + data + bytes(_padding(len(data))), np.uint8)


class _Cursor:
    """A position in some frames, which moves on as their parts are read."""

    def __init__(self, data: Bytes) -> None:
        self._data = data
        self._at = 0

    def take(self, size: int) -> Bytes:
        """Read a part of this size, and skip its padding."""
        start = self._at
        self._at += size + _padding(size)
        return self._data[start : start + size]

    def header(self) -> Any:
        """Read a header, and give its content."""
        length = int.from_bytes(self.take(_HEADER_LENGTH_BYTES).tobytes(), "little")
        return msgpack.unpackb(self.take(length).tobytes())

    def column(self) -> Column:
        """Read a frame, and give its column."""
        rows, layout, sizes = self.header()
        return _column(layout, rows, map(self.take, sizes))
