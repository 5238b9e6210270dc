"""A column as one run of bytes that describes itself: the form it has in scratch files, checkpoints and mail.

A frame is the length of its header (8 bytes), a msgpack header `[rows, layout]`, then each buffer. Every part is
padded to a multiple of 8 bytes. A layout is `None` for blobs (buffers: int64 offsets, then data),
`{"dtype", "shape"}` for fixed rows, and a list of layouts for a struct.
"""

from collections.abc import Callable
from math import prod
from typing import Any

import msgpack  # type: ignore[import-untyped, unused-ignore]
import numpy as np

from mapred.columns.column import Blobs, Bytes, Column, Fixed, Struct, offsets_of


def to_frame(column: Column) -> Bytes:
    return np.concatenate(frame_parts(column))


def frame_parts(column: Column) -> list[Bytes]:
    """The frame in pieces, for a writer that need not join them."""
    header = msgpack.packb([len(column), _layout(column)])
    buffers = [np.frombuffer(len(header).to_bytes(8, "little") + header, np.uint8)]
    for leaf in column.leaves():
        if isinstance(leaf, Blobs):
            leaf = leaf.dense()
            buffers.append(offsets_of(leaf.lengths).view(np.uint8))
        buffers.append(leaf.data)
    return [part for buffer in buffers for part in (buffer, np.zeros(-len(buffer) % 8, np.uint8)) if len(part)]


def from_frame(frame: Bytes) -> Column:
    """The column in a frame, sharing its memory."""
    at = 0

    def take(size: int) -> Bytes:
        nonlocal at
        start, at = at, at + size + -size % 8
        return frame[start : start + size]

    rows, layout = msgpack.unpackb(take(int.from_bytes(take(8).tobytes(), "little")).tobytes())
    return _built(layout, rows, take)


def _built(layout: Any, rows: int, take: Callable[[int], Bytes]) -> Column:
    # Not nested in from_frame: a closure that calls itself is a cycle, which would keep the frame in memory.
    if isinstance(layout, list):
        return Struct(*(_built(field, rows, take) for field in layout))
    if layout is None:
        offsets = take(8 * (rows + 1)).view(np.int64)
        return Blobs.from_offsets(take(int(offsets[-1])), offsets)
    dtype, shape = np.dtype(layout["dtype"]), (rows, *layout["shape"])
    return Fixed(take(prod(shape) * dtype.itemsize).view(dtype).reshape(shape))


def _layout(column: Column) -> object:
    if isinstance(column, Struct):
        return [_layout(field) for field in column.fields]
    if isinstance(column, Fixed):
        return {"dtype": column.array.dtype.str, "shape": column.array.shape[1:]}
    return None
