"""Starting the longest items first, so that none of them is left for the end of a step."""

from typing import NamedTuple

import numpy as np

from mapred.metrics.steps import Floats
from mapred.scheduling.costs import Costs
from mapred.scheduling.task import COSTLY_SECONDS, Task
from mapred.scheduling.work import Work

_MOST_SINGLED_OUT = 64
_FEW_ITEMS = 4096  # Hashing so many takes no time to speak of.
_HASHING_SECONDS = 2e-5  # For items that take longer, neither does hashing more.
_ABOVE_THE_REST = 1.2
_FAR_ABOVE_THE_REST = 4  # for a split or a chunk, which can still be divided once it has started


class LongItems(NamedTuple):
    """The items of a task that should start before the others."""

    seconds: dict[int, float]
    """How long each is likely to take."""
    are_known: bool = False
    """Whether that is what they took in an earlier round, and not an estimate from their sizes."""


def remember(work: Work, costs: Costs, timed: dict[int, float]) -> None:
    """Keep the seconds of some items for a later round."""
    identities = work.identities(np.array(list(timed)))
    if identities is not None:
        for identity, seconds in zip(identities.tolist(), timed.values(), strict=True):
            costs.remember(identity, seconds if seconds >= COSTLY_SECONDS else None)


def long_items(task: Task, load: float) -> LongItems:
    """The long items of a task that matter on a rank with so many seconds of work, unless all are much alike."""
    items = slice(task.unstarted.start, task.unstarted.stop)
    count = items.stop - items.start
    if count < 2 or not (task.costs.known or task.expected_seconds() * count >= COSTLY_SECONDS):
        return LongItems({})
    remembered = _remembered(task, items)
    seconds = _by_size(task, items) if remembered is None else remembered
    if seconds is None or seconds.max() < _ABOVE_THE_REST * seconds.min():
        return LongItems({})
    rows = np.flatnonzero(seconds >= max(COSTLY_SECONDS, load / _MOST_SINGLED_OUT))
    rows = rows[np.argsort(-seconds[rows])[:_MOST_SINGLED_OUT]]
    found = dict(zip((rows + items.start).tolist(), seconds[rows].tolist(), strict=True))
    return LongItems(found, are_known=remembered is not None)


def _remembered(task: Task, items: slice) -> Floats | None:
    """The seconds that each item took in an earlier round, or 0. None if no item is known."""
    is_cheap_to_hash = items.stop - items.start <= _FEW_ITEMS or task.expected_seconds() > _HASHING_SECONDS
    if not (task.costs.known and is_cheap_to_hash):
        return None
    identities = task.work.identities(np.arange(items.start, items.stop))
    if identities is None:
        return None
    seconds = task.costs.known_seconds(identities)
    return seconds if seconds.any() else None


def _by_size(task: Task, items: slice) -> Floats | None:
    """The likely seconds of each item that is larger than most, and 0 for the others."""
    sizes = task.work.sizes
    if sizes is None or task.costs.seconds(max(1, sizes[items].max())) < COSTLY_SECONDS:
        return None
    seconds = task.costs.seconds_of_each(sizes[items].astype(np.float64))
    factor = _ABOVE_THE_REST if task.work.kind.is_call else _FAR_ABOVE_THE_REST
    return np.where(seconds > factor * np.sort(seconds)[len(seconds) // 2], seconds, 0.0)


def singled_out(task: Task, long: LongItems) -> list[Task]:
    """Cut all unstarted items from a task: each long one as a task, and those between two as another."""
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
