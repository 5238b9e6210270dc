"""Running the `key` of a sort, once for each record if its results fit a column."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgpack  # type: ignore[import-untyped, unused-ignore]
import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import BATCH_BYTES, Column, Ints, Struct, fields_of
from mapred.columns.keys import decode_keys, ordered_keys
from mapred.comm.communicator import Communicator
from mapred.errors import user_code
from mapred.kernels.work_range import WorkRange
from mapred.scheduling.work import WorkKind
from mapred.storage.store import Store
from mapred.types import inference
from mapred.types.datatype import DataType
from mapred.types.inference import NOTHING, Inferred
from mapred.types.order import Order
from mapred.udf.calls import Traced
from mapred.udf.closure import Closure
from mapred.udf.sort_key_work import KeyCall, SortKeys, joined_keys
from mapred.udf.task import TaskContext

# How many keys are worked out at once: at first, and at most.
_FEWEST_KEYS = 16
_MOST_KEYS = 1 << 16


class SortKey:
    """Turns records into the rows that are sorted: each beside its key, unless the keys fit no column.

    The keys' type widens as more are seen, and rows from before must then be `widened`. With no function, rows are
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
        self._task = task
        self._datatype = datatype
        self._function = function
        self._reverse = bool(reverse)
        self.key_type: DataType | None = None if function is None else NOTHING
        """The type of the keys so far. It is None where the rows hold no keys."""
        self._at_once = _FEWEST_KEYS
        self._call: KeyCall | None = None
        self.work_kind: WorkKind | None = None
        if function is not None:
            self._call = KeyCall(task, datatype, function, name)
            self.work_kind = WorkKind(name, partial(SortKeys.unpacked, self._call), [Closure(name, function)])

    @property
    def order(self) -> Order:
        """The order of the rows, for the type that the keys have now."""
        if self._function is None:
            return Order.of(self._datatype, self._reverse)
        if self.key_type is None:
            return _ObjectOrder(
                keys=lambda records: records, reverse=self._reverse, objects=self._comparable, name=self.name
            )
        return Order(
            keys=lambda rows: ordered_keys(fields_of(rows)[0]),
            reverse=self._reverse,
            kept=lambda rows: fields_of(rows)[1],
        )

    def empty(self) -> Column:
        """Give a column with no rows, laid out for the type that the keys have now."""
        records = self._datatype.empty()
        if self.key_type is None:
            return records
        return Struct(_packed(self.key_type.empty()), records)

    def rows(self, columns: Iterable[Column]) -> Iterator[Column]:
        """Yield the rows for these records. A column's keys have the `key_type` of the moment at which it is yielded.

        The cuts between columns do not depend on when the function is compiled, so neither does the order of ties.
        """
        for records in columns:
            while len(records) and self.key_type is not None:
                some = records[: self._at_once]
                keys = self._keys(some)
                if keys is None:  # From here on, the rows are just the records.
                    break
                records = records[len(some) :]
                rows = Struct(_packed(keys), some)

                room = max(2 * BATCH_BYTES, self._task.memory.round // 2)
                fitting = room * len(some) // rows.nbytes
                self._at_once = max(1, min(fitting, 4 * self._at_once, _MOST_KEYS))
                yield rows
            if len(records):
                yield records

    def stored(self, columns: Iterable[Column]) -> Store:
        """Store the rows for these records, all with the key type that holds at their end."""
        memory = self._task.memory
        store = Store(memory)
        earlier = self.key_type
        for rows in self.rows(columns):
            if earlier != self.key_type:
                store = Store(memory, self.widened(store.drain(), earlier))
                earlier = self.key_type
            for piece in rows.pieces(max(BATCH_BYTES, memory.round // 2)):  # Smaller ones would be joined again.
                store.append(piece)

        if earlier == self.key_type:
            return store
        return Store(memory, self.widened(store.drain(), earlier))

    def widened(self, columns: Iterable[Column], earlier: DataType | None) -> Iterator[Column]:
        """Convert rows that were given when the keys had an earlier type."""
        if earlier is None or earlier == self.key_type:
            yield from columns
            return
        like = earlier.empty()
        for packed, records in map(fields_of, columns):
            if self.key_type is None:
                yield records
            else:
                keys = decode_keys(packed, like) if _is_composite(like) else packed
                yield Struct(_packed(inference.widened(keys, earlier, self.key_type)), records)

    def agree(self, comm: Communicator) -> None:
        """Collective: widen the keys' type to one that holds those of every rank."""
        if self._function is not None:
            mine = msgpack.packb(inference.describe(self.key_type))
            descriptions = map(msgpack.unpackb, sorted(set(comm.allgather_bytes(mine))))
            self.key_type = inference.unified(map(inference.described, descriptions))

    def _keys(self, records: Column) -> Column | None:
        """Widen the keys' type to hold those of these records, and give them unless they fit no column."""
        assert self._call and self.work_kind
        with user_code(self.name):
            work = SortKeys(self._call, self.work_kind, records)
            outputs = list(work.outputs(self._task.scheduler, movable=True))
            datatypes = [inference.described(output.note) for output in outputs]
            self.key_type = inference.unified([self.key_type, *datatypes])
            if self.key_type is None:
                return None

            parts = []
            for output, datatype in zip(outputs, datatypes, strict=True):
                if datatype and len(output.column):
                    keys = Traced.of(output)
                    parts.append((keys.items, Inferred(datatype, keys.column)))
            return joined_keys(parts, self.key_type)

    def _comparable(self, records: Column) -> list[Any]:
        """Call the function for each record, and give its keys as objects that can be compared."""
        assert self._call
        keys = self._call.interpreted(records, WorkRange(0, len(records)))
        return list(map(inference.comparable, keys))


def _packed(keys: Column) -> Column:
    """Encode composite keys as byte strings. That is then done just once, as a byte string is its own encoding."""
    return ordered_keys(keys) if _is_composite(keys) else keys


def _is_composite(keys: Column) -> bool:
    """Tell whether keys have several fields, or one that is optional or a list."""
    first, *others = keys.leaves()
    return bool(others or first.children)


@dataclass(frozen=True, kw_only=True)
class _ObjectOrder(Order):
    """The order of keys that fit no column, and so are compared as objects.

    Objects cannot be stored or sent, so a record stands for its key, and the function is called anew each time.
    """

    objects: Callable[[Column], list[Any]]
    """Gives the key of each record."""
    name: str

    def argsort(self, keys: Column) -> Ints:
        with user_code(self.name):
            rows = sorted(range(len(keys)), key=self.objects(keys).__getitem__, reverse=self.reverse)
            return np.array(rows, np.int64)

    def search(self, bounds: Column, keys: Column) -> NDArray[np.int32]:
        with user_code(self.name):
            rising = self.objects(bounds)
            if self.reverse:
                rising = rising[::-1]
            places = [(bisect_left(rising, key), bisect_right(rising, key)) for key in self.objects(keys)]

        left, right = np.array(places, np.int32).reshape(-1, 2).T
        bounds_before = len(rising) - right if self.reverse else left
        equals_a_bound = right > left
        slots: NDArray[np.int32] = 2 * bounds_before + equals_a_bound
        return slots
