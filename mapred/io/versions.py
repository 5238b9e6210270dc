"""Noticing that a file has changed under a dataset that reads it."""

import os
import time
from collections.abc import Sequence

import numpy as np

from mapred.errors import JobError
from mapred.io.reader import input_error

_RECENT_SECONDS = 60  # Clocks of file systems are coarse, and differ from those of the nodes.
_VERSION = np.dtype([("is_known", bool), ("size", np.int64), ("modified", np.int64), ("inode", np.uint64)])


class FileVersions:
    """The size and the time of some files, as this rank first saw them.

    A rank compares only what it has seen itself, because each node may have its own copy of the files.
    """

    def __init__(self, files: Sequence[str]) -> None:
        self._files = files
        self._first = np.zeros(len(files), _VERSION)

    def size(self, index: int) -> int:
        """The size of the file with this index. Raises JobError if it has changed since the first call for it."""
        path = self._files[index]
        is_known, size, modified, inode = self._first[index].item()
        if not is_known:
            return self._note(index)
        status = os.stat(path)
        if (status.st_size, status.st_mtime_ns) != (size, modified) or inode not in (0, status.st_ino):
            raise changed(path)
        return status.st_size

    def _note(self, index: int) -> int:
        """Remember the version of a file that this rank sees for the first time, and give its size."""
        with open(self._files[index], "rb", buffering=0) as file:  # NFS asks its server only when a file is opened.
            status = os.fstat(file.fileno())
        # A recent file may be replaced within one tick of the clock. Otherwise its inode number is better left out,
        # because some file systems make up a new one from time to time.
        is_recent = time.time() - status.st_mtime < _RECENT_SECONDS
        inode = status.st_ino if is_recent else 0
        self._first[index] = (True, status.st_size, status.st_mtime_ns, inode)  # The fields of _VERSION.
        return status.st_size


def changed(path: str) -> JobError:
    """The error for a file that is no longer the one that a dataset was made from."""
    return input_error(
        path,
        "has changed since read() was called for it; cache() the dataset before the job replaces the file, call "
        "read() again for the new content, or read a copy of a file that is still being written",
    )
