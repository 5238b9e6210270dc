"""What the compiler is asked for, and what it answers. This much is loaded even by a job that compiles nothing."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from mapred.columns.column import Column, Ints
from mapred.metrics.counters import Counter
from mapred.types.datatype import DataType


class RowCall(NamedTuple):
    """`function(*row)`, for rows whose fields have the types that it `takes`."""

    function: Callable[..., Any]
    takes: Sequence[DataType]
    gives: DataType | None
    """None leaves it to the compiler to find a type whose values sort as the results do."""
    many: bool = False
    """Whether it gives an iterable of results."""
    streamed: bool = False
    """Whether its last argument is an iterator over the list that the row holds."""


class Run(NamedTuple):
    """The results of compiled code for the rows from a start up to `stop`, except for the `odd` ones."""

    stop: int
    datatype: DataType
    column: Column
    ends: Ints
    """For a function that gives many: how many results there were after each row."""
    odd: Ints
    """The rows that are left to the interpreter."""
    counts: dict[Counter, list[int]]
    """What is to be added to each Counter: for the rows before each odd one, and lastly for all."""

    def add_counts(self) -> None:
        for counter, counts in self.counts.items():
            counter.add(counts[-1])

    def take_back_counts(self, failed: int) -> None:
        """Undo what the rows after an odd one have counted, as that has failed. `failed` is its position in `odd`."""
        for counter, counts in self.counts.items():
            counter.add(counts[failed] - counts[-1])


class Unsupported(Exception):
    """Something stands in the way of compiling a function."""


class TooManyItems(Exception):
    """The containers that a function reads hold more than may be copied."""
