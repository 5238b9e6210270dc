"""The exact quantile of a key whose values do not fit in memory."""

from collections.abc import Iterator

import numpy as np

from mapred.batch.batch import Batch, column_of
from mapred.batch.groups import Groups
from mapred.columns.column import Column, concat
from mapred.columns.group_ids import TaggedValues
from mapred.columns.nested import Nullable
from mapred.shuffle.reader import LargeKey
from mapred.storage import external_sort
from mapred.storage.store import Store
from mapred.types.order import Order
from mapred.udf.reducer import ReducerRunner


def quantile_from_disk(runner: ReducerRunner, large: LargeKey, q: float) -> Column:
    """One row: what `Groups.quantile` would give. It sorts on disk, and interpolates between two values."""
    memory, datatype = runner.task.memory, runner.types.value

    def quantile_of(values: Column, q: float) -> Column:
        part = TaggedValues(np.zeros(len(values), np.int32), values)
        groups = Groups[str, object](1, lambda: Batch.of(str, [""]), datatype, [part])
        return column_of(groups.quantile(q), runner.types.gives.datatype)

    present = Store(memory, _without_none(large))
    if not (count := present.rows):
        return runner.types.gives.datatype.encode([None])
    below, fraction = divmod(float(q) * (count - 1), 1)
    wanted = np.array([below, min(below + 1, count - 1), count - 1], np.int64)
    picked = []
    for column in external_sort.sort(present, Order.of(datatype), memory):
        picked.append(column[wanted[(wanted >= 0) & (wanted < len(column))]].compact())
        wanted -= len(column)
        runner.task.poll()
    found = concat(picked)
    (last,) = datatype.decode(found[2:])
    return quantile_of(found[2:], 0) if last != last else quantile_of(found[:2], fraction)  # NaN sorts last.


def _without_none(large: LargeKey) -> Iterator[Column]:
    for runs in large.pieces():
        yield runs.values[np.flatnonzero(runs.values.valid)] if isinstance(runs.values, Nullable) else runs.values
