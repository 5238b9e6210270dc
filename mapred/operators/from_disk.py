"""The ready-made reducers that need all of a key's values, for a key whose values do not fit in memory."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from mapred.batch.batch import Batch, column_of, datatype_of, zipped
from mapred.batch.groups import Groups
from mapred.columns.column import Column, coalesced, concat, fields_of
from mapred.columns.group_ids import TaggedValues
from mapred.columns.nested import Nullable
from mapred.errors import brief, user_code
from mapred.shuffle.reader import LargeKey
from mapred.storage import external_sort
from mapred.storage.store import Store
from mapred.types.datatype import DataType
from mapred.types.order import Order, dense_rank
from mapred.udf import each
from mapred.udf.reducer import ReducerRunner


def reduced_from_disk(runner: ReducerRunner, large: LargeKey) -> Column:
    """Give the one result of a quantile or of `each`. It reads the values once for each field."""
    options = runner.options
    key = _LargeKeyValues(runner, large)
    with user_code(runner.name, lambda: f"key {brief(key.batch[0])}"):
        if options.quantile is not None:
            result = key.quantile(runner.types.value, key.values(), options.quantile)
        else:
            result = key.by_field(options.members, runner.types.value, key.values)
        return column_of(result, runner.types.gives.datatype)


class _LargeKeyValues:
    """The values of one key on disk, and the ready-made reductions of them."""

    def __init__(self, runner: ReducerRunner, large: LargeKey) -> None:
        self._task = runner.task
        self._large = large
        self.batch: Batch[Any] = Batch(runner.types.key, runner.keys.decode(large.key))
        """The key, as a batch of one."""

    def values(self) -> Iterator[Column]:
        for runs in self._large.pieces():
            self._task.poll()
            yield runs.values

    def _groups(self, datatype: DataType, values: Column) -> Groups[Any, Any]:
        """Give these values as the one group of this key."""
        return Groups(1, lambda: self.batch, datatype, [TaggedValues(np.zeros(len(values), np.int32), values)])

    def by_field(
        self, members: Iterable[each.Member], datatype: DataType, values: Callable[[], Iterator[Column]]
    ) -> Batch[Any]:
        """Reduce each field of the records with its member of `each`. `values` reads the records anew at every call."""
        results = []
        for position, member in enumerate(members):

            def field(position: int = position) -> Iterator[Column]:
                return (fields_of(column)[position] for column in values())

            results.append(self._result(member, datatype.children[position], field))
        return zipped(results)

    def _result(self, member: each.Member, datatype: DataType, values: Callable[[], Iterator[Column]]) -> Batch[Any]:
        """Reduce one field with one member of `each`."""
        options = member.options
        if options.members:
            return self.by_field(options.members, datatype, values)
        if options.quantile is not None:
            return self.quantile(datatype, values(), options.quantile)
        if options.distinct:
            return self._combined(member, datatype, self._distinct(datatype, values()))
        return self._combined(member, datatype, values())

    def _combined(self, member: each.Member, datatype: DataType, values: Iterable[Column]) -> Batch[Any]:
        """Reduce each column of values to a state, and then merge and finish those states."""
        first, *others = (each.state_of(member, self._groups(datatype, column)) for column in coalesced(values))
        state = datatype_of(first)
        states = concat([column_of(batch, state) for batch in (first, *others)])
        return each.finished(member, each.merged(member, self._groups(state, states)))

    def _sorted(self, datatype: DataType, values: Store) -> Iterator[Column]:
        for column in external_sort.sort(values, Order.of(datatype), self._task.memory):
            self._task.poll()
            yield column

    def _distinct(self, datatype: DataType, values: Iterable[Column]) -> Iterator[Column]:
        """Give each value once. They are sorted, so that equal ones lie side by side."""
        last = datatype.empty()  # the last value of the column before
        for column in self._sorted(datatype, Store(self._task.memory, values)):
            joined = concat([last, column])
            is_new = np.diff(dense_rank(datatype, joined), prepend=-1)[len(last) :] > 0
            if is_new.any():
                yield column[np.flatnonzero(is_new)]
            last = joined[len(joined) - 1 :].compact()

    def quantile(self, datatype: DataType, values: Iterable[Column], q: float) -> Batch[Any]:
        """Give what `Groups.quantile` would. It sorts on disk, and interpolates between two values."""
        present = Store(self._task.memory, map(_without_none, values))
        count = present.rows
        if not count:
            return self._groups(datatype, datatype.encode([None])).quantile(q)

        # Pick the values on either side of the quantile, and the last of all.
        below, fraction = divmod(float(q) * (count - 1), 1)
        wanted = np.array([below, min(below + 1, count - 1), count - 1], np.int64)
        picked = []
        for column in self._sorted(datatype, present):
            in_column = wanted[(wanted >= 0) & (wanted < len(column))]
            picked.append(column[in_column].compact())
            wanted -= len(column)
        found = concat(picked)

        (last,) = datatype.decode(found[2:])
        if last != last:  # NaN sorts last.
            return self._groups(datatype, found[2:]).quantile(0)
        return self._groups(datatype, found[:2]).quantile(fraction)


def _without_none(values: Column) -> Column:
    return values[np.flatnonzero(values.valid)] if isinstance(values, Nullable) else values
