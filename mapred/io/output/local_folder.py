"""A folder of parts on a file system."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from mapred.io.atomic import keep_permissions, refresh_folder, sync_file
from mapred.io.hive import require_no_table_log
from mapred.io.marks import SUCCESS, Listing, listings
from mapred.io.output.commit import commit, exclusive, staging_folder
from mapred.io.output.folder import Change, OutputFolder, Rename
from mapred.io.reader import input_error


class LocalFolder(OutputFolder):
    """A folder that all ranks share, in which a commit is a series of renames under a lock."""

    def __init__(self, path: str) -> None:
        self._path = path

    def can_be_checked(self) -> bool:
        return os.path.isdir(self._path)

    def staging(self) -> AbstractContextManager[str]:
        return staging_folder(self._path)

    def require_shared(self, staging: str) -> None:
        refresh_folder(os.path.dirname(os.path.realpath(self._path)))
        with suppress(OSError):  # Unlike a look-up, this always reaches an NFS server.
            os.mkdir(self._path)
        if not os.path.isdir(os.path.join(self._path, staging)):
            complaint = "a folder of parts needs a file system that all ranks share; write one file instead"
            raise input_error(self._path, complaint)

    @contextmanager
    def create(self, path: str, final_path: str) -> Iterator[BinaryIO]:
        with open(os.path.join(self._path, path), "xb") as file:
            keep_permissions(os.path.join(self._path, final_path), file.name)
            yield file
            sync_file(file)

    def exclusive(self) -> AbstractContextManager[None]:
        return exclusive(self._path)

    def listings(self) -> dict[str, Listing]:
        require_no_table_log(self._path)
        return dict(listings(self._path))

    def holds(self, path: str) -> bool:
        return os.path.lexists(os.path.join(self._path, path))

    def commit(self, staging: str, change: Change) -> None:
        refresh_folder(os.path.join(self._path, staging))
        renames = [Rename(path, os.path.join(staging, f"old-{index}")) for index, path in enumerate(change.removed)]
        renames += change.parts
        for index, path in enumerate([*change.marks, SUCCESS]):
            source = os.path.join(staging, f"empty-{index}")
            Path(self._path, source).touch()
            renames.append(Rename(source, path))
        commit(self._path, staging, renames)

    def refresh(self) -> None:
        refresh_folder(self._path)
