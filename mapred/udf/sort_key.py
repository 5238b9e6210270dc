"""Running the `key` of a sort, once for each record if its results fit a column."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import msgpack  # type: ignore[import-untyped, unused-ignore]
import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import BATCH_BYTES, Column, Ints, Struct, concat, fields_of
from mapred.columns.keys import decode_keys, ordered_keys
from mapred.comm.communicator import Communicator
from mapred.errors import user_code
from mapred.kernels.work_range import WorkRange
from mapred.scheduling.work import WorkKind
from mapred.storage.store import Store
from mapred.types import inference
from mapred.types.datatype import DataType
from mapred.types.inference import NOTHING, OBJECT, Kind
from mapred.types.order import Order
from mapred.udf.calls import Traced
from mapred.udf.closure import Closure
from mapred.udf.sort_key_work import KeyCall, SortKeys
from mapred.udf.task import TaskContext

_FEWEST_KEYS, _MOST_KEYS = 16, 1 << 16  # that are worked out at once


class SortKey:
    """Turns records into the rows that are sorted: each beside its key, unless the keys are of the kind OBJECT.

    The kind widens as more keys are seen, and rows from before must then be `widened`. With no function, rows are
    just the records.
    """

    def __init__(
        self,
        task: TaskContext,
        datatype: DataType,
        function: Callable[[Any], Any] | None,
        *,
        reverse: bool = False,
        name: str = "the sort key",
    ) -> None:
        self.name = name
        self._task, self._datatype, self._function, self._reverse = task, datatype, function, bool(reverse)
        self.kind: Kind = OBJECT if function is None else NOTHING
        self._at_once = _FEWEST_KEYS
        self._call: KeyCall | None = None
        self.work_kind: WorkKind | None = None
        if function is not None:
            self._call = KeyCall(task, datatype, function, name)
            self.work_kind = WorkKind(name, partial(SortKeys.unpacked, self._call), [Closure(name, function)])

    @property
    def order(self) -> Order:
        if self._function is None:
            return Order.of(self._datatype, self._reverse)
        if self.kind == OBJECT:
            return _ObjectOrder(lambda records: records, self._reverse, objects=self._comparable, name=self.name)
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

    def stored(self, columns: Iterable[Column]) -> Store:
        """Store the rows for these records, all of the kind that holds at their end."""
        memory = self._task.memory
        store = Store(memory)
        kind = self.kind
        for rows in self.rows(columns):
            if kind != self.kind:
                store = Store(memory, self.widened(store.drain(), kind))
                kind = self.kind
            for piece in rows.pieces(max(BATCH_BYTES, memory.round // 2)):  # Smaller ones would be joined again.
                store.append(piece)
        return store if kind == self.kind else Store(memory, self.widened(store.drain(), kind))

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
        assert self._call and self.work_kind
        with user_code(self.name):
            work = SortKeys(self._call, self.work_kind, records)
            outputs = list(work.outputs(self._task.scheduler, movable=True))
            self.kind = reduce(inference.unified, (output.note for output in outputs), self.kind)
            if self.kind == OBJECT:
                return None
            parts = [(Traced.of(output), output.note) for output in outputs if len(output.column)]
            keys = concat([inference.widened(part.column, kind, self.kind) for part, kind in parts])
            if len(parts) == 1:
                return keys
            return keys[np.argsort(np.concatenate([part.items for part, _ in parts]), kind="stable")]

    def _comparable(self, records: Column) -> list[Any]:
        assert self._call
        return list(map(inference.comparable, self._call.interpreted(records, WorkRange(0, len(records)))))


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
    name: str

    def argsort(self, keys: Column) -> Ints:
        with user_code(self.name):
            return np.array(
                sorted(range(len(keys)), key=self.objects(keys).__getitem__, reverse=self.reverse), np.int64
            )

    def search(self, bounds: Column, keys: Column) -> NDArray[np.int32]:
        with user_code(self.name):
            rising = self.objects(bounds)[:: -1 if self.reverse else 1]
            places = [(bisect_left(rising, key), bisect_right(rising, key)) for key in self.objects(keys)]
        first, last = np.array(places, np.int32).reshape(-1, 2).T
        slots: NDArray[np.int32] = 2 * (len(rising) - last if self.reverse else first) + (last > first)
        return slots
