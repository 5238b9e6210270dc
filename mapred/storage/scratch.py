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
    """Closed, and so removed, once nothing refers to it."""

    def __init__(self, folder: str) -> None:
        file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        self.descriptor, self._process = file.fileno(), os.getpid()
        self._free: list[int] = []
        self._pages = 0

    def allocate(self) -> int:
        """The lowest free page, so that the file grows only when all are in use."""
        if self._free:
            return heapq.heappop(self._free)
        self._pages += 1
        return self._pages - 1

    def release(self, pages: Sequence[int]) -> None:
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
    """This process's file in a folder."""
    key = os.getpid(), os.path.abspath(folder)
    file = _open[key] = _open.get(key) or ScratchFile(folder)
    return file


def extents(pages: Sequence[int], start: int, size: int) -> Iterator[tuple[int, int]]:
    """With these pages laid end to end, the offsets and sizes in the file of `size` bytes from `start`."""
    stop = start + size
    while start < stop:
        first = last = start // PAGE_BYTES
        while (last + 1) * PAGE_BYTES < stop and pages[last + 1] == pages[last] + 1:
            last += 1
        end = min(stop, (last + 1) * PAGE_BYTES)
        yield pages[first] * PAGE_BYTES + start % PAGE_BYTES, end - start
        start = end
