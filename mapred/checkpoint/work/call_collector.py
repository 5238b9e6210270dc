"""Collecting the results and the counts of a task's calls, of which only whole ones can be saved."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Bools, Column, Ints
from mapred.storage.store import Store
from mapred.udf.calls import Returned

_LARGEST_COUNT = 1 << 62
_CountsByName = dict[str, NDArray[Any]]


class Ended(NamedTuple):
    """Consecutive calls that have ended."""

    items: range
    seconds: float
    is_whole: Bools
    """For each call, whether all that it gave is known. The fields below leave out the calls for which it is not."""
    sizes: Ints
    """The number of each call's results."""
    counts: dict[str, Ints]
    """For each counter's name, what each call has added."""
    results: Iterable[Column]


class CallCollector:
    """Takes a task's results as they come, and gives those of the calls that have ended."""

    def __init__(self, first: int, new_store: Callable[[], Store], *, is_lost: bool) -> None:
        """Start at the call for the item `first`. That `is_lost` if it has given results that were not collected."""
        self._new_store = new_store
        self._begin(first, is_lost=is_lost)

    def _begin(self, item: int, *, is_lost: bool) -> None:
        self.item = item
        """The first call that has not ended."""
        self.seconds = 0.0
        """How long that call has taken so far."""
        self._results: Store | None = None
        """The results that the call has given so far."""
        self._open_counts: dict[str, int] = {}
        """What the call has added to each counter so far."""
        self._lost = {item} if is_lost else set()
        """The items whose calls cannot be saved."""

    def add(self, returned: Returned, counted: dict[str, int]) -> Ended | None:
        """Take the next results, and give the calls that have ended with them, if any.

        `counted` has the side counts that were added while the results were made.
        """
        counts = self._counts(returned, counted)
        if counts is None:
            self._begin(returned.stop, is_lost=returned.is_open)
            return None

        self._lost.update(item for item, _ in returned.rejected)  # A restart tries these again.
        items = returned.items()
        ended_rows = int(np.searchsorted(items, returned.stop))
        ended = None
        if returned.stop > self.item:
            calls = range(self.item, returned.stop)
            ended = self._ended(calls, items[:ended_rows], returned.column[:ended_rows], counts)
            self._begin(returned.stop, is_lost=False)

        self._open_counts = {name: numbers[-1] for name, numbers in counts.items()}
        if ended_rows < len(items) and self.item not in self._lost:
            self._results = self._results or self._new_store()
            self._results.append(returned.column[ended_rows:])
        return ended

    def _counts(self, returned: Returned, counted: dict[str, int]) -> _CountsByName | None:
        """Give, for each counter, what each call that has now ended has added, and lastly what the next call has.

        It gives None if a count cannot be traced to its call, or is too large to be saved.
        """
        calls = returned.stop - self.item + 1
        counts: _CountsByName = defaultdict(lambda: np.zeros(calls, object))
        for name, number in self._open_counts.items():
            counts[name][0] += number

        by_name = {
            key.removeprefix("counter "): number for key, number in counted.items() if key.startswith("counter ")
        }
        is_one_call = returned.stop + returned.is_open == self.item + 1
        if returned.counts:
            for each in returned.counts():
                places = np.clip(each.calls - self.item, 0, calls - 1)  # A user's thread may count between calls.
                np.add.at(counts[each.name], places, each.numbers)
        elif is_one_call:
            for name, number in by_name.items():
                counts[name][0] += number
        elif by_name:
            return None

        can_be_saved = all(abs(numbers).max() < _LARGEST_COUNT for numbers in counts.values())
        return counts if can_be_saved else None

    def _ended(self, ended: range, items: Ints, results: Column, counts: _CountsByName) -> Ended:
        """Put together the calls in `ended`. `items` has the call that each row of `results` is from."""
        is_whole = np.ones(len(ended), bool)
        is_whole[[item - ended.start for item in self._lost if item in ended]] = False
        sizes = np.bincount(items - ended.start, minlength=len(ended))
        earlier: Iterable[Column] = ()
        if self._results and is_whole[0]:
            sizes[0] += self._results.rows
            earlier = self._results.drain()
        if not is_whole.all():
            results = results[np.flatnonzero(is_whole[items - ended.start])]
        of_whole = {name: numbers[:-1][is_whole].astype(np.int64) for name, numbers in counts.items()}
        return Ended(
            items=ended,
            seconds=self.seconds,
            is_whole=is_whole,
            sizes=sizes[is_whole],
            counts=of_whole,
            results=chain(earlier, [results]),
        )
