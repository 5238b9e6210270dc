"""The tasks that one rank holds: which starts next, and which items an idle rank gets."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from mapred.scheduling.task import COSTLY_SECONDS, Home, Task
from mapred.scheduling.work import WorkKind

LEAST_SURPLUS = 0.008
"""Fewer seconds of work are done before another rank could have asked for them."""
_BYTES_PER_SECOND = 200e6
"""Work moves if its input and results come to less than this for each second that it takes.

Packing, sending and storing bytes is about five times as fast, so the rank that is helped gains most of that time.
"""
_BUSY_FACTOR = 10  # A rank that still has work of its own gets only what is so much more clearly worth moving.


class _Estimate(NamedTuple):
    task: Task
    each: float
    """The seconds of each of its unstarted items."""

    @property
    def seconds(self) -> float:
        return self.each * len(self.task.unstarted)


class Surplus(NamedTuple):
    """The unstarted work that would take less time to move than to do."""

    seconds: float
    last_item: float
    """The seconds of the item that is likely to start last."""


class Backlog:
    """Whoever calls this holds the scheduler's lock. Only the items of a running task are claimed without it."""

    def __init__(self) -> None:
        self.pending: list[Task] = []
        self.running: list[Task] = []
        """The tasks that have started. Each runs inside the one before, or while that one waits."""
        self.is_waiting = False
        """Whether the main thread is looking for a task. It then sees to other ranks itself."""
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
        """Take out the task to start, of those for this home and those that are borrowed.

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
        """Take the tasks that all unstarted items of this one have been cut into."""
        self.pending = [each for each in self.pending if each is not task] + parts

    def observe(self, silence: float) -> None:
        """Learn from the items that have ended, when there has been no poll for so many seconds."""
        for task in self.running:
            task.observe(silence)

    def clear(self) -> None:
        self.pending = []
        self.running = []

    def drop(self, home: Home) -> None:
        self.pending = [task for task in self.pending if task.home != home]

    @contextmanager
    def paused(self) -> Iterator[None]:
        """A block whose time is not that of any running task. The main thread enters it without the lock."""
        clocks = {task.stopwatch: clock for task in self.running if (clock := task.stopwatch.clock)}
        for stopwatch in clocks:
            stopwatch.stop()
        try:
            yield
        finally:
            for stopwatch, clock in clocks.items():
                stopwatch.start(clock)

    def surplus(self, may_move: Callable[[WorkKind], bool]) -> Surplus:
        estimates = [estimate for group in self._groups(may_move, 1) for estimate in group]
        shortest = min((estimate.each for estimate in estimates), default=0.0)
        return Surplus(sum(estimate.seconds for estimate in estimates), shortest)

    def spent(self) -> float:
        """The longest that any of the running tasks has run."""
        return max((task.stopwatch.seconds for task in self.running), default=0.0)

    def seconds(self) -> float:
        """How long all tasks are likely to take."""
        tasks = (task for task in self._tasks if len(task.unstarted))
        return self.rest_of_call() + sum(task.expected_seconds() * len(task.unstarted) for task in tasks)

    def is_known(self) -> bool:
        """Whether most of those seconds are known from an earlier round."""
        known = sum(task.known * len(task.unstarted) for task in self.pending)
        return known > 0 and known > 0.75 * (self.seconds() - self.rest_of_call())

    def is_timed(self) -> bool:
        """Whether each task has had an item like its own timed."""
        return all(task.expected_seconds() for task in self._tasks)

    def is_helping(self) -> bool:
        return any(task.is_borrowed for task in self._tasks)

    def has_long_calls(self) -> bool:
        calls = (task for task in self._tasks if task.work.kind.is_call)
        return any(task.expected_seconds() >= COSTLY_SECONDS for task in calls)

    def has_input_beside(self, home: Home) -> bool:
        """Whether unstarted splits or chunks of another home are there for idle ranks to take."""
        others = (task for task in self._tasks if task.home != home and task.is_movable)
        return any(len(task.unstarted) and not task.work.kind.is_call for task in others)

    def movable_kinds(self) -> list[WorkKind]:
        """The kinds of the tasks that have unstarted items, and whose records may leave this rank."""
        return [task.work.kind for task in self._tasks if task.is_movable and len(task.unstarted)]

    def give(self, may_move: Callable[[WorkKind], bool], theirs: float, most_bytes: int) -> list[Task]:
        """Cut off so much that this rank ends at about the same time as one that has `theirs` seconds of work."""
        groups = self._groups(may_move, _BUSY_FACTOR if theirs else 1)
        if not groups:
            return []
        totals = [sum(each.seconds for each in group) for group in groups]
        largest = groups[totals.index(max(totals))]
        mine = sum(totals) - max(totals) + self.rest_of_call()
        given = []
        for task, each in sorted(largest, key=lambda estimate: (-estimate.each, -estimate.task.at_home.start)):
            count = len(task.unstarted)
            wanted = min(count, int((count + (mine - theirs) / each + 1) / 2))
            part = self._cut(task, wanted, most_bytes)
            if part:
                part.assumed = each
                given.append(part)
                most_bytes -= part.work.nbytes(part.items)
                theirs += each * len(part.unstarted)
            mine += each * len(task.unstarted)
        return given

    def rest_of_call(self) -> float:
        """How much longer the item at hand is likely to run."""
        if not self.running:
            return 0.0
        task = self.running[-1]
        return max(0.0, task.expected_seconds() - task.current_seconds)

    def _cut(self, task: Task, count: int, most_bytes: int) -> Task | None:
        """Take up to so many items from the back of a task."""
        stop = task.unstarted.stop
        while count > 0 and task.work.nbytes(slice(stop - count, stop)) > most_bytes:
            count //= 2
        if count <= 0:
            return None
        start = task.unstarted.cut(stop - count)
        if start == task.first and task in self.pending:
            self.pending.remove(task)
        return task.part(range(start, stop)) if start < stop else None

    def _groups(self, may_move: Callable[[WorkKind], bool], factor: int) -> list[list[_Estimate]]:
        """For each home, the tasks whose unstarted items are worth moving, by this factor."""
        by_home: defaultdict[Home, list[Task]] = defaultdict(list)
        for task in self._tasks:
            if task.is_movable and len(task.unstarted) and may_move(task.work.kind):
                by_home[task.home].append(task)
        current = {task.home: task.current_seconds for task in self.running if not task.known}
        groups = []
        for home, tasks in by_home.items():
            items = max(1, sum(len(task.unstarted) for task in tasks))
            estimates = [_Estimate(task, task.seconds_each(current.get(home, 0.0), items)) for task in tasks]
            if sum(estimate.seconds for estimate in estimates) >= LEAST_SURPLUS:
                groups.append([each for each in estimates if is_worth_moving(each.task, each.each, factor)])
        return list(filter(None, groups))


def is_worth_moving(task: Task, seconds: float, factor: int = 1) -> bool:
    """Whether an item of this task that takes so long takes less time to move than to do, by this factor."""
    spare_bytes = seconds * (_BYTES_PER_SECOND / factor - task.costs.output.bytes_per_second)
    return spare_bytes > 0 and spare_bytes > task.bytes_each()


def _urgency(task: Task) -> tuple[float, bool, int]:
    seconds = task.expected_seconds() if task.is_long else 0.0
    return -seconds, not task.is_borrowed, task.at_home.start
