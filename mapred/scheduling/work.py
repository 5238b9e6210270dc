"""What the scheduler is given: numbered items whose results are the same wherever they are worked out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mapred.columns.column import Column, Ints
from mapred.columns.keys import Hashes
from mapred.kernels.work_range import WorkRange


class Output(NamedTuple):
    """Some results of a `Work`."""

    item: int
    """The number of an item, for results that must refer to one. It stays right when the items move."""
    column: Column
    note: Any = None
    """Anything that msgpack can carry."""


class PackedItems(NamedTuple):
    """Some items on their way to another rank."""

    label: Any
    """Anything that msgpack can carry."""
    columns: Sequence[Column] = ()


@dataclass(eq=False)
class WorkKind:
    """What is done to the items of some works in one pass or step. Every rank makes the same kinds."""

    name: str
    """Kinds of one name share what has been learned of their costs."""
    unpack: Callable[[WorkKind, PackedItems], Work]
    """Makes a work of the items that another rank has packed."""
    closures: Sequence[Any] = ()
    """The user's functions that it runs."""
    is_call: bool = True
    """Whether an item is one call of a function, which nothing can divide."""
    is_checked: bool = True
    """Whether its items move only if its functions are known to give the same on another rank."""
    number: int | None = None
    """The kind's number in messages, or None while its items may not move."""

    @property
    def needs_permission(self) -> bool:
        """Whether the user's functions must be examined before items of this kind may move."""
        return self.is_checked and bool(self.closures)


class Work(ABC):
    """Items of one kind, such as the splits of an input, the records of a chunk or the keys of a partition."""

    kind: WorkKind

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def run(self, unstarted: WorkRange) -> Iterator[Output]:
        """Claim items one by one until none is left, and give their results in order."""

    @abstractmethod
    def packed(self, items: slice) -> PackedItems:
        """Pack these items, so that the kind's `unpack` can make a work of just them. Another thread may call this."""

    @abstractmethod
    def nbytes(self, items: slice) -> int:
        """Estimate how many bytes these items take when they are packed."""

    @cached_property
    def sizes(self) -> Ints | None:
        """A size for each item, if larger ones are likely to take longer."""
        return None

    def mean_size(self, items: slice) -> float:
        """Give the mean of the `sizes` of these items, and at least 1."""
        if self.sizes is None:
            return 1.0
        sizes = self.sizes[items]
        return max(1.0, float(np.add.reduce(sizes)) / max(1, len(sizes)))  # `mean` takes several times as long.

    def identities(self, items: Ints) -> Hashes | None:
        """Give a hash for each of these items, if a later round may have the same ones."""
        return None

    def located(self, text: str) -> str:
        """Fill in the files and lines of these items in another rank's message about them."""
        return text


def claimed(unstarted: WorkRange, poll: Callable[[], None]) -> Iterator[int]:
    """Claim each item as its turn comes, and yield its number. It polls before each, as the item may take long."""
    while unstarted.claim():
        poll()
        yield unstarted.start - 1
