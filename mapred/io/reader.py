"""What the readers of all formats have in common."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from mapred.columns.chunk import Origin
from mapred.columns.column import Column
from mapred.errors import BadValue, JobError
from mapred.io.options import ReadOptions
from mapred.types.datatype import DataType
from mapred.types.fields import Field, flatten

Rows: TypeAlias = tuple[Column, Origin]
"""Records that were read, and where in the file each is."""

log = logging.getLogger("mapred")


class FileRange(NamedTuple):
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
    declared_rows: int | None = None
    """How many rows a text file says that it has. If it does, `count_rows` must find as many."""
    why_uncut = "a compressed file, or one in a multi-byte encoding other than UTF-8, cannot be cut"

    def __init__(self, path: str, format: str, datatype: DataType, options: ReadOptions, count_bad: Callable[[], None]):
        self.path, self.format, self.datatype, self.options, self.count_bad = path, format, datatype, options, count_bad

    @cached_property
    def fields(self) -> list[Field]:
        """The record's fields, of which the file's path may give some."""
        return flatten(self.datatype)

    def inspect(self) -> Any:
        """Look at the file, on one rank, and give what `split` needs in types that msgpack knows."""
        return None

    @abstractmethod
    def split(self, facts: Any, size: int, goal: int) -> list[FileRange]:
        """On every rank: take in what `inspect` found, and cut the file's `size` bytes into ranges of about `goal`."""

    def transition(self, file_range: FileRange) -> Sequence[int]:
        """The state at the end of a range for each state at its start. Empty if records do not depend on one."""
        return ()

    def count_rows(self, file_range: FileRange) -> int:
        """The rows in a range, good or bad. Only a reader that sets `declared_rows` is asked."""
        raise NotImplementedError

    @abstractmethod
    def read(self, file_range: FileRange) -> Iterator[Rows]: ...

    def reject(self, origin: Origin, row: int, complaint: object) -> None:
        """Fail on a bad record or, if the user asked for that, count it as left out."""
        if self.options.errors == "raise":
            raise input_error(origin(row), f"{complaint} (--errors skip leaves such records out)")
        self.count_bad()

    def bisect_bad_rows(self, convert: Callable[[Any], Column], rows: Any, first: int) -> Iterator[Rows]:
        """Convert a binary file's rows, from its row `first`. If that fails, halve them to find the bad ones."""

        def origin(row: int) -> str:
            return f"{self.path}, row {first + row}"

        try:
            column = convert(rows)
        except BadValue as error:
            if half := len(rows) // 2:
                yield from self.bisect_bad_rows(convert, rows[:half], first)
                yield from self.bisect_bad_rows(convert, rows[half:], first + half)
            else:
                self.reject(origin, 0, error)
        else:
            yield column, origin


def input_error(where: str, complaint: str) -> JobError:
    return JobError(f"{where}: {complaint}", where=where)
