"""Calling a function once for each row of some columns: as machine code where that can be, and else in Python."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import takewhile
from typing import Any, TypeAlias

import numpy as np

from mapred.columns.column import BATCH_BYTES, Column, Dictionary, Ints, Primitive, Struct, array_of, concat, fields_of
from mapred.errors import BadValue
from mapred.kernels.builders import RowLoop
from mapred.shuffle.stealing import WorkRange
from mapred.udf.compiler.interface import Run
from mapred.udf.compiler.tiers import Tiers
from mapred.udf.task import TaskContext

Rows: TypeAlias = slice | Ints
Objects: TypeAlias = Callable[[Rows], Sequence[Iterable[Any]]]
"""Gives, for some rows, the Python objects for each of the function's parameters."""

TURNS = 128
"""Work that cannot stop at any row is cut into so many turns, if other ranks may steal rows between them."""
_COLUMN_BYTES, _BYTES_PER_ROW = 4 * BATCH_BYTES, 48  # So the results for one chunk are mostly one column.
_MOST_DECODED = 1 << 14  # Rows that become objects at once. Those that are left are wasted if the function is compiled.


class RowCalls:
    """One function at work on `count` rows. Compiled code reads them from `arguments`, if those are given."""

    def __init__(self, task: TaskContext, tiers: Tiers, count: int, arguments: Struct | None, objects: Objects) -> None:
        self._task, self._tiers, self._count, self._arguments, self._objects = task, tiers, count, arguments, objects
        self._next, self._traced = 0, False
        self._position: Callable[[], int] = lambda: 0

    @property
    def position(self) -> int:
        """The row that the function is at."""
        return min(max(self._position(), 0), self._count - 1)

    def results(self) -> Iterator[Column]:
        """In the order of the rows."""
        return _evenly(self._pieces(None), _COLUMN_BYTES + _BYTES_PER_ROW * self._count)

    def traced_results(self, unstarted: WorkRange | None = None) -> Iterator[tuple[Ints, Column]]:
        """The same, with the row of each. With `unstarted`, it takes only the rows that it can claim there."""
        self._traced = True
        for column in _evenly(self._pieces(unstarted), _COLUMN_BYTES + _BYTES_PER_ROW * self._count):
            rows, results = fields_of(column)
            yield array_of(rows), results

    def _pieces(self, unstarted: WorkRange | None) -> Iterator[Column]:
        self._task.progress.follow(lambda: self.position / self._count)
        claimed = self._count if unstarted is None else 0
        while self._next < claimed or (unstarted and self._next < self._count):
            start, compiled = self._next, self._arguments is not None and self._tiers.is_compiled()
            if start < claimed and compiled:
                yield from self._compiled(start, claimed)
            elif start < claimed:
                yield from self._interpreted(slice(start, min(claimed, start + _MOST_DECODED)), self._traced)
            elif compiled and unstarted:
                claimed += unstarted.claim(min(self._count - start, self._count // TURNS + 1))
            else:
                yield from self._interpreted(slice(start, self._count), self._traced, unstarted)
                claimed = self._next

    def _interpreted(self, rows: Rows, traced: bool, unstarted: WorkRange | None = None) -> Iterator[Column]:
        """For a slice, it stops early once the function is due to be compiled."""
        task, tiers, (function, _, gives, many, _) = self._task, self._tiers, self._tiers.call
        assert gives
        numbers: Any = range(rows.start, rows.stop) if isinstance(rows, slice) else rows
        first, *others = self._objects(rows)
        may_pause, left = isinstance(rows, slice) and self._arguments is not None, False

        # These closures refer neither to the loop nor to `self`, as a cycle would keep their columns in memory.
        def poll() -> bool:
            nonlocal left
            task.poll()
            return (left := may_pause and tiers.is_due(time.thread_time() - started))

        def claim(_: object) -> bool:
            nonlocal left
            return not (left := unstarted is not None and not unstarted.claim())

        builder, more, done = gives.builder(), True, 0
        calls = map(function, first if unstarted is None else takewhile(claim, first), *others)
        loop = RowLoop(calls, many, builder, poll, traced)
        self._position = lambda: int(numbers[min(max(loop.position, 0), len(numbers) - 1)])
        while more:
            started = time.thread_time()
            more = loop.fill(BATCH_BYTES)
            if not (more or left or loop.position == len(numbers)):
                # It looks like the end of the input, and would lose the rest in silence.
                raise BadValue("it raised StopIteration, as next() does when nothing is left")
            tiers.note_interpreted(loop.position - done, time.thread_time() - started)
            done, column = loop.position, gives.column(builder.take())
            if traced:
                sources = loop.take_sources()
                column = Struct(Primitive(sources + rows.start if isinstance(rows, slice) else rows[sources]), column)
            yield column
        if isinstance(rows, slice):
            self._next = rows.start + done

    def _compiled(self, start: int, stop: int) -> Iterator[Column]:
        assert self._arguments is not None
        self._position = partial(getattr, self._task.compiler.runtime, "row")
        run = self._tiers.run(self._arguments, start, stop)
        self._next = run.stop
        run.add_counts()
        if len(run.odd):
            for column in self._spliced(run, start):
                yield column if self._traced else fields_of(column)[1]
        else:
            yield Struct(Primitive(self._sources(run, start)), run.column) if self._traced else run.column
        self._task.poll()

    def _sources(self, run: Run, start: int) -> Ints:
        rows = np.arange(start, run.stop)
        if self._tiers.call.many:
            return rows.repeat(np.diff(run.ends, prepend=0))
        return np.delete(rows, run.odd - start) if len(run.odd) else rows

    def _spliced(self, run: Run, start: int) -> Iterator[Column]:
        """The results of a run, traced, with the interpreter's for the odd rows in their places."""
        sources, done = self._sources(run, start), 0
        compiled = Struct(Primitive(sources), run.column)
        try:
            for column in filter(len, self._interpreted(run.odd, True)):
                stop = int(np.searchsorted(sources, array_of(fields_of(column)[0])[-1]))
                joined = concat([compiled[done:stop], column])
                yield joined[np.argsort(array_of(fields_of(joined)[0]), kind="stable")]
                done = stop
        except Exception:
            run.take_back_counts(int(np.searchsorted(run.odd, self.position)))
            raise
        yield compiled[done:]


def _evenly(columns: Iterable[Column], limit: int) -> Iterator[Column]:
    """The same rows in the longest columns of at most `limit` bytes. A longer row stands alone.

    The cuts depend on the rows alone. So whichever tier made those, a combiner sees the same subsets of them, and a
    sum of floats rounds alike.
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
