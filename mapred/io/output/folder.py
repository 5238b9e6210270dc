"""What a write of parts needs of the place that they go to. All paths are relative to the folder."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import BinaryIO, NamedTuple

from mapred.io.marks import Listing


class Rename(NamedTuple):
    """A file's move from one path in the folder to another."""

    source: str
    target: str


class Change(NamedTuple):
    """What a commit does, beside putting _SUCCESS in place last."""

    removed: Sequence[str]
    """The earlier files to remove."""
    parts: Sequence[Rename]
    """The new parts, from the staging folder to their places."""
    marks: Sequence[str]
    """The marks to create."""


class OutputFolder(ABC):
    """A folder that parts are written to, on a file system or in an object store."""

    @abstractmethod
    def can_be_checked(self) -> bool:
        """Tell whether `listings` shows, before a write starts, the earlier output that its commit will meet."""

    @abstractmethod
    def staging(self) -> AbstractContextManager[str]:
        """Give the name of a new hidden folder inside this one, for a block. Only rank 0 calls it."""

    def require_shared(self, staging: str) -> None:  # noqa: B027
        """Raise JobError unless this rank sees the staging folder."""

    @abstractmethod
    def create(self, path: str, final_path: str) -> AbstractContextManager[BinaryIO]:
        """Open a new file at `path` in the staging folder, bound for `final_path`. It is durable after the block."""

    @abstractmethod
    def exclusive(self) -> AbstractContextManager[None]:
        """Give a block in which no other job changes the folder."""

    @abstractmethod
    def listings(self) -> dict[str, Listing]:
        """List the folder, under the name "", and its partitions. Raises JobError for a table that has a log."""

    @abstractmethod
    def holds(self, path: str) -> bool:
        """Tell whether a file is there. Call `listings` first."""

    @abstractmethod
    def commit(self, staging: str, change: Change) -> None:
        """Make all of a change, or none. Call it inside `exclusive`."""

    def refresh(self) -> None:  # noqa: B027
        """See what rank 0 has committed."""
