"""Running a reducer over keys that are on this rank, in whichever form it was written."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, repeat, takewhile
from typing import Any, NamedTuple

import numpy as np

from mapred.batch.batch import Batch, Part
from mapred.batch.groups import Groups
from mapred.columns.column import BATCH_BYTES, Column, Ints, concat, stretches
from mapred.columns.group_ids import Coded
from mapred.columns.grouping import Grouped, Runs
from mapred.errors import BadValue, JobError, blame, brief
from mapred.execution.job import Job
from mapred.kernels.builders import Drain
from mapred.metrics.units import amount
from mapred.shuffle.reader import LargeKey
from mapred.shuffle.stealing import Unstarted
from mapred.storage import external_sort as sorting
from mapred.storage.store import Store
from mapred.types.keys import KeyCodec, flat_rows
from mapred.types.order import places, sorted_rows
from mapred.types.strings import BINARY
from mapred.udf.functions import Options
from mapred.udf.mapper import column_of, require_all_calls
from mapred.udf.signatures import ReducerTypes

_OBJECT_BYTES = 56  # about what a Python object adds to a field
_MOST_COMBINED = 1 << 15  # values in one call, so that their list stays small however heavy the key is
_TURNS = 128  # A reducer of Groups works in so many calls when thieves may come between them.


class Results(NamedTuple):
    rows: Ints | slice
    """The key of each result."""
    column: Column


class Reduction:
    def __init__(
        self, job: Job, name: str, function: Callable[..., Any], types: ReducerTypes, options: Options
    ) -> None:
        self.job, self.name, self.function, self.types, self.options = job, name, function, types, options
        self.keys = KeyCodec(types.key)
        self.empty = Runs(self.keys.empty(), np.empty(0, np.int64), types.value.empty())

    def combine(self, grouped: Grouped, thorough: bool = True) -> list[Coded]:
        """Fewer values that reduce to the same."""
        if self.types.form == "groups":
            return [Coded(np.arange(len(grouped.keys), dtype=np.int32), self._groups(grouped))]
        # Constant values need no reordering, so they go first and alone. The rest wait until they have piled up.
        parts = [part for part in grouped.parts if not part.values.constant]
        if constant := [part for part in grouped.parts if part.values.constant]:
            waiting = sum(len(part.values) for part in parts)
            parts += self._each_key_combined(Grouped(grouped.keys, constant))
            if not waiting or (not thorough and waiting < 2 * len(grouped.keys)):
                return parts
        return self._each_key_combined(Grouped(grouped.keys, parts))

    def _each_key_combined(self, grouped: Grouped) -> list[Coded]:
        runs, codes = grouped.runs(), np.flatnonzero(grouped.sizes).astype(np.int32)
        # A reducer that yields may give back all that it got, so cutting its runs might never end.
        if cut := not self.types.gives.many and runs.sizes.max(initial=0) > _MOST_COMBINED:
            rows, runs = runs.cut(_MOST_COMBINED)
            codes = codes[rows]
        single, several = np.flatnonzero(runs.sizes == 1), np.flatnonzero(runs.sizes > 1)
        parts = [Coded(codes[single], runs.take(single).values.compact())]
        parts += [Coded(codes[several[rows]], column) for rows, column in self.of_runs(runs.take(several))]
        return self._each_key_combined(Grouped(grouped.keys, parts)) if cut else parts

    def of_grouped(self, grouped: Grouped) -> Iterator[Results]:
        """The results for whole keys, each of which has values."""
        if self.types.form == "groups" and not self.options.ordered:
            self.job.progress.piece(sum(len(part.values) for part in grouped.parts), len(grouped.keys))
            return iter([Results(slice(None), self._groups(grouped))] if len(grouped.keys) else [])
        return self.of_runs(self.in_order(grouped), counted=True)

    def in_order(self, grouped: Grouped) -> Runs:
        """Each key's values together, in the order that the reducer is promised, if any."""
        shared = self.types.form == "part"
        if not self.options.ordered and not shared:
            return grouped.runs()
        codes = np.concatenate([part.codes for part in grouped.parts])
        values = concat([part.values for part in grouped.parts])
        if shared:  # Any order will do that depends on the values alone, and so is the same on every rank.
            flat = flat_rows(values)
            order = sorted_rows(BINARY, flat)
            codes, values = codes[order], values[order]
        if self.options.ordered:
            order = sorted_rows(self.types.value, values)
            codes, values = codes[order], values[order]
        return Grouped(grouped.keys, [Coded(codes, values)]).runs()

    def of_runs(
        self, runs: Runs, spans: Sequence[slice] = (), unstarted: Unstarted | None = None, counted: bool = False
    ) -> Iterator[Results]:
        """The results for runs that are in order.

        If the keys are split, `spans` has each one's Part. If thieves may take some, `unstarted` says which are left.
        """
        if self.types.form == "groups":
            yield from self._groups_in_turns(runs, unstarted, counted)
            return
        # Python objects are made for a few keys at a time, as they take several times the memory.
        for rows in stretches(runs.key_bytes(), BATCH_BYTES // 2):
            if unstarted is not None and not unstarted:
                return
            some = runs.take(rows)
            if counted:
                self.job.progress.piece(len(some.values), len(some))
            if len(some) == 1 and self.types.form != "iterator":
                self._require_room(some.keys, len(some.values), some.values.nbytes)
            arguments = self._arguments(some, spans[rows] or repeat(slice(None)))
            for positions, column in self._drained(self.keys.decode(some.keys), arguments, unstarted):
                yield Results(positions + rows.start, column)

    def _groups_in_turns(self, runs: Runs, unstarted: Unstarted | None, counted: bool) -> Iterator[Results]:
        turn = len(runs) if unstarted is None else len(runs) // _TURNS + 1
        unstarted = Unstarted(len(runs)) if unstarted is None else unstarted
        while count := unstarted.claim(turn):
            rows = slice(unstarted.start - count, unstarted.start)
            some = runs.take(rows)
            if counted:
                self.job.progress.piece(len(some.values), count)
            yield Results(rows, self._groups(some.grouped()))
            self.job.team.tick()

    def of_large_key(self, large: LargeKey) -> Iterator[Results]:
        """The results of a reducer that takes an Iterator, for a key whose values stay on disk."""
        memory, codec = self.job.memory, self.types.value
        columns: Iterable[Column] = (runs.values for runs in large.pieces())
        if self.options.ordered:
            columns = sorting.sort(Store(memory, columns), lambda column: places(codec, column), memory)
        for positions, column in self._drained(self.keys.decode(large.key), [self._streamed(columns)]):
            yield Results(positions, column)

    def loaded(self, large: LargeKey) -> Grouped:
        """A large key in memory, for a reducer that needs it whole."""
        self._require_room(large.key, large.size, large.nbytes)
        parts = [Coded(np.zeros(len(runs.values), np.int32), runs.values) for runs in large.pieces()]
        return Grouped(large.key, parts)

    def _require_room(self, key: Column, size: int, nbytes: int) -> None:
        objects = _OBJECT_BYTES * len(list(self.types.value.walk())) if self.types.form == "list" else 0
        needed = 3 * nbytes + (objects + 16) * size
        if needed > self.job.memory.whole_key:
            where = f"key {brief(self.keys.decode(key)[0])}"
            raise JobError(
                f"{where}: {self.name} needs all {size:,} of its values at once, about {amount(needed, 'B')}, which is "
                f"more than --memory allows; take them as an Iterator[{self.types.value.name}], or raise --memory",
                function=self.name,
                where=where,
            )

    def _groups(self, grouped: Grouped) -> Column:
        keys: Batch[Any] = Batch(self.types.key, self.keys.restore(grouped.keys))
        try:
            column = column_of(self.function(Groups(keys, self.types.value, grouped.parts)), self.types.gives.codec)
            if len(column) != len(keys):
                raise BadValue(f"expected one result for each of {len(keys)} keys, got {len(column)}")
        except (Exception, SystemExit) as error:
            where = f"key {brief(keys[0])}" + (f" and {len(keys) - 1:,} more" if len(keys) > 1 else "")
            raise blame(error, self.name, where) from error
        return column

    def _arguments(self, runs: Runs, spans: Iterable[slice]) -> Iterable[Any]:
        """Each key's values, in the form that the reducer takes."""
        form, codec, offsets = self.types.form, self.types.value, runs.offsets.tolist()
        slices = map(slice, offsets, islice(offsets, 1, None))
        if form in ("batch", "part"):
            batches: Iterable[Batch[Any]] = (Batch(codec, runs.values[rows]) for rows in slices)
            return batches if form == "batch" else map(Part, batches, spans)
        if len(runs) == 1:
            return [codec.decode(runs.values) if form == "list" else self._streamed([runs.values])]
        lists = map(codec.decode(runs.values).__getitem__, slices)
        return lists if form == "list" else map(iter, lists)

    def _streamed(self, columns: Iterable[Column]) -> Iterator[Any]:
        def decoded(piece: Column) -> list[Any]:
            self.job.team.tick()
            return self.types.value.decode(piece)

        return chain.from_iterable(decoded(piece) for column in columns for piece in column.pieces())

    def _drained(
        self, keys: list[Any], arguments: Iterable[Any], unstarted: Unstarted | None = None
    ) -> Iterator[tuple[Ints, Column]]:
        gives, first = self.types.gives, 0 if unstarted is None else unstarted.start
        sink = gives.codec.sink()
        claimed = keys if unstarted is None else takewhile(lambda _: unstarted.claim(), keys)
        drain = Drain(map(self.function, claimed, arguments), gives.many, sink, self.job.team.tick, True)
        self.job.progress.follow(lambda: drain.position / len(keys))
        more = True
        try:
            while more:
                more = drain.fill(BATCH_BYTES)
                require_all_calls(drain, more, len(keys) if unstarted is None else unstarted.start - first)
                yield drain.take_sources(), gives.codec.column(sink.take())
        except (Exception, SystemExit) as error:
            raise blame(error, self.name, f"key {brief(keys[min(drain.position, len(keys) - 1)])}") from error
