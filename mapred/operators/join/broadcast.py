"""The broadcast hash join: every rank gets the whole build side, whose keys may repeat."""

from collections.abc import Iterator

import numpy as np

from mapred.columns.column import Bools, Column, concat, fields_of
from mapred.columns.group_ids import GroupIds, counting_sort, take
from mapred.columns.packed import PackedColumn
from mapred.operators.join.choice import MOST_UNEVEN
from mapred.operators.join.hash_join import HashJoin
from mapred.operators.join.recording import BuildRuns, Segment
from mapred.shuffle.exchange import allgathered


class BroadcastJoin(HashJoin):
    """A hash join in which every rank builds a table of all the build keys."""

    _result_rows = 0
    """The rows that this rank's probe pairs will give. They are counted only if build keys repeat."""

    def _place_keys(self) -> bool:
        kind = self._matcher.kind
        keys = allgathered(self._comm, concat([self._shuffle.keys.empty(), *self._build.encoded_keys()]))
        self._table.reserve(len(keys))
        group_ids = self._insert(keys)
        if len(self._table) == len(keys) or not kind.right_values:
            return True

        # Keys repeat, so each has a run of values.
        rows, sizes = counting_sort(group_ids, len(self._table))
        filler_size = 1 if kind.unmatched_left else 0
        runs = BuildRuns(order=rows.astype(np.int32), sizes=np.append(sizes, filler_size))
        self.recording.runs = runs
        self.recording.nbytes += runs.order.nbytes + runs.sizes.nbytes
        return self.recording.choice.keys_may_repeat

    def _placed_values(self) -> PackedColumn:
        """Collective: gather all build values. With runs, the build side is not drained, as it may yet be shuffled."""
        runs = self.recording.runs
        values = self._matcher.right.given.empty()
        if self._matcher.kind.right_values:
            columns = self._build.pairs.drain() if runs is None else self._build.pairs
            values = allgathered(self._comm, concat([values, *(fields_of(pairs)[1] for pairs in columns)]))
        if runs is not None:
            values = take(values, runs.order)
            self._result.set_runs(runs.sizes)
        self._result.add_build_values(values)
        return PackedColumn.of(values)

    def _segments(self, probe_keys: Iterator[Column], asked: Bools) -> Iterator[Segment]:
        runs = self.recording.runs
        count = len(self._table)
        for keys in probe_keys:
            found = self._find(keys, asked)
            if runs is None:
                yield Segment([self._matcher.matches(found, count)], fetch=None)
            else:
                matches = np.where(found < 0, np.int32(count), found)  # The last run stands for no match.
                self._result_rows += int(runs.sizes.take(matches).sum())
                yield Segment([matches], fetch=None)

    def _add(self, segment: Segment, values: PackedColumn) -> None:
        self._result.add_matches(segment.matches)

    def _unasked(self, asked: Bools) -> tuple[GroupIds, GroupIds]:
        """Collective: give this rank's share of the build rows that no rank has asked for, and their keys' ids."""
        runs = self.recording.runs
        is_unasked = ~self._comm.allreduce(asked.view(np.uint8), "BOR").view(np.bool_)[:-1]
        if runs is not None:
            is_unasked = np.repeat(is_unasked, runs.sizes[:-1])  # from a flag for each key to one for each row
        rows = np.flatnonzero(is_unasked)[self._comm.rank :: self._comm.size].astype(np.int32)
        if runs is None:
            return rows, rows
        group_ids = np.searchsorted(runs.sizes.cumsum(), rows, "right").astype(np.int32)
        return rows, group_ids

    def _is_even(self) -> bool:
        if self.recording.runs is None:
            return True
        rows = self._probe.pairs.rows + self._result_rows
        total = self._comm.allreduce_sum(rows)
        is_overloaded = rows * self._comm.size > MOST_UNEVEN * total
        return not self._comm.any(is_overloaded)
