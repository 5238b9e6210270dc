"""Input that any rank can read any part of."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

from mapred.columns.chunk import Chunk
from mapred.comm.communicator import Communicator
from mapred.io.pushdown import Pushdown

SPLITS_PER_RANK = 16
"""The fewest splits for a rank, so that idle ranks have something to steal."""


class Source(ABC):
    """Input cut into numbered splits. Read in order, they give every record once, in the input's order."""

    bad_records = 0
    """How many records this rank has skipped or repaired since the engine last set this to 0."""

    def require_unchanged(self, comm: Communicator) -> None:  # noqa: B027
        """Raise JobError if this rank's share of the input has changed since the first call."""

    def require_unchanged_in(self, splits: Iterable[int]) -> None:  # noqa: B027
        """Raise JobError if these splits, which have all been read by now, may not be of one version of the input."""

    @abstractmethod
    def share_bytes(self, comm: Communicator) -> int:
        """Estimate a part of the input's size, such that those of all ranks add up to it. It does not communicate."""

    @property
    def takes_pushdown(self) -> bool:
        """Whether `scan` may read less than all."""
        return False

    @property
    def knows_its_rows(self) -> bool:
        """Whether its rows can be counted from metadata."""
        return False

    def scan(self, comm: Communicator, pushdown: Pushdown) -> "Source":
        """Collective: the source for one pass. It has the same splits, less what the pass does not need."""
        return self

    @abstractmethod
    def prepare(self, comm: Communicator, splits: int | None = None) -> int:
        """Collective: cut the input into even splits, by default a multiple of the ranks, and give their number.

        It is called before each pass, and nothing is read earlier. Each rank owns its `share_of` the splits.
        """

    @abstractmethod
    def size(self, split: int) -> int:
        """About how many bytes a split stands for. It is 0 only if there is nothing to read."""

    @abstractmethod
    def read(self, split: int) -> Iterator[Chunk]:
        """A split's records in chunks of about BATCH_BYTES, none of them empty. It does not communicate."""
