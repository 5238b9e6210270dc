"""A task is a range of items that one rank holds. It times them as they run."""

from typing import NamedTuple

from mapred.kernels.work_range import WorkRange
from mapred.scheduling.costs import Costs
from mapred.scheduling.stopwatch import Stopwatch
from mapred.scheduling.work import Work

COSTLY_SECONDS = 0.008
"""An item that takes so long is timed by itself. That is more than the time between two polls."""
_TRUSTED_ITEMS = 4  # A call that is still running says something of so many others. It may just have been interrupted.


class Home(NamedTuple):
    """Where results belong: a rank, and the number of a `Results` there."""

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
        """What the rank that gave it away took each item to cost. That counts until it has timed one itself."""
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
        self._bytes_each: float | None = None
        self._unobserved = items.start
        """The first item whose time has not gone into the costs."""
        self._observed_seconds = 0.0

    def part(self, items: range) -> "Task":
        """A task for some items that have been cut from this one."""
        task = Task(self.work, items, self.home, self.offset, self.costs, self.known)
        task.is_movable = self.is_movable
        task.is_borrowed = self.is_borrowed
        task.is_long = self.is_long
        task.is_ranked = self.is_ranked
        return task

    @property
    def at_home(self) -> range:
        """The numbers of its items where their results belong."""
        return range(self.offset + self.first, self.offset + self.unstarted.stop)

    @property
    def items(self) -> slice:
        """Its items in the work."""
        return slice(self.first, self.unstarted.stop)

    def bytes_each(self) -> float:
        """About what one of its items takes in a message."""
        if self._bytes_each is None:
            self._bytes_each = self.work.nbytes(self.items) / max(1, len(self.at_home))
        return self._bytes_each

    @property
    def current_seconds(self) -> float:
        """How long the item at hand has run so far."""
        return max(0.0, self.stopwatch.seconds - self._observed_seconds)

    def expected_seconds(self) -> float:
        """How long one of its items is likely to take."""
        if self.known or self.assumed:
            return self.known or self.assumed
        if not self._size:
            self._size = self.work.mean_size(slice(self.first, max(self.unstarted.stop, self.first + 1)))
        return self.costs.seconds(self._size)

    def seconds_each(self, current_seconds: float, items: int) -> float:
        """`expected_seconds`, or more if one of so many similar items has already run for `current_seconds`."""
        return self.known or max(self.expected_seconds(), current_seconds * min(1.0, _TRUSTED_ITEMS / items))

    def observe(self, silence: float, *, has_ended: bool = False) -> None:
        """Learn from the items that have ended since the last call. There has been no poll for `silence` seconds."""
        ended = self.unstarted.start - (not has_ended)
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
        elif min(seconds, silence) >= 2 * COSTLY_SECONDS:  # A poll would have followed any other that was long.
            self.timed[self.offset + ended - 1] = min(seconds, silence)
        self._unobserved = ended
        self._observed_seconds += seconds
