"""Runs each rank's work, lets idle ranks take over what has not started, and gives the results in their order.

A rank that has nothing left waits in the next agreement, and runs tasks of other ranks there. A rank comes to that
agreement only when all its results are home. So the agreement ends the scheduling, and no other collective is needed.
"""

import copy
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import count
from typing import Protocol

import numpy as np

from mapred.columns.column import Bytes
from mapred.columns.weights import estimated_bytes
from mapred.comm import mpi
from mapred.comm.communicator import Communicator
from mapred.comm.messages import Tag
from mapred.errors import wrap_error
from mapred.metrics.progress import Progress
from mapred.metrics.timeline import Effort, Timeline
from mapred.scheduling import ranking
from mapred.scheduling.backlog import LEAST_SURPLUS, Backlog, is_worth_moving
from mapred.scheduling.kinds import Kinds
from mapred.scheduling.permissions import Examine
from mapred.scheduling.responder import Responder
from mapred.scheduling.results import Receipt, Results, addressee, failure_message, output_messages, receipt_message
from mapred.scheduling.stealing import Stealing
from mapred.scheduling.stopwatch import WorkClock
from mapred.scheduling.task import COSTLY_SECONDS, Home, Task
from mapred.scheduling.work import Output, Work, WorkKind
from mapred.storage.memory import Memory

_POLL_SECONDS = 0.002
_RESPONSE_SECONDS = 0.01  # between two looks of the responder. In a very long call it looks less often.
_LONGEST_RESPONSE_SECONDS = 0.1
_DEEPEST = 12  # A rank whose tasks nest so deeply waits without asking for more.
_MOST_READ_AHEAD = 256
_WORTH_READING_AHEAD = 0.1  # seconds of work so far


class Counts(Protocol):
    """What running a task adds to, beside its results."""

    def unshared(self) -> dict[str, int]: ...

    def add(self, counts: dict[str, int]) -> None: ...


