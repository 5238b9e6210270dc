"""Calling a reducer, with each key's values in the form that it takes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice, repeat
from typing import Any

from mapred.batch.batch import Batch, Part, column_of
from mapred.batch.groups import Groups
from mapred.columns.column import BATCH_BYTES, Column, Struct, slices_by_size
from mapred.columns.grouping import GroupedValues, Runs
from mapred.columns.nested import List
from mapred.compiler.interface import RowCall
from mapred.compiler.tiers import Tiers
from mapred.errors import BadValue, JobError, brief, user_code
from mapred.kernels.work_range import WorkRange
from mapred.metrics.units import amount
from mapred.storage.limits import room_under_peak
from mapred.storage.workspace import WORST_EXPANSION, workspace
from mapred.types.containers import MapType, SetType
from mapred.types.documents import is_free_form
from mapred.types.keys import KeyEncoder
from mapred.types.nested import ListType
from mapred.udf.calls import CallLog, Returned
from mapred.udf.functions import BoundReducer
from mapred.udf.rows import RowCalls, Rows
from mapred.udf.task import TaskContext

_COPIES = 2  # of a whole key's values: as they were read, and joined
_OBJECT_BYTES = 160  # the most that a Python object adds to a field of fixed width
_DECODED_BYTES = 1 << 15  # of containers at once, as their objects may be hundreds of times as large
_INDEX_BYTES = 16  # for each value, while a key's values are put in order


class ReducerCalls:
    """Keys come encoded, and are decoded only for the call."""

    def __init__(self, task: TaskContext, reducer: BoundReducer) -> None:
        types = reducer.types
        self.task = task
        self.name = reducer.name
        self.function = reducer.function
        self.types = types
        self.keys = KeyEncoder(types.key)
        has_containers = any(isinstance(part, ListType | MapType | SetType) for part in types.value.walk())
        has_containers |= is_free_form(types.value)
        self._batch_bytes = _DECODED_BYTES if has_containers else BATCH_BYTES // 2
        self.is_compilable = types.form in ("list", "iterator")
        takes = [types.key, ListType(list, types.value)]
        call = RowCall(self.function, takes, types.gives.datatype, types.gives.many, streamed=types.form == "iterator")
        self.tiers = Tiers(task.compiler, self.name, call, listed=self.is_compilable)

    def object_bytes(self, values: Iterable[Column], nbytes: int, size: int, room: int) -> int:
        """What `size` values take as a list, or an upper bound on that if it is within `room`."""
        if (bound := self.fixed_bytes(size, nbytes) if self.types.value.fixed else WORST_EXPANSION * nbytes) <= room:
            return bound
        return workspace(self._decoded, values, nbytes)

    def fixed_bytes(self, size: int, nbytes: int) -> int:
        return _OBJECT_BYTES * size * len(list(self.types.value.walk())) + nbytes

    def _decoded(self, values: Column) -> list[Any]:
        decoded: list[Any] = []
        for piece in values.pieces(self._batch_bytes):
            decoded += self.types.value.decode(piece)
        return decoded

    def require_room(self, key: Column, values: Iterable[Column], nbytes: int, size: int) -> None:
        room, needed = self.task.memory.whole_key, _COPIES * nbytes + _INDEX_BYTES * size
        needed += self.object_bytes(values, nbytes, size, room - needed) if self.types.form == "list" else nbytes
        if needed > room and needed > room_under_peak(self.task.memory):
            where = f"key {brief(self.keys.values(key)[0])}"
            raise JobError(
                f"{where}: {self.name} needs all {size:,} of its values at once, about {amount(needed, 'B')}, which is "
                f"more than --memory allows; take them as an Iterator[{self.types.value.name}], or raise --memory",
                function=self.name,
                where=where,
            )

    def of_groups(self, grouped: GroupedValues) -> Column:
        keys, types = grouped.keys, self.types
        groups: Groups[Any, Any] = Groups(
            len(keys), lambda: Batch(types.key, self.keys.decode(keys)), types.value, grouped.parts
        )
        others = f" and {len(keys) - 1:,} more" if len(keys) > 1 else ""
        with user_code(self.name, lambda: f"key {brief(self.keys.values(keys[:1])[0])}{others}"):
            column = column_of(self.function(groups), types.gives.datatype)
            self.task.compiler.note_impure_code()
            if len(column) != len(keys):
                raise BadValue(f"expected one result for each of {len(keys)} keys, got {len(column)}")
        return column

    def _values(self, runs: Runs, spans: Sequence[slice], rows: Rows) -> Iterator[Any]:
        """The values of each of these keys. Objects are made for a few at a time, as they take much more memory."""
        runs, spans = runs.take(rows), spans[rows] if isinstance(rows, slice) else ()
        few = slices_by_size(runs.key_bytes(), self._batch_bytes)
        return chain.from_iterable(self._in_form(runs.take(each), spans[each] or repeat(slice(None))) for each in few)

    def _in_form(self, runs: Runs, spans: Iterable[slice]) -> Iterable[Any]:
        """Each key's values, in the form that the reducer takes."""
        if len(runs) == 1 and self.types.form != "iterator":
            self.require_room(runs.keys, [runs.values], runs.values.nbytes, len(runs.values))
        form, datatype, offsets = self.types.form, self.types.value, runs.offsets.tolist()
        slices = map(slice, offsets, islice(offsets, 1, None))
        if form in ("batch", "part"):
            batches: Iterable[Batch[Any]] = (Batch(datatype, runs.values[rows]) for rows in slices)
            return batches if form == "batch" else map(Part, batches, spans)
        if len(runs) == 1:
            return [self._decoded(runs.values) if form == "list" else self.streamed([runs.values])]
        lists = map(datatype.decode(runs.values).__getitem__, slices)
        return lists if form == "list" else map(iter, lists)

    def streamed(self, columns: Iterable[Column]) -> Iterator[Any]:
        def decoded(piece: Column) -> list[Any]:
            self.task.poll()
            return self.types.value.decode(piece)

        return chain.from_iterable(decoded(piece) for column in columns for piece in column.pieces(self._batch_bytes))

    def of_each_key(
        self, runs: Runs, spans: Sequence[slice], unstarted: WorkRange, log: CallLog | None
    ) -> Iterator[Returned]:
        keys = self.keys.decode(runs.keys)
        arguments = Struct(keys, List.from_offsets(runs.offsets, runs.values)) if self.is_compilable else None
        return self.call_each(keys, arguments, partial(self._values, runs, spans), unstarted, log)

    def call_each(
        self,
        keys: Column,
        arguments: Struct | None,
        values: Callable[[Rows], Iterable[Any]],
        unstarted: WorkRange,
        log: CallLog | None = None,
    ) -> Iterator[Returned]:
        """The results for these keys, traced. The first key is the next item of `unstarted`."""
        batch: Batch[Any] = Batch(self.types.key, keys)

        def objects(rows: Rows) -> list[Iterable[Any]]:
            return [batch[rows], values(rows)]

        calls = RowCalls(self.task, self.tiers, len(keys), arguments, objects, traced=True, log=log)
        with user_code(self.name, lambda: f"key {brief(batch[calls.position])}"):
            yield from calls.results(unstarted, unstarted.start)
