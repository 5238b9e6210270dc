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

from mapred.columns.column import BATCH_BYTES, Column, Ints, Struct, concat, fields_of
from mapred.columns.keys import decode_keys, ordered_keys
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
_FEWEST_KEYS, _MOST_KEYS = 16, 1 << 16  # that are worked out at once
_DECODED_RECORDS, _DECODED_BYTES = 512, 1 << 16  # More live records would keep the garbage collector busy.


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
        self._at_once = _FEWEST_KEYS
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
        return records if self.kind == OBJECT else Struct(_packed(inference.empty(self.kind)), records)

    def rows(self, columns: Iterable[Column]) -> Iterator[Column]:
        """The rows for these records. Each column is of the kind that holds as it is given.

        The cuts between columns do not depend on when the function is compiled, so neither does the order of ties.
        """
        for records in columns:
            while len(records) and self.kind != OBJECT:
                if (keys := self._keys(some := records[: self._at_once])) is not None:
                    records, rows = records[len(some) :], Struct(_packed(keys), some)
                    fitting = max(2 * BATCH_BYTES, self._task.memory.round // 2) * len(some) // rows.nbytes
                    self._at_once = max(1, min(fitting, 4 * self._at_once, _MOST_KEYS))
                    yield rows
            if len(records):
                yield records

    def widened(self, columns: Iterable[Column], kind: Kind) -> Iterator[Column]:
        """Rows that were given when the keys were of an earlier kind."""
        if kind == self.kind:
            yield from columns
            return
        like = inference.empty(kind)
        for packed, records in map(fields_of, columns):
            if self.kind == OBJECT:
                yield records
            else:
                keys = decode_keys(packed, like) if _is_composite(like) else packed
                yield Struct(_packed(inference.widened(keys, kind, self.kind)), records)

    def agree(self, comm: Communicator) -> None:
        """Collective: widen the kind to one that holds every rank's keys."""
        if self._function is not None:
            kinds = sorted(set(comm.allgather_bytes(msgpack.packb(self.kind))))
            self.kind = reduce(inference.unified, map(msgpack.unpackb, kinds))

    def _keys(self, records: Column) -> Column | None:
        """Widen the kind to hold these records' keys, and give them unless it has become OBJECT."""
        with user_code(_NAME):
            try:
                parts, places = self._parts(records)
            except inference.NoColumn:
                parts, places = [(OBJECT, records)], None
            self.kind = reduce(inference.unified, (kind for kind, _ in parts), self.kind)
            if self.kind == OBJECT:
                return None
            keys = concat([inference.widened(column, kind, self.kind) for kind, column in parts])
        return keys if places is None else keys[places]

    def _parts(self, records: Column) -> tuple[list[tuple[Kind, Column]], Ints | None]:
        """The keys from compiled code and from the interpreter and, if from both, where each record's is among them."""
        assert self._tiers
        parts = []
        part_rows = []
        start = 0
        while start < len(records) and self._tiers.is_compiled():
            run = self._tiers.run(Struct(records), start, len(records))
            parts.append(inference.infer_typed(run.datatype, run.column))
            part_rows.append(np.delete(np.arange(start, run.stop), run.odd - start))
            run.add_counts()
            if len(run.odd):
                parts.append(inference.infer(self._results(records[run.odd], run.take_back_counts)))
                part_rows.append(run.odd)
            start = run.stop
            self._task.poll()
        if start < len(records):
            parts.append(inference.infer(self._results(records[start:])))
            part_rows.append(np.arange(start, len(records)))
        if len(parts) == 1:
            return parts, None
        return parts, np.argsort(np.concatenate(part_rows), kind="stable")

    def _results(self, records: Column, on_error: Callable[[int], None] = lambda row: None) -> list[Any]:
        """The keys as the interpreter gives them. `on_error` is told at which record the function has failed."""
        assert self._function is not None and self._tiers
        started, done = time.thread_time(), 0
        values: list[Any] = []
        keys: list[Any] = []
        limit = min(_DECODED_BYTES, _DECODED_RECORDS * records.nbytes // max(1, len(records)))
        for piece in records.pieces(max(1, limit)):
            values, done = self._datatype.decode(piece), len(keys)
            with user_code(_NAME, lambda: f"record {brief(values[len(keys) - done])}"):  # noqa: B023
                try:
                    keys.extend(map(self._function, values))
                    if len(keys) - done < len(values):
                        raise BadValue("it raised StopIteration, as next() does when nothing is left")
                except Exception:
                    on_error(len(keys))
                    raise
            self._task.poll()
        self._tiers.note_interpreted(len(keys), time.thread_time() - started)
        return keys

    def _comparable(self, records: Column) -> list[Any]:
        return list(map(inference.comparable, self._results(records)))


def _packed(keys: Column) -> Column:
    """Composite keys are encoded just once, as a byte string is its own encoding."""
    return ordered_keys(keys) if _is_composite(keys) else keys


def _is_composite(keys: Column) -> bool:
    first, *others = keys.leaves()
    return bool(others or first.children)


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
