"""Locks that end with their process, which tell a running job's files from those that a killed job has left.

They are those of flock(2). Where the file system has none, nothing waits and no file counts as locked.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO


def lock(file: BinaryIO) -> None:
    """Lock a file until it is closed, after waiting for any other holder. NFS needs it to be open for writing."""
    with suppress(OSError):
        fcntl.flock(file, fcntl.LOCK_EX)


def is_locked(path: str) -> bool:
    """Whether a running process holds the lock of this file."""
    try:
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


@contextmanager
def lock_file(path: str) -> Iterator[None]:
    """Let only one process at a time into a block, by locking a file at `path` that exists only meanwhile."""
    while True:
        with open(path, "ab") as file:
            lock(file)
            if not _is_at(file, path):  # The holder before has removed it.
                continue
            try:
                yield
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(path)
            return


def _is_at(file: BinaryIO, path: str) -> bool:
    """Tell whether `path` still leads to this open file."""
    try:
        return os.path.samestat(os.fstat(file.fileno()), os.stat(path))
    except FileNotFoundError:
        return False
