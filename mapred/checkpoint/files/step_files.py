"""The files that the user's functions write. A restart that skips those functions relies on what they wrote."""

import os
from collections.abc import Iterable
from pathlib import PurePath

from mapred.checkpoint.files.fingerprints import portable


class StepFiles:
    """The files that one rank's steps have written, and those that its driver has emptied or removed."""

    def __init__(self) -> None:
        self._written: set[str] = set()
        self._emptied: set[str] = set()

    def note_written(self, path: str) -> None:
        """Note that work which may be saved writes this file."""
        self._written.add(portable(path))

    def note_emptied(self, path: str) -> None:
        """Note that work which a restart repeats empties or removes this file or folder."""
        self._emptied.add(portable(os.path.realpath(path)))

    def take(self) -> list[str]:
        """The files that have been written since the last call, and still exist."""
        files = sorted(portable(os.path.realpath(path)) for path in self._written if os.path.isfile(path))
        self._written = set()
        return files

    def first_emptied(self, paths: Iterable[str]) -> str | None:
        """The first of these paths that this run has emptied or removed, alone or with a folder."""
        for path in paths:
            if not self._emptied.isdisjoint([path, *map(str, PurePath(path).parents)]):
                return path
        return None
