"""Keeping a function's calls as they end, and finding those that earlier runs have saved."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mapred.checkpoint.work import placing
from mapred.checkpoint.work.allowance import SHARE
from mapred.checkpoint.work.call_collector import CallCollector
from mapred.checkpoint.work.pace import Pace
from mapred.checkpoint.work.pieces import Label, Piece
from mapred.checkpoint.work.saved_calls import BYTES_PER_CALL, SavedCalls
from mapred.checkpoint.work.step_log import StepLog
from mapred.columns.column import Ints
from mapred.columns.weights import estimated_bytes
from mapred.execution.job import Job
from mapred.storage.store import Store
from mapred.udf.call_ids import CallIds
from mapred.udf.calls import CallLog, Calls, Replay, Returned

_CALL_SECONDS = 1e-5  # Keeping a call takes a few percent of this.
_LEAST_SECONDS = 1e-3  # Keeping any calls at all takes a few percent of this.
_HASHED_PER_SECOND = 1e9  # bytes of arguments


class _CallScope(NamedTuple):
    """Where calls are looked for: in one split of an input or, with no split, among all of a rank's for that input."""

    branch: int
    split: int | None = None


class StepCalls(CallLog):
    """The kept and the saved calls of one function of a step, on one rank."""

    def __init__(self, job: Job, pace: Pace, log: StepLog, function: int) -> None:
        self._job = job
        self._pace = pace
        self._log = log
        self._function = function
        self.rank = job.comm.rank
        self._pieces: defaultdict[_CallScope, list[Piece]] = defaultdict(list)
        """The saved pieces of the function's calls that are loaded only when they are needed."""
        self._loaded: dict[_CallScope, SavedCalls] = {}
        for piece in log.saved:
            label = piece.label
            if label.content == "calls" and label.function == function:
                split = label.first if label.splits else None
                self._pieces[_CallScope(label.branch, split)].append(piece)

        if not log.is_of_other_ranks:  # Else `fetch` or `send_to` finds the ranks that need these calls.
            for scope in [scope for scope in self._pieces if scope.split is None]:
                pieces = self._pieces.pop(scope)
                self._load(scope, [(piece, None) for piece in pieces if piece.label.owner == self.rank])

    def has_own_calls(self, branch: int) -> bool:
        return _CallScope(branch) in self._loaded

    def is_elsewhere(self, branch: int = 0) -> bool:
        return _CallScope(branch) in self._pieces

    def fetch(self, wanted: Iterable[CallIds], branch: int = 0) -> None:
        pieces = self._pieces.pop(_CallScope(branch))
        assert self._log.values
        if not self._log.values.reads_rank:  # Else a record's result on one rank says nothing of that on another.
            self._load(_CallScope(branch), placing.fetched(self._job, self._log, pieces, wanted))

    def send_to(self, owners: Callable[[CallIds], Any]) -> None:
        scope = _CallScope(branch=0)
        pieces = self._pieces.pop(scope)
        self._load(scope, placing.sent(self._job, self._log, pieces, owners))

    def open_split(self, branch: int, split: int) -> int | None:
        """Load a split's saved calls, and give the number of batches that it was cut into, or None if it has none."""
        pieces = self._pieces.get(_CallScope(branch, split))
        if not pieces:
            return None
        self._load(_CallScope(branch, split), [(piece, None) for piece in pieces])
        return pieces[0].label.batches

    def close_split(self, branch: int, split: int) -> None:
        self._loaded.pop(_CallScope(branch, split), None)

    def _load(self, scope: _CallScope, pieces: Sequence[tuple[Piece, Ints | None]]) -> None:
        """Read saved calls into memory. Each piece comes with the positions of the calls to read, or None for all."""
        saved = SavedCalls(Store(self._job.memory))
        for piece, calls in pieces:
            if saved.count * BYTES_PER_CALL > self._job.memory.saved_calls:
                self._log.give_up("it has saved more calls than --memory has room to look up; raise that")
                break
            saved.add(piece.label.note, self._log.messages(piece), calls)
        if saved.count:
            self._loaded[scope] = saved

    def take(self, calls: Calls) -> Replay | None:
        if not self._loaded:
            return None
        assert calls.unit
        saved = self._loaded.get(_CallScope(calls.unit.branch, calls.unit.split))
        if saved is None or (calls.unit.split is None and calls.unit.rank != self.rank):
            return None

        found = saved.take(calls.call_ids(slice(0, len(calls))))
        items = np.flatnonzero(found >= 0)
        if not len(items):
            return None

        hits = found[items]
        for name, number in saved.counts(hits).items():
            self._job.counters[name].add(number)
        results = [(note, saved.results(hits[positions], items[positions])) for note, positions in saved.by_note(hits)]
        return Replay(np.flatnonzero(found < 0), results)

    def keeping(self, calls: Calls, first: int, results: Iterator[Returned]) -> Iterator[Returned]:
        """Pass results on, and keep those of slow calls. It runs for every chunk, so it does little for quick calls."""
        job = self._job
        collector: CallCollector | None = None
        is_open = False
        while self._log.is_keeping:
            before = job.counts.mark()
            started = time.perf_counter() - job.compiler.seconds
            returned = next(results, None)
            if returned is None:
                return

            seconds = time.perf_counter() - job.compiler.seconds - started
            if collector:
                seconds += collector.seconds
            if self._is_worth_keeping(calls, first, returned, seconds):
                collector = collector or CallCollector(first, self._log.allowance.store, is_lost=is_open)
                collector.seconds = seconds
                has_kept = self._keep(calls, collector, returned, job.counts.since(before))
                if has_kept and not self._pace.awaits_state:
                    self._pace.end_piece()
            else:
                collector = None
            first = returned.stop
            is_open = returned.is_open
            yield returned
        yield from results

    def _is_worth_keeping(self, calls: Calls, first: int, returned: Returned, seconds: float) -> bool:
        """Whether these results took long enough to keep them. This also updates `is_slow`.

        `first` is the first call that had not ended before them, and `seconds` the time of the calls from it on.
        """
        ended = returned.stop - first
        if ended or seconds >= _LEAST_SECONDS:
            self.is_slow = seconds >= _LEAST_SECONDS and seconds >= _CALL_SECONDS * ended
        if not self.is_slow or (returned.note is not None and not len(returned.column)):
            return False
        if ended and calls.nbytes(slice(first, returned.stop)) / _HASHED_PER_SECOND > SHARE * seconds:
            return False
        return self._pace.has_time_for(estimated_bytes(returned.column), seconds)

    def _keep(self, calls: Calls, collector: CallCollector, returned: Returned, counted: dict[str, int]) -> bool:
        """Give the next results to the collector, and keep the calls that have ended. Say whether any were kept."""
        with self._log.allowance.spending():
            ended = collector.add(returned, counted)
            if ended is None or not self._log.is_keeping:
                return False
            assert calls.unit
            owner, branch, split, batches = calls.unit
            first, stop = (0, 0) if split is None else (split, split + 1)
            label = Label(
                content="calls",
                branch=branch,
                first=first,
                stop=stop,
                function=self._function,
                owner=owner,
                batches=batches,
                note=returned.note,
            )
            ids = calls.call_ids(slice(ended.items.start, ended.items.stop))[ended.is_whole]
            self._log.kept_calls(label).add(ids, ended.sizes, ended.counts, ended.results)
            self._log.call_seconds += ended.seconds
        return True
