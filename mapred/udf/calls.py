"""Work whose items are calls of one of the user's functions. A checkpoint may have the results of some."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from mapred.columns.column import Column, Ints, Primitive, Struct, array_of, concat, fields_of
from mapred.kernels.work_range import WorkRange
from mapred.metrics.counters import Counts
from mapred.scheduling.scheduler import Scheduler
from mapred.scheduling.work import Output, Work
from mapred.udf.call_ids import CallIds

_SLICE_SECONDS = 0.05  # A checkpoint gets the results of the calls that have ended at least so often.


class Returned(NamedTuple):
    """The next results of a task's calls."""

    column: Column
    first: int
    """The item that `sources` counts from."""
    sources: Callable[[], Ints]
    """Gives the item of each row, counted from `first`."""
    stop: int
    """The calls before this item have ended, and have no further results."""
    is_open: bool = False
    """Whether the call for the item `stop` has begun."""
    counts: Callable[[], list[Counts]] | None = None
    """Gives what each item has counted since the last results, if that is known."""
    rejected: Sequence[tuple[int, int]] = ()
    """The records that were set aside, each as its item and its row within that item."""
    note: Any = None
    """What else the owner must know of these results, such as the type of sort keys. It becomes the Output's note."""

    @staticmethod
    def of_item(column: Column, item: int, *, is_last: bool) -> Returned:
        """Wrap results that all came from one item. If they are its last, its call has ended."""
        stop = item + 1 if is_last else item
        return Returned(
            column, first=item, sources=lambda: np.zeros(len(column), np.int64), stop=stop, is_open=not is_last
        )

    def items(self) -> Ints:
        """Give the item that each row came from."""
        return self.first + self.sources()


class Traced(NamedTuple):
    """Results, each beside the item that it came from, in the order of those items."""

    items: Ints
    column: Column

    def part(self, rows: slice) -> Traced:
        return Traced(self.items[rows], self.column[rows])

    @staticmethod
    def of(output: Output) -> Traced:
        """Take apart an output of `Calls` that are traced."""
        sources, column = fields_of(output.column)
        return Traced(output.item + array_of(sources), column)

    @staticmethod
    def spliced(parts: Sequence[Traced]) -> Traced:
        """Join the results of different items, such as those of compiled code and of the interpreter."""
        if len(parts) == 1:
            return parts[0]
        items = np.concatenate([part.items for part in parts])
        order = np.argsort(items, kind="stable")
        return Traced(items[order], concat([part.column for part in parts])[order])


class Replay(NamedTuple):
    """What a checkpoint has of some calls."""

    missing: Ints
    """The items whose calls the checkpoint lacks."""
    results: Sequence[tuple[Any, Iterator[Traced]]]
    """The results of the other items, grouped by their note: each note with the results that have it."""


class Unit(NamedTuple):
    """Where a restart looks for a call: in a split of the input or, with no split, on the rank that owns the call."""

    rank: int
    branch: int = 0
    """Which input of the pass the call's record is from."""
    split: int | None = None
    batches: int = 1
    """Into how many batches the split is cut. A restart must do the same to find their calls."""


class CallLog(ABC):
    """The saved calls of one function in one step."""

    rank: int
    is_slow = True
    """Whether the latest calls took long enough to be worth saving."""

    @abstractmethod
    def keeping(self, calls: Calls, first: int, results: Iterator[Returned]) -> Iterator[Returned]:
        """Pass on results that start at the item `first`, and keep them for the next save. It may raise Stopped."""

    @abstractmethod
    def take(self, calls: Calls) -> Replay | None:
        """Give the saved ones among these calls, and add their counts to the counters. Each is given just once."""

    @abstractmethod
    def has_own_calls(self, branch: int) -> bool:
        """Tell whether the log has saved calls of this rank's that are not those of a split."""

    @abstractmethod
    def is_elsewhere(self, branch: int = 0) -> bool:
        """Tell whether another number of ranks saved the calls that are in no split, so that they must be sent on."""

    @abstractmethod
    def fetch(self, wanted: Iterable[CallIds], branch: int = 0) -> None:
        """Collective, for calls that are elsewhere: get those with these ids."""

    @abstractmethod
    def send_to(self, owners: Callable[[CallIds], Any]) -> None:
        """Collective, for calls that are elsewhere: send each to the rank that `owners` gives for its id."""


