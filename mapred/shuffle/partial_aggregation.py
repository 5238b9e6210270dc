"""Grouping a rank's pairs by key before a shuffle, in a table of a bounded size."""

from collections.abc import Iterator
from typing import NamedTuple

from mapred.columns.column import Column, Ints, Struct, concat, fields_of
from mapred.columns.group_ids import TaggedValues
from mapred.columns.grouping import GroupedValues, Runs
from mapred.columns.repeats import RepeatProbe
from mapred.shuffle.accumulator import Accumulator, States
from mapred.shuffle.cache import Cache, CachedKeyTable, DistinctKeys

_AFTER_COMBINING = 2 / 3  # A full table is flushed unless combining brings it under this, or it would be full again.
_UNGROUPED_BYTES = 4 << 20  # Pairs that skip the table are flushed once they take so much.


class Grouped(NamedTuple):
    """The pairs of one table, or some that have skipped it."""

    runs: Runs
    tally: Ints
    """The sizes that the runs had before combining, if the accumulator knows those."""
    distinct: DistinctKeys | None = None
    """The table's keys, or None for pairs that have skipped it."""


class PartialAggregation:
    """Groups pairs in a key table and an accumulator, and flushes them as runs when those outgrow their room.

    Its methods yield what they flush, and must be run to their end. After a flush, a key may have several runs.
    """

    def __init__(
        self,
        no_keys: Column,
        accumulator: Accumulator,
        room: int,
        cache: Cache | None,
        *,
        may_skip: bool,
    ) -> None:
        """If it `may_skip`, it keeps its table small while keys hardly repeat, and lets most pairs go ungrouped."""
        self._no_keys = no_keys
        self._accumulator = accumulator
        self._room = room
        self._may_skip = may_skip and accumulator.knows_sizes and cache is None
        self._table = CachedKeyTable(no_keys, cache)
        self.probe = RepeatProbe()
        self._ungrouped: list[Column] = []
        self._ungrouped_bytes = 0

    @property
    def nbytes(self) -> int:
        return self._table.nbytes + self._accumulator.nbytes + self._ungrouped_bytes

    def add(self, keys: Column, values: Column) -> Iterator[Grouped]:
        """Add pairs, whose keys are encoded."""
        if self.probe.skips(keys):
            yield from self._add_ungrouped(keys, values)
            return
        yield from self.flush_ungrouped()
        group_ids = self._table.intern(keys)
        self.probe.note_ids(group_ids)
        self._accumulator.update(TaggedValues(group_ids, values), self._table)
        yield from self._make_room(len(keys))

    def merge(self, grouped: GroupedValues) -> Iterator[Grouped]:
        """Add the `contents` of another aggregation with the same accumulator."""
        yield from self.flush_ungrouped()
        group_ids = self._table.intern(grouped.keys)
        self._accumulator.merge([part._replace(ids=group_ids[part.ids]) for part in grouped.parts], self._table)
        yield from self._make_room(len(grouped.keys))

    def contents(self) -> Iterator[GroupedValues]:
        """Give the pairs that are not yet flushed, as far as they are combined. This changes nothing."""
        for keys, values in map(fields_of, self._ungrouped):
            yield as_emitted(Runs.of_pairs(keys, values), self._accumulator)
        yield GroupedValues(self._table.keys, self._accumulator.emit(self._table))

    def finish(self) -> Grouped:
        """End the table, and give its pairs."""
        accumulator = self._accumulator
        accumulator.combine(self._table)
        parts = accumulator.emit(self._table)
        distinct = self._table.finish()
        grouped = GroupedValues(distinct.keys, parts, distinct.hashes)

        is_tallied = accumulator.combines and accumulator.knows_sizes
        tally = accumulator.sizes(len(distinct.keys)) if is_tallied else grouped.sizes

        accumulator.clear()
        self._table = CachedKeyTable(self._no_keys, None)
        self.probe.note_new_table()
        return Grouped(grouped.runs(), tally, distinct)

    def _make_room(self, keys: int) -> Iterator[Grouped]:
        """Combine or flush if that is due, now that up to so many keys have been added."""
        if self.nbytes > self._room:
            self._accumulator.combine(self._table)
            if self.nbytes > _AFTER_COMBINING * self._room:
                yield self.finish()
                return

        is_time_to_look = self._may_skip and len(self._table) + keys > self.probe.next_look
        if is_time_to_look and self.probe.finds_few_repeats(self._accumulator.sizes(len(self._table))):
            nbytes = self._table.nbytes
            yield self.finish()
            self._table.reserve(self.probe.next_look, nbytes // 2)

    def _add_ungrouped(self, keys: Column, values: Column) -> Iterator[Grouped]:
        self._ungrouped.append(Struct(keys, self._accumulator.passed_through(keys, values)))
        self._ungrouped_bytes += self._ungrouped[-1].nbytes
        if self._ungrouped_bytes > _UNGROUPED_BYTES:
            yield from self.flush_ungrouped()

    def flush_ungrouped(self) -> Iterator[Grouped]:
        """Flush the pairs that have skipped the table, each as a run of its own."""
        if self._ungrouped:
            keys, values = fields_of(concat(self._ungrouped))
            runs = Runs.of_pairs(keys, values)
            self._ungrouped = []
            self._ungrouped_bytes = 0
            yield Grouped(runs, runs.sizes)


def as_emitted(runs: Runs, accumulator: Accumulator) -> GroupedValues:
    """Give runs that an accumulator has made in the form that its `merge` takes."""
    kind = TaggedValues if accumulator.state is None else States
    return GroupedValues(runs.keys, [kind(*part) for part in runs.grouped().parts])
