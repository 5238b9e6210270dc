"""When a rank saves its work, and when it stops."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from mapred.checkpoint.options import CheckpointOptions
from mapred.checkpoint.work.allowance import SHARE, Allowance
from mapred.checkpoint.work.log_file import Syncer
from mapred.checkpoint.work.step_log import StepLog
from mapred.errors import JobError, Stopped
from mapred.execution.job import Job

_LEAST_PROGRESS = 0.5  # A run does not stop inside a step before it has so many seconds of new work to save.
_GRACE_SECONDS = 1.0  # A rank that must stop goes on for so long at most, to reach the end of a piece.
_CHECKING_SHARE = SHARE / 2  # The part of the time that checking the values before saves may take.
_PREDICTING_SECONDS = 0.2  # A task's end is predicted once the task has run for so long.


class Pace:
    """Decides when a rank saves its kept work, and when it stops.

    A rank stops only at the end of a piece that it has kept, unless that is too long in coming.
    """

    def __init__(self, job: Job, options: CheckpointOptions, stop: Callable[[], NoReturn]) -> None:
        self._job = job
        self._agreement = job.comm.agreement
        self.requests = options.stop
        self.interval = options.save_every
        self._stop = stop
        self.allowance = Allowance(job.memory)
        self.syncer = Syncer()
        self.logs: list[StepLog] = []
        """The logs that may have work to save."""
        self.awaits_state = False
        """Whether an aggregate's state will soon be kept, which holds far more work than the calls since the last."""
        self._next_save = time.monotonic() + self.interval
        self._earliest_save = 0.0
        """No regular save starts before this time. Large values take long to check, so saves may be further apart."""
        self._saved_seconds = 0.0
        """The seconds of work in the logs that were saved and have ended."""
        self._end_of_grace: float | None = None
        """When the rank stops without waiting any longer for the end of a piece. It is None until it must stop."""
        self._error: JobError | None = None
        self._agreement.watchers.append(self._watch)
        self._agreement.interrupt = self._interrupt
        self._agreement.defers_alarm = self._is_in_grace

    @property
    def is_ending(self) -> bool:
        """Whether the run is about to end before its work does."""
        return self._end_of_grace is not None or self.requests.is_due()

    @property
    def expects_stop(self) -> bool:
        """Whether the task at hand will not end before the run does. All its work is then worth keeping."""
        progress = self._job.progress
        elapsed = time.monotonic() - progress.task.start
        if elapsed < _PREDICTING_SECONDS or not progress.reached:
            return self.is_ending
        if self.is_ending:
            return True
        predicted_end = progress.task.start + elapsed / progress.reached
        return predicted_end > self.requests.deadline

    def has_time_for(self, nbytes: int, seconds: float) -> bool:
        """Whether to keep work that has taken so many seconds, and takes so many bytes."""
        return self.allowance.is_trifle(nbytes, seconds) or self.allowance.covers(nbytes) or self.expects_stop

    def would_stop(self, more_seconds: float = 0.0) -> bool:
        """Whether the rank stops at the end of a piece, once it has kept so much more work."""
        if self._end_of_grace is not None or self.requests.is_terminated:
            return True
        if not self.requests.is_due():
            return False
        if any(log.obstacle and log.values for log in self.logs):  # The work in progress cannot be saved.
            return False
        return self._progress() + more_seconds >= _LEAST_PROGRESS

    def _progress(self) -> float:
        """The seconds of work that this run has saved, or has kept and can save."""
        return self._saved_seconds + sum(log.seconds for log in self.logs if not log.obstacle)

    def end_piece(self) -> None:
        """Note that a piece has just been kept. This saves if that is due, and raises if the rank is to stop here."""
        if not self.would_stop():
            self._save_if_due()
            return
        self.save()
        if self.would_stop():  # The save may have found that the work cannot be saved.
            self._end_of_grace = 0.0
            self._agreement.heed_alarm()
            self._stop()

    def _save_if_due(self) -> None:
        if time.monotonic() >= max(self._next_save, self._earliest_save):
            self.save()

    def save(self) -> None:
        """Check and write the kept work of all logs."""
        if any(log.has_unsaved for log in self.logs):
            with self.allowance.spending(), self._job.scheduler.paused():
                self.syncer.wait()
                started = time.monotonic()
                for log in self.logs:
                    log.check()
                checking_seconds = time.monotonic() - started
                self._earliest_save = started + checking_seconds / _CHECKING_SHARE
                for log in self.logs:
                    log.save()

        self._next_save = time.monotonic() + self.interval
        for log in self.logs:
            self._warn_of(log)
        self.forget_ended()

    def hasten_save(self) -> None:
        """Have the next save as soon as there is time for it."""
        self._next_save = 0.0

    def forget_ended(self) -> None:
        """Let go of the logs whose steps have ended, and that have nothing left to save."""
        ended = {log for log in self.logs if log.values is None and not log.has_unsaved}
        self._saved_seconds += sum(log.seconds for log in ended if log.writer and not log.obstacle)
        self.logs = [log for log in self.logs if log not in ended]

    def _warn_of(self, log: StepLog) -> None:
        if log.obstacle:
            self._job.warn(log.obstacle, f"a restart will repeat the work of {log.name}, because {log.obstacle}")
            self.decline_to_stop(self.requests.is_due())

    def decline_to_stop(self, is_asked: bool) -> None:
        """Warn that the job goes on, if it `is_asked` to stop in work that cannot be saved.

        Stopping there would leave the next run where this one began.
        """
        if is_asked:
            self._job.warn("stop", "the job is asked to stop, but goes on until it reaches a point that can be saved")

    def end_call(self) -> None:
        self.awaits_state = False
        self._end_of_grace = None

    def save_after_failure(self) -> None:
        """Save what is worth it, as the run may be about to end. A failure to save must not hide the reason."""
        if self._progress() >= _LEAST_PROGRESS or self.requests.is_due():
            with suppress(JobError):
                self.save()

    def _watch(self) -> None:
        """Save while the rank waits for others. It cannot fail there, so the next poll raises any error."""
        try:
            is_ending = self.requests.is_terminated or self._agreement.has_seen_alarm
            if is_ending and self._progress() >= _LEAST_PROGRESS and not self.awaits_state:
                self.save()
            else:
                self._save_if_due()
        except JobError as error:
            self._error = error

    def _interrupt(self) -> None:
        """Raise the error that `_watch` has left, or Stopped if the rank is terminated and can wait no longer."""
        if self._error:
            raise self._error
        if self.requests.is_terminated and not (self.requests.is_committing or self._is_in_grace()):
            raise Stopped

    def _is_in_grace(self) -> bool:
        """Whether the rank may still go on to the end of a piece. The first call starts that time."""
        if self._end_of_grace is None:
            is_keeping = any(log.is_keeping for log in self.logs)
            grace = _GRACE_SECONDS if is_keeping else 0.0
            self._end_of_grace = time.monotonic() + grace
        return time.monotonic() < self._end_of_grace
