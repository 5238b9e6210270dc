"""Starting the longest items first, so that none of them is left for the end of a step."""

from typing import NamedTuple

import numpy as np

from mapred.metrics.steps import Floats
from mapred.scheduling.costs import Costs
from mapred.scheduling.task import COSTLY_SECONDS, Task
from mapred.scheduling.work import Work

_MOST_SINGLED_OUT = 64
_FEW_ITEMS = 4096  # Hashing this many items takes no time to speak of.
_HASHING_SECONDS = 2e-5  # Beside items that each take longer than this, hashing any number of them is cheap.
_ABOVE_THE_REST = 1.2  # A call stands out if it is this many times as long as the others.
_FAR_ABOVE_THE_REST = 4  # A split or a chunk must stand out further, since it can still be divided once it has started.


class LongItems(NamedTuple):
    """The items of a task that should start before the others."""

    seconds: dict[int, float]
    """How long each is likely to take, by its number in the work."""
    are_known: bool = False
    """Whether that is what they took in an earlier round, and not an estimate from their sizes."""


def remember(work: Work, costs: Costs, timed: dict[int, float]) -> None:
    """Keep the seconds of the costly items in `timed` for a later round, and forget its other items."""
    identities = work.identities(np.array(list(timed)))
    if identities is not None:
        for identity, seconds in zip(identities.tolist(), timed.values(), strict=True):
            if seconds >= COSTLY_SECONDS:
                costs.remember(identity, seconds)
            else:
                costs.remember(identity, None)


def long_items(task: Task, load: float) -> LongItems:
    """Find the items of a task that are long for a rank with `load` seconds of work. None is, if all are much alike."""
    items = slice(task.unstarted.start, task.unstarted.stop)
    count = items.stop - items.start
    if count < 2:
        return LongItems({})
    may_be_costly = task.costs.known or task.expected_seconds() * count >= COSTLY_SECONDS
    if not may_be_costly:
        return LongItems({})

    remembered = _remembered(task, items)
    seconds = _by_size(task, items) if remembered is None else remembered
    if seconds is None or seconds.max() < _ABOVE_THE_REST * seconds.min():
        return LongItems({})

    least_seconds = max(COSTLY_SECONDS, load / _MOST_SINGLED_OUT)
    rows = np.flatnonzero(seconds >= least_seconds)
    longest_first = np.argsort(-seconds[rows])
    rows = rows[longest_first[:_MOST_SINGLED_OUT]]
    found = dict(zip((rows + items.start).tolist(), seconds[rows].tolist(), strict=True))
    return LongItems(found, are_known=remembered is not None)


def _remembered(task: Task, items: slice) -> Floats | None:
    """Give the seconds that each item took in an earlier round, or 0. Give None if no item is known."""
    is_cheap_to_hash = items.stop - items.start <= _FEW_ITEMS or task.expected_seconds() > _HASHING_SECONDS
    if not (task.costs.known and is_cheap_to_hash):
        return None
    identities = task.work.identities(np.arange(items.start, items.stop))
    if identities is None:
        return None
    seconds = task.costs.known_seconds(identities)
    return seconds if seconds.any() else None


def _by_size(task: Task, items: slice) -> Floats | None:
    """Estimate the seconds of each item that is larger than most, with 0 for the others.

    Give None if the items have no sizes, or if even the largest is not costly.
    """
    sizes = task.work.sizes
    if sizes is None or task.costs.seconds(max(1, sizes[items].max())) < COSTLY_SECONDS:
        return None
    seconds = task.costs.seconds_of_each(sizes[items].astype(np.float64))
    factor = _ABOVE_THE_REST if task.work.kind.is_call else _FAR_ABOVE_THE_REST
    median = np.sort(seconds)[len(seconds) // 2]
    return np.where(seconds > factor * median, seconds, 0.0)


def singled_out(task: Task, long: LongItems) -> list[Task]:
    """Cut all unstarted items from a task into new tasks: one for each long item, and one for each gap around them."""
    stop = task.unstarted.stop
    start = task.unstarted.cut(task.first)
    parts = []
    for item in sorted(long.seconds):
        single = task.part(range(item, item + 1))
        single.is_long = True
        single.known = long.seconds[item] if long.are_known else 0.0
        parts += [task.part(range(start, item)), single]
        start = item + 1
    parts.append(task.part(range(start, stop)))
    return [part for part in parts if len(part.unstarted)]
