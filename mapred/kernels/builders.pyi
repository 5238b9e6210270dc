from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapred.kernels.work_range import WorkRange

class Builder:
    """Buffers that values are copied into as they come. Any value not of the trusted type goes through Python."""

    def extend(self, values: Iterable[object]) -> None: ...
    def take(self) -> Any:
        """Hand over the buffers and start again."""

class PrimitiveBuilder(Builder):
    """A builder of 8 bytes for each int or float. `take` gives the bytes."""

    def __init__(self, trusted: type | None, check: Callable[[Any], int | float]) -> None: ...

class BinaryBuilder(Builder):
    """A builder of a byte string for each value: what `convert` gives or, if `text`, a str's UTF-8.

    `take` gives the data and the spans.
    """

    def __init__(self, text: bool, convert: Callable[[Any], bytes], longest: int) -> None: ...

class DecimalBuilder(Builder):
    """A builder of 16 bytes for each Decimal, which hold its value times ten to the `scale`.

    `convert` gives the bytes of any unusual value.
    """

    def __init__(self, precision: int, scale: int, convert: Callable[[Any], bytes]) -> None: ...

class StructBuilder(Builder):
    """A builder of tuples, with a builder for each field. `take` gives a list of what those give."""

    def __init__(
        self, builders: Iterable[Builder], trusted: type | None, unpack: Callable[[Any], tuple[Any, ...]]
    ) -> None: ...

class NullableBuilder(Builder):
    """A builder of None or a value for `present`. `take` gives a bool for each row, and what `present` gives."""

    def __init__(self, present: Builder) -> None: ...

class ListBuilder(Builder):
    """A builder of sequences of values for `items`. `take` gives their offsets, and what `items` gives."""

    def __init__(
        self,
        items: Builder,
        trusted: type,
        check: Callable[[Any], None],
        too_long: Callable[[int], Exception],
        longest: int,
    ) -> None: ...

class RowLoop:
    """Moves `results` (or, if `many`, all that each yields) into a builder, calling `poll` every few milliseconds."""

    def __init__(
        self,
        results: Iterator[Any],
        many: bool,
        builder: Builder,
        poll: Callable[[], object],
        traced: bool,
        unstarted: WorkRange | None = None,
        most: int = 0,
    ) -> None:
        """With `unstarted`, the loop claims an item there before each result, and takes no more than `most`."""

    @property
    def ran_out(self) -> bool:
        """Whether `results` has raised StopIteration."""

    @property
    def position(self) -> int:
        """The index of the result being taken."""

    @property
    def ended(self) -> int:
        """How many results have been taken whole."""

    def fill(self, limit: int, seconds: float = ...) -> bool:
        """Move about `limit` bytes, or results until so many seconds have passed.

        It gives False once there are no more results to take, or `poll` has returned true.
        """

    def drop_call(self, has_ended: bool) -> None:
        """If `traced`, drop the builder's values of the result at hand. The loop can go on if that `has_ended`."""

    def take_sources(self) -> NDArray[np.int64]:
        """Give the position that each value since the last call came from. The loop must be `traced`."""
