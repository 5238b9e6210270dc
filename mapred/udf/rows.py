"""Calling a function once for each row of some columns: as machine code where that can be, and else in Python."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple, TypeAlias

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
_FEW_RECORDS = 16  # Up to so many, the size of the records may get a new function compiled before its first call.
_FALLBACK_SECONDS = 0.02  # If the rows that compiled code left over take longer, the rest of its run is put back.


class _Filled(NamedTuple):
    """How one stretch of the interpreter's loop has ended."""

    more: bool
    """Whether the loop goes on."""
    rejected: list[tuple[int, int]]
    """Any record that was set aside, as in `Returned.rejected`."""


class RowCalls:
    """Calls one function for each of `count` rows.

    Compiled code reads the rows from `arguments`, if those are given, and the interpreter gets them from `objects`.
    The rows that compiled code gives up are its fallback rows, and go to the interpreter.
    """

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
        """The item that row 0 is."""
        self._position: Callable[[], int] = lambda: 0

    @property
    def position(self) -> int:
        """The row that the function is at."""
        return min(max(self._position(), 0), self._count - 1)

    def results(self, unstarted: WorkRange, first: int = 0) -> Iterator[Returned]:
        """Yield the results for the rows that can be claimed, in order. Row 0 is the item `first` of `unstarted`.

        Where the columns end depends on timing. `evenly` cuts them anew.
        """
        self._first = first
        self._task.progress.follow(lambda: self.position / self._count)
        while unstarted:
            start = unstarted.start - first
            if start >= self._count:
                break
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
        """Guess the interpreter's time for a few very long records, if no call has been timed yet. Else give 0."""
        assert self._arguments is not None
        if self._count > _FEW_RECORDS or not self._tiers.is_new:
            return 0.0
        seconds = costs.BYTE_SECONDS * estimated_bytes(self._arguments)
        return seconds if seconds >= costs.FIRST_SECONDS else 0.0

    def _interpreted(
        self, rows: Rows, unstarted: WorkRange, should_pause: Callable[[float], bool]
    ) -> Iterator[Returned]:
        """Run these rows in the interpreter, claiming an item of `unstarted` for each, and yield their results.

        `should_pause` is given the seconds since the last column. If it returns True, the other rows stay unstarted.
        """
        task = self._task
        call = self._tiers.call
        gives = call.gives
        assert gives
        are_fallback_rows = not isinstance(rows, slice)
        numbers: Any = range(rows.start, rows.stop) if isinstance(rows, slice) else rows  # the row at each position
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
        traced = self._traced or are_fallback_rows or is_new
        started = time.thread_time()
        loop = RowLoop(
            map(call.function, *self._objects(rows)),
            many=call.many,
            builder=builder,
            poll=poll,
            traced=traced,
            unstarted=unstarted,
            most=len(numbers),
        )
        self._position = lambda: int(numbers[min(max(loop.position, 0), len(numbers) - 1)])

        more = True
        is_open = False
        while more:
            ended_before = loop.ended
            trace = self._count_trace(loop, are_fallback_rows=are_fallback_rows, is_new=is_new)
            timer: AbstractContextManager[None] = nullcontext()
            if is_new:
                timer = long_calls.CallTimer(self._tiers, loop, has_given_results=is_open)
            more, rejected = self._filled(loop, trace, timer)
            self._tiers.note_interpreted(loop.ended - ended_before, time.thread_time() - started)
            if not more:
                unstarted.restart_at(first_item + loop.ended)

            sources = partial(_rows_at, rows, loop.take_sources()) if traced else _untraced
            next_row = numbers[loop.ended] if loop.ended < len(numbers) else numbers[-1] + 1
            is_open = more and loop.position == loop.ended
            column = gives.column(builder.take())
            counts = partial(_traced_counts, trace, rows, self._first) if trace else None
            yield Returned(
                column,
                first=self._first,
                sources=sources,
                stop=self._first + int(next_row),
                is_open=is_open,
                counts=counts,
                rejected=rejected,
            )
            started = time.thread_time()

    def _count_trace(self, loop: RowLoop, *, are_fallback_rows: bool, is_new: bool) -> CountTrace | None:
        """Make a trace of what each call counts, if a call may have to be undone or saved.

        There is none otherwise, as a trace slows a quick function that counts.
        """
        may_be_undone = is_new or self._reject
        if may_be_undone or (self._log and (are_fallback_rows or self._log.is_slow)):
            return CountTrace(partial(getattr, loop, "position"))
        return None

    def _filled(self, loop: RowLoop, trace: CountTrace | None, timer: AbstractContextManager[None]) -> _Filled:
        """Run the loop until its builder has a column's worth of results, or a call fails or is broken off."""
        try:
            with trace or nullcontext(), timer:
                more = loop.fill(BATCH_BYTES, slice_seconds(self._log))
            if loop.ran_out:  # It looks like the end of the input, and would lose the rest in silence.
                raise BadValue("it raised StopIteration, as next() does when nothing is left")
        except long_calls.BrokenOff:
            assert trace
            trace.undo(loop.position)
            loop.drop_call(has_ended=False)
            return _Filled(more=False, rejected=[])
        except Exception as error:
            if self._reject is None:
                raise
            self._reject(self.position, error)
            loop.drop_call(has_ended=True)
            return _Filled(more=True, rejected=[(self._first + self.position, 0)])
        return _Filled(more, rejected=[])

    def _compiled(self, start: int, unstarted: WorkRange) -> Iterator[Returned]:
        """Run machine code from the row `start`, which has been claimed, and yield its results."""
        assert self._arguments is not None
        self._position = partial(getattr, self._task.compiler.runtime, "row")
        run = self._tiers.run(self._arguments, start, unstarted, slice_seconds(self._log))
        run.add_counts()
        if len(run.fallback_rows):
            yield from self._spliced(run, unstarted)
        else:
            yield Returned(
                run.column,
                first=self._first,
                sources=partial(self._sources, run),
                stop=self._first + run.stop,
                counts=partial(self._counts, run, range(start, run.stop), of_fallback_rows=None),
            )
        self._task.poll()

    def _sources(self, run: Run) -> Ints:
        """Give the row that each result of a compiled run came from."""
        if self._tiers.call.many:
            return np.arange(run.start, run.stop).repeat(np.diff(run.ends, prepend=0))
        return run.done_rows()

    def _counts(self, run: Run, rows: range, of_fallback_rows: Callable[[], list[Counts]] | None) -> list[Counts]:
        """Give what each of these rows of a compiled run has counted, by item, with the counts of its fallback rows."""
        counts = [each._replace(calls=self._first + each.calls) for each in run.counts(rows)]
        if of_fallback_rows:
            counts += of_fallback_rows()
        return counts

    def _spliced(self, run: Run, unstarted: WorkRange) -> Iterator[Returned]:
        """Yield the results of a compiled run, with the interpreter's for the fallback rows in their places."""
        sources = self._sources(run)
        fallback = WorkRange(0, len(run.fallback_rows))
        deadline = time.monotonic() + _FALLBACK_SECONDS
        done = run.start  # The results of the rows before this one have been yielded.

        def is_late(_: float) -> bool:
            return fallback.start > 1 and time.monotonic() > deadline

        try:
            for interpreted in self._interpreted(run.fallback_rows, fallback, is_late):
                stop = interpreted.stop - self._first
                if stop > run.fallback_rows[-1]:  # No fallback row is left.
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
        if fallback:  # Other ranks cannot take the costly rows while they are claimed.
            run.take_back_counts(done)
            unstarted.restart_at(self._first + done)


def encoded(values: Iterable[Any], datatype: DataType) -> Iterator[Column]:
    """Encode values into columns of about `BATCH_BYTES` each."""
    builder = datatype.builder()
    loop = RowLoop(iter(values), many=False, builder=builder, poll=bool, traced=False)  # `bool()` never pauses it.
    more = True
    while more:
        more = loop.fill(BATCH_BYTES)
        yield datatype.column(builder.take())


def _traced_counts(trace: CountTrace, rows: Rows, first_item: int) -> list[Counts]:
    """Give what each call in a loop over these rows has counted, by item."""
    return [each._replace(calls=first_item + _rows_at(rows, each.calls)) for each in trace.counts()]


def _rows_at(rows: Rows, positions: Ints) -> Ints:
    """Give the rows at these positions of a loop over `rows`."""
    return positions + rows.start if isinstance(rows, slice) else rows[positions]


def _untraced() -> Ints:
    """Stand in for `Returned.sources` where nothing may ask for them."""
    raise AssertionError("these calls are not traced")


def _never(seconds: float) -> bool:
    return False
