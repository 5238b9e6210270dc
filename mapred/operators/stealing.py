"""Reducing under the steal balancer: idle ranks take unstarted keys, and send the results back to their owners."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from mapred.columns.column import Bytes, Column, Struct, coalesced
from mapred.columns.grouping import GroupedValues, Runs
from mapred.columns.serialize import from_frames, to_frames
from mapred.comm.communicator import Communicator
from mapred.shuffle import stealing
from mapred.shuffle.exchange import Outgoing, exchange_in_order
from mapred.storage.store import Store
from mapred.udf.reducer import ReducerRunner

_MOST_STOLEN_BYTES = 1 << 30  # One message, so it must stay under MPI's 2 GiB.


class _Home(NamedTuple):
    """Where consecutive keys belong: their owner, and the position of the first among the owner's keys."""

    owner: int
    first: int


class StealingReducer:
    def __init__(self, comm: Communicator, runner: ReducerRunner) -> None:
        self._comm, self._runner, self._memory = comm, runner, runner.task.memory
        self._more_to_come = True
        self._results = Store(self._memory)
        self._finished: list[tuple[_Home, range]] = []
        """For each batch of keys that was worked on here, which columns of `_results` it gave."""
        self._begin(runner.empty, _Home(comm.rank, 0))

    def _begin(self, runs: Runs, home: _Home) -> None:
        self._runs, self._home, self._unstarted = runs, home, stealing.WorkRange(len(runs))

    def results(self, partitions: Iterable[GroupedValues]) -> Iterator[Column]:
        """Collective: this rank's encoded keys with their results, in the order they would have without stealing."""
        comm, runner, position = self._comm, self._runner, 0
        with stealing.serving(comm, self._give):
            for grouped in partitions:
                self._work(runner.in_order(grouped), _Home(comm.rank, position))
                position += len(grouped.keys)
            self._more_to_come = False
            for stolen in stealing.steal(comm):
                home, (heads, values) = from_frames(stolen)
                self._work(Runs.of(heads, values), _Home(*home))
        empty = Struct(runner.keys.empty(), runner.types.gives.datatype.empty())
        return exchange_in_order(comm, self._memory, self._outgoing(), empty)

    def _work(self, runs: Runs, home: _Home) -> None:
        self._begin(runs, home)
        start = len(self._results)
        for rows, results in self._runner.of_runs(runs, unstarted=self._unstarted, counted=True):
            self._results.extend(Struct(runs.keys[rows], results))
        self._finished.append((home, range(start, len(self._results))))

    def _outgoing(self) -> Iterator[Outgoing]:
        for home, held in self._finished:
            for column in coalesced(map(self._results.__getitem__, held), self._memory.round):
                yield Outgoing.to_one(self._comm, column, home.owner, home.first)

    def _give(self) -> bytes | Bytes:
        """Up to half of the unstarted keys, from the back, for an idle rank."""
        unstarted = self._unstarted
        half = self._runs.take(slice(unstarted.stop - len(unstarted) // 2, unstarted.stop))
        totals = half.key_bytes()[::-1].cumsum()
        count = max(int(np.searchsorted(totals, self._memory.stolen)), 1) if len(half) else 0
        if not (count := min(count, int(np.searchsorted(totals, _MOST_STOLEN_BYTES)))):
            return stealing.NOT_YET if self._more_to_come else stealing.NOTHING
        unstarted.stop -= count
        stolen = half.take(slice(len(half) - count, len(half)))
        return to_frames([self._home.owner, self._home.first + unstarted.stop], [stolen.heads, stolen.values])
