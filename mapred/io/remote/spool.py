"""Bytes from a server that are too many to hold, and wait in the scratch file."""

import io
import os
import weakref
from pathlib import Path
from typing import Any

from mapred.io.atomic import writing
from mapred.storage.scratch import PAGE_BYTES, extents, scratch_file, scratch_folder


class Spool(io.RawIOBase):
    """Bytes in the scratch file, which are written once from start to end, and then sliced as `bytes` are."""

    def __init__(self, scratch: Path | None) -> None:
        self._folder = scratch_folder(scratch)
        self._file = scratch_file(self._folder)
        self._pages: list[int] = []
        self._size = 0
        weakref.finalize(self, self._file.release, self._pages)

    def __len__(self) -> int:
        return self._size

    def write(self, data: Any, /) -> int:
        while len(self._pages) * PAGE_BYTES < self._size + len(data):
            self._pages.append(self._file.allocate())

        rest = memoryview(data)
        with writing(f"the scratch folder {self._folder}"):
            while rest:
                offset, size = next(extents(self._pages, self._size, len(rest)))
                written = os.pwrite(self._file.descriptor, rest[:size], offset)
                self._size += written
                rest = rest[written:]
        return len(data)

    def __getitem__(self, span: slice) -> bytes:
        start, stop, _ = span.indices(self._size)
        places = extents(self._pages, start, stop - start)
        return b"".join(os.pread(self._file.descriptor, size, offset) for offset, size in places)
