"""The map side of a reduce that combines, as an aggregate whose state a checkpoint can save."""

from collections.abc import Iterator

import numpy as np

from mapred.columns.column import Column, Primitive, array_of
from mapred.columns.group_ids import TaggedValues
from mapred.columns.grouping import GroupedValues
from mapred.scheduling.work import PackedItems
from mapred.shuffle.accumulator import Accumulator, States
from mapred.shuffle.writer import ShuffleWriter


class Combining:
    """A shuffle writer as an `Aggregate`.

    A message of its state has some keys, and then three columns for each part: the group ids, their repeats and the
    values. Its label says for each part whether it holds a reducer's states.
    """

    def __init__(self, name: str, writer: ShuffleWriter, accumulator: Accumulator) -> None:
        self.name = name
        self.closures = accumulator.closures
        self._writer = writer

    @property
    def state_bytes(self) -> int:
        return self._writer.content_bytes

    def state(self) -> Iterator[PackedItems]:
        for grouped in self._writer.contents():
            parts = [part for part in grouped.parts if len(part.values)]
            columns: list[Column] = [grouped.keys]
            for ids, values, repeats in parts:
                if repeats is None:
                    repeats = np.empty(0, np.int64)
                columns += [Primitive(ids), Primitive(repeats), values]
            if parts:
                yield PackedItems([isinstance(part, States) for part in parts], columns)

    def merge(self, state: PackedItems) -> None:
        keys, *columns = state.columns
        parts = []
        for position, are_states in enumerate(state.label):
            ids, repeats, values = columns[3 * position : 3 * position + 3]
            kind = States if are_states else TaggedValues
            copied_repeats = array_of(repeats).copy() if len(repeats) else None
            parts.append(kind(array_of(ids).copy(), values, copied_repeats))
        self._writer.add_grouped(GroupedValues(keys, parts))
