"""A join in which the probe side stays where it is, and looks its keys up in a table of the build side."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from mapred.columns.column import Bools, Column
from mapred.columns.group_ids import GroupIds, KeyTable
from mapred.columns.packed import PackedColumn
from mapred.execution.shuffle import Shuffle
from mapred.operators.join.choice import Choice
from mapred.operators.join.matching import RIGHT, JoinMatcher
from mapred.operators.join.recording import JoinRecording, Segment, UnmatchedRows
from mapred.operators.join.result import HashJoinResult
from mapred.operators.join.side import Side
from mapred.storage.store import Store


class HashJoin(ABC):
    """The steps that the broadcast and the partitioned hash join share. To its matcher, the build side is the right."""

    def __init__(self, shuffle: Shuffle, matcher: JoinMatcher, probe: Side, build: Side, choice: Choice) -> None:
        self._shuffle = shuffle
        self._step = shuffle.step
        self._memory = shuffle.job.memory
        self._comm = shuffle.job.comm
        self._matcher = matcher
        self._probe = probe
        self._build = build
        self.recording = JoinRecording(choice)
        self._result = HashJoinResult(self._memory, matcher, probe.pairs)
        self._table = KeyTable(shuffle.keys.empty())
        """The build keys that this rank answers for. A key's id is the row of its value, or the number of its run."""

    def run(self, probe_keys: Iterator[Column], unmatched: Store, room: int) -> HashJoinResult | None:
        """Collective: build and probe, or give None if the join needs a shuffle.

        If it succeeds, it uses the build side up, and adds to `unmatched` those of its pairs that the join keeps. Its
        `recording` is whole if that fits in `room` bytes.
        """
        if not self._place_keys():
            return None
        values = self._placed_values()

        # If unmatched build rows are kept, each key has a flag. One more takes the index -1 of keys that are not found.
        flag_count = len(self._table) + 1 if self._matcher.kind.unmatched_right else 0
        asked = np.zeros(flag_count, np.bool_)
        for segment in self._segments(probe_keys, asked):
            self.recording.nbytes += segment.nbytes
            if self.recording.nbytes <= room:
                self.recording.segments.append(segment)
            self._add(segment, values)
        if not self._is_even():
            return None

        if len(asked):
            rows, group_ids = self._unasked(asked)
            keys = self._table.keys[group_ids].compact()
            self.recording.unmatched = UnmatchedRows(rows, keys)
            self.recording.nbytes += rows.nbytes + keys.nbytes
        return self._finished(values, unmatched)

    def replay(self, recording: JoinRecording, unmatched: Store) -> HashJoinResult:
        """Collective: join other values under the keys of an earlier join, by its recording."""
        self.recording = recording
        values = self._placed_values()
        for segment in recording.segments:
            self._add(segment, values)
        return self._finished(values, unmatched)

    def _finished(self, values: PackedColumn, unmatched: Store) -> HashJoinResult:
        """Add the recording's unmatched build rows to `unmatched`, and give the result."""
        self._step.mine["pairs"] += values.rows
        if self.recording.unmatched is not None:
            rows, encoded = self.recording.unmatched
            keys = self._matcher.key(self._shuffle.keys.decode(encoded))
            for column in self._matcher.unmatched(RIGHT, keys, values.take(rows)):
                unmatched.append(column)
        return self._result

    def _insert(self, keys: Column) -> GroupIds:
        with self._step.phase("group"):
            return self._table.intern(keys)

    def _find(self, keys: Column, asked: Bools) -> GroupIds:
        """Give each key's id in the table, or -1. Mark those that are found in `asked`, unless that is empty."""
        with self._step.phase("group"):
            rows = self._table.intern(keys, adding=False)
            if len(asked):
                asked[rows] = True
        return rows

    @abstractmethod
    def _place_keys(self) -> bool:
        """Collective: fill the table. Give False if it would not fit, or if a key is there twice that must not be."""

    @abstractmethod
    def _placed_values(self) -> PackedColumn:
        """Collective: give the value of each key in the table."""

    @abstractmethod
    def _segments(self, probe_keys: Iterator[Column], asked: Bools) -> Iterator[Segment]:
        """Collective: match the probe keys, and mark the build keys that they find in `asked`, unless that is empty."""

    @abstractmethod
    def _add(self, segment: Segment, values: PackedColumn) -> None:
        """Collective: put a segment into the result."""

    @abstractmethod
    def _unasked(self, asked: Bools) -> tuple[GroupIds, GroupIds]:
        """Collective: give the rows of the values that this rank gives as unmatched, and the ids of their keys."""

    def _is_even(self) -> bool:
        """Collective: tell whether the ranks have about as many rows each to read and to make."""
        return True
