"""Calling a function once for each row of some columns: as machine code where that can be, and else in Python."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from mapred.columns.column import BATCH_BYTES, Column, Dictionary, Ints, Primitive, Struct, array_of, concat, fields_of
from mapred.columns.shapes import row_shapes
from mapred.errors import BadValue
from mapred.kernels.builders import RowLoop
from mapred.kernels.work_range import WorkRange
from mapred.types.datatype import DataType
from mapred.udf.compiler.interface import Run
from mapred.udf.compiler.tiers import Tiers
from mapred.udf.task import TaskContext

Rows: TypeAlias = slice | Ints
Objects: TypeAlias = Callable[[Rows], Sequence[Iterable[Any]]]
"""Gives, for some rows, the Python objects for each of the function's parameters."""

_COLUMN_BYTES, _BYTES_PER_ROW = 4 * BATCH_BYTES, 48  # So the results for one chunk are mostly one column.
_MOST_DECODED = 1 << 14  # Rows that become objects at once. Those that are left are wasted if the function is compiled.
_ODD_SECONDS = 0.02  # If the rows that compiled code left over take longer, the rest of its run is put back.


class RowCalls:
    """One function at work on `count` rows. Compiled code reads them from `arguments`, if those are given."""

    def __init__(
        self,
        task: TaskContext,
        tiers: Tiers,
        count: int,
        arguments: Struct | None,
        objects: Objects,
        *,
        traced: bool = False,
    ) -> None:
        """If it is `traced`, each result comes in a Struct with the row that gave it."""
        self._task, self._tiers, self._count, self._arguments, self._objects = task, tiers, count, arguments, objects
        self._traced = traced
        self._position: Callable[[], int] = lambda: 0

    @property
    def position(self) -> int:
        """The row that the function is at."""
        return min(max(self._position(), 0), self._count - 1)

    def results(self, unstarted: WorkRange, first: int = 0) -> Iterator[Column]:
        """The results for the rows that it can claim, in order. Row 0 is the item `first` of `unstarted`.

        Where the columns end depends on timing. `evenly` cuts them anew.
        """
        self._task.progress.follow(lambda: self.position / self._count)
        is_due = _never if self._arguments is None else self._tiers.is_due
        while unstarted and (start := unstarted.start - first) < self._count:
            if self._arguments is None or not self._tiers.is_compiled():
                stop = min(self._count, start + _MOST_DECODED, start + len(unstarted))
                yield from self._interpreted(slice(start, stop), unstarted, self._traced, is_due)
            elif unstarted.claim():
                yield from self._compiled(start, unstarted, first)

    def _interpreted(
        self, rows: Rows, unstarted: WorkRange, traced: bool, should_pause: Callable[[float], bool]
    ) -> Iterator[Column]:
        """It claims an item for each row. `should_pause` is given the seconds since the last column."""
        task, tiers, (function, _, gives, many, _) = self._task, self._tiers, self._tiers.call
        assert gives
        numbers: Any = range(rows.start, rows.stop) if isinstance(rows, slice) else rows
        if not len(numbers):
            return
        first_item = unstarted.start
        started = 0.0

        # This refers neither to the loop nor to `self`, as a cycle would keep their columns in memory.
        def poll() -> bool:
            nonlocal started
            seconds = time.thread_time() - started
            task.poll()
            started = time.thread_time() - seconds  # What the poll took is not the interpreter's time.
            return should_pause(seconds)

        builder = gives.builder()
        loop = RowLoop(map(function, *self._objects(rows)), many, builder, poll, traced, unstarted, len(numbers))
        self._position = lambda: int(numbers[min(max(loop.position, 0), len(numbers) - 1)])
        done = 0
        more = True
        while more:
            started = time.thread_time()
            more = loop.fill(BATCH_BYTES)
            if loop.ran_out:  # It looks like the end of the input, and would lose the rest in silence.
                raise BadValue("it raised StopIteration, as next() does when nothing is left")
            tiers.note_interpreted(loop.position - done, time.thread_time() - started)
            done = loop.position
            if not more:
                unstarted.restart_at(first_item + done)
            column = gives.column(builder.take())
            if traced:
                sources = loop.take_sources()
                column = Struct(Primitive(sources + rows.start if isinstance(rows, slice) else rows[sources]), column)
            yield column

    def _compiled(self, start: int, unstarted: WorkRange, first: int) -> Iterator[Column]:
        assert self._arguments is not None
        self._position = partial(getattr, self._task.compiler.runtime, "row")
        run = self._tiers.run(self._arguments, start, unstarted)
        run.add_counts()
        if len(run.odd):
            for column in self._spliced(run, start, unstarted, first):
                yield column if self._traced else fields_of(column)[1]
        else:
            yield Struct(Primitive(self._sources(run, start)), run.column) if self._traced else run.column
        self._task.poll()

    def _sources(self, run: Run, start: int) -> Ints:
        rows = np.arange(start, run.stop)
        if self._tiers.call.many:
            return rows.repeat(np.diff(run.ends, prepend=0))
        return np.delete(rows, run.odd - start) if len(run.odd) else rows

    def _spliced(self, run: Run, start: int, unstarted: WorkRange, first: int) -> Iterator[Column]:
        """The results of a run, traced, with the interpreter's for the odd rows in their places."""
        sources = self._sources(run, start)
        compiled = Struct(Primitive(sources), run.column)
        odd = WorkRange(0, len(run.odd))
        deadline = time.monotonic() + _ODD_SECONDS
        done = 0

        def is_late(_: float) -> bool:
            return odd.start > 1 and time.monotonic() > deadline

        try:
            for column in filter(len, self._interpreted(run.odd, odd, True, is_late)):
                stop = int(np.searchsorted(sources, array_of(fields_of(column)[0])[-1]))
                joined = concat([compiled[done:stop], column])
                yield joined[np.argsort(array_of(fields_of(joined)[0]), kind="stable")]
                done = stop
        except Exception:
            run.take_back_counts(int(np.searchsorted(run.odd, self.position)))
            raise
        stop = len(sources)
        if odd:  # Other ranks cannot take the costly rows while they are claimed.
            run.take_back_counts(odd.start)
            unstarted.restart_at(first + int(run.odd[odd.start]))
            stop = int(np.searchsorted(sources, run.odd[odd.start]))
        yield compiled[done:stop]


