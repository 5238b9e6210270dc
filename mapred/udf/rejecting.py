"""Setting aside the records that a mapper raises on, and undoing what it has yielded and counted for them."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from mapred.columns.chunk import Chunk
from mapred.columns.column import Column, Primitive, Struct, array_of, fields_of
from mapred.errors import BadValue, JobError, brief
from mapred.io.rejects import Reject
from mapred.metrics.counters import Counts, CountTrace
from mapred.storage.store import Store
from mapred.types.datatype import DataType
from mapred.udf.calls import Returned
from mapred.udf.rows import Rows
from mapred.udf.task import TaskContext

_CRASHES_TO_REJECT = 2


class _Crashed(Exception):
    """Raised in place of a call that would kill its process."""


class Rejecting:
    """Sets aside the bad records of one function in one chunk, in a job that has a file of rejects."""

    def __init__(self, task: TaskContext, function: str, datatype: DataType, chunk: Chunk) -> None:
        self._task = task
        self._function = function
        self._datatype = datatype
        self._chunk = chunk
        self._crashes = task.crashed.counts(function, chunk.column) if task.crashed else None
        """For each row, how often it has been in a call that crashed. None if no row has."""

    @property
    def has_crashed_records(self) -> bool:
        return self._crashes is not None

    def reject(self, row: int, error: Exception) -> None:
        """Set a row aside. An error that is the job's, and not the function's, is raised again."""
        if isinstance(error, JobError):
            raise error
        assert self._task.rejects
        column, origin = self._chunk
        (record,) = self._datatype.decode(column[row : row + 1])
        place = origin(row) if origin else ""
        reject = Reject.of(self._function, _described(error), _as_json(record), place)
        self._task.rejects.add(str(reject))

    def without_crashes(self, records: Iterable[Any], rows: Rows) -> Iterable[Any]:
        """Pass on these rows' records. Taking one that has crashed too often raises, and the next can be taken."""
        if self._crashes is None:
            return records
        return map(_unless_crashed, records, self._crashes[rows].tolist())

    def whole_calls(self, results: Iterator[Returned]) -> Iterator[Returned]:
        """Pass on the results of calls for single rows. Each is held until its call ends, and dropped if that fails."""
        held = Store(self._task.memory)  # the results so far of the call for `held_item`, which has not ended
        held_item = -1
        counts: list[Counts] = []  # what the calls that have not been passed on have counted
        for each in results:
            failed = [item for item, _ in each.rejected]
            if each.counts:
                counts += each.counts()
            if failed:
                counts = [_undone(some, failed) for some in counts]

            if each.stop > held_item:  # The call whose results are held has ended.
                if held_item not in failed:
                    # Their counts follow below, so `counts` gives an empty list here.
                    for items, column in map(fields_of, held.drain()):
                        yield Returned(
                            column, first=0, sources=partial(array_of, items), stop=held_item, is_open=True, counts=list
                        )
                held = Store(self._task.memory)

            # Hold back the results and the counts of the call that is still open.
            items_given = each.items()
            ended_rows = int(np.searchsorted(items_given, each.stop))
            if ended_rows < len(items_given):
                held.append(Struct(Primitive(items_given[ended_rows:]), each.column[ended_rows:]))
            held_item = each.stop
            ended_counts = [some.where(some.calls < each.stop) for some in counts]
            counts = [some.where(some.calls >= each.stop) for some in counts if (some.calls >= each.stop).any()]

            # `sources` and `counts` must be functions. The methods `view` and `copy` give just what they are bound to.
            yield Returned(
                each.column[:ended_rows],
                first=0,
                sources=items_given[:ended_rows].view,
                stop=each.stop,
                counts=ended_counts.copy,
                rejected=each.rejected,
            )

    def results_for(self, rows: slice, call: Callable[[slice], Iterator[Column]]) -> tuple[Iterator[Column], list[int]]:
        """Give the results of `call` for a batch of rows, and the rows that are set aside.

        A batch that fails is halved, again and again, until each bad row stands alone.
        """
        results = Store(self._task.memory)
        rejected = []
        pending = [rows]
        while pending:
            rows = pending.pop()
            try:
                results.share(self._tried(rows, call))
            except Exception as error:
                middle = (rows.start + rows.stop) // 2
                if middle == rows.start or isinstance(error, JobError):
                    self.reject(rows.start, error)
                    rejected.append(rows.start)
                else:
                    pending += [slice(middle, rows.stop), slice(rows.start, middle)]  # The first half comes next.
        return results.drain(), rejected

    def _tried(self, rows: slice, call: Callable[[slice], Iterator[Column]]) -> Store:
        """Make one call and store all its results. If the call raises, what it has counted is undone."""
        if self._crashes is not None:
            # A crash does not tell which record of a batch is to blame, so the next run gives it each one alone.
            allowed = _CRASHES_TO_REJECT if rows.stop - rows.start == 1 else 1
            if self._crashes[rows].max() >= allowed:
                raise _Crashed

        trace = CountTrace(position=int)  # There is only one call, and `int()` gives its position, 0.
        try:
            with trace:
                return Store(self._task.memory, call(rows))
        except Exception:
            for counts in trace.counts():
                counts.undo()
            raise


def _undone(counts: Counts, failed: list[int]) -> Counts:
    """Take back what the failed calls have counted. It gives the counts of the others."""
    has_failed = np.isin(counts.calls, failed)
    counts.where(has_failed).undo()
    return counts.where(~has_failed)


def _unless_crashed(record: Any, crashes: int) -> Any:
    if crashes >= _CRASHES_TO_REJECT:
        raise _Crashed
    return record


def _described(error: Exception) -> str:
    """Word an error for the file of rejects."""
    if isinstance(error, _Crashed):
        return "it has killed its process twice"
    if isinstance(error, BadValue):
        return str(error)
    return f"{type(error).__name__}: {error}"


def _as_json(record: object) -> Any:
    """Give a record in JSON's types for the file of rejects or, if JSON cannot hold it, as short text."""
    from mapred.parsing.json_dumping import dump

    try:
        return dump(record)
    except BadValue:
        return brief(record)
