"""The calls of a sort's `key` for some records, as work that the scheduler can divide."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np

from mapred.columns.column import Column, Ints, Struct
from mapred.columns.weights import estimated_bytes
from mapred.compiler.interface import RowCall
from mapred.compiler.tiers import Tiers
from mapred.errors import BadValue, brief, user_code
from mapred.kernels.work_range import WorkRange
from mapred.scheduling.work import PackedItems, WorkKind
from mapred.types import inference
from mapred.types.datatype import FEW_OBJECTS, DataType
from mapred.types.inference import Inferred
from mapred.udf import call_ids
from mapred.udf.calls import Calls, Returned, Traced, slice_seconds
from mapred.udf.task import TaskContext

_DECODED_BYTES = 1 << 16


class KeyCall:
    """A key function for records of one type."""

    def __init__(self, task: TaskContext, datatype: DataType, function: Callable[[Any], Any], name: str) -> None:
        self.task = task
        self.name = name
        self._datatype = datatype
        self._function = function
        self.tiers = Tiers(task.compiler, name, RowCall(function, takes=[datatype], gives=None))

    def interpreted(self, records: Column, unstarted: WorkRange, seconds: float = math.inf) -> list[Any]:
        """Give the keys of as many records as the interpreter can claim in so many seconds, and at least of one."""
        started = time.thread_time()
        deadline = time.monotonic() + seconds
        first = unstarted.start
        done = 0  # how many keys there were before the piece at hand
        values: list[Any] = []  # the records of that piece
        keys: list[Any] = []

        def has_time(_: object) -> bool:
            return not keys or time.monotonic() < deadline

        piece_bytes = min(_DECODED_BYTES, FEW_OBJECTS * records.nbytes // max(1, len(records)))
        for piece in records.pieces(max(1, piece_bytes)):
            if not (unstarted and has_time(piece)):
                break
            self.task.poll()
            values = self._datatype.decode(piece)
            done = len(keys)
            due = takewhile(has_time, values) if seconds < math.inf else values
            with user_code(self.name, lambda: f"record {brief(values[len(keys) - done])}"):  # noqa: B023
                keys.extend(map(self._function, takewhile(unstarted.claim, due)))
                if len(keys) < unstarted.start - first:  # A record was claimed, but `extend` ended without its key.
                    raise BadValue("it raised StopIteration, as next() does when nothing is left")
        self.tiers.note_interpreted(len(keys), time.thread_time() - started)
        return keys


class SortKeys(Calls):
    """The calls of a key function. An item is a record.

    An output's note describes the type of its keys. If they fit no column, the output has no rows.
    """

    def __init__(self, call: KeyCall, kind: WorkKind, records: Column, unit: Sequence[Any] | None = None) -> None:
        super().__init__(call.task.logs.get(kind), unit, is_traced=True)
        self._call = call
        self.kind = kind
        self._records = records

    @staticmethod
    def unpacked(call: KeyCall, kind: WorkKind, packed: PackedItems) -> "SortKeys":
        """Rebuild the work that another rank has `packed`."""
        (records,) = packed.columns
        return SortKeys(call, kind, records, unit=packed.label)

    def __len__(self) -> int:
        return len(self._records)

    def packed(self, items: slice) -> PackedItems:
        return PackedItems(self.unit, [self._records[items]])

    def picked(self, items: Ints) -> "SortKeys":
        return SortKeys(self._call, self.kind, self._records[items])

    def nbytes(self, items: slice) -> int:
        return estimated_bytes(self._records[items])

    def call_ids(self, items: slice) -> call_ids.CallIds:
        return call_ids.of_records(self._records[items])

    def returned(self, unstarted: WorkRange) -> Iterator[Returned]:
        seconds = slice_seconds(self.log)
        with user_code(self._call.name):
            while unstarted:
                start = unstarted.start
                if not self._call.tiers.is_compiled():
                    records = self._records[start : unstarted.stop]
                    keys = _inferred(inference.infer, self._call.interpreted(records, unstarted, seconds))
                    self._call.tiers.end_trial(Struct(self._records), range(start, unstarted.start))
                elif unstarted.claim():
                    keys = self._compiled(start, unstarted, seconds)
                else:
                    return

                if keys is None:
                    column = inference.NOTHING.empty()
                    note = inference.describe(None)
                else:
                    column = keys.column
                    note = inference.describe(keys.datatype)
                sources = partial(np.arange, len(column))
                yield Returned(column, first=start, sources=sources, stop=unstarted.start, note=note)

    def _compiled(self, start: int, unstarted: WorkRange, seconds: float) -> Inferred | None:
        """Run machine code from the record `start`, and the interpreter for the records that it gives up.

        It gives the keys of both in order, or None if they fit no column.
        """
        run = self._call.tiers.run(Struct(self._records), start, unstarted, seconds)
        run.add_counts()
        self._call.task.poll()
        compiled = _inferred(inference.infer_typed, run.datatype, run.column)
        if not len(run.fallback_rows):
            return compiled

        fallback = WorkRange(0, len(run.fallback_rows))
        try:
            interpreted = _inferred(inference.infer, self._call.interpreted(self._records[run.fallback_rows], fallback))
        except Exception:
            run.take_back_counts(int(run.fallback_rows[fallback.start - 1]))
            raise

        if compiled is None or interpreted is None:
            return None
        datatype = inference.unified([compiled.datatype, interpreted.datatype])
        if datatype is None:
            return None
        parts = [(run.done_rows(), compiled), (run.fallback_rows, interpreted)]
        return Inferred(datatype, joined_keys(parts, datatype))


def joined_keys(parts: Iterable[tuple[Ints, Inferred]], datatype: DataType) -> Column:
    """Put the keys of different records, each part beside the numbers of its records, in one column of this type."""
    widened = [Traced(rows, inference.widened(keys.column, keys.datatype, datatype)) for rows, keys in parts]
    return Traced.spliced(widened).column


def _inferred(infer: Callable[..., Inferred], *arguments: Any) -> Inferred | None:
    """Call `infer` with these arguments, but give None where the keys fit no column."""
    try:
        return infer(*arguments)
    except inference.NoColumn:
        return None
