"""Input that any rank can read any part of."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from mapred.columns.chunk import Chunk
from mapred.comm.communicator import Communicator

SPLITS_PER_RANK = 16
"""The fewest splits to aim for, so that ranks get even shares and idle ones have something to steal."""


class Source(ABC):
    """Input cut into numbered splits. Read in order, they give every record once, in the input's order."""

    bad_records = 0
    """How many records this rank has skipped or repaired since the engine last set this to 0."""

    @abstractmethod
    def prepare(self, comm: Communicator) -> Sequence[int]:
        """Collective: cut the input, and give the size of each split, which is the same list on all ranks.

        It is called once, before the first `read`, and nothing is read earlier. The engine gives each rank
        consecutive splits of about equal total size, and idle ranks may steal, so there should be several a rank.
        """

    @abstractmethod
    def read(self, split: int) -> Iterator[Chunk]:
        """A split's records in chunks of about BATCH_BYTES, none of them empty. It does not communicate."""
