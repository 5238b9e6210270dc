"""A reducer's calls for some keys, as work that the scheduler can divide."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from mapred.columns.column import (
    BATCH_BYTES,
    Column,
    Ints,
    Primitive,
    Struct,
    array_of,
    concat,
    fields_of,
    offsets_of,
    slices_by_size,
)
from mapred.columns.grouping import Runs
from mapred.columns.keys import Hashes, hashes_of
from mapred.columns.weights import estimated_bytes
from mapred.errors import JobError, OutOfRange, packed_error, unpacked_error
from mapred.kernels.work_range import WorkRange
from mapred.scheduling.work import Output, PackedItems, WorkKind, claimed
from mapred.udf import call_ids
from mapred.udf.calls import Calls, Returned, Traced
from mapred.udf.item_rows import ItemRows
from mapred.udf.reducer_calls import ReducerCalls
from mapred.udf.result_columns import evenly

_WINDOW_BYTES = 4 * BATCH_BYTES  # of keys and values in one run of compiled code


class KeyResults(NamedTuple):
    """A reducer's results for some keys."""

    rows: Ints | slice
    """For each result, the row of its key."""
    column: Column


class ReducerWork(Calls):
    """A reducer's calls for some runs.

    An item is a key or, if there are `bounds`, the keys from one bound to the next, for one call with Groups.
    """

    def __init__(
        self,
        calls: ReducerCalls,
        kind: WorkKind,
        runs: Runs,
        *,
        bounds: list[int] | None = None,
        spans: Sequence[slice] = (),
        is_counted: bool = False,
        is_combining: bool = False,
        unit: Sequence[Any] | None = None,
    ) -> None:
        """If the keys are split, `spans` has each one's Part. If it `is_counted`, the work shows in the progress.

        While it `is_combining`, a result that is too large for its type ends a task with the error as a note. The
        caller may recover from that, so it must first wait for the other tasks.
        """
        super().__init__(calls.task.logs.get(kind), unit, is_traced=True)
        self._calls = calls
        self.kind = kind
        self._runs = runs
        self._items = ItemRows(len(runs), bounds)
        self._spans = spans
        self._is_counted = is_counted
        self._is_combining = is_combining

    @staticmethod
    def unpacked(calls: ReducerCalls, kind: WorkKind, packed: PackedItems) -> "ReducerWork":
        """Rebuild the work that another rank has `packed`."""
        bounds, spans, is_combining, unit = packed.label
        keys, sizes, values = packed.columns
        runs = Runs(keys, array_of(sizes), values)
        parts = [slice(*span) for span in spans]
        return ReducerWork(calls, kind, runs, bounds=bounds, spans=parts, is_combining=is_combining, unit=unit)

    def __len__(self) -> int:
        return len(self._items)

    def packed(self, items: slice) -> PackedItems:
        rows = self._items.rows_of(items)
        runs = self._runs.take(rows)
        bounds = self._items.bounds_within(items)
        spans = [(span.start, span.stop, span.step) for span in self._spans[rows]]
        label = bounds, spans, self._is_combining, self.unit
        return PackedItems(label, [runs.keys, Primitive(runs.sizes), runs.values])

    def picked(self, items: Ints) -> "ReducerWork":
        rows, bounds = self._items.picked(items)
        spans = [self._spans[row] for row in rows.tolist()] if self._spans else ()
        return ReducerWork(
            self._calls,
            self.kind,
            self._runs.take(rows),
            bounds=bounds,
            spans=spans,
            is_counted=self._is_counted,
            is_combining=self._is_combining,
        )

    def call_ids(self, items: slice) -> call_ids.CallIds:
        rows = self._items.rows_of(items)
        ids = call_ids.of_keys(self._runs.take(rows), self._spans[rows])
        return call_ids.of_batches(ids, self._items.bounds_within(items))

    def nbytes(self, items: slice) -> int:
        runs = self._runs.take(self._items.rows_of(items))
        return estimated_bytes(runs.keys) + estimated_bytes(runs.values)

    @cached_property
    def sizes(self) -> Ints:
        """How many values each item has."""
        if self._items.bounds is None:
            return self._runs.sizes
        return np.diff(self._runs.offsets[self._items.bounds])

    def identities(self, items: Ints) -> Hashes:
        return hashes_of(self._runs.keys[self._items.first_rows(items)])

    @cached_property
    def _windows(self) -> Ints:
        """The bounds of the windows. A window is consecutive keys that are decoded together."""
        windows = slices_by_size(self._runs.key_bytes(), _WINDOW_BYTES)
        return offsets_of([rows.stop - rows.start for rows in windows])

    def results(self, outputs: Iterator[Output]) -> Iterator[KeyResults]:
        """Turn the outputs for all items into results, in columns that are the same however the items were divided."""
        outputs = _raising_at_end(outputs)
        if self._items.bounds is not None:
            yield KeyResults(slice(None), concat([Traced.of(output).column for output in outputs]))
            return

        for window, numbered in groupby(self._by_window(outputs), key=itemgetter(0)):
            calls = int(self._windows[window] - self._windows[window - 1])
            columns = map(itemgetter(1), numbered)
            for rows, column in map(fields_of, evenly(columns, calls)):
                yield KeyResults(array_of(rows), column)

    def _by_window(self, outputs: Iterator[Output]) -> Iterator[tuple[int, Column]]:
        """Cut the outputs where a window ends.

        It yields the index of the window's end in `_windows`, and a Struct of the rows of keys and their results.
        """
        for rows, column in map(Traced.of, outputs):
            while len(rows):
                window = int(np.searchsorted(self._windows, rows[0], "right"))
                count = int(np.searchsorted(rows, self._windows[window]))
                if count == len(rows):
                    yield window, Struct(Primitive(rows), column)
                else:
                    yield window, Struct(Primitive(rows[:count]), column[:count])
                rows = rows[count:]
                column = column[count:]

    def returned(self, unstarted: WorkRange) -> Iterator[Returned]:
        first = unstarted.start
        try:
            if self._items.bounds is None:
                yield from self._keys(unstarted)
            else:
                yield from self._batches(unstarted)
        except JobError as error:
            if not (self._is_combining and isinstance(error.__cause__, OutOfRange)):
                raise
            unstarted.skip()
            nothing = Returned.of_item(self._runs.keys[:0], first, is_last=False)
            yield nothing._replace(note=packed_error(error))

    def _keys(self, unstarted: WorkRange) -> Iterator[Returned]:
        """Call the reducer for each key that can be claimed, a window at a time."""
        while unstarted:
            start = unstarted.start
            end_of_window = int(self._windows[np.searchsorted(self._windows, start, "right")])
            end_of_task = max(unstarted.stop, start + 1)
            rows = slice(start, min(end_of_window, end_of_task))
            yield from self._calls.of_each_key(self._counted(rows), self._spans[rows], unstarted, self.log)

    def _batches(self, unstarted: WorkRange) -> Iterator[Returned]:
        """Call the reducer with Groups for each batch of keys that can be claimed."""
        for item in claimed(unstarted, self._calls.task.poll):
            runs = self._counted(self._items.rows_of(slice(item, item + 1)))
            yield Returned.of_item(self._calls.of_groups(runs.grouped()), item, is_last=True)

    def _counted(self, rows: slice) -> Runs:
        """Give the runs of these keys, and count them in the progress if this work shows there."""
        runs = self._runs.take(rows)
        if self._is_counted:
            self._calls.task.progress.advance(len(runs.values), len(runs))
        return runs


def _raising_at_end(outputs: Iterator[Output]) -> Iterator[Output]:
    """Yield the outputs up to the first whose note is an error, and raise that once all outputs have come."""
    note = None
    for output in outputs:
        note = note or output.note
        if not note:
            yield output
    if note:
        raise unpacked_error(note) from OutOfRange()
