"""The accumulator for any combinable reducer. It lets values pile up, and then calls the reducer on them."""

from collections.abc import Sequence

import numpy as np

from mapred.columns.column import Column, Ints, concat
from mapred.columns.group_ids import TaggedValues, count_groups
from mapred.columns.grouping import GroupedValues, Runs
from mapred.shuffle.accumulator import Accumulator, NumberedKeys, States
from mapred.udf.reducer import ReducerRunner

_FIRST_COMBINE_BYTES = 2 << 20
_COMBINE_BYTES = 12 << 20


class Combiner(Accumulator):
    """Holds each key's values on the map side, and calls the reducer on them whenever enough have piled up."""

    combines = True

    def __init__(self, runner: ReducerRunner, *, knows_sizes: bool) -> None:
        types = runner.types
        state = types.gives.datatype if runner.reducer.has_state else None
        super().__init__(types.value, state)
        self._runner = runner
        self.knows_sizes = knows_sizes
        self.closures = [closure for kind in runner.kinds for closure in kind.closures]
        self._state_bytes = 0
        if self.state:
            self._state_bytes = self.state.empty().width or 0
        self._combined_bytes = 0
        """The bytes that were left after the last combining."""
        self._combined_away = np.zeros(0, np.int64)
        """For each key, how many of its pairs combining has removed. They still count in its size."""

    @property
    def nbytes(self) -> int:
        return self._nbytes + self._combined_away.nbytes

    def merge(self, parts: Sequence[TaggedValues], keys: NumberedKeys) -> None:
        self._parts += parts
        # A state may be many times as wide as its value, as that of a mean of bytes is.
        self._nbytes += sum(max(part.nbytes, len(part.ids) * self._state_bytes // 2) for part in parts)

        # Combining revisits every key, so it waits for several times as many new pairs, and for more while few.
        wait_while_few = min(max(_FIRST_COMBINE_BYTES, 32 * self._combined_bytes), _COMBINE_BYTES)
        new_bytes = self._nbytes - self._combined_bytes
        if new_bytes > max(wait_while_few, 2 * self._combined_bytes):
            self._combine(keys, thorough=False)

    def combine(self, keys: NumberedKeys) -> None:
        self._combine(keys, thorough=True)

    def _combine(self, keys: NumberedKeys, *, thorough: bool) -> None:
        """Reduce the values that are held to fewer. Unless it is `thorough`, some may wait for a later time."""
        if not len(keys):
            return
        grouped = GroupedValues(keys.keys, self._parts)
        if self.state:
            self._parts = self._states(grouped)
        else:
            self._parts = self._runner.combine_if_in_range(grouped, thorough)
        if self.knows_sizes:
            self._note_combined_away(grouped.sizes - count_groups(self._parts, len(keys)))
        self._nbytes = sum(part.nbytes for part in self._parts)
        self._combined_bytes = self._nbytes

    def _note_combined_away(self, pairs: Ints) -> None:
        """Add to each key's count of the pairs that combining has removed. It takes over the array `pairs`."""
        pairs[: len(self._combined_away)] += self._combined_away
        self._combined_away = pairs

    def sizes(self, keys: int) -> Ints:
        sizes = super().sizes(keys)
        sizes[: len(self._combined_away)] += self._combined_away
        return sizes

    def clear(self) -> None:
        super().clear()
        self._combined_bytes = 0
        self._combined_away = np.zeros(0, np.int64)

    def passed_through(self, keys: Column, values: Column) -> Column:
        if self.state is None:
            return super().passed_through(keys, values)
        states = self._states_of_values(Runs.of_pairs(keys, values).grouped())
        return concat([part.values for part in states])

    def _states(self, grouped: GroupedValues) -> list[TaggedValues]:
        """Turn values, and the states that it has made before, into one state for each key."""
        parts: list[TaggedValues] = [part for part in grouped.parts if isinstance(part, States)]
        values = [part for part in grouped.parts if not isinstance(part, States) and len(part.values)]
        if values:
            parts += self._states_of_values(GroupedValues(grouped.keys, values))
        if sum(len(part.values) for part in parts) > len(grouped.keys):
            parts = self._runner.merging.combine(GroupedValues(grouped.keys, parts))
        return [States(*part) for part in parts]

    def _states_of_values(self, grouped: GroupedValues) -> list[TaggedValues]:
        """Make a state or several for each key that has values."""
        runner = self._runner
        present = grouped.sizes > 0
        group_ids = np.flatnonzero(present).astype(np.int32)
        if runner.types.form != "groups":
            runs = grouped.runs()
            rows, runs = runs.cut(runner.longest_combined(runs))
            return [TaggedValues(group_ids[rows[found]], column) for found, column in runner.of_runs(runs)]

        if not present.all():  # Every key in a Groups must have values.
            renumbered = np.cumsum(present, dtype=np.int32) - 1
            parts = [part._replace(ids=renumbered[part.ids]) for part in grouped.parts]
            grouped = GroupedValues(grouped.keys[group_ids], parts)
        return [part._replace(ids=group_ids) for part in runner.combine(grouped)]
