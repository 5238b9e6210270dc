"""Runs each rank's work, lets other ranks take over what has not started, and gives the results in their order.

A rank that has nothing left waits in the next agreement, and runs tasks of other ranks there. A rank comes to that
agreement only when all its results are home. So the agreement ends the scheduling, and no other collective is needed.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from mapred.comm import mpi
from mapred.comm.communicator import Communicator
from mapred.scheduling import ranking
from mapred.scheduling.backlog import LEAST_SURPLUS, is_worth_moving
from mapred.scheduling.executor import Executor
from mapred.scheduling.kinds import Kinds
from mapred.scheduling.permissions import Permissions
from mapred.scheduling.responder import RESPONSE_SECONDS, Responder
from mapred.scheduling.results import WaitingResults
from mapred.scheduling.stealing import Stealing
from mapred.scheduling.task import COSTLY_SECONDS, Home, Task
from mapred.scheduling.work import Output, Work, WorkKind

_LOOK_SECONDS = 0.005  # The main thread looks at its tasks at most this often, unless a call was long.
_RESPONSES_PER_SILENCE = 100  # In a very long call, the responder's pause is the call's time so far over this,
_LONGEST_RESPONSE_SECONDS = 0.1  # but no longer than this.
_READ_AHEAD_PER_RANK = 4  # works
_MOST_READ_AHEAD = 256  # works
_WORTH_READING_AHEAD = 0.1  # No work is read ahead until the earlier ones have taken this many seconds.
_NO_HOME = -1  # the number in the `Home` of a task whose results go straight to the caller


class Scheduler:
    """One rank's scheduler. A caller shares a kind of work, hands in works of that kind, and reads their results."""

    def __init__(
        self,
        comm: Communicator,
        executor: Executor,
        permissions: Permissions,
        most_bytes: int,
        is_in_loop: Callable[[], bool],
    ) -> None:
        """No more than `most_bytes` move at once, or are read ahead. In a loop, the same items may well come again."""
        self._comm = comm
        self._executor = executor
        self._most_bytes = most_bytes
        self._lock = executor.lock
        self._backlog = executor.backlog
        self._kinds = Kinds(permissions)
        self._stealing = Stealing(comm, self._backlog, self._kinds, most_bytes)
        self._responder = Responder(self._lock, self._respond)
        self._next_look = 0.0
        self._is_in_loop = is_in_loop
        comm.agreement.watchers.append(self._poll)
        comm.agreement.while_waiting = self._help
        comm.agreement.on_failure = self.reset

    def share(self, kind: WorkKind) -> None:
        """Let work of this kind move until `reset`. All ranks must call this alike, but it does not communicate."""
        with self._lock:
            self._kinds.add(kind)

    @property
    def is_sharing(self) -> bool:
        """Whether this rank may be given work in the next agreement."""
        return len(self._kinds) > 0

    @property
    def is_helping(self) -> bool:
        """Whether a borrowed task is running."""
        return any(task.is_borrowed for task in self._backlog.running)

    def reset(self) -> None:
        """Forget all work. The ranks have agreed since they last had any, or one has failed."""
        self._responder.stop()
        if self.is_sharing and not self._comm.agreement.has_ended:
            self._stealing.receive()  # Otherwise late messages would pile up.
        self._kinds.clear()
        self._backlog.clear()
        self._executor.awaited.clear()

    def take_obstacle(self) -> str:
        """Say why an idle rank was refused work of this one's since the last call, or give "" if none was."""
        obstacle = self._stealing.victim.obstacle
        self._stealing.victim.obstacle = ""
        return obstacle

    def paused(self) -> AbstractContextManager[None]:
        """Leave a block out of the measured costs of items, as when it compiles a function."""
        return self._backlog.paused()

    def results(self, work: Work, *, movable: bool) -> Iterator[Output]:
        """Give what `work.run` yields for all items. If they are `movable` and their kind is shared, others may help.

        The caller must then read to the end, or fail, before the ranks next agree.
        """
        count = len(work)
        if count == 1 and work.kind.is_call:
            return self._executor.run_alone(work)
        if movable and work.kind.number is not None and count > 1:
            return self._in_order(work, later=None)
        home = Home(self._comm.rank, _NO_HOME)
        task = Task(work, range(count), home, offset=0, costs=self._kinds.costs(work.kind))
        return self._executor.run(task)

    def results_of_all(self, works: Iterator[Work]) -> Iterator[Output]:
        """Yield the results of movable works of one shared kind, one work after the other.

        Where that is safe and pays, it takes some works before their turn, so that other ranks can have them.
        """
        for first in works:
            yield from self._in_order(first, works)

    def _in_order(self, first: Work, later: Iterator[Work] | None) -> Iterator[Output]:
        """Yield the results of a movable work in order, and then those of any `later` works."""
        self._responder.start()
        started = time.perf_counter()
        with self._executor.awaiting() as results:
            last = self._add(results, first)
            while results.position < results.length:
                yield from self._advance(results)
                while later and self._wants_more(results, last, time.perf_counter() - started):
                    work = next(later, None)
                    if work is None:
                        later = None
                    else:
                        last = self._add(results, work)

    def _add(self, results: WaitingResults, work: Work) -> Task:
        """Queue a work as one movable task, whose results go to `results`."""
        offset = results.add(work)
        task = Task(work, range(len(work)), results.home, offset=offset, costs=self._kinds.costs(work.kind))
        task.is_movable = True
        with self._lock:
            seconds = task.expected_seconds() * len(work)
            self._stealing.note_new_work(is_likely_surplus=seconds >= LEAST_SURPLUS)
            self._backlog.pending.append(task)
            if task.costs.known:
                self._rank(task)
        return task

    def _wants_more(self, results: WaitingResults, last: Task, seconds: float) -> bool:
        """Whether to take the work after `last` now, when the earlier ones have taken `seconds`."""
        held = results.open_works
        if not held:
            return True
        if seconds < _WORTH_READING_AHEAD:
            return False
        if held >= min(_READ_AHEAD_PER_RANK * self._comm.size, _MOST_READ_AHEAD):
            return False

        with self._lock:
            if self._backlog.has_input_beside(results.home) or not is_worth_moving(last, last.expected_seconds()):
                return False
            has_room = 2 * held * last.bytes_each() <= self._most_bytes
            return has_room and self._kinds.permissions.allows_any_order(last.work.kind, seconds)

    def _advance(self, results: WaitingResults) -> Iterator[Output]:
        """Pass on the results that are due, or else run one task, or else wait."""
        if results.failure:
            raise results.failure
        receipt = results.next_receipt
        if receipt:
            self._executor.settle(receipt)
            self._remember(results, receipt.timed)
            yield from results.take_next()
            results.advance(receipt.stop)
            return

        with self._lock:
            task = self._backlog.next_task(results.home)
        if task is None:
            self._wait_for(results)
        elif task.is_borrowed:
            self._responder.hurry()
            self._executor.run_and_send(task)
        elif task.at_home.start != results.position:  # It runs before its turn, so its results must wait.
            self._executor.run_and_send(task)
        else:
            yield from self._executor.run(task)
            self._remember(results, list(task.timed.items()))
            results.advance(task.at_home.stop)

    def _remember(self, results: WaitingResults, timed: list[tuple[int, float]]) -> None:
        """Keep the times of some items of one task, which go by their numbers at home, for a later round."""
        if not timed:
            return
        first_item, _ = timed[0]
        work, offset = results.work_of(first_item)
        costs = self._kinds.costs(work.kind)
        if self._is_in_loop() or costs.passes > 1:
            with self._lock:
                ranking.remember(work, costs, {item - offset: seconds for item, seconds in timed})

    def _rank(self, task: Task) -> None:
        """Have the longest items of a task start first, once something is known of their costs."""
        task.is_ranked = bool(task.costs.known or task.expected_seconds())
        long = ranking.long_items(task, self._backlog.seconds())
        if not long.seconds:
            return
        if self._kinds.permissions.allows_any_order(task.work.kind, sum(long.seconds.values())):
            self._backlog.replace_unstarted(task, ranking.singled_out(task, long))

    def _wait_for(self, results: WaitingResults) -> None:
        """Wait until results that are due have come, or a task of another rank's."""

        def can_go_on() -> bool:
            self._look_for_work()
            return bool(results.next_receipt or results.failure or self._backlog.has_borrowed)

        with self._executor.idling():
            mpi.wait(can_go_on, self._comm.poll)
        self._backlog.is_waiting = self._backlog.has_borrowed

    def _help(self) -> None:
        """Run tasks of other ranks while this one waits in an agreement."""
        while self.is_sharing:
            self._look_for_work()
            with self._lock:
                task = self._backlog.next_task(home=None)
            if task is None:
                return
            self._responder.hurry()
            self._executor.run_and_send(task)

    def _look_for_work(self) -> None:
        """With no task to run, take in results, answer other ranks and ask them for work."""
        self._backlog.is_waiting = True
        self._executor.move_results()
        if self._stealing.needs_idle_rank:
            with self._lock:
                self._stealing.while_idle()

    def _poll(self) -> None:
        """Look at the tasks, if that is due. The main thread calls this every few milliseconds.

        It looks less often while all tasks are quick.
        """
        backlog = self._backlog
        now = time.monotonic()
        silence = now - backlog.polled
        backlog.polled = now
        if now < self._next_look and silence < COSTLY_SECONDS:
            return
        if backlog.is_waiting or not (backlog.running or self._executor.awaited):
            return

        if silence >= COSTLY_SECONDS:
            self._stealing.victim.note_long_call()
        self._look_at_tasks(silence)
        self._next_look = now + max(_LOOK_SECONDS, self._stealing.victim.quiet_seconds / 2)

    def _look_at_tasks(self, silence: float) -> None:
        """Time the items that have ended, rank those that have not started, and answer other ranks."""
        backlog = self._backlog
        if self._responder.error:
            raise self._responder.error
        with self._lock:
            backlog.observe(silence)
        if not self.is_sharing:
            return

        self._executor.move_results()
        unranked = self._unranked_task()
        if unranked or self._stealing.needs_busy_rank:
            with self._lock, backlog.paused():
                if unranked:
                    self._rank(unranked)
                self._stealing.while_busy()

    def _unranked_task(self) -> Task | None:
        """Give the innermost running task, if it is movable and has not been searched for long items."""
        if not self._backlog.running:
            return None
        task = self._backlog.running[-1]
        return task if task.is_movable and not task.is_ranked else None

    def _respond(self) -> float:
        """Answer other ranks from the responder's thread, if the main thread is not polling.

        Give the seconds until the responder's next call.
        """
        silence = time.monotonic() - self._backlog.polled
        if silence < RESPONSE_SECONDS or self._backlog.is_waiting:
            return max(RESPONSE_SECONDS, self._stealing.victim.quiet_seconds)

        self._stealing.victim.note_long_call()
        if self._stealing.needs_busy_rank:
            self._backlog.observe(silence)
            self._stealing.while_busy()
        if self._comm.messages.is_sending:
            self._comm.messages.delivered()
        return min(max(RESPONSE_SECONDS, silence / _RESPONSES_PER_SILENCE), _LONGEST_RESPONSE_SECONDS)
