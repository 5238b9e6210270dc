"""Files for spilled columns. They have no name, so they vanish with the process however it ends."""

import os
import tempfile
import weakref
from typing import NamedTuple

import numpy as np

from mapred.columns.column import Column
from mapred.columns.serialize import frame_parts, from_frame
from mapred.errors import JobError
from mapred.storage.memory import Memory

_MOST_PARTS = 1024  # IOV_MAX on Linux and macOS.


class SpillFile:
    """Closed, and so removed, once nothing refers to it or to a column in it."""

    def __init__(self, memory: Memory) -> None:
        self._memory, self._size = memory, 0
        try:
            self._file = tempfile.TemporaryFile(dir=memory.scratch, buffering=0)  # noqa: SIM115
        except OSError as error:
            raise self._failed(error) from None
        weakref.finalize(self, self._file.close)

    def write(self, column: Column) -> "SpilledColumn":
        start, parts = self._size, [part.data for part in frame_parts(column)]
        try:
            while parts:
                written = os.writev(self._file.fileno(), parts[:_MOST_PARTS])
                self._size += written
                while parts and written >= len(parts[0]):
                    written -= len(parts.pop(0))
                if written:
                    parts[0] = parts[0][written:]
        except OSError as error:
            raise self._failed(error) from None
        self._memory.spilled += self._size - start
        return SpilledColumn(self, start, self._size - start)

    def read(self, start: int, size: int) -> Column:
        frame, done = np.empty(size, np.uint8), 0
        while done < size:
            if not (count := os.preadv(self._file.fileno(), [frame[done:].data], start + done)):
                raise JobError("a scratch file is shorter than what was written to it")
            done += count
        return from_frame(frame)

    def _failed(self, error: OSError) -> JobError:
        return JobError(
            f"cannot spill to {self._memory.scratch or tempfile.gettempdir()}: {error.strerror}; "
            "give --scratch a folder on a disk with more free space, or raise --memory"
        )


class SpilledColumn(NamedTuple):
    file: SpillFile
    start: int
    size: int

    def load(self) -> Column:
        return self.file.read(self.start, self.size)
