"""What a step can depend on outside the process. Each such thing is known by a key, which is "KIND:NAME"."""

import glob
import os
from contextlib import suppress
from typing import Literal, NamedTuple, TypeAlias

from mapred.checkpoint.files.fingerprints import MISSING, portable, stamp

FileKind: TypeAlias = Literal[
    "read",  # a file that a function or a round reads, or a module that is imported late
    "object",  # an object at a URL that a round reads
    "driver",  # a file that the driver reads
    "file",  # a file that a value names
    "folder",  # a folder that a side input names, with all the files in it
    "glob",  # the list of files that a name given to a round's `read` stands for
    "list",  # the names in a folder
    "match",  # the paths that match a pattern
    "exists",  # whether a path is a file, a folder or missing
    "status",  # a file's size and time
    "environment",  # an environment variable
    "mixed",  # a folder that the job has written parts into, beside others
]


class FileKey(NamedTuple):
    """One thing outside the process that a step depends on."""

    kind: FileKind
    name: str

    @staticmethod
    def of(kind: FileKind, name: str) -> "FileKey":
        """Make a key, with its name made portable if that is a path."""
        if kind == "environment":
            return FileKey(kind, name)
        return FileKey(kind, portable(name))

    @staticmethod
    def parse(text: str) -> "FileKey":
        kind, _, name = text.partition(":")
        return FileKey(kind, name)  # type: ignore[arg-type]

    def __str__(self) -> str:
        return f"{self.kind}:{self.name}"

    @property
    def subject(self) -> str:
        """What a message calls the thing that the key stands for."""
        if self.kind in ("glob", "list", "match"):
            return f"the list of files in {self.name}"
        if self.kind == "environment":
            return f"the environment variable {self.name}"
        return self.name

    def state(self) -> dict[str, str]:
        """Give what can be seen of the key without reading any file: a text for each path that it covers."""
        if self.kind in ("list", "match"):
            return dict.fromkeys(self._listed(), "")
        if self.kind == "environment":
            return {self.name: os.environ[self.name]} if self.name in os.environ else {}
        if self.kind in ("glob", "object"):
            return {}
        if self.kind == "folder":
            return {self.name: stamp(self.name)} if os.path.isdir(self.name) else {}
        if os.path.isfile(self.name):
            found = "file" if self.kind == "exists" else stamp(self.name)
        else:
            found = "folder" if os.path.isdir(self.name) else MISSING
        return {self.name: found}

    def _listed(self) -> list[str]:
        """The paths that match the key's pattern, or that are in its folder."""
        if self.kind == "match":
            return sorted(glob.glob(self.name, recursive=True, include_hidden=True))
        with suppress(OSError):
            return [portable(os.path.join(self.name, name)) for name in sorted(os.listdir(self.name))]
        return []
