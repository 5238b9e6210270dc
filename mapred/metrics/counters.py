"""Counting events across ranks."""

import operator
from collections import defaultdict
from collections.abc import Callable, KeysView
from typing import Any, NamedTuple, SupportsIndex

import msgpack  # type: ignore[import-untyped, unused-ignore]
import numpy as np
from numpy.typing import NDArray

from mapred.comm.communicator import Communicator


class Counter:
    """A count that every rank adds to. Get one from `Context.counter`, and pass it as a side input.

    Example:
        @mapper
        def numbers(line: str, *, blank: Counter) -> Iterator[int]:
            if line:
                yield int(line)
            else:
                blank.add()

        total = lines.map(numbers, blank=ctx.counter("blank")).sum()
    """

    def __init__(self, name: str = "") -> None:
        self._name = name
        self._value = 0
        self._unshared = 0  # What this rank has added since the ranks last summed their counts.

    def add(self, n: SupportsIndex = 1) -> None:
        """Add n to the count. It shows in `value` once the step has finished."""
        number = operator.index(n)
        self._unshared += number
        if _trace:
            _trace.note(self, number)

    @property
    def value(self) -> int:
        """The total over all ranks as of the last finished step. Reading it is not collective."""
        return self._value

    def __deepcopy__(self, memo: object) -> "Counter":
        return self


class Counts(NamedTuple):
    """What some calls of a function have added to one counter."""

    counter: Counter
    calls: NDArray[np.int64]
    numbers: NDArray[Any]
    """What each of those calls has added. These are Python's ints, which do not wrap."""

    @property
    def name(self) -> str:
        return self.counter._name

    def where(self, chosen: NDArray[np.bool_]) -> "Counts":
        return Counts(self.counter, self.calls[chosen], self.numbers[chosen])

    def undo(self) -> None:
        self.counter._unshared -= self.numbers.sum()


class CountTrace:
    """A block in which all that is added to counters is noted, with the call that `position` says is running."""

    def __init__(self, position: Callable[[], int]) -> None:
        self._position = position
        self._added: defaultdict[Counter, defaultdict[int, int]] = defaultdict(lambda: defaultdict(int))

    def __enter__(self) -> None:
        global _trace
        _trace = self

    def __exit__(self, *exception: object) -> None:
        global _trace
        _trace = None

    def note(self, counter: Counter, number: int) -> None:
        self._added[counter][self._position()] += number

    def undo(self, call: int) -> None:
        """Take back what a call has added, and forget it."""
        for counter, by_call in self._added.items():
            counter._unshared -= by_call.pop(call, 0)

    def counts(self) -> list[Counts]:
        return [
            Counts(counter, np.fromiter(by_call, np.int64), np.fromiter(by_call.values(), object))
            for counter, by_call in self._added.items()
        ]


_trace: CountTrace | None = None


class Counters:
    """A job's counters by name. Asking for one makes it."""

    def __init__(self) -> None:
        self._by_name: dict[str, Counter] = {}
        self._common: dict[str, Counter] = {}
        """The counters that all ranks know, in one order, so that their counts can be summed without their names."""

    def __getitem__(self, name: str) -> Counter:
        return self._by_name.setdefault(name, Counter(name))

    @property
    def values(self) -> dict[str, int]:
        return {name: counter.value for name, counter in self._by_name.items()}

    @property
    def names(self) -> KeysView[str]:
        """A view of the counters' names, which shows later ones too."""
        return self._by_name.keys()

    def unshared(self) -> list[int]:
        """List what this rank has added to each counter since the ranks last shared them, in the order of `names`."""
        return [counter._unshared for counter in self._by_name.values()]

    def share(self, comm: Communicator) -> None:
        """Collective: take in what all ranks have added."""
        self.start_sharing(comm)()

    def start_sharing(self, comm: Communicator) -> Callable[[], None]:
        """Collective: start `share`, and give the collective that ends it, which is free if another comes first."""
        new = [name for name, counter in self._by_name.items() if counter._unshared and name not in self._common]
        added = [counter._unshared for counter in self._common.values()]
        any_new = comm.iany(bool(new))
        sums = comm.iallreduce(np.array([divmod(n, 1 << 32) for n in added], np.int64))  # In halves, so none wraps.

        def finish() -> None:
            for counter, mine, (high, low) in zip(self._common.values(), added, sums().tolist(), strict=True):
                counter._value += (high << 32) + low
                counter._unshared -= mine
            if any_new():
                for names in dict.fromkeys(comm.allgather_bytes(msgpack.packb(new))):
                    self._common |= {name: self[name] for name in msgpack.unpackb(names)}
                self.share(comm)

        return finish

    def restore(self, values: dict[str, int]) -> None:
        """Set the counters to these totals, and any others to 0."""
        for name in [*self._by_name, *values]:
            counter = self[name]
            counter._value = values.get(name, 0)
            counter._unshared = 0
