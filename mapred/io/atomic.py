"""Files that appear whole or not at all."""

import errno
import os
import re
import shutil
import stat
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from mapred.errors import JobError
from mapred.io.locks import is_locked, lock

_LONGEST_STEM = 40  # characters, so that a temporary name is never too long
_CANNOT_SYNC = (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.EBADF, errno.EROFS, errno.EACCES, errno.EPERM)


@contextmanager
def replace_file(path: str | Path, *, sync: bool = True) -> Iterator[BinaryIO]:
    """Open a new file that replaces `path` if the block succeeds. With `sync`, it also survives a power cut.

    A link is followed, and an earlier file's permissions are kept. A pipe or a device is written directly.
    """
    with writing(path):
        if is_pipe_or_device(path):
            with open(path, "wb") as file:
                yield file
            return

        target = os.path.realpath(path)
        temporary = temporary_path(target)
        try:
            with open(temporary, "xb") as file:
                lock(file)
                keep_permissions(target, temporary)
                yield file
                if sync:
                    sync_file(file)
            os.replace(temporary, target)
        finally:
            with suppress(OSError):
                os.unlink(temporary)

        if sync:
            sync_folder(os.path.dirname(target))


def temporary_path(target: str) -> str:
    """Make up a hidden name beside `target`, which is a real path, for the file or folder that will replace it."""
    folder, name = os.path.split(target)
    return os.path.join(folder, f".{_stem(name)}.{os.urandom(6).hex()}.tmp")


def remove_leftovers(path: str) -> None:
    """Remove what killed jobs have left under the temporary names of this output."""
    folder, name = os.path.split(os.path.realpath(path))
    temporary = re.compile(rf"\.{re.escape(_stem(name))}\.[0-9a-f]{{12}}\.tmp")
    with suppress(OSError):  # They are another user's, or the folder cannot be listed.
        for entry in filter(temporary.fullmatch, os.listdir(folder)):
            leftover = os.path.join(folder, entry)
            if os.path.isdir(leftover):
                shutil.rmtree(leftover)
            elif not is_locked(leftover):
                os.unlink(leftover)


def _stem(name: str) -> str:
    """Shorten an output's name for use in its temporary names. Long names that start alike get different stems."""
    if len(name) <= _LONGEST_STEM:
        return name
    return f"{name[:_LONGEST_STEM]}.{zlib.crc32(os.fsencode(name)):08x}"


def is_pipe_or_device(path: str | Path) -> bool:
    return os.path.exists(path) and not os.path.isfile(path)


def start_writeback(file: BinaryIO, nbytes: int) -> None:
    """Have Linux start to write a file's last bytes to the disk, so that a later sync waits less (posix_fadvise(2))."""
    file.flush()
    if sys.platform == "linux":
        with suppress(OSError):  # It is only advice, which a pipe does not take.
            start = max(0, file.tell() - nbytes)
            os.posix_fadvise(file.fileno(), start, nbytes, os.POSIX_FADV_DONTNEED)


def sync_folder(folder: str) -> None:
    """Flush a folder's entries to the disk."""
    with _where_supported(), _open_folder(folder) as descriptor:
        os.fsync(descriptor)


def sync_file(file: BinaryIO) -> None:
    """Flush a file to the disk. On NFS and under a quota, a full disk may not be reported until now."""
    file.flush()
    with _where_supported():
        os.fsync(file.fileno())


def refresh_folder(folder: str) -> None:
    """See what other nodes did in a folder. NFS trusts the names that it has cached until the folder is opened."""
    with suppress(OSError), _open_folder(folder):
        pass


def keep_permissions(old: str, new: str) -> None:
    """Give the file at `new` the permissions of the file at `old`."""
    with suppress(OSError):  # There is no old file, or the file system has no permissions.
        os.chmod(new, stat.S_IMODE(os.stat(old).st_mode))


@contextmanager
def _open_folder(folder: str) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _where_supported() -> Iterator[None]:
    """Ignore the errors by which a file system says that it cannot sync. Any other error is raised."""
    try:
        yield
    except OSError as error:
        if error.errno not in _CANNOT_SYNC:
            raise


@contextmanager
def writing(path: str | Path) -> Iterator[None]:
    """Report a full disk and the like as a JobError that names the target."""
    try:
        yield
    except OSError as error:
        raise JobError(f"cannot write {path}: {error.strerror or error}", where=str(path)) from None
