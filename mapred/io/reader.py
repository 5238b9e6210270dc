"""What the readers of all formats have in common."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from operator import getitem
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mapred.batch.bad_rows import BadRows
from mapred.columns.chunk import Origin
from mapred.columns.column import Column, Ints, concat
from mapred.errors import BadValue, JobError
from mapred.io.hive import with_path_values
from mapred.io.options import ReadOptions
from mapred.io.pushdown import Pushdown
from mapred.io.rejects import Reject, Rejects
from mapred.storage.memory import Memory
from mapred.types.datatype import DataType
from mapred.types.fields import Field, flatten

Rows: TypeAlias = tuple[Column, Origin]
"""Records that were read, and where in the file each is."""


class FileRange(NamedTuple):
    """Part of a file, in its reader's own units: bytes, rows or row groups."""

    size: int
    """About how many bytes it stands for."""
    start: int = 0
    stop: int | None = None
    state: int = 0
    """The state of the quoting automaton at `start`."""


ReadRange: TypeAlias = Callable[[FileRange], Iterator[Rows]]


class Reading(NamedTuple):
    """What the readers of one input share."""

    datatype: DataType
    options: ReadOptions
    memory: Memory
    count_bad: Callable[[], None]
    """Counts one record that was skipped or repaired."""
    inputs: Sequence[str]
    """All the files of the input."""
    named: Collection[str] = ()
    """The paths that the user's names for them spell out."""
    rejects: Rejects | None = None


