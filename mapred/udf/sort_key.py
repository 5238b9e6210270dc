"""Running the `key` of a sort, once for each record if its results fit a column."""

import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import msgpack  # type: ignore[import-untyped, unused-ignore]
import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import BATCH_BYTES, Column, Ints, Struct, fields_of
from mapred.columns.keys import ordered_keys
from mapred.comm.communicator import Communicator
from mapred.errors import BadValue, brief, user_code
from mapred.types import inference
from mapred.types.datatype import DataType
from mapred.types.inference import NOTHING, OBJECT, Kind
from mapred.types.order import Order
from mapred.udf.compiler.interface import RowCall
from mapred.udf.compiler.tiers import Tiers
from mapred.udf.task import TaskContext

_NAME = "the sort key"
_FEWEST_RECORDS, _MOST_RECORDS = 16, 1 << 12  # whose keys are Python objects at once
_MOST_COMPILED = 1 << 16  # records in one run, of which those after an odd one are done again


class SortKey:
    """Turns records into the rows that are sorted: each beside its key, unless the keys are of the kind OBJECT.

    The kind widens as more keys are seen, and rows from before must then be `widened`. With no function, rows are
    just the records.
    """

    def __init__(
        self, task: TaskContext, datatype: DataType, function: Callable[[Any], Any] | None, reverse: bool
    ) -> None:
        self._task, self._datatype, self._function, self._reverse = task, datatype, function, bool(reverse)
        self.kind: Kind = OBJECT if function is None else NOTHING
        self._at_once = _FEWEST_RECORDS
        self._tiers = function and Tiers(task.compiler, _NAME, RowCall(function, [datatype], None))

    @property
    def order(self) -> Order:
        if self._function is None:
            return Order.of(self._datatype, self._reverse)
        if self.kind == OBJECT:
            return _ObjectOrder(lambda records: records, self._reverse, objects=self._comparable)
        return Order(lambda rows: ordered_keys(fields_of(rows)[0]), self._reverse, lambda rows: fields_of(rows)[1])

    def empty(self) -> Column:
        records = self._datatype.empty()
        return records if self.kind == OBJECT else Struct(inference.empty(self.kind), records)

    def rows(self, columns: Iterable[Column]) -> Iterator[Column]:
        """The rows for these records. Each column is of the kind that holds as it is given."""
        for records in columns:
            while len(records) and self.kind != OBJECT:
                kind, keys = self._compiled_keys(records) or self._keys(records[: self._at_once])
                some = records[: len(keys)]
                self.kind = inference.unified(self.kind, kind)
                if self.kind != OBJECT:
                    records, rows = records[len(some) :], Struct(keys, some)
                    fitting = BATCH_BYTES * len(some) // rows.nbytes
                    self._at_once = max(1, min(fitting, 4 * self._at_once, _MOST_RECORDS))
                    yield from self.widened([rows], kind)
            if len(records):
                yield records

    def widened(self, columns: Iterable[Column], kind: Kind) -> Iterator[Column]:
        """Rows that were given when the keys were of an earlier kind."""
        if kind == self.kind:
            yield from columns
            return
        for keys, records in map(fields_of, columns):
            yield records if self.kind == OBJECT else Struct(inference.widened(keys, kind, self.kind), records)

    def agree(self, comm: Communicator) -> None:
        """Collective: widen the kind to one that holds every rank's keys."""
        if self._function is not None:
            kinds = sorted(set(comm.allgather_bytes(msgpack.packb(self.kind))))
            self.kind = reduce(inference.unified, map(msgpack.unpackb, kinds))

    def _compiled_keys(self, records: Column) -> tuple[Kind, Column] | None:
        """The keys of the records before the first that needs the interpreter, if there are any."""
        if self._tiers is None or not self._tiers.is_compiled():
            return None
        run = self._tiers.run(Struct(records), 0, min(len(records), _MOST_COMPILED))
        for counter, counts in run.counts.items():
            counter.add(counts[0])
        self._task.poll()
        keys = run.column[: run.odd[0]] if len(run.odd) else run.column
        return inference.infer_typed(run.datatype, keys) if len(keys) else None

    def _keys(self, records: Column) -> tuple[Kind, Column]:
        with user_code(_NAME):
            try:
                return inference.infer(self._results(records))
            except inference.NoColumn:
                return OBJECT, records

    def _results(self, records: Column) -> list[Any]:
        assert self._function is not None and self._tiers
        started, values = time.thread_time(), self._datatype.decode(records)
        keys: list[Any] = []
        with user_code(_NAME, lambda: f"record {brief(values[len(keys)])}"):
            keys.extend(map(self._function, values))
            if len(keys) < len(values):
                raise BadValue("it raised StopIteration, as next() does when nothing is left")
        self._tiers.note_interpreted(len(keys), time.thread_time() - started)
        self._task.poll()
        return keys

    def _comparable(self, records: Column) -> list[Any]:
        pieces = records.pieces(BATCH_BYTES // 8)
        return [inference.comparable(key) for piece in pieces for key in self._results(piece)]


@dataclass(frozen=True, kw_only=True)
class _ObjectOrder(Order):
    """Objects cannot be stored or sent, so a record stands for its key, and the function is called anew each time."""

    objects: Callable[[Column], list[Any]]

    def argsort(self, keys: Column) -> Ints:
        with user_code(_NAME):
            return np.array(
                sorted(range(len(keys)), key=self.objects(keys).__getitem__, reverse=self.reverse), np.int64
            )

    def search(self, bounds: Column, keys: Column) -> NDArray[np.int32]:
        with user_code(_NAME):
            rising = self.objects(bounds)[:: -1 if self.reverse else 1]
            places = [(bisect_left(rising, key), bisect_right(rising, key)) for key in self.objects(keys)]
        first, last = np.array(places, np.int32).reshape(-1, 2).T
        slots: NDArray[np.int32] = 2 * (len(rising) - last if self.reverse else first) + (last > first)
        return slots
