"""A task is a range of items that one rank holds. It times them as they run."""

from typing import NamedTuple

from mapred.kernels.work_range import WorkRange
from mapred.scheduling.costs import Costs
from mapred.scheduling.stopwatch import Stopwatch
from mapred.scheduling.work import Work

COSTLY_SECONDS = 0.008
"""An item that takes this long is timed by itself. That is more than the time between two polls."""
_TRUSTED_ITEMS = 4  # A call that is still running speaks for only this many others. It may just have been interrupted.


class Home(NamedTuple):
    """Where results belong: a rank, and the number of a `WaitingResults` there."""

    rank: int
    number: int


class Task:
    """Consecutive items of a work. It shrinks when some are given away."""

    def __init__(self, work: Work, items: range, home: Home, offset: int, costs: Costs, known: float = 0.0) -> None:
        """Item i of the work is item `offset + i` at home. `known` is the time of each item, if that is remembered."""
        self.work = work
        self.home = home
        self.offset = offset
        self.costs = costs
        self.known = known
        self.assumed = 0.0
        """The seconds of each item, as the rank that gave the task away estimated them. It is 0 once one is timed."""
        self.first = items.start
        self.unstarted = WorkRange(items.start, items.stop)
        self.is_movable = False
        self.is_borrowed = False
        self.is_long = False
        """Whether it is one item that should start before the shorter ones."""
        self.is_ranked = False
        """Whether it has been looked through for items that should start early."""
        self.stopwatch = Stopwatch()
        self.timed: dict[int, float] = {}
        """The seconds of each costly item, and of each whose time was known, by its number at home."""
        self.longest = 0.0
        """The seconds of its longest item."""
        self._size = 0.0
        """The mean size of its items, or 0 until that is needed."""
        self._bytes_each: float | None = None
        self._unobserved = items.start
        """The first item whose time has not gone into the costs."""
        self._observed_seconds = 0.0
        """How much of the stopwatch's time has gone into the costs."""

    def part(self, items: range) -> "Task":
        """Make a task of some items that have been cut from this one."""
        task = Task(self.work, items, self.home, offset=self.offset, costs=self.costs, known=self.known)
        task.is_movable = self.is_movable
        task.is_borrowed = self.is_borrowed
        task.is_long = self.is_long
        task.is_ranked = self.is_ranked
        return task

    @property
    def at_home(self) -> range:
        """The numbers that this task's items have at its home."""
        return range(self.offset + self.first, self.offset + self.unstarted.stop)

    @property
    def items(self) -> slice:
        """The numbers that this task's items have in its work."""
        return slice(self.first, self.unstarted.stop)

    def bytes_each(self) -> float:
        """Estimate the bytes that one of this task's items takes in a message."""
        if self._bytes_each is None:
            self._bytes_each = self.work.nbytes(self.items) / max(1, len(self.at_home))
        return self._bytes_each

    @property
    def current_seconds(self) -> float:
        """How long the item at hand has run so far."""
        return max(0.0, self.stopwatch.seconds - self._observed_seconds)

    def expected_seconds(self) -> float:
        """Estimate how long one of this task's items takes."""
        if self.known or self.assumed:
            return self.known or self.assumed
        if not self._size:
            stop = max(self.unstarted.stop, self.first + 1)
            self._size = self.work.mean_size(slice(self.first, stop))
        return self.costs.seconds(self._size)

    def seconds_each(self, current_seconds: float, items: int) -> float:
        """Give `expected_seconds`, or more if one of `items` similar items has already run for `current_seconds`."""
        if self.known:
            return self.known
        trusted_share = min(1.0, _TRUSTED_ITEMS / items)
        return max(self.expected_seconds(), current_seconds * trusted_share)

    def observe(self, silence: float, *, has_ended: bool = False) -> None:
        """Learn from the items that have ended since the last call. There has been no poll for `silence` seconds."""
        ended = self.unstarted.start
        if not has_ended:
            ended -= 1  # The last item that was claimed is still running.
        count = ended - self._unobserved
        if count <= 0:
            return

        seconds = self.current_seconds
        self.costs.observe(seconds, count, self.work.mean_size(slice(self._unobserved, ended)))
        self.assumed = 0.0
        self.longest = max(self.longest, seconds / count)

        if seconds >= COSTLY_SECONDS * count or self.known:
            for item in range(self._unobserved, ended):
                self.timed[self.offset + item] = seconds / count
        elif min(seconds, silence) >= 2 * COSTLY_SECONDS:
            # The last item was the long one: a poll would have followed any other that was long.
            self.timed[self.offset + ended - 1] = min(seconds, silence)

        self._unobserved = ended
        self._observed_seconds += seconds
