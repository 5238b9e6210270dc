"""Columns that are spilled to scratch space."""

import os
import weakref
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mapred.columns.column import Bytes, Column
from mapred.columns.serialize import frame_parts, from_frame
from mapred.errors import JobError
from mapred.storage.memory import Memory
from mapred.storage.scratch import PAGE_BYTES, extents, scratch_file, scratch_folder

_MOST_PARTS = 1024  # IOV_MAX on Linux and macOS.


class SpillFile:
    """Pages of the scratch file, used as one file. They are given back once nothing refers to it or to its columns."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._size = 0
        self._pages: list[int] = []
        try:
            self._scratch = scratch_file(scratch_folder(memory.scratch))
        except OSError as error:
            raise self._failed(error) from None
        weakref.finalize(self, self._scratch.release, self._pages).atexit = False

    def write(self, column: Column) -> "SpilledColumn":
        start = self.append(frame_parts(column))
        return SpilledColumn(self, start, self._size - start)

    def append(self, buffers: Iterable[Bytes]) -> int:
        """Write these buffers end to end, and give the position at which they start."""
        parts = deque(buffers)
        start = self._size
        size = sum(map(len, parts))
        while len(self._pages) * PAGE_BYTES < start + size:
            self._pages.append(self._scratch.allocate())
        try:
            for offset, length in extents(self._pages, start, size):
                self._write_extent(parts, offset, offset + length)
        except OSError as error:
            raise self._failed(error) from None
        self._size += size
        self._memory.spilled += size
        return start

    def _write_extent(self, parts: deque[Bytes], offset: int, stop: int) -> None:
        """Fill an extent from the front of `parts`, and drop what was written from them."""
        while offset < stop:
            buffers = []
            room = stop - offset
            for part in parts:
                buffers.append(part[:room].data)
                room -= len(part)
                if room <= 0 or len(buffers) == _MOST_PARTS:
                    break
            written = os.pwritev(self._scratch.descriptor, buffers, offset)
            offset += written

            while parts and written >= len(parts[0]):
                written -= len(parts.popleft())
            if written:
                parts[0] = parts[0][written:]

    def read_into(self, unread: Bytes, start: int) -> None:
        """Fill `unread` with the bytes from position `start` on."""
        for offset, length in extents(self._pages, start, len(unread)):
            while length:
                count = os.preadv(self._scratch.descriptor, [unread[:length].data], offset)
                if not count:
                    raise JobError("a scratch file is shorter than what was written to it")
                unread = unread[count:]
                offset += count
                length -= count

    def _failed(self, error: OSError) -> JobError:
        return JobError(
            f"cannot spill to {scratch_folder(self._memory.scratch)}: {error.strerror}; "
            "give --scratch a folder on a disk with more free space, or raise --memory"
        )


class SpilledColumn(NamedTuple):
    """Where a column lies in a SpillFile."""

    file: SpillFile
    start: int
    size: int

    def load(self) -> Column:
        frame = np.empty(self.size, np.uint8)
        self.file.read_into(frame, self.start)
        return from_frame(frame)
