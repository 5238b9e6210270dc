"""The tasks that one rank holds: which starts next, and which items an idle rank gets."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from mapred.scheduling.task import COSTLY_SECONDS, Home, Task
from mapred.scheduling.work import WorkKind

LEAST_SURPLUS = 0.008
"""A surplus of fewer seconds is not offered: it would be done before another rank could have asked for it."""
_BYTES_PER_SECOND = 200e6
"""Work moves if its input and results come to less than this for each second that it takes.

Packing, sending and storing bytes is about five times as fast, so the rank that is helped gains most of that time.
"""
_BUSY_FACTOR = 10  # For a thief that still has work of its own, that limit is this many times as strict.
_MOSTLY = 0.75  # A backlog counts as known if more than this share of its unstarted seconds is remembered.


class _Estimate(NamedTuple):
    """How long the unstarted items of a task are likely to take."""

    task: Task
    seconds_each: float
    """The seconds of each of its unstarted items."""

    @property
    def seconds(self) -> float:
        return self.seconds_each * len(self.task.unstarted)


class Surplus(NamedTuple):
    """The unstarted work that would take less time to move than to do."""

    seconds: float
    last_item: float
    """The seconds of the item that is likely to start last."""


class Backlog:
    """The pending and the running tasks of this rank.

    Whoever calls this holds the scheduler's lock. Only the items of a running task are claimed without it.
    """

    def __init__(self) -> None:
        self.pending: list[Task] = []
        """The tasks that have yet to start."""
        self.running: list[Task] = []
        """The tasks that have started. Each runs inside the one before, or while that one waits."""
        self.is_waiting = False
        """Whether the main thread is looking for a task. It then answers other ranks itself."""
        self.polled = time.monotonic()
        """When the main thread last polled, which it does between any two long calls."""

    @property
    def _tasks(self) -> list[Task]:
        return self.running + self.pending

    @property
    def has_borrowed(self) -> bool:
        """Whether a task of another rank's has yet to start."""
        return any(task.is_borrowed for task in self.pending)

    def next_task(self, home: Home | None) -> Task | None:
        """Remove and give the task to start next, from among this home's tasks and the borrowed ones.

        Long items come first, the longest before the others. Then come borrowed tasks, for which another rank
        waits, and then the others in the order of their results.
        """
        if not self.pending:
            return None
        candidates = [task for task in self.pending if task.is_borrowed or task.home == home]
        if not candidates:
            return None
        task = min(candidates, key=_urgency)
        self.pending.remove(task)
        return task

    def start(self, task: Task) -> None:
        self.running.append(task)
        self.is_waiting = False

    def end(self, task: Task) -> None:
        if task in self.running:  # After a failure it is gone already.
            self.running.remove(task)

    def replace_unstarted(self, task: Task, parts: list[Task]) -> None:
        """Queue the `parts` that all unstarted items of a task have been cut into, in place of that task."""
        self.pending = [each for each in self.pending if each is not task] + parts

    def observe(self, silence: float) -> None:
        """Learn from the items that have ended. There has been no poll for `silence` seconds."""
        for task in self.running:
            task.observe(silence)

    def clear(self) -> None:
        self.pending = []
        self.running = []

    def drop(self, home: Home) -> None:
        """Forget the pending tasks of one home."""
        self.pending = [task for task in self.pending if task.home != home]

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the stopwatches of all running tasks during a block. The main thread enters it without the lock."""
        clocks = {}
        for task in self.running:
            clock = task.stopwatch.clock
            if clock:
                clocks[task.stopwatch] = clock

        for stopwatch in clocks:
            stopwatch.stop()
        try:
            yield
        finally:
            for stopwatch, clock in clocks.items():
                stopwatch.start(clock)

    def surplus(self, may_move: Callable[[WorkKind], bool]) -> Surplus:
        """Estimate the unstarted work that is worth moving to an idle rank, of the kinds that `may_move`."""
        groups = self._estimates_by_home(may_move, factor=1)
        estimates = [estimate for group in groups for estimate in group]
        shortest = min((estimate.seconds_each for estimate in estimates), default=0.0)
        return Surplus(seconds=sum(estimate.seconds for estimate in estimates), last_item=shortest)

    def spent(self) -> float:
        """Give the longest time that any of the running tasks has run, in seconds."""
        return max((task.stopwatch.seconds for task in self.running), default=0.0)

    def seconds(self) -> float:
        """Estimate how long the rest of all tasks will take."""
        tasks = (task for task in self._tasks if len(task.unstarted))
        return self.rest_of_call() + sum(task.expected_seconds() * len(task.unstarted) for task in tasks)

    def is_known(self) -> bool:
        """Whether the time of most unstarted work is remembered from an earlier round, and not just estimated."""
        known = sum(task.known * len(task.unstarted) for task in self.pending)
        return known > 0 and known > _MOSTLY * (self.seconds() - self.rest_of_call())

    def is_timed(self) -> bool:
        """Whether every task has an estimate, because an item of its kind has been timed."""
        return all(task.expected_seconds() for task in self._tasks)

    def is_helping(self) -> bool:
        """Whether any task, running or pending, is borrowed."""
        return any(task.is_borrowed for task in self._tasks)

    def has_long_calls(self) -> bool:
        """Whether the items of any task are single calls that are likely to be costly."""
        calls = (task for task in self._tasks if task.work.kind.is_call)
        return any(task.expected_seconds() >= COSTLY_SECONDS for task in calls)

    def has_input_beside(self, home: Home) -> bool:
        """Whether unstarted splits or chunks of another home are there for idle ranks to take."""
        others = (task for task in self._tasks if task.home != home and task.is_movable)
        return any(len(task.unstarted) and not task.work.kind.is_call for task in others)

    def movable_kinds(self) -> list[WorkKind]:
        """Give the kinds of the tasks that have unstarted items, and whose records may leave this rank."""
        return [task.work.kind for task in self._tasks if task.is_movable and len(task.unstarted)]

    def give(self, may_move: Callable[[WorkKind], bool], theirs: float, most_bytes: int) -> list[Task]:
        """Cut off tasks for a thief that has `theirs` seconds of work, so that both ranks end at about the same time.

        All come from the home with the largest surplus, and together they take no more than `most_bytes`.
        """
        factor = _BUSY_FACTOR if theirs else 1
        groups = self._estimates_by_home(may_move, factor)
        if not groups:
            return []
        totals = [sum(estimate.seconds for estimate in group) for group in groups]
        largest = groups[totals.index(max(totals))]
        longest_first = sorted(largest, key=lambda estimate: (-estimate.seconds_each, -estimate.task.at_home.start))

        # `mine` and `theirs` are the seconds that each rank has so far. Each task is divided to bring them level.
        mine = sum(totals) - max(totals) + self.rest_of_call()
        given = []
        for task, seconds_each in longest_first:
            count = len(task.unstarted)
            lead_in_items = (mine - theirs) / seconds_each
            wanted = min(count, int((count + lead_in_items + 1) / 2))
            part = self._cut(task, wanted, most_bytes)
            if part:
                part.assumed = seconds_each
                given.append(part)
                most_bytes -= part.work.nbytes(part.items)
                theirs += seconds_each * len(part.unstarted)
            mine += seconds_each * len(task.unstarted)
        return given

    def rest_of_call(self) -> float:
        """Estimate how many more seconds the item that is running will take."""
        if not self.running:
            return 0.0
        task = self.running[-1]
        return max(0.0, task.expected_seconds() - task.current_seconds)

    def _cut(self, task: Task, count: int, most_bytes: int) -> Task | None:
        """Cut up to `count` items, of at most `most_bytes` in all, from the back of a task, or else give None."""
        stop = task.unstarted.stop
        while count > 0 and task.work.nbytes(slice(stop - count, stop)) > most_bytes:
            count //= 2
        if count <= 0:
            return None
        start = task.unstarted.cut(stop - count)
        if start == task.first and task in self.pending:
            self.pending.remove(task)
        return task.part(range(start, stop)) if start < stop else None

    def _estimates_by_home(self, may_move: Callable[[WorkKind], bool], factor: int) -> list[list[_Estimate]]:
        """Estimate the tasks whose unstarted items are worth moving by this factor, in a list for each home."""
        by_home: defaultdict[Home, list[Task]] = defaultdict(list)
        for task in self._tasks:
            if task.is_movable and len(task.unstarted) and may_move(task.work.kind):
                by_home[task.home].append(task)

        current_seconds = {task.home: task.current_seconds for task in self.running if not task.known}
        groups = []
        for home, tasks in by_home.items():
            items = max(1, sum(len(task.unstarted) for task in tasks))
            running_for = current_seconds.get(home, 0.0)
            estimates = [_Estimate(task, task.seconds_each(running_for, items)) for task in tasks]
            if sum(estimate.seconds for estimate in estimates) >= LEAST_SURPLUS:
                worthwhile = [each for each in estimates if is_worth_moving(each.task, each.seconds_each, factor)]
                if worthwhile:
                    groups.append(worthwhile)
        return groups


def is_worth_moving(task: Task, seconds: float, factor: int = 1) -> bool:
    """Whether an item of this task, which takes `seconds`, is quicker to move than to do, by this factor."""
    spare_bytes = seconds * (_BYTES_PER_SECOND / factor - task.costs.output.bytes_per_second)
    return spare_bytes > 0 and spare_bytes > task.bytes_each()


def _urgency(task: Task) -> tuple[float, bool, int]:
    """Give a task's sort key: long items by falling time, then borrowed tasks, then the order of results."""
    seconds = task.expected_seconds() if task.is_long else 0.0
    return -seconds, not task.is_borrowed, task.at_home.start