def slice_seconds(log: CallLog | None) -> float:
    """Give the seconds for which calls may run before their results are passed on. With no log there is no limit."""
    return _SLICE_SECONDS if log else math.inf


class Calls(Work):
    """Work whose items are calls of one function, some of which a checkpoint's log may have saved.

    If it `is_traced`, an output's column is a Struct of two fields: the item of each result, counted from the output's
    item, and the result itself.

    An output without rows only carries a note. For a record that was set aside, that is its row in the output's item.
    """

    def __init__(self, log: CallLog | None, unit: Sequence[Any] | None, *, is_traced: bool) -> None:
        """`unit` has the fields of a Unit, unless the calls are this rank's own."""
        self.log = log
        self.unit = _as_unit(unit, log.rank) if log else None
        self.is_traced = is_traced

    @abstractmethod
    def returned(self, unstarted: WorkRange) -> Iterator[Returned]:
        """Claim items one by one until none is left, and give their results in order."""

    @abstractmethod
    def call_ids(self, items: slice) -> CallIds:
        """Give, for each of these items, a digest of what the function is called with."""

    @abstractmethod
    def picked(self, items: Ints) -> Self:
        """Make a work of just these items."""

    def run(self, unstarted: WorkRange) -> Iterator[Output]:
        results = self.returned(unstarted)
        if self.log:
            results = self.log.keeping(self, unstarted.start, results)
        for returned in results:
            for item, row in returned.rejected:
                yield Output(item, returned.column[:0], note=row)
            if len(returned.column) and self.is_traced:
                yield Output(returned.first, Struct(Primitive(returned.sources()), returned.column), returned.note)
            elif len(returned.column) or returned.note is not None:
                yield Output(returned.first, returned.column, returned.note)

    def outputs(self, scheduler: Scheduler, *, movable: bool) -> Iterator[Output]:
        """Give the outputs for all items, saved or new. They are in order, but for saved ones that have a note."""
        replay = self.log.take(self) if self.log else None
        if replay is None:
            return scheduler.results(self, movable=movable)
        return self._resumed(replay, scheduler, movable)

    def _resumed(self, replay: Replay, scheduler: Scheduler, movable: bool) -> Iterator[Output]:
        """Run only the calls that are missing from the checkpoint, and merge their results with the saved ones."""
        saved = _Merging(())
        for note, results in replay.results:
            if note is None:
                saved = _Merging(results)
            else:
                yield from (self._output(each, note) for each in results)

        if len(replay.missing):
            rest = self.picked(replay.missing)
            rest.is_traced = True
            for output in scheduler.results(rest, movable=movable):
                if not len(output.column):
                    yield output._replace(item=int(replay.missing[output.item]))
                    continue
                items, column = Traced.of(output)
                for each in saved.merged(Traced(replay.missing[items], column)):
                    yield self._output(each, output.note)

        yield from (self._output(each, note=None) for each in saved.rest())

    def _output(self, results: Traced, note: Any) -> Output:
        """Turn traced results into an output of the form that this work gives."""
        if self.is_traced:
            return Output(0, Struct(Primitive(results.items), results.column), note)
        return Output(int(results.items[-1]), results.column, note)


def _as_unit(fields: Sequence[Any] | None, rank: int) -> Unit:
    """Make a Unit from its fields, as another rank sends them. With no fields, it is this rank's own."""
    if isinstance(fields, Unit):
        return fields
    if not fields:
        return Unit(rank)
    return Unit(*fields)


class _Merging:
    """Saved results, which are put in their places among new ones."""

    def __init__(self, saved: Iterable[Traced]) -> None:
        self._saved = iter(saved)
        self._next = next(self._saved, None)

    def merged(self, new: Traced) -> Iterator[Traced]:
        """Yield these new results in order with all the saved ones that come before the last of them."""
        while self._next is not None and self._next.items[0] < new.items[-1]:
            count = int(np.searchsorted(self._next.items, new.items[-1]))
            saved = self._next.part(slice(count))
            self._next = self._next.part(slice(count, None))
            if not len(self._next.items):
                self._next = next(self._saved, None)

            before = int(np.searchsorted(new.items, saved.items[-1]))
            yield Traced.spliced([new.part(slice(before)), saved])
            new = new.part(slice(before, None))
        yield new

    def rest(self) -> Iterator[Traced]:
        """Yield the saved results that come after all new ones."""
        if self._next is not None:
            yield self._next
            yield from self._saved
