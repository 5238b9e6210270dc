"""The accumulator for a reducer that is a fold. It keeps no pairs, but one state for each key."""

from collections.abc import Sequence

import numpy as np

from mapred.batch.fold_table import Fold, FoldTable
from mapred.columns.column import Ints
from mapred.columns.group_ids import TaggedValues
from mapred.shuffle.accumulator import Accumulator, NumberedKeys, States
from mapred.udf.combiner import Combiner
from mapred.udf.reducer import ReducerRunner


def accumulator_for(runner: ReducerRunner, *, knows_sizes: bool) -> Accumulator:
    """Choose the accumulator of a combinable reducer."""
    fold = runner.fold
    if fold is None:
        return Combiner(runner, knows_sizes=knows_sizes)
    wants_interpreter = fold.spelling != "columns" and runner.task.compiler.objection()
    # Where the user wants the interpreter, a sum of floats is folded all the same, so that it rounds alike.
    if wants_interpreter and not fold.adds_floats:
        return Combiner(runner, knows_sizes=knows_sizes)
    return Folding(runner, fold)


class Folding(Combiner):
    """Folds each value into its key's state with a kernel, without calling the reducer.

    From the first NaN or likely overflow, it leaves the rest of a table to the reducer, as any Combiner does.
    """

    def __init__(self, runner: ReducerRunner, fold: Fold) -> None:
        super().__init__(runner, knows_sizes=True)
        self._fold = fold
        self._table: FoldTable | None = FoldTable(fold)
        """Each key's state. It is None from when folding stops until the next `clear`."""

    @property
    def nbytes(self) -> int:
        return self._table.nbytes if self._table else super().nbytes

    def update(self, part: TaggedValues, keys: NumberedKeys) -> None:
        rest = self._without_folded(part, len(keys))
        if len(rest.ids):
            super().update(rest, keys)

    def merge(self, parts: Sequence[TaggedValues], keys: NumberedKeys) -> None:
        if self._fold.gives == "value":
            parts = [self._without_folded(part, len(keys)) for part in parts]
        if any(len(part.ids) for part in parts):
            self._stop_folding()
            super().merge(parts, keys)

    def _without_folded(self, part: TaggedValues, keys: int) -> TaggedValues:
        """Fold as much of a part as can be, and give the rest."""
        if self._table is None:
            return part
        group_ids = part.group_ids
        done = self._table.update(group_ids, part.values, keys)
        self._runner.note_folded(done)
        if done < len(group_ids):
            self._stop_folding()
        return type(part)(group_ids[done:], part.values[done:])

    def _stop_folding(self) -> None:
        """Hand the states so far to the Combiner, which takes all further values."""
        if self._table:
            self._parts.append(self._folded(self._table))
            self._nbytes = self._parts[-1].nbytes
            self._note_combined_away(np.maximum(self._table.counts - 1, 0))
            self._table = None

    def combine(self, keys: NumberedKeys) -> None:
        if self._table is None:
            super().combine(keys)

    def emit(self, keys: NumberedKeys) -> list[TaggedValues]:
        if self._table:
            return [self._folded(self._table)]
        return super().emit(keys)

    def _folded(self, table: FoldTable) -> TaggedValues:
        """Give the state of each key that has had a value."""
        group_ids = np.flatnonzero(table.counts).astype(np.int32)
        results = table.results()
        if len(group_ids) != len(results):
            results = results[group_ids]
        kind = States if self.state else TaggedValues
        return kind(group_ids, results)

    def sizes(self, keys: int) -> Ints:
        return self._table.counts if self._table else super().sizes(keys)

    def clear(self) -> None:
        super().clear()
        self._table = FoldTable(self._fold)
