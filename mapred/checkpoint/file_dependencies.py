"""The files that a step was made from, besides the driver's inputs.

They are those that a side input names, that the user's code opens or imports, and that rounds read. Each is known by
a key: "file:PATH", "folder:PATH", or "glob:NAME" for the list of files that a name given to `read` stands for.
"""

import os
import sys
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from itertools import islice
from types import FrameType
from typing import Any

from xxhash import xxh3_128_hexdigest

from mapred.checkpoint.file_fingerprints import MISSING, code_files, fingerprint, fingerprints, installed_folders
from mapred.comm.communicator import Communicator
from mapred.errors import JobError
from mapred.io.own_files import OwnFiles
from mapred.io.paths import find_files

_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/share/", "/run/")
_MOST_IN_FOLDER = 10_000
_SMALL_FILE = 1 << 20
"""In a folder that a side input names, a larger file counts by its size and its time, as it may never be read."""


class Dependencies:
    def __init__(self, comm: Communicator, own: OwnFiles) -> None:
        self._comm, self._own = comm, own
        self._noted: dict[str, str | None] = {}
        """The keys that this rank has met since the last save, each with its stamp at the time."""
        self._changed: set[str] = set()
        """The files that this rank has opened for writing since then."""
        self._scratch: set[str] = set()
        """The keys of what the job itself changes, such as a log."""
        self._taken: set[str] = set()
        """The keys that the point in progress has already saved."""
        self._fingerprints: dict[str, tuple[str, str]] = {}
        """The stamp and the fingerprint of each file that has been read for that."""
        self._modules, self._module_count = set(code_files()), len(sys.modules)

    def note(self, kind: str, path: str) -> None:
        key = f"{kind}:{_portable(path)}"
        if key not in self._noted and key not in self._taken:
            self._noted[key] = _stamp(key)

    def note_named(self, paths: Iterable[str], strings: Iterable[str], *, folders: bool) -> None:
        """Note what some values name. A string is taken for a name only if there is such a file or folder."""
        for name, certain in [*((path, True) for path in paths), *((string, False) for string in strings)]:
            if "\0" in name or not name.strip("./") or os.path.abspath(name).startswith(_SYSTEM):
                continue
            if os.path.isdir(name):
                if folders:
                    self.note("folder", name)
            elif os.path.isfile(name) or (certain and folders):
                self.note("file", name)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Note the files that are opened in this block."""
        _listen()
        outermost = self not in _watching
        _watching.add(self)
        try:
            yield
        finally:
            if outermost:
                _watching.discard(self)

    def _opened(self, path: str, flags: int) -> None:
        if flags & (os.O_WRONLY | os.O_RDWR):
            self._changed.add(f"file:{_portable(path)}")
        elif not os.path.abspath(path).startswith((*_SYSTEM, *installed_folders())) and os.path.isfile(path):
            self.note("file", path)

    def new_modules(self) -> dict[str, str]:
        """Note and give the user's modules that this rank has loaded since it was last asked."""
        if self._module_count == len(sys.modules):
            return {}
        new = {name: file for name, file in code_files().items() if name not in self._modules}
        self._modules, self._module_count = self._modules | new.keys(), len(sys.modules)
        for file in new.values():
            self.note("file", file)
        return new

    def note_output(self, path: str) -> None:
        self._changed.add(f"file:{_portable(path)}")

    def take(self) -> dict[str, str | None]:
        """Collective: the fingerprints of what has been noted since the last call. None for what the job changes."""
        self.new_modules()
        changed = self._changed | {key for key, stamp in self._noted.items() if _stamp(key) != stamp}
        ranks = self._comm.allgather([list(map(os.fsencode, keys)) for keys in (self._noted, changed)])
        noted, changed = ({os.fsdecode(key) for lists in ranks for key in lists[i]} for i in (0, 1))
        self._noted, self._changed = {}, set()
        self._scratch |= changed
        found: dict[str, str | None] = dict.fromkeys(sorted(changed & self._taken))
        self._taken |= noted
        return found | self._current(sorted(noted - self._scratch))

    def end_point(self) -> None:
        self._taken = set()

    def forget_noted(self) -> None:
        """What has been noted belongs to a point that is already saved."""
        self._noted, self._changed = {}, set()

    def first_change(self, saved: dict[str, str | None]) -> str | None:
        """Collective: what a message says of the first of these that has changed."""
        keys = [key for key, earlier in saved.items() if earlier is not None]
        for key, found in self._current(keys).items():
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
        stale = [path for path, stamp in stamps.items() if self._fingerprints.get(path, ("",))[0] != stamp]
        for path, checksum in fingerprints(self._comm, stale).items():
            self._fingerprints[path] = stamps[path], checksum
        return found | {f"file:{path}": self._fingerprints[path][1] for path in stamps}

    def _look(self, key: str) -> str | None:
        """On rank 0: a file's stamp, or the fingerprint of a folder or a glob. None for the job's own output."""
        kind, _, path = key.partition(":")
        if self._own.is_written(path) or (kind == "file" and self._own.is_own(path)):
            return None
        if kind == "file":
            return _stamp(key)
        try:
            files = find_files([path]) if kind == "glob" else _files_in(path)
            files = [file for file in files if not self._own.is_own(file)]
            return _digest(files if kind == "glob" else [(file, _content(file)) for file in files])
        except (JobError, OSError):
            return MISSING


def _portable(path: str) -> str:
    """Relative to the working folder if it is in there, so that a project can move with its checkpoint."""
    return os.path.abspath(path).removeprefix(os.path.join(os.getcwd(), ""))


def _stamp(key: str) -> str | None:
    """What changes when a file, or one in a folder, is written."""
    kind, _, path = key.partition(":")
    if kind == "folder":
        return _digest([(file, _stamp(f"file:{file}")) for file in _files_in(path)])
    with suppress(OSError):
        status = os.stat(path)
        return f"{status.st_size} {status.st_mtime_ns}" if kind == "file" else None
    return MISSING if kind == "file" else None


def _files_in(folder: str) -> list[str]:
    def walk() -> Iterator[str]:
        for parent, folders, names in os.walk(folder):
            folders[:] = sorted(name for name in folders if name[0] != "." and name != "__pycache__")
            yield parent
            yield from (os.path.join(parent, name) for name in sorted(names) if name[0] != ".")

    return list(filter(os.path.isfile, islice(walk(), _MOST_IN_FOLDER)))


def _content(file: str) -> str | None:
    return fingerprint(file) if os.path.getsize(file) <= _SMALL_FILE else _stamp(f"file:{file}")


def _digest(items: Sequence[object]) -> str:
    return xxh3_128_hexdigest(ascii(items).encode())


_watching: "weakref.WeakSet[Dependencies]" = weakref.WeakSet()
_PACKAGE = installed_folders()[-1]
_OPENING_FOR_OTHERS = ("pathlib", "tempfile", "gzip", "bz2", "lzma", "numpy.")


@cache
def _listen() -> None:
    """Once for a process, because an audit hook cannot be removed."""
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not _watching or isinstance(arguments[0], int):
        return
    # What mapred and the import system open is accounted for in other ways.
    caller: FrameType | None = sys._getframe().f_back
    while caller and caller.f_globals.get("__name__", "").startswith(_OPENING_FOR_OTHERS):
        caller = caller.f_back
    if caller and not caller.f_code.co_filename.startswith((_PACKAGE, "<frozen importlib")):
        for dependencies in list(_watching):
            dependencies._opened(os.fsdecode(arguments[0]), arguments[2])