def _never(seconds: float) -> bool:
    return False


def evenly(columns: Iterable[Column], calls: int) -> Iterator[Column]:
    """The results of so many calls, cut in a way that depends on their rows alone."""
    return _evenly(columns, _COLUMN_BYTES + _BYTES_PER_ROW * calls)


def is_one_column(datatype: DataType) -> bool:
    """Whether `evenly` is sure to give one column, if each call has one result of this type."""
    width = datatype.empty().width
    return bool(width and width <= _BYTES_PER_ROW and not row_shapes(datatype.empty()))


def _evenly(columns: Iterable[Column], limit: int) -> Iterator[Column]:
    """The same rows in the longest columns of at most `limit` bytes. A longer row stands alone.

    The cuts depend on the rows alone. So whichever tier or rank made those, a combiner sees the same subsets of
    them, and a sum of floats rounds alike.
    """
    waiting: list[Column] = []
    room, unweighed = limit, False
    for column in filter(len, columns):
        if not waiting and _most_bytes(column) <= limit:  # Mostly no other follows, and then its size does not matter.
            waiting, unweighed = [column], True
            continue
        if unweighed:
            room, unweighed = limit - waiting[0].nbytes, False
        if (nbytes := column.nbytes) > room:
            ends, start, passed = np.cumsum(column.row_bytes()), 0, 0
            while nbytes - passed > room:
                stop = max(int(np.searchsorted(ends, passed + room, "right")), start + (not waiting))
                joined, waiting, room = concat([*waiting, column[start:stop]]), [], limit
                start, passed = stop, int(ends[stop - 1]) if stop else 0
                yield joined
            column, nbytes = column[start:], nbytes - passed
        waiting += filter(len, [column])
        room -= nbytes
    if waiting:
        yield concat(waiting)


def _most_bytes(column: Column) -> int:
    """A bound on `nbytes` that does not gather the rows of a Dictionary."""
    if isinstance(column, Dictionary) and len(column.values) < len(column):
        return len(column) * int(column.values.row_bytes().max())
    return sum(map(_most_bytes, column.fields)) if isinstance(column, Struct) else column.nbytes
