"""What the map side keeps of each key's values, in the words of DataFusion: `update`, `merge` and `emit`."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from mapred.columns.column import Column, Ints
from mapred.columns.group_ids import TaggedValues, count_groups
from mapred.types.datatype import DataType


class NumberedKeys(Protocol):
    """The distinct keys so far, which group ids number."""

    def __len__(self) -> int: ...

    @property
    def keys(self) -> Column: ...


class States(TaggedValues):
    """A part that holds a reducer's states, where any other holds values."""

    __slots__ = ()


class Accumulator:
    """Holds the values of each key on the map side, as parts that are tagged with group ids.

    This base class keeps every value. The subclasses for a combinable reducer keep fewer, which reduce to the same.
    """

    combines = False
    knows_sizes = True
    """Whether `sizes` counts the pairs that were combined away."""
    closures: Sequence[Any] = ()
    """The user's functions that it calls."""

    def __init__(self, value: DataType, state: DataType | None = None) -> None:
        self.value = value
        self.state = state
        """The type of what it emits, if that is not the type of the values."""
        self._clear_parts()

    def _clear_parts(self) -> None:
        emitted = self.state or self.value
        self._parts = [TaggedValues(np.empty(0, np.int32), emitted.empty())]
        self._nbytes = 0

    @property
    def nbytes(self) -> int:
        return self._nbytes

    def update(self, part: TaggedValues, keys: NumberedKeys) -> None:
        """Take in some pairs. Their values are compacted first, as the column that was given may not be held on to."""
        self.merge([part._replace(values=part.values.with_constants().compact())], keys)

    def merge(self, parts: Sequence[TaggedValues], keys: NumberedKeys) -> None:
        """Take in what an accumulator like this one has emitted."""
        self._parts += parts
        self._nbytes += sum(part.nbytes for part in parts)

    def combine(self, keys: NumberedKeys) -> None:
        """Combine the values that it holds as far as possible. If it has a `state` type, only states are left."""

    def emit(self, keys: NumberedKeys) -> list[TaggedValues]:
        """Give all the parts that it holds, and keep them."""
        return self._parts

    def sizes(self, keys: int) -> Ints:
        """Count the pairs of each of so many keys."""
        return count_groups(self._parts, keys)

    def clear(self) -> None:
        """Start again, for another table of keys."""
        self._clear_parts()

    def passed_through(self, keys: Column, values: Column) -> Column:
        """Give what it would emit for each of these pairs alone."""
        return values.with_constants()
