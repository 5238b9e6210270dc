"""Files that appear whole or not at all."""

import errno
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from mapred.errors import JobError

_CANNOT_SYNC = (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.EBADF, errno.EROFS, errno.EACCES, errno.EPERM)


@contextmanager
def replace_file(path: str | Path, *, sync: bool = True) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` if the block succeeds. With `sync`, it also survives a power cut.

    A link is followed, and an earlier file's permissions are kept. A pipe or a device is written directly.
    """
    with writing(path):
        if is_pipe_or_device(path):
            with open(path, "wb") as file:
                yield file
            return
        folder, name = os.path.split(target := os.path.realpath(path))
        temporary = os.path.join(folder, f".{name[:40]}.{os.urandom(6).hex()}.tmp")
        try:
            with open(temporary, "xb") as file:
                keep_permissions(target, temporary)
                yield file
                if sync:
                    sync_file(file)
            os.replace(temporary, target)
        finally:
            with suppress(OSError):
                os.unlink(temporary)
        if sync:
            sync_folder(folder)


def is_pipe_or_device(path: str | Path) -> bool:
    return os.path.exists(path) and not os.path.isfile(path)


def start_writeback(file: BinaryIO, nbytes: int) -> None:
    """Have Linux start to write a file's last bytes to the disk, so that a later sync waits less (posix_fadvise(2))."""
    file.flush()
    if sys.platform == "linux":
        with suppress(OSError):  # It is only advice, which a pipe does not take.
            os.posix_fadvise(file.fileno(), max(0, file.tell() - nbytes), nbytes, os.POSIX_FADV_DONTNEED)


def sync_folder(folder: str) -> None:
    """Bring a folder's names to the disk."""
    with _where_supported(), _opened(folder) as descriptor:
        os.fsync(descriptor)


def sync_file(file: BinaryIO) -> None:
    """Bring a file to the disk. On NFS and under a quota, this may be the first that is heard of a full one."""
    file.flush()
    with _where_supported():
        os.fsync(file.fileno())


def refresh_folder(folder: str) -> None:
    """See what other nodes did in a folder. NFS trusts the names that it has cached until the folder is opened."""
    with suppress(OSError), _opened(folder):
        pass


def keep_permissions(old: str, new: str) -> None:
    with suppress(OSError):  # There is no old file, or the file system has no permissions.
        os.chmod(new, stat.S_IMODE(os.stat(old).st_mode))


@contextmanager
def _opened(folder: str) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _where_supported() -> Iterator[None]:
    """Let a file system decline to sync, but not fail at it."""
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