class Scheduler:
    def __init__(
        self,
        comm: Communicator,
        memory: Memory,
        timeline: Timeline,
        progress: Progress,
        counts: Counts,
        examine: Examine,
    ) -> None:
        self._comm = comm
        self._memory = memory
        self._timeline = timeline
        self._progress = progress
        self._counts = counts
        # Early results have an allowance of their own, so that what else spills does not depend on timing.
        self._early_memory = copy.copy(memory)
        self._early_memory.free = memory.moving
        self._clock = WorkClock()
        self._lock = threading.RLock()
        self._backlog = Backlog()
        self._kinds = Kinds(examine)
        self._stealing = Stealing(comm, self._backlog, self._kinds, memory.moving)
        self._results: dict[int, Results] = {}
        self._numbers = count()
        self._responder = Responder(self._lock, self._respond, self._prepare)
        self._polled = time.monotonic()
        self._is_waiting = False
        """While it is, the responder keeps still, so that a task that arrives is not given away again at once."""
        comm.agreement.watchers.append(self._poll)
        comm.agreement.while_waiting = self._help
        comm.agreement.on_failure = self.reset

    def share(self, kind: WorkKind) -> None:
        """Let work of this kind move until `reset`. All ranks must call this alike, but it does not communicate."""
        if self._comm.size > 1:
            with self._lock:
                self._kinds.add(kind)

    @property
    def is_sharing(self) -> bool:
        """Whether this rank may be given work in the next agreement."""
        return len(self._kinds) > 0

    def reset(self) -> None:
        """Forget all work. The ranks have agreed since they last had any, or one has failed."""
        self._responder.stop()
        if self.is_sharing and not self._comm.agreement.has_ended:
            self._stealing.receive()  # Otherwise late messages would pile up.
        self._kinds.clear()
        self._backlog.pending.clear()
        self._backlog.running.clear()
        self._results.clear()

    def take_obstacle(self) -> str:
        """Why an idle rank was refused work of this one's since the last call, if it was."""
        obstacle = self._stealing.obstacle
        self._stealing.obstacle = ""
        return obstacle

    def paused(self) -> AbstractContextManager[None]:
        """A block whose time says nothing of what items cost, such as compiling a function."""
        return self._backlog.paused()

    def results(self, work: Work, *, movable: bool) -> Iterator[Output]:
        """What `work.run` gives for all items. If they are `movable` and their kind is shared, other ranks may help.

        The caller must then read to the end, or fail, before the ranks next agree.
        """
        if movable and work.kind.number is not None and len(work) > 1:
            return self._in_order(work, None)
        return self._run_here(work)

    def results_of_all(self, works: Iterator[Work]) -> Iterator[Output]:
        """The results of movable works of one shared kind, one after the other.

        Where that is safe and pays, it takes some works before their turn, so that other ranks can have them.
        """
        for first in works:
            yield from self._in_order(first, works)

    def _run_here(self, work: Work) -> Iterator[Output]:
        task = Task(work, range(len(work)), Home(self._comm.rank, -1), 0, self._kinds.costs(work.kind))
        return self._run(task)

    def _in_order(self, first: Work, later: Iterator[Work] | None) -> Iterator[Output]:
        results = Results(Home(self._comm.rank, next(self._numbers)), self._early_memory)
        self._results[results.home.number] = results
        self._responder.start()
        started = time.perf_counter()
        try:
            last = self._add(results, first)
            del first
            while results.position < results.length:
                yield from self._advance(results)
                while later and self._wants_more(results, last, time.perf_counter() - started):
                    work = next(later, None)
                    if work is None:
                        later = None
                    else:
                        last = self._add(results, work)
        finally:
            with self._lock:
                self._backlog.drop(results.home)
            self._results.pop(results.home.number, None)

    def _add(self, results: Results, work: Work) -> Task:
        task = Task(work, range(len(work)), results.home, results.add(work), self._kinds.costs(work.kind))
        task.is_movable = True
        with self._lock:
            self._stealing.offer_soon(is_likely=task.expected_seconds() * len(work) >= LEAST_SURPLUS)
            self._backlog.pending.append(task)
            if task.costs.known:
                self._rank(task)
        return task

    def _wants_more(self, results: Results, last: Task, seconds: float) -> bool:
        """Whether to take the work after `last` now, when the earlier ones have taken so many seconds."""
        works = results.works
        if not works:
            return True
        if seconds < _WORTH_READING_AHEAD or len(works) >= min(4 * self._comm.size, _MOST_READ_AHEAD):
            return False
        with self._lock:
            if not is_worth_moving(last, last.expected_seconds()):
                return False
            has_room = 2 * len(works) * last.bytes_each() <= self._memory.moving
            return has_room and self._may_reorder(last.work.kind, seconds, seconds)

    def _may_reorder(self, kind: WorkKind, seconds: float, spent: float) -> bool:
        """Whether items may run out of their order. It is found out if that pays for so many seconds of work."""
        permissions = self._kinds.permissions
        if kind.is_checked and permissions.is_affordable(seconds, spent):
            permissions.examine(seconds)
        return permissions.allows(kind, permissions.mobilities)

    def _advance(self, results: Results) -> Iterator[Output]:
        """Pass on the results that are due, or else run one task, or else wait."""
        if results.failure:
            raise results.failure
        if receipt := results.next_receipt:
            self._settle(results, receipt)
            yield from results.take_next()
            results.advance(receipt.stop)
            return
        with self._lock:
            task = self._backlog.next_task(results.home)
        if task is None:
            self._wait_for(results)
        elif task.is_borrowed or task.at_home.start != results.position:
            self._run_and_send(task)
        else:
            yield from self._run(task)
            self._remember(results, list(task.timed.items()))
            results.advance(task.at_home.stop)

    def _run(self, task: Task) -> Iterator[Output]:
        """A task's results, with their items numbered as at home. It is timed while it makes them."""
        stopwatch = task.stopwatch
        weighed = 0.0
        with self._lock:
            self._backlog.running.append(task)
            self._is_waiting = False
        try:
            stopwatch.start(self._clock)
            for item, column, note in task.work.run(task.unstarted):
                stopwatch.stop()
                if task.is_movable:
                    task.costs.observe_output(stopwatch.seconds - weighed, estimated_bytes(column))
                    weighed = stopwatch.seconds
                yield Output(task.offset + item, column, note)
                stopwatch.start(self._clock)
            stopwatch.stop()
            with self._lock:
                task.observe(has_ended=True)
                task.costs.observe_output(stopwatch.seconds - weighed, 0)
            if task.work.kind.is_call:
                self._timeline.effort.add(Effort(longest_call=task.longest))
        finally:
            with self._lock:
                if task in self._backlog.running:
                    self._backlog.running.remove(task)

    def _run_and_send(self, task: Task) -> None:
        """Run a task whose results are not due here. What it counts, and any failure, go home with them."""
        if task.home.rank == self._comm.rank:
            for message in output_messages(task, self._run(task)):
                self._deliver(message)
            self._send_receipt(task, Effort(), {})
            return
        before = self._counts.unshared()
        with self._helping() as effort:
            try:
                for message in output_messages(task, self._run(task)):
                    effort.moved_bytes += len(message)
                    self._send_home(task.home, message)
            except (Exception, SystemExit) as error:
                self._send_home(task.home, failure_message(task, wrap_error(error)))
                return
            finally:
                counts = self._take_counts(before)
        effort.lent_seconds += task.stopwatch.seconds
        effort.moved_bytes += task.work.nbytes(task.items)
        self._send_receipt(task, effort, counts)

    @contextmanager
    def _helping(self) -> Iterator[Effort]:
        """A block that counts for none of this rank's own work."""
        timeline = self._timeline
        with self._backlog.paused(), self._progress.aside(), timeline.state("helping"), timeline.measuring() as effort:
            yield effort

    def _send_receipt(self, task: Task, effort: Effort, counts: dict[str, int]) -> None:
        if task.at_home:
            receipt = Receipt(task.at_home.stop, effort, list(task.timed.items()), counts)
            self._send_home(task.home, receipt_message(task, receipt))

    def _take_counts(self, before: dict[str, int]) -> dict[str, int]:
        """Undo what has been counted since `before`, and give it."""
        added = {name: total - before.get(name, 0) for name, total in self._counts.unshared().items()}
        self._counts.add({name: -number for name, number in added.items()})
        return {name: number for name, number in added.items() if number}

    def _send_home(self, home: Home, message: Bytes) -> None:
        if home.rank == self._comm.rank:
            self._deliver(message)
            return
        messages = self._comm.messages
        messages.send(home.rank, Tag.RESULTS, message, synchronous=True)
        if messages.bytes_in_flight() > self._memory.moving:
            with self._backlog.paused(), self._timeline.state("idle"):
                mpi.wait(lambda: messages.bytes_in_flight() <= self._memory.moving, self._comm.poll)

    def _deliver(self, message: Bytes) -> None:
        results = self._results.get(addressee(message))
        if results:
            spilled = self._early_memory.spilled
            results.receive(message)
            self._memory.spilled += self._early_memory.spilled - spilled

    def _settle(self, results: Results, receipt: Receipt) -> None:
        """Take over what a task has counted and measured."""
        self._counts.add(receipt.counts)
        self._timeline.effort.add(receipt.effort)
        self._remember(results, receipt.timed)

    def _remember(self, results: Results, timed: list[tuple[int, float]]) -> None:
        """Keep the times of some items of one task, in their order, for a later round."""
        if not timed:
            return
        first = timed[0][0]
        work, index = results.work_of(first)
        identities = work.identities(np.array([index + item - first for item, _ in timed]))
        if identities is None:
            return
        with self._lock:
            costs = self._kinds.costs(work.kind)
            for identity, (_, seconds) in zip(identities.tolist(), timed, strict=True):
                costs.remember(identity, seconds if seconds >= COSTLY_SECONDS else None)

    def _wait_for(self, results: Results) -> None:
        """Wait until results that are due have come, or a task of another rank's."""

        def can_go_on() -> bool:
            self._look_for_work()
            return bool(results.next_receipt or results.failure or self._backlog.has_borrowed)

        self._is_waiting = True
        with self._backlog.paused(), self._timeline.state("idle"):
            mpi.wait(can_go_on, self._comm.poll)
        self._is_waiting = self._backlog.has_borrowed

    def _help(self) -> None:
        """Run tasks of other ranks while this one waits in an agreement."""
        while self.is_sharing:
            self._is_waiting = True
            self._look_for_work()
            if not self._backlog.pending:
                return
            with self._lock:
                task = self._backlog.next_task(None)
            if task is None:
                return
            self._responder.start()
            self._run_and_send(task)

    def _look_for_work(self) -> None:
        self._move_results()
        if not (self._stealing.has_offers or self._backlog.running or self._comm.messages.has_come(Tag.STEALING)):
            return
        with self._lock:
            self._stealing.receive()
            if self._backlog.has_borrowed:
                return
            self._stealing.answer()
            if self._stealing.should_offer and self._backlog.running:
                self._stealing.offer()
            if len(self._backlog.running) < _DEEPEST:
                self._stealing.ask()

    def _move_results(self) -> None:
        """Take in the results that have come, and help those that were sent on their way."""
        messages = self._comm.messages
        while self._results and messages.has_come(Tag.RESULTS) and (found := messages.try_receive(Tag.RESULTS)):
            self._deliver(found.data)
        if messages.is_sending:
            messages.delivered()

    def _poll(self) -> None:
        """What the main thread does every few milliseconds while it works."""
        now = time.monotonic()
        if now - self._polled < _POLL_SECONDS or self._is_waiting or not (self._backlog.running or self._results):
            return
        self._polled = now
        if self._responder.error:
            raise self._responder.error
        with self._lock:
            for task in self._backlog.running:
                task.observe()
        if not self.is_sharing:
            return
        self._move_results()
        unranked = [task for task in self._backlog.running[-1:] if task.is_movable and not task.is_ranked]
        if unranked or self._stealing.is_due:
            with self._lock, self._backlog.paused():
                for task in unranked:
                    self._rank(task)
                self._serve()

    def _serve(self) -> None:
        """Answer the ranks that have asked, and make the offers that are due."""
        stealing = self._stealing
        if not stealing.is_due:
            return
        with self._lock:
            for task in self._backlog.running:
                task.observe()
            stealing.receive()
            stealing.answer()
            if stealing.should_offer:
                stealing.offer()
            stealing.ask_early()

    def _rank(self, task: Task) -> None:
        """Have the longest items of one of this rank's tasks start first, once something is known of their costs."""
        task.is_ranked = bool(task.costs.known or task.expected_seconds())
        if not task.costs.known and task.expected_seconds() * len(task.unstarted) < LEAST_SURPLUS:
            return
        long = ranking.long_items(task)
        seconds = sum(long.seconds.values())
        if long.seconds and self._may_reorder(task.work.kind, seconds, seconds):
            if task in self._backlog.pending:
                self._backlog.pending.remove(task)
            self._backlog.pending += ranking.singled_out(task, long)

    def _respond(self) -> float:
        """What the responder does. It gives the seconds until it should look again."""
        silence = time.monotonic() - self._polled
        if silence < _RESPONSE_SECONDS / 2 or self._is_waiting:
            return _RESPONSE_SECONDS
        self._serve()
        if self._comm.messages.is_sending:
            self._comm.messages.delivered()
        return min(max(_RESPONSE_SECONDS, silence / 100), _LONGEST_RESPONSE_SECONDS)

    def _prepare(self) -> None:
        """What the responder does with a free core."""
        with self._lock:
            seconds = self._stealing.announced_seconds
        self._kinds.permissions.warm_up(seconds)
