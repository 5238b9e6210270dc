"""Files that appear whole or not at all."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from mapred.errors import JobError


@contextmanager
def replace_file(path: str | Path, *, sync: bool = False) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` if the block succeeds. With `sync`, it also survives a power cut.

    A link is followed, and an earlier file's permissions are kept. A pipe or a device is written directly.
    """
    with writing(path):
        if os.path.exists(path) and not os.path.isfile(path):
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
                    file.flush()
                    os.fsync(file.fileno())
            os.replace(temporary, target)
        finally:
            with suppress(OSError):
                os.unlink(temporary)
        if sync:
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def keep_permissions(old: str, new: str) -> None:
    with suppress(FileNotFoundError):
        os.chmod(new, stat.S_IMODE(os.stat(old).st_mode))


@contextmanager
def writing(path: str | Path) -> Iterator[None]:
    """Report a full disk and the like as a JobError that names the target."""
    try:
        yield
    except OSError as error:
        raise JobError(f"cannot write {path}: {error.strerror or error}", where=str(path)) from None
