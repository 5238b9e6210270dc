"""Keeping track of the rows that are left when some are set aside."""

from collections.abc import Iterator

import numpy as np

from mapred.columns.column import Ints
from mapred.scheduling.work import Output


class Survivors:
    """The rows of a chunk that have not been set aside, as far as its results have come."""

    def __init__(self, rows: int) -> None:
        self._rows = rows
        self._rejected: list[int] = []

    def __len__(self) -> int:
        return self._rows - len(self._rejected)

    def noting(self, outputs: Iterator[Output], bounds: list[int] | None) -> Iterator[Output]:
        """Yield the outputs that hold results, and note the rows that the others set aside.

        An item is a row, unless `bounds` says where each one starts.
        """
        for output in outputs:
            if output.note is None:
                yield output
            else:
                first_row = bounds[output.item] if bounds else output.item
                self._rejected.append(first_row + output.note)

    def rows(self, start: int, stop: int) -> slice | Ints:
        """Give the chunk's rows for the survivors from number `start` up to `stop`."""
        if not self._rejected:
            return slice(start, stop)
        return np.delete(np.arange(self._rows), self._rejected)[start:stop]
