"""Saving whole splits of an input: as the rows that each gave, or as the state of the aggregate that took them.

A piece of either kind starts with a message of the side counts. Its columns, or the state's messages, follow.
"""

import json
import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence

from mapred.checkpoint.work.call_log import StepCalls
from mapred.checkpoint.work.pace import Pace
from mapred.checkpoint.work.pieces import KeptPiece, Label, Piece
from mapred.checkpoint.work.step_log import StepLog
from mapred.columns.column import Column
from mapred.columns.weights import estimated_bytes
from mapred.execution.job import Job
from mapred.execution.saved_work import END_OF_SPLIT, Aggregate, SplitLog
from mapred.execution.side_counts import ACCESS
from mapred.scheduling.wire import from_message
from mapred.scheduling.work import Output, PackedItems
from mapred.storage.store import Store
from mapred.udf.calls import Unit
from mapred.udf.task import Sharing

_GAIN = 3  # Rows are kept if redoing them would take so many times as long as saving them.
_SHORT_SECONDS = 0.5  # A stop waits for the end of a split that is shorter than this.
_WORTH_A_STATE = 0.5  # seconds of a pass that has ended


class StepSplits(SplitLog):
    """Keeps and replays the splits of one input of a pass, on one rank."""

    def __init__(
        self, job: Job, pace: Pace, log: StepLog, branch: int, calls: Sequence[StepCalls], aggregate: Aggregate | None
    ) -> None:
        self._job = job
        self._pace = pace
        self._log = log
        self._branch = branch
        self._calls = calls
        self._aggregate = aggregate
        saved = [piece for piece in log.saved if piece.label.branch == branch]
        self._rows = {piece.label.first: piece for piece in saved if piece.label.content == "rows"}
        self._states = [piece for piece in saved if piece.label.content == "state"]
        self._are_rows_worth_it = True
        """Whether the rows of the last split were worth saving, by the time that they took and their size."""

    def unsaved(self, splits: Sequence[int]) -> list[int]:
        if not splits:
            return []
        covered = [piece.label.splits for piece in self._states]
        covered = [each for each in covered if each.stop > splits[0] and each.start <= splits[-1]]
        return [split for split in splits if not any(split in each for each in covered)]

    def outputs(
        self, split: int, size: int, sharing: Sharing, run: Callable[[Sharing], Iterator[Column]]
    ) -> Iterator[Output]:
        if split in self._rows:
            self._job.progress.advance(size, 0)
            yield from (Output(0, column) for _, (column,) in self._replayed(self._rows[split], Counter()))
            return

        saved_batches = list(filter(None, [calls.open_split(self._branch, split) for calls in self._calls]))
        batches = saved_batches[0] if saved_batches else sharing.batches
        unit = Unit(self._job.comm.rank, self._branch, split, batches)
        try:
            columns = run(
                Sharing(batches=batches, is_movable=sharing.is_movable, unit=unit, is_resumed=bool(saved_batches))
            )
            if self._aggregate:
                yield from self._with_end(columns)
            else:
                yield from self._keeping_rows(split, columns)
        finally:
            for calls in self._calls:
                calls.close_split(self._branch, split)

    def _replayed(self, piece: Piece, counts: Counter[str]) -> Iterator[PackedItems]:
        """Give the messages of a saved piece. What it has counted is added to the job's counts, and to `counts`."""
        messages = (PackedItems(*from_message(message)) for message in self._log.messages(piece))
        counted = json.loads(next(messages).label)
        self._job.counts.add(counted)
        counts.update(counted)
        return messages

    def _counted(self, columns: Iterator[Column], counts: Counter[str]) -> Iterator[Output]:
        """Yield the columns as outputs. What is counted while they are made goes into `counts`."""
        side_counts = self._job.counts
        before = side_counts.mark()
        for column in columns:
            _add_counts(counts, side_counts.since(before))
            yield Output(0, column)
            before = side_counts.mark()
        _add_counts(counts, side_counts.since(before))

    def _with_end(self, columns: Iterator[Column]) -> Iterator[Output]:
        """Yield a split's outputs, and then one that marks their end and says what the split has counted."""
        counts: Counter[str] = Counter()
        yield from self._counted(columns, counts)
        yield Output(0, END_OF_SPLIT, json.dumps(counts))

    def _keeping_rows(self, split: int, columns: Iterator[Column]) -> Iterator[Output]:
        """Yield a split's columns as outputs, and keep them if they are slow enough to make and there is time."""
        compiler = self._job.compiler
        allowance = self._log.allowance
        is_wanted = self._log.is_keeping and (self._are_rows_worth_it or self._pace.expects_stop)
        frames = allowance.store() if is_wanted else None

        counts: Counter[str] = Counter()
        seconds = 0.0
        nbytes = 0
        started = time.perf_counter() - compiler.seconds
        for output in self._counted(columns, counts):
            seconds += time.perf_counter() - compiler.seconds - started
            nbytes += estimated_bytes(output.column)
            if frames is not None:
                frames = self._with_column(frames, output.column, seconds)
            yield output
            started = time.perf_counter() - compiler.seconds

        seconds += time.perf_counter() - compiler.seconds - started
        self._are_rows_worth_it = seconds > _GAIN * nbytes / allowance.bytes_per_second
        if frames is not None and self._log.is_keeping:
            self._keep(Label("rows", self._branch, split, split + 1), counts, frames, seconds)

    def _with_column(self, frames: Store, column: Column, seconds: float) -> Store | None:
        """Add a column to a split's kept rows and give those, or give None if there is no time to save them."""
        allowance = self._log.allowance
        if not self._pace.has_time_for(frames.nbytes + estimated_bytes(column), seconds):
            return None
        with allowance.spending():
            allowance.add_frame(frames, PackedItems(None, [column]))
        return frames

    def _keep(self, label: Label, counts: Counter[str], frames: Store, seconds: float) -> None:
        """Keep a split's rows or a state as one piece, behind a message of its counts. The rank may then stop."""
        piece = self._log.allowance.frames([PackedItems(json.dumps(counts))])
        piece.share(frames, joining=False)
        self._log.keep(KeptPiece(label, piece), seconds)
        self._pace.end_piece()

    def columns(self, own: Sequence[int], splits: Sequence[int], outputs: Iterator[Output]) -> Iterator[Column]:
        if self._aggregate is None:
            return (output.column for output in outputs)
        return self._aggregated(self._aggregate, own, splits, outputs)

    def _aggregated(
        self, aggregate: Aggregate, own: Sequence[int], splits: Sequence[int], outputs: Iterator[Output]
    ) -> Iterator[Column]:
        """Yield the columns for an aggregate, merge the saved states in their places, and keep its state at times."""
        job = self._job
        states = deque(piece for piece in self._states if piece.label.first in own)
        firsts = [*splits[:1], *(piece.label.first for piece in states)]
        start = min(firsts, default=0)
        covered = range(start, start)  # The splits that the aggregate has taken so far.
        counts: Counter[str] = Counter()
        kept_at = time.monotonic()
        ended_at = kept_at

        def merge_states_before(split: float) -> None:
            nonlocal covered
            while states and states[0].label.first < split:
                piece = states.popleft()
                for message in self._replayed(piece, counts):
                    aggregate.merge(message)
                    job.comm.poll()
                covered = range(covered.start, piece.label.stop)

        followers = [*splits[1:], math.inf]
        first_split = splits[0] if splits else math.inf
        merge_states_before(first_split)
        self._pace.awaits_state = True
        for output in outputs:
            before = job.counts.mark()
            if output.note is None:
                yield output.column
                _add_counts(counts, job.counts.since(before))
                continue

            # This output marks the end of a split.
            counts.update(json.loads(output.note))
            covered = range(covered.start, splits[output.item] + 1)
            merge_states_before(followers[output.item])
            now = time.monotonic()
            self._pace.awaits_state = now - ended_at < _SHORT_SECONDS
            ended_at = now
            is_last = output.item == len(splits) - 1
            if self._is_state_due(aggregate, now - kept_at, is_last=is_last):
                self._keep_state(aggregate, covered, counts, now - kept_at)
                kept_at = time.monotonic()
        self._pace.awaits_state = False

    def _is_state_due(self, aggregate: Aggregate, seconds: float, *, is_last: bool) -> bool:
        """Whether to keep a state that holds so many seconds of new work."""
        if not self._log.is_keeping:
            return False
        if self._pace.would_stop(seconds):
            return True
        least_seconds = self._pace.interval
        if is_last:
            least_seconds = min(_WORTH_A_STATE, least_seconds)
        if seconds < least_seconds:
            return False
        return self._log.allowance.covers(aggregate.state_bytes) or (is_last and self._pace.is_ending)

    def _keep_state(self, aggregate: Aggregate, splits: range, counts: Counter[str], seconds: float) -> None:
        allowance = self._log.allowance
        with allowance.spending():
            frames = allowance.frames(aggregate.state())
        if seconds >= self._pace.interval:
            self._pace.hasten_save()
        self._keep(Label("state", self._branch, splits.start, splits.stop), counts, frames, seconds)


def _add_counts(counts: Counter[str], added: dict[str, int]) -> None:
    """Add side counts to `counts`, but no accesses: file names go only into the lineage, which hides secret ones."""
    for key, count in added.items():
        if not key.startswith(ACCESS):
            counts[key] += count
