"""Calling a function once for each row of some columns: as machine code where that can be, and else in Python."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from mapred.columns.column import BATCH_BYTES, Column, Ints, Struct
from mapred.columns.weights import estimated_bytes
from mapred.compiler import costs
from mapred.compiler.interface import Run
from mapred.compiler.tiers import Tiers
from mapred.errors import BadValue
from mapred.kernels.builders import RowLoop
from mapred.kernels.work_range import WorkRange
from mapred.metrics.counters import Counts, CountTrace
from mapred.types.datatype import DataType
from mapred.udf import long_calls
from mapred.udf.calls import CallLog, Returned, Traced, slice_seconds
from mapred.udf.task import TaskContext

Rows: TypeAlias = slice | Ints
Objects: TypeAlias = Callable[[Rows], Sequence[Iterable[Any]]]
"""Gives, for some rows, the Python objects for each of the function's parameters."""

# Rows that become objects at once. Those that are left are wasted if the function is compiled, as a new one may be.
_FIRST_DECODED = 1 << 9
_MOST_DECODED = 1 << 14
_FEW_RECORDS = 16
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
        log: CallLog | None = None,
        reject: Callable[[int, Exception], None] | None = None,
    ) -> None:
        """If it is `traced`, the row that gave each result is known.

        `reject` is given a row and what the function has raised for it. If that returns, the calls go on.
        """
        self._task = task
        self._tiers = tiers
        self._count = count
        self._arguments = arguments
        self._objects = objects
        self._log = log
        self._reject = reject
        self._traced = traced or bool(log or reject)
        self._first = 0
        self._position: Callable[[], int] = lambda: 0

    @property
    def position(self) -> int:
        """The row that the function is at."""
        return min(max(self._position(), 0), self._count - 1)

    def results(self, unstarted: WorkRange, first: int = 0) -> Iterator[Returned]:
        """The results for the rows that it can claim, in order. Row 0 is the item `first` of `unstarted`.

        Where the columns end depends on timing. `evenly` cuts them anew.
        """
        self._first = first
        self._task.progress.follow(lambda: self.position / self._count)
        while unstarted and (start := unstarted.start - first) < self._count:
            most = _FIRST_DECODED if self._tiers.is_new else _MOST_DECODED
            rows = slice(start, min(self._count, start + most, start + len(unstarted)))
            if self._arguments is None:
                yield from self._interpreted(rows, unstarted, _never)
            elif not self._tiers.is_compiled(self._guessed_seconds()):
                yield from self._interpreted(rows, unstarted, self._tiers.is_due)
                self._tiers.end_trial(self._arguments, range(start, min(rows.stop, unstarted.start - first)))
            elif unstarted.claim():
                yield from self._compiled(start, unstarted)

    def _guessed_seconds(self) -> float:
        """What the interpreter may take for very long records, if it has yet to show what a call takes."""
        assert self._arguments is not None
        if self._count > _FEW_RECORDS or not self._tiers.is_new:
            return 0.0
        seconds = costs.BYTE_SECONDS * estimated_bytes(self._arguments)
        return seconds if seconds >= costs.FIRST_SECONDS else 0.0

    def _interpreted(
        self, rows: Rows, unstarted: WorkRange, should_pause: Callable[[float], bool]
    ) -> Iterator[Returned]:
        """It claims an item for each row. `should_pause` is given the seconds since the last column."""
        task = self._task
        call = self._tiers.call
        gives = call.gives
        assert gives
        numbers: Any = range(rows.start, rows.stop) if isinstance(rows, slice) else rows
        are_odd = not isinstance(rows, slice)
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
        is_new = self._arguments is not None and self._tiers.is_new
        traced = self._traced or are_odd or is_new
        started = time.thread_time()
        loop = RowLoop(
            map(call.function, *self._objects(rows)), call.many, builder, poll, traced, unstarted, len(numbers)
        )
        self._position = lambda: int(numbers[min(max(loop.position, 0), len(numbers) - 1)])
        more = True
        is_open = False
        while more:
            ended = loop.ended
            trace = self._count_trace(loop, are_odd, is_new)
            timer = long_calls.CallTimer(self._tiers, loop, is_open) if is_new else nullcontext()
            more, rejected = self._filled(loop, trace, timer)
            self._tiers.note_interpreted(loop.ended - ended, time.thread_time() - started)
            if not more:
                unstarted.restart_at(first_item + loop.ended)
            sources = partial(_rows_at, rows, loop.take_sources()) if traced else _untraced
            stop = self._first + int(numbers[loop.ended] if loop.ended < len(numbers) else numbers[-1] + 1)
            is_open = more and loop.position == loop.ended
            column = gives.column(builder.take())
            counts = partial(_traced_counts, trace, rows, self._first) if trace else None
            yield Returned(column, self._first, sources, stop, is_open, counts, rejected)
            started = time.thread_time()

    def _count_trace(self, loop: RowLoop, are_odd: bool, is_new: bool) -> CountTrace | None:
        """A trace slows a quick function that counts. It is needed to undo a call, or to save one."""
        if not (is_new or self._reject or (self._log and (are_odd or self._log.is_slow))):
            return None
        return CountTrace(partial(getattr, loop, "position"))

    def _filled(
        self, loop: RowLoop, trace: CountTrace | None, timer: AbstractContextManager[None]
    ) -> tuple[bool, list[tuple[int, int]]]:
        """Fill the loop's builder. It gives whether the loop goes on, and any record that was set aside."""
        try:
            with trace or nullcontext(), timer:
                more = loop.fill(BATCH_BYTES, slice_seconds(self._log))
            if loop.ran_out:  # It looks like the end of the input, and would lose the rest in silence.
                raise BadValue("it raised StopIteration, as next() does when nothing is left")
        except long_calls.BrokenOff:
            assert trace
            trace.undo(loop.position)
            loop.drop_call(has_ended=False)
            return False, []
        except Exception as error:
            if self._reject is None:
                raise
            self._reject(self.position, error)
            loop.drop_call(has_ended=True)
            return True, [(self._first + self.position, 0)]
        return more, []

    def _compiled(self, start: int, unstarted: WorkRange) -> Iterator[Returned]:
        assert self._arguments is not None
        self._position = partial(getattr, self._task.compiler.runtime, "row")
        run = self._tiers.run(self._arguments, start, unstarted, slice_seconds(self._log))
        run.add_counts()
        if len(run.odd):
            yield from self._spliced(run, unstarted)
        else:
            counts = partial(self._counts, run, range(start, run.stop), None)
            yield Returned(run.column, self._first, partial(self._sources, run), self._first + run.stop, counts=counts)
        self._task.poll()

    def _sources(self, run: Run) -> Ints:
        if self._tiers.call.many:
            return np.arange(run.start, run.stop).repeat(np.diff(run.ends, prepend=0))
        return run.done_rows()

    def _counts(self, run: Run, rows: range, of_odd_rows: Callable[[], list[Counts]] | None) -> list[Counts]:
        counts = [each._replace(calls=self._first + each.calls) for each in run.counts(rows)]
        return counts + of_odd_rows() if of_odd_rows else counts

    def _spliced(self, run: Run, unstarted: WorkRange) -> Iterator[Returned]:
        """The results of a run, with the interpreter's for the odd rows in their places."""
        sources = self._sources(run)
        odd = WorkRange(0, len(run.odd))
        deadline = time.monotonic() + _ODD_SECONDS
        done = run.start

        def is_late(_: float) -> bool:
            return odd.start > 1 and time.monotonic() > deadline

        try:
            for interpreted in self._interpreted(run.odd, odd, is_late):
                stop = interpreted.stop - self._first
                if stop > run.odd[-1]:
                    stop = run.stop
                compiled = slice(*np.searchsorted(sources, [done, stop]))
                of_compiled = Traced(sources[compiled], run.column[compiled])
                joined = Traced.spliced([of_compiled, Traced(interpreted.sources(), interpreted.column)])
                yield interpreted._replace(
                    column=joined.column,
                    sources=joined.items.view,
                    stop=self._first + stop,
                    counts=partial(self._counts, run, range(done, stop), interpreted.counts),
                )
                done = stop
        except Exception:
            run.take_back_counts(self.position)
            raise
        if odd:  # Other ranks cannot take the costly rows while they are claimed.
            run.take_back_counts(done)
            unstarted.restart_at(self._first + done)


def encoded(values: Iterable[Any], datatype: DataType) -> Iterator[Column]:
    """Values as columns, a batch at a time."""
    builder = datatype.builder()
    loop = RowLoop(iter(values), many=False, builder=builder, poll=bool, traced=False)
    more = True
    while more:
        more = loop.fill(BATCH_BYTES)
        yield datatype.column(builder.take())


def _traced_counts(trace: CountTrace, rows: Rows, first_item: int) -> list[Counts]:
    """The counts of a loop over these rows, by item."""
    return [each._replace(calls=first_item + _rows_at(rows, each.calls)) for each in trace.counts()]


def _rows_at(rows: Rows, positions: Ints) -> Ints:
    return positions + rows.start if isinstance(rows, slice) else rows[positions]


def _untraced() -> Ints:
    raise AssertionError("these calls are not traced")


def _never(seconds: float) -> bool:
    return False
