"""What the readers of all formats have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from mapred.columns.column import Column
from mapred.errors import BadValue, JobError
from mapred.io.options import ReadOptions
from mapred.types.datatype import Codec

Origin: TypeAlias = Callable[[int], str]
Rows: TypeAlias = tuple[Column, Origin]


class Piece(NamedTuple):
    """Part of a file, in its reader's own units: bytes, rows or row groups."""

    size: int
    """About how many bytes it stands for."""
    start: int = 0
    stop: int | None = None
    state: int = 0
    """That of the quoting automaton at `start`."""


class Reader(ABC):
    """One file, read as records of one type."""

    notice = ""
    """What the user should know about how the file is read."""
    why_uncut = "a compressed file, or one in a multi-byte encoding other than UTF-8, cannot be cut"

    def __init__(self, path: str, format: str, codec: Codec, options: ReadOptions, count_bad: Callable[[], None]):
        self.path, self.format, self.codec, self.options, self.count_bad = path, format, codec, options, count_bad

    def survey(self) -> Any:
        """Look at the file, on one rank, and give what `cut` needs in types that msgpack knows."""
        return None

    @abstractmethod
    def cut(self, facts: Any, size: int, goal: int) -> list[Piece]:
        """On every rank: take in the survey and cut the file's `size` bytes into pieces of about `goal`."""

    def transition(self, piece: Piece) -> Sequence[int]:
        """The state at the end of a piece for each state at its start. Empty if records do not depend on one."""
        return ()

    @abstractmethod
    def read(self, piece: Piece) -> Iterator[Rows]: ...

    def reject(self, origin: Origin, row: int, complaint: object) -> None:
        """Fail on a bad record or, if the user asked for that, count it as left out."""
        if self.options.errors == "raise":
            raise fault(origin(row), f"{complaint} (--errors skip leaves such records out)")
        self.count_bad()

    def salvaged(self, convert: Callable[[Any], Column], rows: Any, first: int) -> Iterator[Rows]:
        """Convert a binary file's rows, from its row `first`. If that fails, halve them to find the bad ones."""

        def origin(row: int) -> str:
            return f"{self.path}, row {first + row}"

        try:
            column = convert(rows)
        except BadValue as error:
            if half := len(rows) // 2:
                yield from self.salvaged(convert, rows[:half], first)
                yield from self.salvaged(convert, rows[half:], first + half)
            else:
                self.reject(origin, 0, error)
        else:
            yield column, origin


def fault(where: str, complaint: str) -> JobError:
    return JobError(f"{where}: {complaint}", where=where)
