"""The saved work of all steps of a job."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import NamedTuple, NoReturn, Protocol

from mapred.checkpoint.files import accesses
from mapred.checkpoint.files.accesses import Access
from mapred.checkpoint.folder import CheckpointFolder
from mapred.checkpoint.manifest import FORMAT
from mapred.checkpoint.options import CheckpointOptions
from mapred.checkpoint.work import log_file
from mapred.checkpoint.work.allowance import SHARE
from mapred.checkpoint.work.call_log import StepCalls
from mapred.checkpoint.work.files import WorkFiles
from mapred.checkpoint.work.log_file import Head, LogWriter
from mapred.checkpoint.work.pace import Pace
from mapred.checkpoint.work.resuming import earlier_work
from mapred.checkpoint.work.split_log import StepSplits
from mapred.checkpoint.work.step_log import StepLog
from mapred.checkpoint.work.values import WorkValues
from mapred.errors import JobError
from mapred.execution.job import Job
from mapred.execution.saved_work import Aggregate, SavedWork, SplitLog, WorkSaver
from mapred.scheduling.work import WorkKind
from mapred.udf.closure import Closure

_WORTH_KEEPING = 0.1  # seconds. Work that took less when it last ran is not fingerprinted.


class Points(Protocol):
    """What the saved work needs of the checkpoint's points."""

    def first_emptied(self, paths: list[str]) -> str | None: ...

    def note_skipped(self, keys: Iterable[str], written: Iterable[str]) -> None: ...

    def note_redone_again(self, reason: str) -> None: ...

    def stop(self) -> NoReturn: ...


class _Timing(NamedTuple):
    """How long some work took when it last ran, and how long fingerprinting its values took."""

    seconds: float
    fingerprinting: float


class _OpenWork(NamedTuple):
    """Some work of the call in progress: its description, its start, and how long fingerprinting its values took."""

    description: str
    started: float
    fingerprinting: float


