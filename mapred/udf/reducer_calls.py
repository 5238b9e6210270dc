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
    """Makes the calls of one reducer. Keys come encoded, and are decoded only for the call."""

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
        """How many bytes of values become Python objects at once."""
        self.is_compilable = types.form in ("list", "iterator")
        call = RowCall(
            self.function,
            takes=[types.key, ListType(list, types.value)],
            gives=types.gives.datatype,
            many=types.gives.many,
            streamed=types.form == "iterator",
        )
        self.tiers = Tiers(task.compiler, self.name, call, listed=self.is_compilable)

    def object_bytes(self, values: Iterable[Column], nbytes: int, size: int, room: int) -> int:
        """Give the bytes that `size` values take as a list, or an upper bound on that if the bound is within `room`."""
        bound = self.fixed_bytes(size, nbytes) if self.types.value.fixed else WORST_EXPANSION * nbytes
        if bound <= room:
            return bound
        return workspace(self._decoded, values, nbytes)

    def fixed_bytes(self, size: int, nbytes: int) -> int:
        """Give the most bytes that `size` values of a fixed width take as objects. Their column has `nbytes`."""
        return _OBJECT_BYTES * size * len(list(self.types.value.walk())) + nbytes

    def _decoded(self, values: Column) -> list[Any]:
        decoded: list[Any] = []
        for piece in values.pieces(self._batch_bytes):
            decoded += self.types.value.decode(piece)
        return decoded

    def require_room(self, key: Column, values: Iterable[Column], nbytes: int, size: int) -> None:
        """Raise JobError if there is no room for one key's `size` values at once. Their columns have `nbytes`."""
        room = self.task.memory.whole_key
        needed = _COPIES * nbytes + _INDEX_BYTES * size
        if self.types.form == "list":
            needed += self.object_bytes(values, nbytes, size, room - needed)
        else:
            needed += nbytes

        if needed > room and needed > room_under_peak(self.task.memory):
            where = f"key {brief(self.keys.values(key)[0])}"
            raise JobError(
                f"{where}: {self.name} needs all {size:,} of its values at once, about {amount(needed, 'B')}, which is "
                f"more than --memory allows; take them as an Iterator[{self.types.value.name}], or raise --memory",
                function=self.name,
                where=where,
            )

    def of_groups(self, grouped: GroupedValues) -> Column:
        """Call a reducer that takes Groups, once for all these keys, and give its result for each."""
        keys = grouped.keys
        types = self.types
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
        """Give the values of each of these keys. Objects take much more memory, so they are made for a few at once."""
        runs = runs.take(rows)
        spans = spans[rows] if isinstance(rows, slice) else ()

        def in_form(few: slice) -> Iterable[Any]:
            # A key that is not split has no span, and its Part is all of its values.
            return self._in_form(runs.take(few), spans[few] or repeat(slice(None)))

        return chain.from_iterable(in_form(few) for few in slices_by_size(runs.key_bytes(), self._batch_bytes))

    def _in_form(self, runs: Runs, spans: Iterable[slice]) -> Iterable[Any]:
        """Give each key's values in the form that the reducer takes: a Batch, a Part, a list or an iterator."""
        form = self.types.form
        datatype = self.types.value
        if len(runs) == 1 and form != "iterator":
            self.require_room(runs.keys, [runs.values], runs.values.nbytes, len(runs.values))

        offsets = runs.offsets.tolist()
        slices = map(slice, offsets, islice(offsets, 1, None))
        if form in ("batch", "part"):
            batches: Iterable[Batch[Any]] = (Batch(datatype, runs.values[rows]) for rows in slices)
            return batches if form == "batch" else map(Part, batches, spans)
        if len(runs) == 1:  # It may be a large key, so it is decoded in pieces.
            if form == "list":
                return [self._decoded(runs.values)]
            return [self.streamed([runs.values])]
        lists = map(datatype.decode(runs.values).__getitem__, slices)
        return lists if form == "list" else map(iter, lists)

    def streamed(self, columns: Iterable[Column]) -> Iterator[Any]:
        """Give an iterator over the values in these columns, which decodes a piece at a time."""

        def decoded(piece: Column) -> list[Any]:
            self.task.poll()
            return self.types.value.decode(piece)

        return chain.from_iterable(decoded(piece) for column in columns for piece in column.pieces(self._batch_bytes))

    def of_each_key(
        self, runs: Runs, spans: Sequence[slice], unstarted: WorkRange, log: CallLog | None
    ) -> Iterator[Returned]:
        """Call the reducer for each run that it can claim. The first run is the next item of `unstarted`."""
        keys = self.keys.decode(runs.keys)
        arguments = None
        if self.is_compilable:
            arguments = Struct(keys, List.from_offsets(runs.offsets, runs.values))
        return self.call_each(keys, arguments, partial(self._values, runs, spans), unstarted, log)

    def call_each(
        self,
        keys: Column,
        arguments: Struct | None,
        values: Callable[[Rows], Iterable[Any]],
        unstarted: WorkRange,
        log: CallLog | None = None,
    ) -> Iterator[Returned]:
        """Yield the traced results for these decoded keys. The first key is the next item of `unstarted`.

        Compiled code reads the keys and their values from `arguments`, if those are given. For the interpreter,
        `values` gives the values of some of the keys as objects.
        """
        batch: Batch[Any] = Batch(self.types.key, keys)

        def objects(rows: Rows) -> list[Iterable[Any]]:
            return [batch[rows], values(rows)]

        calls = RowCalls(
            self.task, self.tiers, count=len(keys), arguments=arguments, objects=objects, traced=True, log=log
        )
        with user_code(self.name, lambda: f"key {brief(batch[calls.position])}"):
            yield from calls.results(unstarted, first=unstarted.start)
