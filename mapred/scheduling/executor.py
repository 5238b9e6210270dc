"""Running one task, and sending its results to the rank that they belong to."""

import copy
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any, Protocol

from mapred.columns.column import Bytes
from mapred.comm import mpi
from mapred.comm.communicator import Communicator
from mapred.comm.messages import Tag
from mapred.errors import Crash, Stopped, as_failure
from mapred.kernels.work_range import WorkRange
from mapred.metrics.progress import Progress
from mapred.metrics.timeline import Effort, State, Timeline
from mapred.scheduling.backlog import Backlog
from mapred.scheduling.results import (
    Receipt,
    WaitingResults,
    addressee,
    failure_message,
    locate,
    output_messages,
    receipt_message,
)
from mapred.scheduling.stopwatch import thread_clock
from mapred.scheduling.task import Home, Task
from mapred.scheduling.work import Output, Work
from mapred.storage.memory import Memory


class TaskCounters(Protocol):
    """The counters that a running task may add to, beside giving its results."""

    def mark(self) -> Any:
        """Give the counters' present state, for `since`."""

    def since(self, before: Any) -> dict[str, int]:
        """Give what has been added to each counter since a `mark`."""

    def add(self, counts: dict[str, int]) -> None:
        """Add to each of these counters."""


class Executor:
    """Runs tasks, and takes their results to their homes. Only the main thread calls this."""

    def __init__(
        self, comm: Communicator, memory: Memory, timeline: Timeline, progress: Progress, counts: TaskCounters
    ) -> None:
        self._comm = comm
        self._memory = memory
        self._timeline = timeline
        self._progress = progress
        self._counts = counts
        # Early results have an allowance of their own, so that what else spills does not depend on timing.
        self._early_memory = copy.copy(memory)
        self._early_memory.free = memory.moving
        self._clock = thread_clock()
        self._home_numbers = count()
        self.lock = threading.RLock()
        """The scheduler's lock, which guards the backlog, the costs and the state of work stealing."""
        self.backlog = Backlog()
        self.awaited: dict[int, WaitingResults] = {}
        """Where results may arrive on this rank, by the number of their home."""

    @contextmanager
    def awaiting(self) -> Iterator[WaitingResults]:
        """Open a new home on this rank, for which results may arrive until the block ends."""
        home = Home(self._comm.rank, next(self._home_numbers))
        results = WaitingResults(home, self._early_memory)
        self.awaited[results.home.number] = results
        try:
            yield results
        finally:
            with self.lock:
                self.backlog.drop(results.home)
            self.awaited.pop(results.home.number, None)

    @contextmanager
    def idling(self) -> Iterator[None]:
        """Count the time of a block as idle, and not as that of any running task."""
        with self.backlog.paused(), self._timeline.state("idle"):
            yield

    def run(self, task: Task) -> Iterator[Output]:
        """Run a task, and yield its results with their items numbered as at home. It is timed while it makes them."""
        stopwatch = task.stopwatch
        with self.lock:
            self.backlog.start(task)
        try:
            before = 0.0
            stopwatch.start(self._clock)
            for item, column, note in task.work.run(task.unstarted):
                seconds = stopwatch.stop()
                if task.is_movable:
                    task.costs.output.observe(max(0.0, seconds - before), column)
                    before = seconds
                yield Output(task.offset + item, column, note)
                stopwatch.start(self._clock)
            stopwatch.stop()

            with self.lock:
                task.observe(time.monotonic() - self.backlog.polled, has_ended=True)
            if task.work.kind.is_call:
                self._timeline.effort.note_call(task.longest)
        finally:
            with self.lock:
                self.backlog.end(task)

    def run_alone(self, work: Work) -> Iterator[Output]:
        """Yield the results of a work of one call, without a task: that would take a noticeable time for each chunk."""
        seconds = 0.0
        started = time.perf_counter()
        for output in work.run(WorkRange(0, 1)):
            seconds += time.perf_counter() - started
            yield output
            started = time.perf_counter()
        self._timeline.effort.note_call(seconds + time.perf_counter() - started)

    def run_and_send(self, task: Task) -> None:
        """Run a task whose results are not due here now, and send them to their home."""
        if task.is_borrowed:
            self._run_borrowed(task)
            return
        for message in output_messages(task, self.run(task)):
            self._deliver(message)
        self._send_receipt(task, Effort(), counts={})

    def _run_borrowed(self, task: Task) -> None:
        """Run a task that came from another rank. What it counts, and any failure, go home with its results."""
        before = self._counts.mark()
        is_own = task.home.rank == self._comm.rank  # It has been taken back.
        state: State = "busy" if is_own else "helping"
        with self._aside(state) as effort:
            try:
                for message in output_messages(task, self.run(task)):
                    effort.moved_bytes += len(message)
                    self._send_home(task.home, message)
            except (Exception, SystemExit, Stopped) as error:
                self._send_home(task.home, failure_message(task, as_failure(error)))
                return
            finally:
                counts = self._take_counts(before)

        if not is_own:
            effort.lent_seconds += task.stopwatch.seconds
        effort.moved_bytes += task.work.nbytes(task.items)
        self._send_receipt(task, effort, counts)

    def send_crash_home(self, crash: Crash) -> bool:
        """Send a crash in a borrowed task to the task's home, which can say where its record is from.

        Give whether it was sent. If that home is on this rank, the record's file and line are filled in here.
        """
        for task in reversed(self.backlog.running):
            if task.is_borrowed and task.home.rank != self._comm.rank:
                self._comm.messages.send(task.home.rank, Tag.RESULTS, failure_message(task, crash))
                mpi.wait(self._comm.messages.delivered)
                return True
            if task.is_borrowed:  # It has been taken back.
                work, _ = self.awaited[task.home.number].work_of(task.at_home.start)
                locate(crash, work)
        return False

    def settle(self, receipt: Receipt) -> None:
        """Add to this rank's figures what one of its tasks has counted and measured elsewhere."""
        self._counts.add(receipt.counts)
        self._timeline.effort.add(receipt.effort)

    def move_results(self) -> None:
        """Take in the results that have come, and let MPI make progress on those that are being sent."""
        messages = self._comm.messages
        while self.awaited and messages.has_come(Tag.RESULTS):
            found = messages.try_receive(Tag.RESULTS)
            if not found:
                break
            self._deliver(found.data)
        if messages.is_sending:
            messages.delivered()

    @contextmanager
    def _aside(self, state: State) -> Iterator[Effort]:
        """Measure a block by itself, so that its time and progress count for none of the running tasks."""
        timeline = self._timeline
        with self.backlog.paused(), self._progress.aside(), timeline.state(state), timeline.measuring() as effort:
            yield effort

    def _take_counts(self, before: Any) -> dict[str, int]:
        """Undo what has been counted since `before`, and give it."""
        added = self._counts.since(before)
        self._counts.add({name: -number for name, number in added.items()})
        return added

    def _send_receipt(self, task: Task, effort: Effort, counts: dict[str, int]) -> None:
        """Tell a task's home that all its results have been sent, unless it has no items left."""
        if task.at_home:
            receipt = Receipt(stop=task.at_home.stop, effort=effort, timed=list(task.timed.items()), counts=counts)
            self._send_home(task.home, receipt_message(task, receipt))

    def _send_home(self, home: Home, message: Bytes) -> None:
        """Send a message to a home, and then wait for as long as too many bytes are in flight."""
        if home.rank == self._comm.rank:
            self._deliver(message)
            return
        messages = self._comm.messages
        messages.send(home.rank, Tag.RESULTS, message, synchronous=True)
        if messages.bytes_in_flight() > self._memory.moving:
            with self.idling():
                mpi.wait(lambda: messages.bytes_in_flight() <= self._memory.moving, self._comm.poll)

    def _deliver(self, message: Bytes) -> None:
        """Hand a message to its home on this rank, if that still awaits results."""
        results = self.awaited.get(addressee(message))
        if results:
            spilled = self._early_memory.spilled
            results.receive(message)
            self._memory.spilled += self._early_memory.spilled - spilled
