"""Running a reducer over keys that are on this rank, in whichever form it was written."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

import numpy as np

from mapred.batch.batch import Batch, Part, column_of
from mapred.batch.groups import Groups
from mapred.columns.chunk import Chunk
from mapred.columns.column import (
    BATCH_BYTES,
    Column,
    Ints,
    Primitive,
    Struct,
    array_of,
    concat,
    fields_of,
    slices_by_size,
)
from mapred.columns.group_ids import TaggedValues
from mapred.columns.grouping import GroupedValues, Runs
from mapred.columns.keys import encode_rows
from mapred.columns.nested import List
from mapred.errors import BadValue, JobError, OutOfRange, brief, user_code
from mapred.metrics.units import amount
from mapred.shuffle.reader import LargeKey
from mapred.shuffle.stealing import WorkRange
from mapred.storage import external_sort
from mapred.storage.limits import room_under_peak
from mapred.storage.store import Store
from mapred.storage.workspace import WORST_EXPANSION, workspace
from mapred.types.containers import MapType, SetType
from mapred.types.keys import KeyEncoder
from mapred.types.nested import ListType
from mapred.types.order import Order, sorted_rows
from mapred.types.scalars import FLOAT
from mapred.types.strings import BINARY
from mapred.udf.compiler.interface import RowCall
from mapred.udf.compiler.tiers import Tiers
from mapred.udf.functions import BoundReducer
from mapred.udf.mapper import MapperRunner
from mapred.udf.rows import TURNS, RowCalls, Rows
from mapred.udf.task import TaskContext

_COPIES = 2  # of a whole key's values: as they were read, and joined
_OBJECT_BYTES = 160  # the most that a Python object adds to a field of fixed width
_DECODED_BYTES = 1 << 15  # of containers at once, as their objects may be hundreds of times as large
_INDEX_BYTES = 16  # for each value, while a key's values are put in order
_MOST_COMBINED = 1 << 15  # values in one call, so that their list stays small however heavy the key is
_FEW_SINGLES = 64  # With fewer keys of one value than one in so many values, calls cost less than taking them out.
_SLICE_BYTES = 4 * BATCH_BYTES  # of keys and values in one run of compiled code


class Results(NamedTuple):
    rows: Ints | slice
    """The key of each result."""
    column: Column


class ReducerRunner:
    """Keys come encoded, and are decoded only for the call."""

    def __init__(self, task: TaskContext, reducer: BoundReducer) -> None:
        self.task, self.reducer, types = task, reducer, reducer.types
        self.name, self.function, self.types, self.options = reducer.name, reducer.function, types, reducer.options
        self.keys = KeyEncoder(types.key)
        self.empty = Runs(self.keys.empty(), np.empty(0, np.int64), types.value.empty())
        containers = any(isinstance(part, ListType | MapType | SetType) for part in types.value.walk())
        self._batch_bytes = _DECODED_BYTES if containers else BATCH_BYTES // 2
        self._compilable = types.form in ("list", "iterator")
        takes, gives = [types.key, ListType(list, types.value)], types.gives
        call = RowCall(self.function, takes, gives.datatype, gives.many, streamed=types.form == "iterator")
        self._tiers = Tiers(task.compiler, self.name, call, listed=self._compilable)

    @cached_property
    def merging(self) -> "ReducerRunner":
        """The runner of the reducer's `merge`."""
        return ReducerRunner(self.task, self.reducer.merging())

    @cached_property
    def _finishing(self) -> MapperRunner | None:
        finish = self.reducer.finish
        return finish and MapperRunner(self.task, *finish, self.types.gives.datatype)

    def finished(self, keys: Column, states: Column) -> Column:
        """The results for these keys' last states."""
        if self._finishing is None:
            return states
        try:
            return self._finishing.column(
                Chunk(states, lambda row: f"key {brief(self.keys.values(keys[row : row + 1])[0])}")
            )
        except JobError:
            half = len(states) // 2
            if half and self._finishing.types.batched:  # Its error names a range of keys, which halving narrows.
                self.finished(keys[:half], states[:half])
                self.finished(keys[half:], states[half:])
            raise

    def combine_if_in_range(self, grouped: GroupedValues, thorough: bool = True) -> list[TaggedValues]:
        """`combine`, or the values as they are if a result is too large for its type. The rest may bring it back."""
        try:
            return self.combine(grouped, thorough)
        except JobError as error:
            if not isinstance(error.__cause__, OutOfRange):
                raise
        return list(grouped.parts)

    def combine(self, grouped: GroupedValues, thorough: bool = True) -> list[TaggedValues]:
        """Fewer values that reduce to the same."""
        if self.types.form == "groups":
            return [TaggedValues(np.arange(len(grouped.keys), dtype=np.int32), self._groups(grouped))]
        if (folded := self._folded(grouped, in_subsets=True)) is not None:
            return [TaggedValues(np.arange(len(folded), dtype=np.int32), folded)]
        # Constant values need no reordering, so they go first and alone. The rest wait until they have piled up.
        parts = [part for part in grouped.parts if not part.values.constant]
        if constant := [part for part in grouped.parts if part.values.constant]:
            waiting = sum(len(part.values) for part in parts)
            parts += self._each_key_combined(GroupedValues(grouped.keys, constant))
            if not waiting or (not thorough and waiting < 2 * len(grouped.keys)):
                return parts
        return self._each_key_combined(GroupedValues(grouped.keys, parts))

    def _folded(self, grouped: GroupedValues, in_subsets: bool) -> Column | None:
        """The results of a plain sum, min or max, if a fold is sure to give just what the calls would.

        For floats it is not if combining would put constant values first, or add a long run up in pieces.
        """
        types, parts = self.types, grouped.parts
        if not self._compilable or types.gives.many or types.gives.datatype != types.value or self.options.ordered:
            return None
        if not (folds := self._tiers.folds(sum(len(part.values) for part in parts))):
            return None
        of_floats = [
            fold for fold, field in zip(folds, types.value.children or [types.value], strict=True) if field == FLOAT
        ]
        if in_subsets and of_floats and any(part.values.constant for part in parts):
            return None
        if in_subsets and sum in of_floats:
            longest = int(grouped.sizes.max())
            if longest > _MOST_COMBINED or self._fixed_bytes(longest, 0) > self.task.memory.objects // 2:
                return None
        return self._tiers.folded(parts, len(grouped.keys))

    def _each_key_combined(self, grouped: GroupedValues) -> list[TaggedValues]:
        runs, group_ids = grouped.runs(), np.flatnonzero(grouped.sizes).astype(np.int32)
        # A reducer that yields may give back all that it got, so cutting its runs might never end.
        longest = 0 if self.types.gives.many else self.longest_combined(runs)
        if cut := 0 < longest < runs.sizes.max(initial=0):
            rows, runs = runs.cut(longest)
            group_ids = group_ids[rows]
        single, parts = np.flatnonzero(runs.sizes == 1), []
        if _FEW_SINGLES * len(single) > len(runs.values):
            parts = [TaggedValues(group_ids[single], runs.take(single).values.compact())]
            group_ids, runs = group_ids[several := np.flatnonzero(runs.sizes > 1)], runs.take(several)
        parts += [TaggedValues(group_ids[rows], column) for rows, column in self.of_runs(runs)]
        parts = parts or [TaggedValues(group_ids[:0], self.empty.values)]
        return self._each_key_combined(GroupedValues(grouped.keys, parts)) if cut else parts

    def longest_combined(self, runs: Runs) -> int:
        """How many values one call takes while combining."""
        return min(_MOST_COMBINED, self.longest_run(runs))

    def longest_run(self, runs: Runs) -> int:
        """How many values one call may take, for a reducer that can do with subsets. It is at least 2."""
        room, longest = self.task.memory.objects, max(2, len(runs.values))
        if self.types.form != "list" or WORST_EXPANSION * runs.values.nbytes <= room:
            return longest
        for row in np.flatnonzero((WORST_EXPANSION * runs.key_bytes() > room) & (runs.sizes > 2)).tolist():
            values = runs.take(slice(row, row + 1)).values
            if (needed := self._object_bytes([values], values.nbytes, len(values), room)) > room:
                longest = min(longest, max(2, len(values) * room // needed))
        return longest

    def of_grouped(self, grouped: GroupedValues) -> Iterator[Results]:
        """The results for whole keys, each of which has values."""
        if self.types.form == "groups" and not self.options.ordered:
            self.task.progress.advance(sum(len(part.values) for part in grouped.parts), len(grouped.keys))
            return iter([Results(slice(None), self._groups(grouped))] if len(grouped.keys) else [])
        if (folded := self._folded(grouped, in_subsets=False)) is not None:
            self.task.progress.advance(sum(len(part.values) for part in grouped.parts), len(grouped.keys))
            return iter([Results(slice(None), folded)])
        return self.of_runs(self.in_order(grouped), counted=True)

    def in_order(self, grouped: GroupedValues) -> Runs:
        """Each key's values together, in the order that the reducer is promised, if any."""
        shared = self.types.form == "part"
        if not self.options.ordered and not shared:
            return grouped.runs()
        group_ids = np.concatenate([part.group_ids for part in grouped.parts])
        values = concat([part.values for part in grouped.parts])
        if shared:  # Any order will do that depends on the values alone, and so is the same on every rank.
            encoded = encode_rows(values)
            order = sorted_rows(BINARY, encoded)
            group_ids, values = group_ids[order], values[order]
        if self.options.ordered:
            order = self._sorted_rows(values)
            group_ids, values = group_ids[order], values[order]
        return GroupedValues(grouped.keys, [TaggedValues(group_ids, values)]).runs()

    def _sorted_rows(self, values: Column) -> Ints:
        """The stable order of the values. If comparing them takes more objects than fit, it is found in ranges."""
        memory, order = self.task.memory, Order.of(self.types.value)
        if (
            self.types.value.fixed
            or WORST_EXPANSION * values.nbytes <= memory.objects
            or workspace(order.sorted_rows, [values], values.nbytes) <= memory.objects + memory.working
        ):
            return order.sorted_rows(values)
        numbered = Store(memory, [Struct(values, Primitive(np.arange(len(values))))])
        numbers = Order(lambda rows: order.keys(fields_of(rows)[0]), kept=lambda rows: fields_of(rows)[1])
        return np.concatenate(list(map(array_of, external_sort.sort(numbered, numbers, memory))))

    def of_runs(
        self, runs: Runs, spans: Sequence[slice] = (), unstarted: WorkRange | None = None, counted: bool = False
    ) -> Iterator[Results]:
        """The results for runs that are in order.

        If the keys are split, `spans` has each one's Part. If other ranks may steal some, `unstarted` says which
        are left. With `counted`, the work shows in the progress.
        """
        if self.types.form == "groups":
            yield from self._groups_in_turns(runs, unstarted, counted)
            return
        for rows in slices_by_size(runs.key_bytes(), _SLICE_BYTES):
            if unstarted is not None and not unstarted:
                return
            some = runs.take(rows)
            if counted:
                self.task.progress.advance(len(some.values), len(some))
            keys, values = self.keys.decode(some.keys), List.from_offsets(some.offsets, some.values)
            arguments = Struct(keys, values) if self._compilable else None
            for positions, column in self._call_each(
                keys, arguments, partial(self._values, some, spans[rows]), unstarted
            ):
                yield Results(positions + rows.start, column)

    def _groups_in_turns(self, runs: Runs, unstarted: WorkRange | None, counted: bool) -> Iterator[Results]:
        turn = len(runs) if unstarted is None else len(runs) // TURNS + 1
        unstarted = WorkRange(len(runs)) if unstarted is None else unstarted
        while count := unstarted.claim(turn):
            rows = slice(unstarted.start - count, unstarted.start)
            some = runs.take(rows)
            if counted:
                self.task.progress.advance(len(some.values), count)
            yield Results(rows, self._groups(some.grouped()))
            self.task.poll()

    def of_large_key(self, large: LargeKey) -> Iterator[Results]:
        """The results of a reducer that takes an Iterator, for a key whose values stay on disk."""
        memory, datatype = self.task.memory, self.types.value
        columns: Iterable[Column] = (runs.values for runs in large.pieces())
        if self.options.ordered:
            columns = external_sort.sort(Store(memory, columns), Order.of(datatype), memory)
        for positions, column in self._call_each(
            self.keys.decode(large.key), None, lambda _: [self._streamed(columns)]
        ):
            yield Results(positions, column)

    def loaded(self, large: LargeKey) -> GroupedValues:
        """A large key in memory, for a reducer that needs it whole."""
        self._require_room(large.key, (runs.values for runs in large.pieces()), large.nbytes, large.size)
        parts = [TaggedValues(np.zeros(len(runs.values), np.int32), runs.values) for runs in large.pieces()]
        return GroupedValues(large.key, parts)

    def _object_bytes(self, values: Iterable[Column], nbytes: int, size: int, room: int) -> int:
        """What `size` values take as a list, or an upper bound on that if it is within `room`."""
        if (bound := self._fixed_bytes(size, nbytes) if self.types.value.fixed else WORST_EXPANSION * nbytes) <= room:
            return bound
        return workspace(self._decoded, values, nbytes)

    def _fixed_bytes(self, size: int, nbytes: int) -> int:
        return _OBJECT_BYTES * size * len(list(self.types.value.walk())) + nbytes

    def _decoded(self, values: Column) -> list[Any]:
        decoded: list[Any] = []
        for piece in values.pieces(self._batch_bytes):
            decoded += self.types.value.decode(piece)
        return decoded

    def _require_room(self, key: Column, values: Iterable[Column], nbytes: int, size: int) -> None:
        room, needed = self.task.memory.whole_key, _COPIES * nbytes + _INDEX_BYTES * size
        needed += self._object_bytes(values, nbytes, size, room - needed) if self.types.form == "list" else nbytes
        if needed > room and needed > room_under_peak(self.task.memory):
            where = f"key {brief(self.keys.values(key)[0])}"
            raise JobError(
                f"{where}: {self.name} needs all {size:,} of its values at once, about {amount(needed, 'B')}, which is "
                f"more than --memory allows; take them as an Iterator[{self.types.value.name}], or raise --memory",
                function=self.name,
                where=where,
            )

    def _groups(self, grouped: GroupedValues) -> Column:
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
            self._require_room(runs.keys, [runs.values], runs.values.nbytes, len(runs.values))
        form, datatype, offsets = self.types.form, self.types.value, runs.offsets.tolist()
        slices = map(slice, offsets, islice(offsets, 1, None))
        if form in ("batch", "part"):
            batches: Iterable[Batch[Any]] = (Batch(datatype, runs.values[rows]) for rows in slices)
            return batches if form == "batch" else map(Part, batches, spans)
        if len(runs) == 1:
            return [self._decoded(runs.values) if form == "list" else self._streamed([runs.values])]
        lists = map(datatype.decode(runs.values).__getitem__, slices)
        return lists if form == "list" else map(iter, lists)

    def _streamed(self, columns: Iterable[Column]) -> Iterator[Any]:
        def decoded(piece: Column) -> list[Any]:
            self.task.poll()
            return self.types.value.decode(piece)

        return chain.from_iterable(decoded(piece) for column in columns for piece in column.pieces(self._batch_bytes))

    def _call_each(
        self,
        keys: Column,
        arguments: Struct | None,
        values: Callable[[Rows], Iterable[Any]],
        unstarted: WorkRange | None = None,
    ) -> Iterator[tuple[Ints, Column]]:
        batch: Batch[Any] = Batch(self.types.key, keys)
        calls = RowCalls(self.task, self._tiers, len(keys), arguments, lambda rows: [batch[rows], values(rows)])
        with user_code(self.name, lambda: f"key {brief(batch[calls.position])}"):
            yield from calls.traced_results(unstarted)
