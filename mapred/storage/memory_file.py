"""A stand-in for a SpillFile that keeps its bytes in memory, where they can be read only once."""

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
        """The number of bytes that have been appended, read or not."""
        return self._starts[-1]

    def append(self, buffers: Iterable[Bytes]) -> int:
        """Add these buffers end to end, and give the position at which they start."""
        start = self.nbytes
        for buffer in filter(len, buffers):
            self._buffers.append(buffer)
            self._starts.append(self.nbytes + len(buffer))
        return start

    def read_into(self, unread: Bytes, start: int) -> None:
        """Fill `unread` with the bytes from position `start` on."""
        while len(unread):
            which = bisect_right(self._starts, start) - 1
            offset = start - self._starts[which]
            found = self._buffers[which][offset : offset + len(unread)]
            unread[: len(found)] = found
            unread = unread[len(found) :]
            start = start + len(found)
            if start == self._starts[which + 1]:
                self._buffers[which] = _GONE
