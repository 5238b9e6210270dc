"""The files that a step is made from, besides the driver's inputs.

They are those that a side input names, that the user's code opens or imports, and that rounds read. Each is known by
a key: "file:PATH", "folder:PATH", or "glob:NAME" for the list of files that a name given to `read` stands for.
"""

import os
import sys
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from xxhash import xxh3_128_hexdigest

from mapred.checkpoint.file_fingerprints import MISSING, files_in, fingerprint, fingerprints, portable, stamp
from mapred.checkpoint.user_modules import code_files, installed_folders
from mapred.comm.communicator import Communicator
from mapred.errors import JobError
from mapred.io.own_files import OwnFiles
from mapred.io.paths import find_files

_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/share/", "/run/")
_SMALL_FILE = 1 << 20
"""In a folder that a side input names, a larger file counts by its size and its time, as it may never be read."""


class FileDependencies:
    def __init__(self, comm: Communicator, own: OwnFiles, saved: Iterable[dict[str, str | None]]) -> None:
        """`saved` is what each saved point depends on."""
        self._comm, self._own = comm, own
        self._noted: dict[str, str] = {}
        """The keys that this rank has met since the last save, each with its stamp at the time."""
        self._written: set[str] = set()
        """The files that this rank has opened for writing since then."""
        self._saved: set[str] = set()
        """The keys that the point in progress has already saved."""
        self._relied_on: set[str] = set()
        """Those of all points so far."""
        self._folders: dict[str, str] = {}
        """On rank 0, the stamps of the folders among them."""
        self._ignored = {key for files in saved for key, found in files.items() if found is None}
        """The keys of the driver's inputs, and of what the job itself changes, such as a log."""
        self._fingerprints: dict[str, tuple[str, str]] = {}
        """The stamp and the fingerprint of each file that has been read for that."""
        self._modules, self._module_count = set(code_files()), len(sys.modules)

    def note(self, kind: str, path: str) -> None:
        key = f"{kind}:{portable(path)}"
        if not (key in self._noted or key in self._saved or key in self._ignored):
            self._noted[key] = _stamp(key)

    def ignore(self, files: Iterable[str]) -> None:
        self._ignored.update(f"file:{portable(file)}" for file in files)

    def note_named(self, paths: Sequence[str], strings: Sequence[str], *, folders: bool) -> None:
        """Note what a value names. A string is taken for a name only if it is that of a folder or of some content."""
        if self._comm.rank and len(strings) > 1:  # All ranks trying many names would swamp a shared file system.
            strings = ()
        for name, certain in [*((path, True) for path in paths), *((string, False) for string in strings)]:
            if "\0" in name or not name.strip("./") or os.path.abspath(name).startswith(_SYSTEM):
                continue
            if os.path.isdir(name):
                if folders and self._comm.rank == 0:
                    self.note("folder", name)
            elif (certain and folders) or (os.path.isfile(name) and (certain or os.path.getsize(name))):
                self.note("file", name)

    def note_opened(self, path: str, for_writing: bool) -> None:
        if for_writing:
            self._written.add(f"file:{portable(path)}")
        elif not os.path.abspath(path).startswith((*_SYSTEM, *installed_folders())) and os.path.isfile(path):
            self.note("file", path)

    def note_new_modules(self) -> dict[str, str]:
        """Note and give the user's modules that this rank has loaded since it was last asked."""
        if self._module_count == len(sys.modules):
            return {}
        new = {name: file for name, file in code_files().items() if name not in self._modules}
        self._modules, self._module_count = self._modules | new.keys(), len(sys.modules)
        for file in new.values():
            self.note("file", file)
        return new

    def report(self, thorough: bool) -> tuple[list[str], list[str]]:
        """The keys that this rank has noted since the last save, and those that have changed while the job ran.

        Only a `thorough` look goes through the folders of earlier saves again.
        """
        self.note_new_modules()
        stamps = self._noted | (self._folders if thorough else {})
        changed = {key for key, before in stamps.items() if key not in self._ignored and _stamp(key) != before}
        return sorted(self._noted), sorted((self._written | changed) - self._ignored)

    def of_all_ranks(self, reports: Sequence[Sequence[Sequence[str]]]) -> dict[str, str | None]:
        """Collective if anything was noted: the fingerprints to save. None takes back one of an earlier save."""
        noted, changed = ({key for report in reports for key in report[i]} for i in (0, 1))
        taken_back: dict[str, str | None] = dict.fromkeys(sorted(changed & self._relied_on))
        self._ignored |= changed
        self.rely_on(noted - self._ignored)
        return taken_back | self._current(sorted(noted - self._ignored))

    def rely_on(self, keys: Collection[str]) -> None:
        """These are saved with the point in progress, which answers for all that has been noted."""
        self._saved.update(keys)
        self._relied_on.update(keys)
        self._folders |= {key: _stamp(key) for key in keys if key.startswith("folder:") and self._comm.rank == 0}
        self._noted, self._written = {}, set()

    def end_point(self) -> None:
        self._saved = set()

    def first_change(self, saved: dict[str, str | None]) -> str | None:
        """Collective: what a message says of the first of these that has changed."""
        for key, found in self._current([key for key in saved if key not in self._ignored]).items():
            if found is not None and found != saved[key]:
                kind, _, path = key.partition(":")
                return f"{'the list of files in ' if kind == 'glob' else ''}{path} has changed"
        return None

    def _current(self, keys: Sequence[str]) -> dict[str, str | None]:
        """Collective. A file is read again only if its size or its time has changed since this job last read it."""
        if not keys:
            return {}
        found: dict[str, Any] = dict(zip(keys, self._comm.broadcast(lambda: list(map(self._look, keys))), strict=True))
        stamps = {key.partition(":")[2]: found[key] for key in keys if key.startswith("file:") and found[key]}
        stale = [path for path, now in stamps.items() if self._fingerprints.get(path, ("",))[0] != now]
        for path, checksum in fingerprints(self._comm, stale).items():
            self._fingerprints[path] = stamps[path], checksum
        return found | {f"file:{path}": self._fingerprints[path][1] for path in stamps}

    def _look(self, key: str) -> str | None:
        """On rank 0: a file's stamp, or the fingerprint of a folder or a glob. None for the job's own output."""
        kind, _, path = key.partition(":")
        if self._own.is_written(path) or (kind == "file" and self._own.is_own(path)):
            return None
        if kind == "file":
            return stamp(path)
        try:
            files = find_files([path]) if kind == "glob" else files_in(path)
            files = [file for file in files if not self._own.is_own(file)]
            listing = files if kind == "glob" else [(file, _content(file)) for file in files]
            return xxh3_128_hexdigest(ascii(listing).encode())
        except (JobError, OSError):
            return MISSING


def _stamp(key: str) -> str:
    kind, _, path = key.partition(":")
    return "" if kind == "glob" else stamp(path)


def _content(file: str) -> str:
    return fingerprint(file) if os.path.getsize(file) <= _SMALL_FILE else stamp(file)
