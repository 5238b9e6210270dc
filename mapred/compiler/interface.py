"""What the compiler is asked for, and what it answers. This much is loaded even by a job that compiles nothing."""

from collections.abc import Callable, Sequence
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from mapred.columns.column import Column, Ints
from mapred.metrics.counters import Counter, Counts
from mapred.types.datatype import DataType


class RowCall(NamedTuple):
    """The call to compile: `function(*row)`, for rows whose fields have the types in `takes`."""

    function: Callable[..., Any]
    takes: Sequence[DataType]
    gives: DataType | None
    """The type of the results. With None, the compiler finds a type whose values sort as the results do."""
    many: bool = False
    """Whether the function gives an iterable of results."""
    streamed: bool = False
    """Whether the function's last argument is an iterator over the list that the row holds."""
    stages: Sequence["FusedStage"] = ()
    """The fused stages, if any. A row goes through all of them, and `function` is only the first that they call."""


class FusedStage(NamedTuple):
    """One of the lazy methods that are compiled together."""

    method: str
    given: DataType
    """The type of the records that come to this stage."""
    call: RowCall | None
    """The call of the user's function. It is None for `keys` and `values`, which have no function."""


class Run(NamedTuple):
    """The results of compiled code for the rows from `start` up to `stop`, except for the `fallback_rows`."""

    start: int
    stop: int
    datatype: DataType
    column: Column
    ends: Ints
    """How many results there were after each row. It is empty unless the function gives many."""
    fallback_rows: Ints
    """The rows that are left to the interpreter."""
    totals: dict[Counter, Ints]
    """The running total of each Counter: what was counted before each row, and last what all rows have counted."""

    def done_rows(self) -> Ints:
        """List the rows that compiled code has done itself."""
        rows = np.arange(self.start, self.stop)
        return np.delete(rows, self.fallback_rows - self.start) if len(self.fallback_rows) else rows

    def add_counts(self) -> None:
        """Add what all the rows have counted to the Counters."""
        for counter, totals in self.totals.items():
            counter.add(totals[-1])

    def take_back_counts(self, row: int) -> None:
        """Undo what the rows from `row` on have counted."""
        for counter, totals in self.totals.items():
            counter.add(totals[row - self.start] - totals[-1])

    def counts(self, rows: range) -> list[Counts]:
        """Give what each of these rows has counted, for each Counter."""
        calls = np.arange(rows.start, rows.stop)
        bounds = slice(rows.start - self.start, rows.stop - self.start + 1)
        return [
            Counts(counter, calls, np.diff(totals[bounds]).astype(object)) for counter, totals in self.totals.items()
        ]


@singledispatch
def stood_for(target: object) -> object:
    """Give the user's object behind one of mapred's wrappers, which register here. Any other stands for itself."""
    return target


class Unsupported(Exception):
    """Something stands in the way of compiling a function."""

    def __init__(self, cause: str, remedy: str = "move it into a stage of its own, so that the rest compiles") -> None:
        super().__init__(f"{cause}; {remedy}")


class NotCompiled(Exception):
    """A function cannot be compiled. Its `args` are the obstacles, each with its place, its cause and a remedy."""


class TooLong(Exception):
    """A function has more code than there is time to compile."""


class TooManyItems(Exception):
    """The containers that a function reads hold more than may be copied."""