class Reader(ABC):
    """One file, read as records of one type. Its `size` is at least 1, and for an archive a guess at its contents."""

    reads_text = False
    """Whether the file is read as lines of text, and so may have a footer."""
    notice = ""
    """What the user should know about how the file is read."""
    declared_rows: int | None = None
    """How many rows a text file says that it has. If it does, `count_rows` must find as many."""
    why_uncut = "a compressed file, or one in a multi-byte encoding other than UTF-8, cannot be cut"
    least_noticed = 1 << 20
    """The size in bytes up to which a range that cannot be cut is not worth a warning."""

    def __init__(self, path: str, size: int, format: str, reading: Reading) -> None:
        self.path = path
        self.size = size
        self.format = format
        self.datatype = reading.datatype
        self.options = reading.options
        self.memory = reading.memory
        self.count_bad = reading.count_bad
        self.inputs = reading.inputs
        self._named = reading.named
        self._rejects = reading.rejects

    @cached_property
    def fields(self) -> list[Field]:
        """The record's fields, of which the file's path may give some."""
        return with_path_values(flatten(self.datatype), self.path, self.options, self._named)

    def inspect(self) -> None:  # noqa: B027
        """Look at the file. Each rank that reads any of it does so first."""

    @abstractmethod
    def split(self, start: int, stop: int) -> list[FileRange]:
        """Give the ranges that stand for the bytes from `start` to `stop`, out of the file's `size`.

        However the bytes are cut, each record is in exactly one range.
        """

    def centred_in(self, start: int, stop: int, ends: Sequence[int]) -> range:
        """Give the indexes of the file's pieces that have their middle in the bytes from `start` to `stop`.

        A piece is something that cannot be cut. `ends` has the byte at which each one ends.
        """

        def middle(index: int) -> int:
            begin = ends[index - 1] if index else 0
            return min(self.size - 1, (begin + ends[index]) // 2)

        indexes = range(len(ends))
        return range(bisect_left(indexes, start, key=middle), bisect_left(indexes, stop, key=middle))

    def whole(self, start: int, stop: int) -> list[FileRange]:
        """Do `split` for a file that cannot be cut at all. It goes to the bytes that hold its middle."""
        has_middle = bool(self.centred_in(start, stop, [self.size]))
        return [FileRange(self.size)] if has_middle else []

    def rows_in(self, start: int, stop: int, rows: int) -> list[FileRange]:
        """`split` for a file of so many rows, which can be cut between any two."""
        first_row = rows * start // self.size
        stop_row = rows * stop // self.size
        if first_row >= stop_row:
            return []
        nbytes = (stop_row - first_row) * self.size // rows
        return [FileRange(nbytes, first_row, stop_row)]

    def transition(self, file_range: FileRange) -> Sequence[int]:
        """Give the quoting state at a range's end for each state at its start. Empty if quotes do not matter."""
        return ()

    def count_rows(self, file_range: FileRange) -> int:
        """Count the rows in a range, good or bad. Only a reader that sets `declared_rows` is asked."""
        raise NotImplementedError

    @abstractmethod
    def read(self, file_range: FileRange) -> Iterator[Rows]:
        """Read the records of a range, in their order."""

    def read_function(self, pushdown: Pushdown) -> ReadRange:
        """Give the function that reads ranges for one pass. A format may leave out what `pushdown` can do without."""
        return self.read

    def has_column(self, position: int) -> bool:
        """Tell whether the file itself may have values for the field at this position."""
        return True

    @property
    def fails_on_bad_record(self) -> bool:
        return self.options.errors == "raise" and self._rejects is None

    def reject(self, origin: Origin, row: int, complaint: object, record: bytes | None = None) -> None:
        """Fail on a bad record or, if the user asked for that, leave it out. `record` is its text, if it is text."""
        if self.fails_on_bad_record:
            raise input_error(origin(row), f"{complaint} (--errors skip leaves such records out)")
        if self._rejects is None:
            self.count_bad()
            return
        text = None if record is None else record.decode(errors="backslashreplace")
        self._rejects.add(str(Reject.of("read", str(complaint), text, origin(row))))

    def bisect_bad_rows(
        self, convert: Callable[[Any], Column], rows: Any, first: int, take: Callable[[Any, Ints], Any] = getitem
    ) -> Iterator[Rows]:
        """Convert a binary file's rows, from its row `first`, and reject those that `convert` refuses.

        If `convert` raises BadRows and those are to be skipped, it is next given `take(rows, positions)` of the others.
        After any other BadValue, the rows are halved until the bad ones stand alone.
        """
        pieces = list(self._good_pieces(convert, rows, range(first, first + len(rows)), take))
        if not pieces:
            return
        columns, numbers = zip(*pieces, strict=True)
        kept = numbers[0] if len(numbers) == 1 else np.concatenate(numbers)
        yield concat(columns), partial(self._row_name, kept)

    def _good_pieces(
        self, convert: Callable[[Any], Column], rows: Any, numbers: range | Ints, take: Callable[[Any, Ints], Any]
    ) -> Iterator[tuple[Column, range | Ints]]:
        """Convert the rows that have these numbers in the file. Each piece comes with the numbers of its rows."""
        pending = [(rows, numbers)]
        # Bad rows can be dropped all at once if they are only counted. A file of rejects needs each one's own error.
        is_only_counted = self.options.errors != "raise" and self._rejects is None
        while pending:
            rows, numbers = pending.pop()
            try:
                column = convert(rows)
            except BadValue as error:
                if len(rows) <= 1:
                    self.reject(partial(self._row_name, numbers), row=0, complaint=error)
                elif is_only_counted and isinstance(error, BadRows) and error.rows.any():
                    good = np.flatnonzero(~error.rows)
                    for _ in range(len(rows) - len(good)):
                        self.count_bad()
                    if len(good):
                        pending.append((take(rows, good), _as_array(numbers)[good]))
                else:
                    half = len(rows) // 2
                    pending.append((rows[half:], numbers[half:]))
                    pending.append((rows[:half], numbers[:half]))
            else:
                yield column, numbers

    def _row_name(self, numbers: range | Ints, row: int) -> str:
        return f"{self.path}, row {numbers[row]}"


def _as_array(numbers: range | Ints) -> Ints:
    return np.arange(numbers.start, numbers.stop) if isinstance(numbers, range) else numbers


def input_error(where: str, complaint: str) -> JobError:
    """Make the error for a fault in the input. `where` is a file, or a place in one."""
    return JobError(f"{where}: {complaint}", where=where)


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Put a file's name on errors that lack it."""
    try:
        yield
    except OSError as error:
        complaint = f"cannot be read: {error.strerror or error}"
        if isinstance(error, FileNotFoundError):
            complaint += "; every rank must see the input at the same path"
        raise input_error(path, complaint) from None
    except BadValue as error:
        raise input_error(path, str(error)) from None
