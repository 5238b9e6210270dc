"""Combining for a reducer whose results are states, which only its `merge` can join."""

import numpy as np

from mapred.columns.group_ids import TaggedValues
from mapred.columns.grouping import GroupedValues
from mapred.shuffle.writer import States
from mapred.udf.reducer import ReducerRunner


class StateCombiner:
    """From values, and the parts that it gave before, to one state for each key."""

    def __init__(self, runner: ReducerRunner) -> None:
        self._runner = runner

    def __call__(self, grouped: GroupedValues, thorough: bool = True) -> list[TaggedValues]:
        states = [part for part in grouped.parts if isinstance(part, States)]
        if values := [part for part in grouped.parts if not isinstance(part, States) and len(part.values)]:
            parts = [*states, *self._states(GroupedValues(grouped.keys, values))]
            if sum(len(part.values) for part in parts) > len(grouped.keys):
                parts = self._runner.merging.combine(GroupedValues(grouped.keys, parts))
            return [States(*part) for part in parts]
        return list(states)

    def _states(self, grouped: GroupedValues) -> list[TaggedValues]:
        """A state or several for each key that has values."""
        runner, present = self._runner, grouped.sizes > 0
        group_ids = np.flatnonzero(present).astype(np.int32)
        if runner.types.form != "groups":
            runs = grouped.runs()
            rows, runs = runs.cut(runner.longest_combined(runs))
            return [TaggedValues(group_ids[rows[found]], column) for found, column in runner.of_runs(runs)]
        if not present.all():
            renumbered = np.cumsum(present, dtype=np.int32) - 1
            parts = [part._replace(ids=renumbered[part.ids]) for part in grouped.parts]
            grouped = GroupedValues(grouped.keys[group_ids], parts)
        return [part._replace(ids=group_ids) for part in runner.combine(grouped)]
