"""The calls that earlier runs have saved, as a rank looks them up.

A piece of calls starts with a message of their ids, of how many results each has, and of what they have counted. Each
further message is a column of their results.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mapred.columns.column import BATCH_BYTES, Bytes, Column, Ints, array_of, concat, fields_of, offsets_of
from mapred.scheduling.wire import from_message
from mapred.storage.store import Store
from mapred.udf.call_ids import CallIds
from mapred.udf.calls import Traced

BYTES_PER_CALL = 48
"""What a saved call takes in memory, beside its results."""


class Heads(NamedTuple):
    """The first message of a piece of calls."""

    ids: CallIds
    sizes: Ints
    counters: list[str]
    counts: Ints
    """A row for each call, and a column for each counter."""

    @staticmethod
    def of(message: Bytes) -> "Heads":
        counters, (column,) = from_message(message)
        ids, sizes, counts = map(array_of, fields_of(column))
        return Heads(ids, sizes, counters, counts)


class CallIndex:
    """Finds calls by their ids. Each is found just once, as equal records need not give equal results."""

    def __init__(self, ids: CallIds) -> None:
        keys = _as_keys(ids)
        self._order = np.argsort(keys, kind="stable")
        self._sorted = keys[self._order]
        self._taken = np.zeros(len(ids), np.int32)
        """At the first place of each id: how many calls with that id have been found."""

    def take(self, ids: CallIds) -> Ints:
        """Give the position of a call with each id, or -1 if no such call is left."""
        found = np.full(len(ids), -1)
        if not len(self._sorted):
            return found

        order = np.argsort(_as_keys(ids), kind="stable")
        keys = _as_keys(ids)[order]
        firsts = np.searchsorted(self._sorted, keys)
        repeats = np.arange(len(keys)) - np.searchsorted(keys, keys)  # How many equal keys come before each.
        places = firsts + self._taken.take(firsts, mode="clip") + repeats
        hits = places < np.searchsorted(self._sorted, keys, "right")

        np.add.at(self._taken, firsts[hits], 1)
        found[order[hits]] = self._order[places[hits]]
        return found


def _as_keys(ids: CallIds) -> Any:
    """View each id as one string of 16 bytes, which NumPy can sort and search."""
    return np.ascontiguousarray(ids).view("S16").reshape(-1)


class _PieceCalls(NamedTuple):
    """The calls that have come from one piece."""

    first: int
    """The number of the piece's first call, among all those that were added."""
    note: Any
    counters: list[str]
    counts: Ints


class SavedCalls:
    """Some calls of one function. Add them all, and then look them up."""

    def __init__(self, results: Store) -> None:
        """The calls' results go into this Store."""
        self._results = results
        self._parts: list[_PieceCalls] = []
        self._ids: list[CallIds] = []
        self._sizes: list[Ints] = []
        self._index: CallIndex | None = None
        self.count = 0

    def add(self, note: Any, messages: Iterator[Bytes], calls: Ints | None = None) -> None:
        """Add the calls of a piece, or those at these rising positions in it."""
        heads = Heads.of(next(messages))
        chosen = np.arange(len(heads.ids)) if calls is None else calls
        self._parts.append(_PieceCalls(self.count, note, heads.counters, heads.counts[chosen]))
        self._ids.append(heads.ids[chosen])
        self._sizes.append(heads.sizes[chosen])
        self.count += len(chosen)

        ends = np.cumsum(heads.sizes)
        start = 0
        for _, (column,) in map(from_message, messages):
            rows = np.arange(start, start + len(column))
            start += len(column)
            if calls is not None:
                call_of_row = np.searchsorted(ends, rows, "right")
                column = column[np.flatnonzero(np.isin(call_of_row, calls))]
            if len(column):
                self._results.append(column)

    def take(self, ids: CallIds) -> Ints:
        """Give the number of a saved call for each id, or -1. No call is given twice."""
        if self._index is None:
            self._index = CallIndex(np.concatenate(self._ids))
            self._offsets = offsets_of(np.concatenate(self._sizes))
            self._ids = []
            self._sizes = []
        return self._index.take(ids)

    def by_note(self, calls: Ints) -> Iterator[tuple[Any, Ints]]:
        """Yield each note that these calls have, with the positions in `calls` of those that have it."""
        notes = [repr(part.note) for part in self._parts]
        # Each note is known by the position of the first part that has it.
        first_with_note = np.array(list(map(notes.index, notes)))
        firsts = first_with_note[self._parts_of(calls)]
        for first in np.unique(firsts).tolist():
            yield self._parts[first].note, np.flatnonzero(firsts == first)

    def counts(self, calls: Ints) -> dict[str, int]:
        """What these calls have added to counters, by their names."""
        totals: Counter[str] = Counter()
        parts = self._parts_of(calls)
        for number in np.unique(parts).tolist():
            part = self._parts[number]
            added = part.counts[calls[parts == number] - part.first].sum(axis=0, dtype=object)
            totals.update(dict(zip(part.counters, added.tolist(), strict=True)))
        return totals

    def _parts_of(self, calls: Ints) -> Ints:
        """The position in `_parts` of the piece that each of these calls has come from."""
        return np.searchsorted([part.first for part in self._parts], calls, "right") - 1

    def results(self, calls: Ints, items: Ints) -> Iterator[Traced]:
        """Yield the results of these calls, a batch at a time, each traced to its call's item in `items`."""
        starts = self._offsets[calls]
        bounds = offsets_of(self._offsets[calls + 1] - starts)
        rows, nbytes = self._results.sizes()
        widest_row = (nbytes / rows).max(initial=8)
        step = max(1, int(4 * BATCH_BYTES / widest_row))
        for start in range(0, int(bounds[-1]), step):
            places = np.arange(start, min(start + step, bounds[-1]))
            call = np.searchsorted(bounds, places, "right") - 1  # For each place, its position in `calls`.
            yield Traced(items[call], self._rows(starts[call] + places - bounds[call], offsets_of(rows)))

    def _rows(self, rows: Ints, offsets: Ints) -> Column:
        """Give these rows of the results, whose columns start at `offsets`."""
        order = np.argsort(rows, kind="stable")
        cuts = np.searchsorted(rows[order], offsets)
        parts: list[Column] = []
        for block in np.flatnonzero(np.diff(cuts)).tolist():
            in_block = rows[order[cuts[block] : cuts[block + 1]]] - offsets[block]
            parts.append(self._results[block][in_block].compact())
        return concat(parts)[np.argsort(order)]
