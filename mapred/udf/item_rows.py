"""Which rows of a chunk or a partition make up each item of a work."""

from dataclasses import dataclass

import numpy as np

from mapred.columns.column import Ints, offsets_of
from mapred.kernels import aggregate


@dataclass(frozen=True)
class ItemRows:
    """Maps items to rows. An item is one row or, if there are `bounds`, the rows from one bound to the next."""

    rows: int
    bounds: list[int] | None = None

    def __len__(self) -> int:
        return self.rows if self.bounds is None else len(self.bounds) - 1

    def rows_of(self, items: slice) -> slice:
        if self.bounds is None:
            return items
        return slice(self.bounds[items.start], self.bounds[items.stop])

    def first_rows(self, items: Ints) -> Ints:
        """Give the row at which each of these items starts."""
        if self.bounds is None:
            return items
        return np.array(self.bounds)[items]

    def picked(self, items: Ints) -> tuple[Ints, list[int] | None]:
        """Give the rows of these items, and the bounds for a work that has only those rows."""
        if self.bounds is None:
            return items, None
        sizes = np.diff(self.bounds)[items]
        return aggregate.ranges(self.first_rows(items), sizes), offsets_of(sizes).tolist()

    def bounds_within(self, items: slice) -> list[int] | None:
        """Give the bounds for a work that has only these items."""
        if self.bounds is None:
            return None
        first = self.bounds[items.start]
        return [bound - first for bound in self.bounds[items.start : items.stop + 1]]
