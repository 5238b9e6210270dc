"""Reducing under the steal balancer: idle ranks take unstarted keys, and send the results back to their owners."""

from collections.abc import Iterable, Iterator

import numpy as np

from mapred.columns.column import Bytes, Column, Fixed, Ints, Struct, array_of, fields_of
from mapred.columns.group_ids import Codes
from mapred.columns.grouping import Grouped, Runs
from mapred.columns.serialize import from_frame, to_frame
from mapred.shuffle import stealing
from mapred.shuffle.exchange import redistribute
from mapred.storage import external_sort as sorting
from mapred.storage.store import Store
from mapred.types.order import places
from mapred.types.records import pair_of
from mapred.types.scalars import INT
from mapred.udf.reducer import Reduction

_LARGEST_LOOT = 1 << 30


class SharedReduction:
    def __init__(self, reduction: Reduction) -> None:
        self._reduction, self._team, self._memory = reduction, reduction.job.team, reduction.job.memory
        self._more_to_come = True
        self._done = Store(self._memory)
        """Results, each with its owner and its place in the owner's order."""
        self._begin(reduction.empty, self._team.rank, 0)

    def _begin(self, runs: Runs, owner: int, first: int) -> None:
        """Take on keys that stand from position `first` among their owner's."""
        self._runs, self._owner, self._first = runs, owner, first
        self._unstarted = stealing.Unstarted(len(runs))

    def results(self, portions: Iterable[Grouped]) -> Iterator[Column]:
        """Collective: the flat keys of this rank with their results, in the order they would have without thieves."""
        team, position = self._team, 0
        with stealing.sharing(team, self._give):
            for grouped in portions:
                self._work(self._reduction.in_order(grouped), team.rank, position)
                position += len(grouped.keys)
            self._more_to_come = False
            for loot in stealing.steal(team):
                owner, first, cut = loot[:24].view(np.int64).tolist()
                self._work(Runs.of(from_frame(loot[24:cut]), from_frame(loot[cut:])), owner, first)
        empty = self._labelled(
            self._reduction.keys.empty(), self._reduction.types.gives.codec.empty(), np.empty(0, int)
        )
        returned = Store(self._memory, redistribute(team, self._done, empty, _owners, self._memory.round))
        return (fields_of(column)[2] for column in sorting.sort(returned, _order, self._memory))

    def _work(self, runs: Runs, owner: int, first: int) -> None:
        self._begin(runs, owner, first)
        for rows, results in self._reduction.of_runs(runs, unstarted=self._unstarted, counted=True):
            rows = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
            self._done.extend(self._labelled(runs.keys[rows], results, first + rows))

    def _labelled(self, keys: Column, results: Column, positions: Ints) -> Column:
        serials = self._done.rows + np.arange(len(keys))  # They order the results of one key.
        owners = np.full(len(keys), self._owner, np.int32)
        return Struct(Fixed(owners), Struct(Fixed(positions), Fixed(serials)), Struct(keys, results))

    def _give(self) -> bytes | Bytes:
        unstarted = self._unstarted
        half = self._runs.take(slice(unstarted.stop - len(unstarted) // 2, unstarted.stop))
        totals = half.key_bytes()[::-1].cumsum()
        count = max(int(np.searchsorted(totals, self._memory.working // 4)), 1) if len(half) else 0
        if not (count := min(count, int(np.searchsorted(totals, _LARGEST_LOOT)))):
            return stealing.NOT_YET if self._more_to_come else stealing.NOTHING
        unstarted.stop -= count
        loot = half.take(slice(len(half) - count, len(half)))
        heads = to_frame(loot.heads)
        label = np.array([self._owner, self._first + unstarted.stop, 24 + len(heads)], np.int64)
        return np.concatenate([label.view(np.uint8), heads, to_frame(loot.values)])


def _owners(column: Column) -> Codes:
    return array_of(fields_of(column)[0])


def _order(column: Column) -> Ints:
    return places(pair_of(INT, INT), fields_of(column)[1])
