"""Counting events across ranks."""

import operator
from typing import SupportsIndex

from mapred.comm.communicator import Communicator


class Counter:
    """A count that every rank adds to. Get one from `Context.counter`, and pass it as a side input."""

    def __init__(self) -> None:
        self._value = self._unshared = 0

    def add(self, n: SupportsIndex = 1) -> None:
        self._unshared += operator.index(n)

    @property
    def value(self) -> int:
        """The total over all ranks as of the last finished step. Reading it is not collective."""
        return self._value

    def __deepcopy__(self, memo: object) -> "Counter":
        return self


class Counters:
    def __init__(self) -> None:
        self._by_name: dict[str, Counter] = {}

    def __getitem__(self, name: str) -> Counter:
        return self._by_name.setdefault(name, Counter())

    @property
    def values(self) -> dict[str, int]:
        return {name: counter.value for name, counter in self._by_name.items()}

    def share(self, comm: Communicator) -> None:
        """Collective: take in what all ranks have added."""
        mine = {name: counter._unshared for name, counter in self._by_name.items() if counter._unshared}
        if comm.any(bool(mine)):
            for added in comm.allgather(mine):
                for name, n in added.items():
                    self[name]._value += n
                    self[name]._unshared = 0

    def restore(self, values: dict[str, int]) -> None:
        for name in [*self._by_name, *values]:
            self[name]._value, self[name]._unshared = values.get(name, 0), 0
