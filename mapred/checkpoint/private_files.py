"""A checkpoint holds the job's data, so only its owner may read it."""

import os
from contextlib import suppress
from pathlib import Path

from mapred.io.atomic import replace_file

FOLDER_MODE = 0o700
FILE_MODE = 0o600


def open_private(path: str | os.PathLike[str], flags: int) -> int:
    """Open a file, and make it private if it is new. This is an `opener` for `open`."""
    return os.open(path, flags, FILE_MODE)


def replace_private(path: Path, content: bytes) -> None:
    """Put a private file in the place of `path`, whole or not at all."""
    with replace_file(path, sync=True) as file:
        with suppress(OSError):  # The file system has no permissions.
            os.fchmod(file.fileno(), FILE_MODE)
        file.write(content)
