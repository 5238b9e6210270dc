"""The calls of a sort's `key` for some records, as work that the scheduler can divide."""

import time
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import takewhile
from typing import Any

import numpy as np

from mapred.columns.column import Column, Struct, concat
from mapred.columns.weights import estimated_bytes
from mapred.errors import BadValue, brief, user_code
from mapred.kernels.work_range import WorkRange
from mapred.scheduling.work import Output, Packed, Work, WorkKind
from mapred.types import inference
from mapred.types.datatype import DataType
from mapred.types.inference import OBJECT, Kind
from mapred.udf.compiler.interface import RowCall
from mapred.udf.compiler.tiers import Tiers
from mapred.udf.task import TaskContext

NAME = "the sort key"
_DECODED_RECORDS, _DECODED_BYTES = 512, 1 << 16  # More live records would keep the garbage collector busy.


class KeyCall:
    """A key function for records of one type."""

    def __init__(self, task: TaskContext, datatype: DataType, function: Callable[[Any], Any]) -> None:
        self.task = task
        self._datatype = datatype
        self._function = function
        self.tiers = Tiers(task.compiler, NAME, RowCall(function, [datatype], None))

    def interpreted(
        self, records: Column, unstarted: WorkRange, on_error: Callable[[int], None] = lambda row: None
    ) -> list[Any]:
        """The keys of as many records as it can claim. `on_error` is told at which record the function has failed."""
        started = time.thread_time()
        first = unstarted.start
        done = 0
        values: list[Any] = []
        keys: list[Any] = []
        limit = min(_DECODED_BYTES, _DECODED_RECORDS * records.nbytes // max(1, len(records)))
        for piece in takewhile(lambda _: unstarted, records.pieces(max(1, limit))):
            values = self._datatype.decode(piece)
            done = len(keys)
            with user_code(NAME, lambda: f"record {brief(values[len(keys) - done])}"):  # noqa: B023
                try:
                    keys.extend(map(self._function, takewhile(unstarted.claim, values)))
                    if len(keys) < unstarted.start - first:
                        raise BadValue("it raised StopIteration, as next() does when nothing is left")
                except Exception:
                    on_error(len(keys))
                    raise
            self.task.poll()
        self.tiers.note_interpreted(len(keys), time.thread_time() - started)
        return keys


class SortKeys(Work):
    """An item is a record. An output's note is the kind of its keys, and for OBJECT it has none."""

    def __init__(self, call: KeyCall, kind: WorkKind, records: Column) -> None:
        self._call = call
        self.kind = kind
        self._records = records

    @staticmethod
    def unpacked(call: KeyCall, kind: WorkKind, packed: Packed) -> "SortKeys":
        return SortKeys(call, kind, *packed.columns)

    def __len__(self) -> int:
        return len(self._records)

    def packed(self, items: slice) -> Packed:
        return Packed(None, [self._records[items]])

    def nbytes(self, items: slice) -> int:
        return estimated_bytes(self._records[items])

    def run(self, unstarted: WorkRange) -> Iterator[Output]:
        with user_code(NAME):
            while unstarted:
                start = unstarted.start
                if not self._call.tiers.is_compiled():
                    kind, keys = _inferred(self._call.interpreted(self._records[start : unstarted.stop], unstarted))
                elif unstarted.claim():
                    kind, keys = self._compiled(start, unstarted)
                else:
                    return
                yield Output(0, keys, kind)

    def _compiled(self, start: int, unstarted: WorkRange) -> tuple[Kind, Column]:
        run = self._call.tiers.run(Struct(self._records), start, unstarted)
        run.add_counts()
        self._call.task.poll()
        try:
            parts = [inference.infer_typed(run.datatype, run.column)]
        except inference.NoColumn:
            parts = [(OBJECT, run.column[:0])]
        if not len(run.odd):
            return parts[0]
        odd = self._call.interpreted(self._records[run.odd], WorkRange(0, len(run.odd)), run.take_back_counts)
        parts.append(_inferred(odd))
        kind = reduce(inference.unified, (kind for kind, _ in parts))
        if kind == OBJECT:
            return kind, run.column[:0]
        keys = concat([inference.widened(column, narrower, kind) for narrower, column in parts])
        rows = np.concatenate([np.delete(np.arange(start, run.stop), run.odd - start), run.odd])
        return kind, keys[np.argsort(rows, kind="stable")]


def _inferred(keys: list[Any]) -> tuple[Kind, Column]:
    try:
        return inference.infer(keys)
    except inference.NoColumn:
        return OBJECT, inference.empty(inference.NOTHING)
