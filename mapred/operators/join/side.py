"""One side of a join on one rank: first its pipeline, and then its pairs."""

from collections.abc import Iterable, Iterator
from copy import copy
from itertools import chain
from typing import Any, Literal

import numpy as np

from mapred.columns.column import Column, Primitive, Struct, fields_of
from mapred.columns.group_ids import SLOT_BYTES, KeyTable
from mapred.columns.keys import hashes_of
from mapred.columns.repeats import FirstRows
from mapred.execution.pipeline import Pipeline
from mapred.execution.shuffle import Shuffle
from mapred.operators.join.choice import is_long_value
from mapred.operators.join.key_filter import KeyFilter
from mapred.shuffle.writer import ShuffleWriter
from mapred.storage.store import Store
from mapred.types.datatype import DataType
from mapred.types.records import pair_of
from mapred.udf.stage_node import Consumer

_SAMPLE = 1 << 14  # A rank looks for a repeated key among so many, before a table is built.


def footprint(nbytes: int, rows: int) -> int:
    """Estimate the memory that it takes to look pairs up. Keys are copied into a table, and values into one column."""
    return 2 * nbytes + SLOT_BYTES * rows


class Side:
    """One side of a join on this rank. It is read once, by `store` or `hold`, or as it is probed or shuffled."""

    def __init__(self, shuffle: Shuffle, pipeline: Pipeline, value: DataType, *, has_values: bool = True) -> None:
        """If `has_values` is false, only its keys matter, and its values are placeholders of the type `value`."""
        self._shuffle = shuffle
        self._memory = shuffle.job.memory
        self._pipeline = pipeline
        self._datatype = pair_of(pipeline.datatype.children[0], value)
        self._has_values = has_values
        self.pairs = Store(self._memory)
        self.is_read = False
        self.repeats = False
        """Whether a key is known to come twice."""
        self.has_long_values = False
        self.is_too_large = False
        """Whether no table can be built of it."""
        self._writer: ShuffleWriter | None = None
        self._sample = KeyTable(Primitive(np.empty(0, np.uint64)))
        """The hashes of the first keys, which may themselves be long."""
        self._sampled = 0

    @property
    def is_stored(self) -> bool:
        """Whether its pipeline is nothing but stored pairs, whose values matter."""
        return self._has_values and self._pipeline.store is not None

    @property
    def footprint(self) -> int:
        return footprint(self.pairs.packed_bytes, self.pairs.rows)

    def encoded_keys(self) -> Iterator[Column]:
        """Give the encoded keys of each column of pairs."""
        return map(self._shuffle.keys.encode, self.pairs.first_fields())

    def scan(self, key_range: tuple[Any, Any] | None) -> Iterator[Column]:
        """Collective: run the pipeline, which may leave out the pairs whose keys are not in a range."""
        uses: Literal["records", "keys"] = "records" if self._has_values else "keys"
        consumer = Consumer(uses, key_range=key_range)
        return self._pipeline.columns(self._shuffle.job, "join: map", consumer=consumer)

    def columns(self, key_filter: KeyFilter | None) -> Iterator[Column]:
        """Collective: run the pipeline, and give the pairs that may match."""
        key_range = key_filter.key_range if key_filter else None
        columns = self.scan(key_range)
        if not self._has_values:
            columns = map(_without_values, columns)
        if key_filter:
            columns = key_filter.passing(columns)
        if not self._has_values:
            columns = self._distinct(columns)
        return filter(len, columns)

    def _distinct(self, columns: Iterable[Column]) -> Iterator[Column]:
        """Drop the repeated keys that a bounded table can spot."""
        first_rows = FirstRows(self._shuffle.keys.empty(), self._memory.lookup_keys)
        for pairs in columns:
            rows = first_rows.of(self._shuffle.keys.encode(fields_of(pairs)[0]))
            yield pairs if rows is None else pairs[rows]

    def store(self, key_filter: KeyFilter | None, *, may_be_built_on: bool) -> None:
        """Collective: keep the pairs as any stored data, which spills."""
        self.is_read = True
        is_shared = self.is_stored
        columns = self.columns(key_filter)
        if is_shared:
            assert self._pipeline.store is not None
            self.pairs.share(self._pipeline.store, joining=False)
            if not may_be_built_on:  # There is nothing to copy, and nothing to look for.
                return

        for pairs in columns:
            if may_be_built_on:
                self._look_at(pairs)
            if not is_shared:
                self.append(pairs)

    def append(self, pairs: Column) -> None:
        for piece in pairs.pieces(self._memory.joined):
            self.pairs.append(piece)

    def hold(self, key_filter: KeyFilter | None, largest_repeating: int) -> None:
        """Collective: keep the pairs in memory or, once it is clear that no table can be built of them, in a writer."""
        self.is_read = True
        room = copy(self._memory)
        room.free = 2 * room.lookup  # So that it never spills.
        self.pairs = Store(room)

        columns = self.columns(key_filter)
        for pairs in columns:
            self._look_at(pairs)
            self.pairs.append(pairs)
            largest = largest_repeating if self.repeats else self._memory.lookup
            if self.footprint > largest:
                self.is_too_large = True
                # The writer takes the rest of the columns too, which ends the loop.
                self._writer = self._collected(chain(self._drained(), columns))

    def _look_at(self, pairs: Column) -> None:
        """Note whether the first keys repeat, and whether any value is long."""
        if not self._has_values:
            return
        keys, values = fields_of(pairs)
        if self._sampled < _SAMPLE:
            hashes = hashes_of(self._shuffle.keys.encode(keys[: _SAMPLE - self._sampled]))
            self._sampled += len(self._sample.intern(Primitive(hashes)))
            self.repeats = len(self._sample) < self._sampled
        if not self.has_long_values:
            longest = values.width or int(values.row_bytes().max())
            self.has_long_values = is_long_value(longest, self._memory)

    def filter(self, key_filter: KeyFilter) -> None:
        """Drop the stored pairs that cannot match."""
        for pairs in key_filter.passing(self._drained()):
            self.append(pairs)

    def _drained(self) -> Iterator[Column]:
        """Give the stored pairs for the last time, and start an empty store."""
        pairs = self.pairs
        self.pairs = Store(self._memory)
        return pairs.drain()

    def writer(self) -> ShuffleWriter:
        """Collective: hand the pairs over in a writer, for a shuffle."""
        if not self.is_read:
            return self._shuffle.collect(self._pipeline, self._datatype.children[1], may_skip=True)
        writer = self._writer or self._collected(self._drained())
        self._writer = None
        return writer

    def _collected(self, columns: Iterator[Column]) -> ShuffleWriter:
        return self._shuffle.collect_columns(columns, self._datatype, may_skip=True)


def _without_values(pairs: Column) -> Column:
    return Struct(fields_of(pairs)[0], Primitive(np.broadcast_to(True, len(pairs))))
