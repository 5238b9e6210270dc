"""Counting events across ranks."""

import operator
from collections import defaultdict
from collections.abc import Callable, KeysView
from typing import NamedTuple, SupportsIndex

import msgpack  # type: ignore[import-untyped, unused-ignore]
import numpy as np

from mapred.comm.communicator import Communicator


class Counter:
    """A count that every rank adds to. Get one from `Context.counter`, and pass it as a side input."""

    def __init__(self, name: str = "") -> None:
        self._name = name
        self._value = self._unshared = 0

    def add(self, n: SupportsIndex = 1) -> None:
        self._unshared += operator.index(n)
        if _trace:
            _trace.note(self, operator.index(n))

    @property
    def value(self) -> int:
        """The total over all ranks as of the last finished step. Reading it is not collective."""
        return self._value

    def __deepcopy__(self, memo: object) -> "Counter":
        return self


class Count(NamedTuple):
    """What one call of a function has added to a counter."""

    call: int
    counter: Counter
    number: int

    @property
    def name(self) -> str:
        return self.counter._name

    def undo(self) -> None:
        self.counter._unshared -= self.number


class CountTrace:
    """A block in which all that is added to counters is noted, with the call that `position` says is running."""

    def __init__(self, position: Callable[[], int]) -> None:
        self._position = position
        self._added: defaultdict[tuple[int, Counter], int] = defaultdict(int)

    def __enter__(self) -> None:
        global _trace
        _trace = self

    def __exit__(self, *exception: object) -> None:
        global _trace
        _trace = None

    def note(self, counter: Counter, number: int) -> None:
        self._added[self._position(), counter] += number

    def counts(self) -> list[Count]:
        return [Count(call, counter, number) for (call, counter), number in self._added.items()]


_trace: CountTrace | None = None


class Counters:
    def __init__(self) -> None:
        self._by_name: dict[str, Counter] = {}
        self._common: dict[str, Counter] = {}
        """Those that all ranks know, in one order, so that their counts can be summed without their names."""

    def __getitem__(self, name: str) -> Counter:
        return self._by_name.setdefault(name, Counter(name))

    @property
    def values(self) -> dict[str, int]:
        return {name: counter.value for name, counter in self._by_name.items()}

    @property
    def names(self) -> KeysView[str]:
        """A view, which shows later counters too."""
        return self._by_name.keys()

    def unshared(self) -> list[int]:
        """What this rank has added to each counter since the ranks last shared them, in the order of their names."""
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
        for name in [*self._by_name, *values]:
            self[name]._value, self[name]._unshared = values.get(name, 0), 0
