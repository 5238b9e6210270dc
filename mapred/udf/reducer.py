"""Running a reducer over keys that are on this rank, in whichever form it was written."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from mapred.batch.fold_table import Fold, FoldTable
from mapred.columns.chunk import Chunk
from mapred.columns.column import Column, Primitive, Struct, array_of, concat, fields_of
from mapred.columns.group_ids import TaggedValues
from mapred.columns.grouping import GroupedValues, Runs
from mapred.columns.keys import encode_rows
from mapred.errors import JobError, OutOfRange, brief, user_code
from mapred.kernels.work_range import WorkRange
from mapred.scheduling.work import WorkKind
from mapred.shuffle.reader import LargeKey
from mapred.storage.workspace import WORST_EXPANSION
from mapred.types.order import sorted_rows
from mapred.types.scalars import FLOAT, INT
from mapred.types.strings import BINARY
from mapred.udf.closure import Closure
from mapred.udf.folds import fold_of
from mapred.udf.functions import BoundReducer
from mapred.udf.mapper import MapperPass, MapperRunner
from mapred.udf.reducer_calls import ReducerCalls
from mapred.udf.reducer_work import KeyResults, ReducerWork
from mapred.udf.result_columns import evenly
from mapred.udf.task import STAYS, Sharing, TaskContext
from mapred.udf.vectorized import bounds_of, is_vectorized

if TYPE_CHECKING:
    from mapred.udf.value_order import ValueOrder

_MOST_COMBINED = 1 << 15  # values in one call, so that their list stays small however heavy the key is
_FEW_SINGLES = 64  # With fewer keys of one value than one in so many values, calls cost less than taking them out.


class ReducerRunner:
    """Runs a reducer in one step. The keys that it is given are encoded."""

    def __init__(self, task: TaskContext, reducer: BoundReducer, *, is_merge: bool = False) -> None:
        self._is_merge = is_merge
        self._sharing = STAYS
        self.task = task
        self.reducer = reducer
        self.name = reducer.name
        self.function = reducer.function
        self.types = reducer.types
        self.options = reducer.options
        self._calls = ReducerCalls(task, reducer)
        self.keys = self._calls.keys
        self.empty = Runs(self.keys.empty(), np.empty(0, np.int64), self.types.value.empty())
        self.closure = Closure(self.name, self.function, reducer.borrowed)
        self._kind = WorkKind(f"keys of {self.name}", partial(ReducerWork.unpacked, self._calls), [self.closure])

    def share(self, *, is_checked: bool) -> None:
        """Be ready to run this reducer for other ranks. All ranks must call this alike."""
        self._kind.is_checked = is_checked
        self.task.scheduler.share(self._kind)
        for kind in self._option_kinds:
            self.task.scheduler.share(kind)
        if self.options.merge and not self._is_merge:
            self.merging.share(is_checked=is_checked)

    @property
    def kinds(self) -> list[WorkKind]:
        """The kinds of work that it runs: the reducer's own calls, and then its `merge`, `finish` and `ordered`."""
        kinds = [self._kind]
        if self.options.merge and not self._is_merge:
            kinds.append(self.merging._kind)
        return kinds + self._option_kinds

    @property
    def _option_kinds(self) -> list[WorkKind]:
        """The kinds of work for the reducer's `finish` and `ordered`, where those are functions."""
        kinds = []
        if self._finishing:
            kinds.append(self._finishing.kind)
        if self._value_order and self._value_order.work_kind:
            kinds.append(self._value_order.work_kind)
        return kinds

    @cached_property
    def _value_order(self) -> "ValueOrder | None":
        if not self.options.ordered:
            return None
        from mapred.udf.value_order import ValueOrder

        return ValueOrder(self.task, self.reducer)

    def let_move(self, sharing: Sharing) -> None:
        """Say how the keys that come from now on may be divided among the ranks."""
        self._sharing = sharing
        if self.options.merge and not self._is_merge:
            self.merging.let_move(sharing)

    @property
    def _takes_small_batches(self) -> bool:
        """Whether Groups are cut into batches of keys, so that several ranks can work on a partition."""
        return self._sharing.batches > 1 and not (self._kind.is_checked and self._is_vectorized)

    @property
    def _takes_all_groups(self) -> bool:
        """Whether all keys at hand go into one call, which neither moves nor is saved."""
        return not self._takes_small_batches and (self._kind not in self.task.logs or self._is_vectorized)

    @cached_property
    def _is_vectorized(self) -> bool:
        return bool(self.options.members) or is_vectorized(self.function)

    @cached_property
    def merging(self) -> "ReducerRunner":
        """The runner of the reducer's `merge`."""
        if self._is_merge:
            return self
        return ReducerRunner(self.task, self.reducer.merging(), is_merge=True)

    @cached_property
    def _finishing(self) -> MapperPass | None:
        """The pass that runs the reducer's `finish`, if it has one."""
        finish = self.reducer.finish
        if finish is None:
            return None
        task = self.task._replace(rejects=None)  # Every key needs its result.
        return MapperRunner(task, finish.name, finish.function, finish.types, given=self.types.gives.datatype).open()

    def finished(self, keys: Column, states: Column) -> Column:
        """Turn these keys' last states into their results, with the reducer's `finish` if it has one."""
        if self._finishing is None:
            return states
        assert self.reducer.finish
        is_batched = self.reducer.finish.types.batched
        sharing = STAYS if is_batched else self._sharing
        chunk = Chunk(states, origin=lambda row: f"key {brief(self.keys.values(keys[row : row + 1])[0])}")
        try:
            aligned = self._finishing.aligned(chunk, sharing)
            return concat([self.reducer.result.empty(), *(column for _, column in aligned)])
        except JobError:
            half = len(states) // 2
            if half and is_batched:  # Its error names a range of keys, which halving narrows.
                self.finished(keys[:half], states[:half])
                self.finished(keys[half:], states[half:])
            raise

    def combine_if_in_range(self, grouped: GroupedValues, thorough: bool = True) -> list[TaggedValues]:
        """Do as `combine`, but give the values unchanged if a result is too large for its type.

        A key's other values may yet bring its result back into range.
        """
        try:
            return self.combine(grouped, thorough)
        except JobError as error:
            if not isinstance(error.__cause__, OutOfRange):
                raise
        return list(grouped.parts)

    def combine(self, grouped: GroupedValues, thorough: bool = True) -> list[TaggedValues]:
        """Replace each key's values with fewer that reduce to the same. Unless it is `thorough`, some may be left."""
        if self.types.form == "groups":
            return [TaggedValues(np.arange(len(grouped.keys), dtype=np.int32), self._combined_groups(grouped))]

        # Floats might round otherwise than in the subsets that the calls get.
        if self.fold and FLOAT not in self.fold.fields:
            folded = self._folded(grouped)
            if folded is not None:
                return [TaggedValues(np.arange(len(folded), dtype=np.int32), folded)]

        # Constant values need no reordering, so they go first and alone. The rest wait until they have piled up.
        parts = [part for part in grouped.parts if not part.values.constant]
        constant = [part for part in grouped.parts if part.values.constant]
        if constant:
            waiting = sum(len(part.values) for part in parts)
            parts += self._each_key_combined(GroupedValues(grouped.keys, constant))
            if not waiting or (not thorough and waiting < 2 * len(grouped.keys)):
                return parts
        return self._each_key_combined(GroupedValues(grouped.keys, parts))

    def _combined_groups(self, grouped: GroupedValues) -> Column:
        """Combine each key's values into one, with a reducer that takes Groups."""
        if not (self._takes_small_batches and len(grouped.keys) > 1):
            return self._calls.of_groups(grouped)
        ((_, column),) = self.of_runs(grouped.runs(), combining=True)
        return column

    @cached_property
    def fold(self) -> Fold | None:
        """What the reducer does to its values, if a kernel can do that in its place."""
        return fold_of(self.reducer)

    def note_folded(self, values: int) -> None:
        self._calls.tiers.note_folded(values)

    def _folded(self, grouped: GroupedValues) -> Column | None:
        """Give the results of Python's sum, min or max, if a kernel is sure to give just what the calls would."""
        if not self._calls.is_compilable or self.task.compiler.objection() or self.fold is None:
            return None
        table = FoldTable(self.fold)
        is_one_sum = list(self.fold.operations) == ["sum"] and self.types.value == INT
        parts = map(TaggedValues.multiplied, grouped.parts) if is_one_sum else grouped.parts
        for part in parts:
            if table.update(part.group_ids, part.values, len(grouped.keys)) < len(part.values):
                return None
        self.note_folded(sum(len(part.values) for part in grouped.parts))
        return table.results()

    def _each_key_combined(self, grouped: GroupedValues) -> list[TaggedValues]:
        """Combine by calling the reducer for each key. A long run is cut, and its results are combined again."""
        runs = grouped.runs()
        group_ids = np.flatnonzero(grouped.sizes).astype(np.int32)
        # A reducer that yields may give back all that it got, so cutting its runs might never end.
        longest = 0 if self.types.gives.many else self.longest_combined(runs)
        is_cut = 0 < longest < runs.sizes.max(initial=0)
        if is_cut:
            rows, runs = runs.cut(longest)
            group_ids = group_ids[rows]

        # A run of one value needs no call.
        parts = []
        single = np.flatnonzero(runs.sizes == 1)
        if _FEW_SINGLES * len(single) > len(runs.values):
            parts.append(TaggedValues(group_ids[single], runs.take(single).values.compact()))
            several = np.flatnonzero(runs.sizes > 1)
            group_ids = group_ids[several]
            runs = runs.take(several)

        parts += [TaggedValues(group_ids[rows], column) for rows, column in self.of_runs(runs, combining=True)]
        if not parts:
            parts = [TaggedValues(group_ids[:0], self.empty.values)]
        if is_cut:
            return self._each_key_combined(GroupedValues(grouped.keys, parts))
        return parts

    def longest_combined(self, runs: Runs) -> int:
        """Give the most values that one call takes while combining."""
        return min(_MOST_COMBINED, self.longest_run(runs))

    def longest_run(self, runs: Runs) -> int:
        """Give the most values whose objects fit in one call of a reducer that can take subsets. It is at least 2."""
        room = self.task.memory.objects
        longest = max(2, len(runs.values))
        if self.types.form != "list" or WORST_EXPANSION * runs.values.nbytes <= room:
            return longest

        may_not_fit = (WORST_EXPANSION * runs.key_bytes() > room) & (runs.sizes > 2)
        for row in np.flatnonzero(may_not_fit).tolist():
            values = runs.take(slice(row, row + 1)).values
            needed = self._calls.object_bytes([values], values.nbytes, len(values), room)
            if needed > room:
                fitting = len(values) * room // needed
                longest = min(longest, max(2, fitting))
        return longest

    def of_grouped(self, grouped: GroupedValues) -> Iterator[KeyResults]:
        """Give the results for whole keys, each of which has values."""
        if self.types.form == "groups" and self._takes_all_groups and not self.options.ordered:
            self._advance_progress(grouped)
            if not len(grouped.keys):
                return iter([])
            return iter([KeyResults(slice(None), self._calls.of_groups(grouped))])

        folded = self._folded(grouped)
        if folded is not None:
            self._advance_progress(grouped)
            return iter([KeyResults(slice(None), folded)])
        return self.of_runs(self.in_order(grouped), counted=True)

    def _advance_progress(self, grouped: GroupedValues) -> None:
        values = sum(len(part.values) for part in grouped.parts)
        self.task.progress.advance(values, len(grouped.keys))

    def in_order(self, grouped: GroupedValues) -> Runs:
        """Put each key's values side by side, in the order that the reducer is promised, if any."""
        takes_part = self.types.form == "part"
        if not self.options.ordered and not takes_part:
            return grouped.runs()

        group_ids = np.concatenate([part.group_ids for part in grouped.parts])
        values = concat([part.values for part in grouped.parts])
        if takes_part:  # Any order will do that depends on the values alone, and so is the same on every rank.
            encoded = encode_rows(values)
            order = sorted_rows(BINARY, encoded)
            group_ids = group_ids[order]
            values = values[order]
        if self._value_order:
            order = self._value_order.sorted_rows(values)
            group_ids = group_ids[order]
            values = values[order]
        return GroupedValues(grouped.keys, [TaggedValues(group_ids, values)]).runs()

    def of_runs(
        self, runs: Runs, spans: Sequence[slice] = (), *, counted: bool = False, combining: bool = False
    ) -> Iterator[KeyResults]:
        """Yield the results for runs that are in order.

        If the keys are split, `spans` has each one's Part. With `counted`, the work shows in the progress. While
        `combining`, a result that is too large for its type is raised only once all tasks have ended.
        """
        if not len(runs):
            return
        bounds = None
        if self.types.form == "groups":
            batches = self._sharing.batches if self._takes_small_batches else 1
            bounds = bounds_of(len(runs), batches)
        work = ReducerWork(
            self._calls, self._kind, runs, bounds=bounds, spans=spans, is_counted=counted, is_combining=combining
        )
        with user_code(self.name):
            yield from work.results(work.outputs(self.task.scheduler, movable=self._sharing.is_movable))

    def of_large_key(self, large: LargeKey) -> Iterator[KeyResults]:
        """Yield the results of a reducer that takes an Iterator, for a key whose values stay on disk."""
        columns: Iterable[Column] = (runs.values for runs in large.pieces())
        if self._value_order:
            columns = self._value_order.sorted(columns)
        traced = self._calls.call_each(
            keys=self.keys.decode(large.key),
            arguments=None,
            values=lambda _: [self._calls.streamed(columns)],
            unstarted=WorkRange(0, 1),
        )
        results = (Struct(Primitive(each.sources()), each.column) for each in traced)
        for rows, column in map(fields_of, evenly(results, calls=1)):
            yield KeyResults(array_of(rows), column)

    def loaded(self, large: LargeKey) -> GroupedValues:
        """Read a large key into memory, for a reducer that needs it whole. Raises JobError if it does not fit."""
        self._calls.require_room(large.key, (runs.values for runs in large.pieces()), large.nbytes, large.size)
        parts = [TaggedValues(np.zeros(len(runs.values), np.int32), runs.values) for runs in large.pieces()]
        return GroupedValues(large.key, parts)
