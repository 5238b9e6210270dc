"""Putting a reducer's values in the order that its `ordered=` asks for."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from mapred.columns.column import Column, Ints, Primitive, Struct, array_of, concat, fields_of
from mapred.storage import external_sort
from mapred.storage.store import Store
from mapred.storage.workspace import WORST_EXPANSION, workspace
from mapred.types.order import Order
from mapred.udf.functions import BoundReducer
from mapred.udf.sort_key import SortKey
from mapred.udf.task import TaskContext


class ValueOrder:
    """Sorts a reducer's values, by themselves or by the function that is its `ordered=`.

    The ranks need not agree on the type of the sort keys, because a key's values are all compared on one rank.
    """

    def __init__(self, task: TaskContext, reducer: BoundReducer) -> None:
        ordered = reducer.options.ordered
        function = ordered if callable(ordered) else None
        self._memory = task.memory
        self._key = SortKey(task, reducer.types.value, function, name=f"the ordered= of {reducer.name}")
        self._is_plain_array = function is None and reducer.types.value.fixed
        self.work_kind = self._key.work_kind
        """The kind of the function's calls, if there is a function."""

    def sorted_rows(self, values: Column) -> Ints:
        """Find the stable order of some values. If comparing them takes more objects than fit, it works in ranges."""
        memory = self._memory
        rows = self._with_keys(values)
        order = self._key.order
        if (
            self._is_plain_array
            or WORST_EXPANSION * rows.nbytes <= memory.objects
            or workspace(order.sorted_rows, [rows], rows.nbytes) <= memory.objects + memory.working
        ):
            return order.sorted_rows(rows)

        numbered = Store(memory, [Struct(rows, Primitive(np.arange(len(rows))))])
        sorted_numbers = external_sort.sort(numbered, _keeping_numbers(order), memory)
        return np.concatenate(list(map(array_of, sorted_numbers)))

    def _with_keys(self, values: Column) -> Column:
        """Give the rows that are sorted: the values, each beside its sort key where there is one."""
        if self.work_kind is None:
            return values
        stored = self._key.stored([values])
        return concat([self._key.empty(), *stored.drain()])

    def sorted(self, columns: Iterable[Column]) -> Iterator[Column]:
        """Sort the values of one key, on disk if need be."""
        rows = self._key.stored(columns)
        return external_sort.sort(rows, self._key.order, self._memory)


def _keeping_numbers(order: Order) -> Order:
    """Give the same order for rows that each have a number beside them, of which only the numbers are kept."""
    return replace(order, keys=lambda rows: order.keys(fields_of(rows)[0]), kept=lambda rows: fields_of(rows)[1])
