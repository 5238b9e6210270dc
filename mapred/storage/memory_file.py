"""What a SpillFile is for bytes that are read once, kept in memory."""

from bisect import bisect_right
from collections.abc import Iterable

import numpy as np

from mapred.columns.column import Bytes

_GONE = np.empty(0, np.uint8)


class MemoryFile:
    """Holds the buffers that it is given, and lets each go when its last byte has been read."""

    def __init__(self) -> None:
        self._buffers: list[Bytes] = []
        self._starts = [0]

    @property
    def nbytes(self) -> int:
        """All that has been appended."""
        return self._starts[-1]

    def append(self, buffers: Iterable[Bytes]) -> int:
        """Add these end to end, and give where they start."""
        start = self.nbytes
        for buffer in filter(len, buffers):
            self._buffers.append(buffer)
            self._starts.append(self.nbytes + len(buffer))
        return start

    def read_into(self, unread: Bytes, start: int) -> None:
        while len(unread):
            which = bisect_right(self._starts, start) - 1
            found = self._buffers[which][start - self._starts[which] :][: len(unread)]
            unread[: len(found)] = found
            unread, start = unread[len(found) :], start + len(found)
            if start == self._starts[which + 1]:
                self._buffers[which] = _GONE
