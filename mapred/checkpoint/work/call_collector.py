"""Collecting the results and the counts of a task's calls, of which only whole ones can be saved."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np

from mapred.columns.column import Bools, Column, Ints
from mapred.storage.store import Store
from mapred.udf.calls import Returned

_LARGEST_COUNT = 1 << 62


class Ended(NamedTuple):
    """Consecutive calls that have ended."""

    items: range
    seconds: float
    is_whole: Bools
    """For each, whether all that it gave is known. The other fields leave out those for which it is not."""
    sizes: Ints
    counts: dict[tuple[int, str], int]
    results: Iterable[Column]


class CallCollector:
    def __init__(self, first: int, new_store: Callable[[], Store], *, is_lost: bool) -> None:
        """The call for the item `first` `is_lost` if it has already given results that were not collected."""
        self._new_store = new_store
        self._begin(first, is_lost=is_lost)

    def _begin(self, item: int, *, is_lost: bool) -> None:
        self.item = item
        """The first call that has not ended."""
        self.seconds = 0.0
        """How long that call has taken so far."""
        self._results: Store | None = None
        self._counts: defaultdict[tuple[int, str], int] = defaultdict(int)
        self._lost = {item} if is_lost else set()

    def add(self, returned: Returned, counted: dict[str, int]) -> Ended | None:
        """Take the next results. `counted` has the side counts that were added while they were made."""
        if not self._add_counts(returned, counted):
            self._begin(returned.stop, is_lost=returned.is_open)
            return None
        self._lost.update(item for item, _ in returned.rejected)  # A restart tries these again.
        items = returned.items()
        whole = int(np.searchsorted(items, returned.stop))
        ended = None
        if returned.stop > self.item:
            ended = self._ended(range(self.item, returned.stop), items[:whole], returned.column[:whole])
            open_counts = {key: number for key, number in self._counts.items() if key[0] == returned.stop}
            self._begin(returned.stop, is_lost=False)
            self._counts.update(open_counts)
        if whole < len(items) and self.item not in self._lost:
            self._results = self._results or self._new_store()
            self._results.append(returned.column[whole:])
        return ended

    def _add_counts(self, returned: Returned, counted: dict[str, int]) -> bool:
        """It gives whether it is known which call each count is from."""
        by_name = {key.partition(" ")[2]: number for key, number in counted.items() if key.startswith("counter ")}
        if returned.counts:
            for count in returned.counts():
                self._counts[count.call, count.name] += count.number
        elif returned.stop + returned.is_open == self.item + 1:
            for name, number in by_name.items():
                self._counts[self.item, name] += number
        elif by_name:
            return False
        return all(abs(number) < _LARGEST_COUNT for number in self._counts.values())

    def _ended(self, ended: range, items: Ints, results: Column) -> Ended:
        is_whole = np.ones(len(ended), bool)
        is_whole[[item - ended.start for item in self._lost if item in ended]] = False
        sizes = np.bincount(items - ended.start, minlength=len(ended))
        earlier: Iterable[Column] = ()
        if self._results and is_whole[0]:
            sizes[0] += self._results.rows
            earlier = self._results.drain()
        if not is_whole.all():
            results = results[np.flatnonzero(is_whole[items - ended.start])]
        places = np.cumsum(is_whole) - 1
        counts = {
            (int(places[item - ended.start]), name): number
            for (item, name), number in self._counts.items()
            if item in ended and item not in self._lost
        }
        return Ended(ended, self.seconds, is_whole, sizes[is_whole], counts, chain(earlier, [results]))
