"""What a step asks of a checkpoint that saves its work as it goes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol

import numpy as np

from mapred.columns.column import Column, Primitive
from mapred.scheduling.work import Output, PackedItems, WorkKind
from mapred.udf.closure import Closure
from mapred.udf.task import Sharing

END_OF_SPLIT = Primitive(np.empty(0, np.uint8))
"""The column of an output that only marks where a split's rows end."""


class Aggregate(Protocol):
    """What takes all the rows of a pass, and holds less than they are. Its state is saved in their place."""

    @property
    def name(self) -> str:
        """Aggregates of one name and with equal functions can take each other's states."""

    @property
    def closures(self) -> Sequence[Closure]: ...

    @property
    def state_bytes(self) -> int: ...

    def state(self) -> Iterable[PackedItems]:
        """Give all that it holds, as messages. This changes nothing in it."""

    def merge(self, state: PackedItems) -> None:
        """Take in one message of a state, as if the rows that went into that had come now."""


class SplitLog(ABC):
    """The saved splits of one input in one pass."""

    @abstractmethod
    def unsaved(self, splits: Sequence[int]) -> list[int]:
        """Give those of these rising splits that no saved state covers."""

    @abstractmethod
    def outputs(
        self, split: int, size: int, sharing: Sharing, run: Callable[[Sharing], Iterator[Column]]
    ) -> Iterator[Output]:
        """Give a split's results, from the checkpoint or from `run`. Any rank may call this; it may raise Stopped."""

    @abstractmethod
    def columns(self, own: Sequence[int], splits: Sequence[int], outputs: Iterator[Output]) -> Iterator[Column]:
        """Give the columns in the `outputs` of the unsaved `splits`, on the rank that owns the splits in `own`."""


class SavedWork(ABC):
    """The saved work of a pass, or of the functions that follow one."""

    @abstractmethod
    def add_calls(self, kinds: Iterable[WorkKind]) -> None:
        """Have the calls of these kinds saved and looked up."""

    @abstractmethod
    def splits(self, branch: int, aggregate: Aggregate | None) -> SplitLog:
        """Give the log of the splits of the input with this number in the pass. The calls must have been added."""


class WorkSaver:
    """Opens the logs in which a step saves its work. This base class saves nothing; a checkpoint has a subclass."""

    def splits_of(self, identity: str) -> int | None:
        """Tell into how many splits an earlier run has cut an input, if it has saved work on those."""
        return None

    def open(
        self, name: str, describe: Callable[[], str], closures: Sequence[Closure], splits: dict[str, int]
    ) -> SavedWork | None:
        """Collective: open the log for some work of the call in progress, which a message calls `name`.

        Its results follow from the closures and what `describe` gives. `splits` has their number for each input.
        """
        return None

    def note_failure(self) -> None:
        """The call in progress is failing on this rank. It does not communicate."""

    def end_call(self) -> None:
        """A method of the API, or a round of a loop, has ended on all ranks."""