class LogSaver(WorkSaver):
    """Opens a log for the work of each step, and finds the logs that earlier runs have left of it.

    A step is known by its place in the driver's course: after so many points, in some round, after so many calls.
    """

    def __init__(self, job: Job, folder: CheckpointFolder, options: CheckpointOptions, points: Points) -> None:
        """Collective: read the heads of the logs that earlier runs have left."""
        self._job = job
        self._folder = folder
        self._points = points
        self._arguments = ascii(options.arguments)
        self._start = time.time()
        self.pace = Pace(job, options, points.stop)
        self._earlier: defaultdict[str, list[str]] = defaultdict(list)
        """The names of the logs that earlier runs have left, by their steps."""
        self._splits: dict[str, int] = {}
        """Into how many splits those runs have cut each input, by its identity."""
        for name in folder.logs:
            self._earlier[log_file.step_of(name)].append(name)
        if folder.logs:
            for splits in job.comm.parallel_map(self._splits_in, folder.logs):
                self._splits |= splits

        self._written: list[StepLog] = []
        """The logs of this run that have ended with a file, or with work to save."""
        self._open: dict[StepLog, _OpenWork] = {}
        """The logs of the call in progress."""
        self._timings: dict[str, _Timing] = {}
        """The timing of each kind of work, by its description."""
        self._first_caches: dict[str, str] = {}
        job.counts.on_access = lambda text: self.note_access(Access(*json.loads(text)))
        self._watching = ExitStack()
        self._point = 0
        self._round = 0
        self._calls = 0

    def _splits_in(self, name: str) -> dict[str, int]:
        head = log_file.read_head(self._folder.path / name)
        return head.splits if head else {}

    def splits_of(self, identity: str) -> int | None:
        return self._splits.get(identity)

    def open(
        self, name: str, describe: Callable[[], str], closures: Sequence[Closure], splits: dict[str, int]
    ) -> SavedWork:
        """Open the log for some work. It communicates only if earlier runs have saved some of this work."""
        description = describe()
        step = f"step-{self._point}-{self._round}-{self._calls}-{len(self._open)}"
        new_writer = partial(self._writer, step, splits)
        log = StepLog(name, step, self._folder.path, self.pace.allowance, new_writer)

        started = time.perf_counter()
        timing = self._timings.get(description)
        fingerprinting = timing.fingerprinting if timing else 0.0
        is_worth_keeping = timing is None or timing.seconds >= max(_WORTH_KEEPING, 2 * fingerprinting / SHARE)
        if step in self._earlier or is_worth_keeping:
            look = partial(WorkValues, f"{self._arguments} {description}", closures, self._first_caches)
            values = log.start(look, WorkFiles(self._job.own_files, self._start))
            fingerprinting = time.perf_counter() - started
            self.pace.logs.append(log)
            self._watching.enter_context(accesses.wrapping)
            if step in self._earlier:
                self._resume(log, values)
        self._open[log] = _OpenWork(description, time.perf_counter(), fingerprinting)
        return _StepWork(self._job, self.pace, log)

    def _writer(self, step: str, splits: dict[str, int], redone_for: str) -> LogWriter:
        comm = self._job.comm
        head = Head(FORMAT, comm.size, splits, redone_for)
        return LogWriter(self._folder.path, f"{step}-{self._folder.tag}-rank-{comm.rank}", head, self.pace.syncer)

    def _resume(self, log: StepLog, values: WorkValues) -> None:
        """Collective: give a log the pieces that earlier runs have saved of its step, or warn that they do not hold."""
        job = self._job
        paths = [self._folder.path / name for name in self._earlier[log.step]]
        earlier = earlier_work(job.comm, paths, values, job.own_files, self._points.first_emptied)
        log.saved = earlier.pieces
        log.is_of_other_ranks = earlier.is_of_other_ranks
        log.redone_for = earlier.change
        self._points.note_skipped(earlier.keys, earlier.written)
        if earlier.change:
            job.warn(earlier.change, f"{earlier.change}, so the saved work of {log.name} is redone")
        if earlier.is_change_repeated:
            self._points.note_redone_again(earlier.change)

    def note_access(self, access: Access) -> None:
        """Note an access in the open logs. While this rank helps another, it is also sent with the side counts."""
        for log in self._open:
            if log.files:
                log.files.note_access(access)
        if self._open and self._job.scheduler.is_helping:
            self._job.counts.accesses.append(json.dumps(access))

    def note_failure(self) -> None:
        self.pace.save_after_failure()

    def end_call(self) -> None:
        self._watching.close()
        self._job.counts.accesses.clear()
        ended = self._open
        self._open = {}
        self._calls += 1
        self.pace.end_call()
        for log, work in ended.items():
            self._timings[work.description] = _Timing(time.perf_counter() - work.started, work.fingerprinting)
            with self.pace.allowance.spending():
                log.end()
            if log.has_unsaved or log.writer:
                self._written.append(log)
        self.pace.forget_ended()

    def move_to(self, point: int, round: int = 0) -> None:
        """Note that the driver has entered or left a point, or begun a round. `point` counts the entries and exits."""
        self._point = point
        self._round = round
        self._calls = 0

    def discard(self, prefix: str = "step-") -> None:
        """Remove the logs of the steps whose names start so. No restart needs them any more."""
        comm = self._job.comm
        for step in [step for step in self._earlier if step.startswith(prefix)]:
            self._folder.remove(comm.share_of(self._earlier.pop(step)))
        for log in [log for log in [*self._written, *self._open] if log.step.startswith(prefix)]:
            log.discard()
        self._written = [log for log in self._written if not log.step.startswith(prefix)]
        self.pace.forget_ended()

    def discard_point(self) -> None:
        """Remove the logs of the point that the driver is in, which has been saved as far as it has come."""
        self.discard(f"step-{self._point}-")

    def close(self) -> None:
        """Save what is left after a failure, and wait for the syncs. After a success, no work is left to save."""
        self._watching.close()
        self.pace.save_after_failure()
        with suppress(JobError):  # The job has ended, and the next run checks what it finds.
            self.pace.syncer.wait()


class _StepWork(SavedWork):
    """Makes the logs of the calls and of the splits that share one `StepLog`."""

    def __init__(self, job: Job, pace: Pace, log: StepLog) -> None:
        self._job = job
        self._pace = pace
        self._log = log
        self._calls: list[StepCalls] = []

    def add_calls(self, kinds: Iterable[WorkKind]) -> None:
        for kind in dict.fromkeys(kinds):
            self._calls.append(StepCalls(self._job, self._pace, self._log, len(self._calls)))
            self._job.logs[kind] = self._calls[-1]

    def splits(self, branch: int, aggregate: Aggregate | None) -> SplitLog:
        return StepSplits(self._job, self._pace, self._log, branch=branch, calls=self._calls, aggregate=aggregate)
