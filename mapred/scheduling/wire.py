"""Tasks and results as messages."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mapred.columns.column import Bytes, Column, Primitive
from mapred.columns.serialize import from_frames, to_frames


def to_message(label: object, columns: Sequence[Column] = ()) -> Bytes:
    """Pack columns, and a label that msgpack can carry, into one message.

    A constant leaf travels as one row, and arrives as a constant. That decides how floats are combined.
    """
    frames: list[Column] = []
    constants = []
    for column in columns:
        leaves = column.leaves()
        positions = [position for position, leaf in enumerate(leaves) if leaf.constant]
        values = [leaves[position][:1] for position in positions]
        for position in positions:
            leaves[position] = Primitive(np.empty((len(column), 0), np.uint8))  # a placeholder of no bytes
        frames += [column.with_leaves(iter(leaves)), *values]
        constants.append(positions)
    return to_frames([label, constants], frames)


def from_message(message: Bytes) -> tuple[Any, list[Column]]:
    """Unpack the label and the columns that `to_message` was given."""
    (label, constants), found = from_frames(message)
    frames = iter(found)
    columns = []
    for positions in constants:
        column = next(frames)
        leaves = column.leaves()
        for position in positions:
            value = next(frames)
            assert isinstance(value, Primitive)
            leaves[position] = value.repeated(len(column))
        columns.append(column.with_leaves(iter(leaves)))
    return label, columns
