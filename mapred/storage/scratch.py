"""A process's scratch space: one file with no name, which vanishes however the process ends, lent out in pages.

With a file for each dataset, a job would run out of descriptors.
"""

import ctypes
import heapq
import os
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path

PAGE_BYTES = 1 << 18
_PUNCH_HOLE = 0x03  # FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE
_fallocate = getattr(ctypes.CDLL(None), "fallocate", None)


class ScratchFile:
    """A temporary file that is lent out in pages. It is closed, and so removed, once nothing refers to it."""

    def __init__(self, folder: str) -> None:
        file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        self.descriptor = file.fileno()
        self._process = os.getpid()
        self._free: list[int] = []
        self._pages = 0

    def allocate(self) -> int:
        """Take the lowest free page, so that the file grows only when all are in use."""
        if self._free:
            return heapq.heappop(self._free)
        self._pages += 1
        return self._pages - 1

    def release(self, pages: Sequence[int]) -> None:
        """Free these pages for later use, and give their disk space back."""
        if os.getpid() != self._process:  # A forked child shares the file, and its parent still needs the pages.
            return
        if _fallocate:  # A file system that refuses keeps the space until the pages are used again.
            for offset, size in extents(pages, 0, len(pages) * PAGE_BYTES):
                _fallocate(self.descriptor, _PUNCH_HOLE, ctypes.c_int64(offset), ctypes.c_int64(size))
        for page in pages:
            heapq.heappush(self._free, page)


_open: weakref.WeakValueDictionary[tuple[int, str], ScratchFile] = weakref.WeakValueDictionary()


def scratch_folder(named: Path | None) -> str:
    return str(named or tempfile.gettempdir())


def scratch_file(folder: str) -> ScratchFile:
    """Give this process's scratch file in a folder, which is made if there is none."""
    key = os.getpid(), os.path.abspath(folder)
    file = _open.get(key) or ScratchFile(folder)
    _open[key] = file
    return file


def extents(pages: Sequence[int], start: int, size: int) -> Iterator[tuple[int, int]]:
    """Give the offset and size of each contiguous extent of the file that holds some of `size` bytes from `start`.

    `start` counts through these pages, laid end to end.
    """
    stop = start + size
    while start < stop:
        first = start // PAGE_BYTES
        last = first
        # Take in further pages while they are needed, and follow each other in the file.
        while (last + 1) * PAGE_BYTES < stop and pages[last + 1] == pages[last] + 1:
            last += 1
        end = min(stop, (last + 1) * PAGE_BYTES)
        yield pages[first] * PAGE_BYTES + start % PAGE_BYTES, end - start
        start = end
