"""The files, folders and environment variables that one rank's work in a step has used.

Each rank looks for itself, so most go by their size and time. Reading them all again would swamp a file system.
"""

import os
import sys
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any

from xxhash import xxh3_128_hexdigest

from mapred.checkpoint.files import hidden_names
from mapred.checkpoint.files.accesses import Access
from mapred.checkpoint.files.dependencies import is_of_the_system, revealed
from mapred.checkpoint.files.fingerprints import MISSING, files_in, fingerprint, is_too_large, portable, stamp
from mapred.checkpoint.files.keys import FileKey
from mapred.checkpoint.files.named import possible_names
from mapred.io.own_files import OwnFiles
from mapred.udf.user_modules import code_files

_BY_CONTENT = "content "
_TOO_LARGE = "too large to compare"


class WorkFiles:
    """Collects the keys that one rank's work in a step uses and the files that it writes, for the step's log."""

    def __init__(self, own: OwnFiles, job_start: float) -> None:
        """`job_start` is when the job started, as a reading of `time.time`."""
        self._own = own
        self._job_start = job_start
        self._start = time.time()
        self._known: set[FileKey] = set()
        self._new: dict[FileKey, dict[str, str]] = {}
        """The keys that have been used since the last save, each with its state at the time."""
        self._written: set[str] = set()
        self._newly_written: list[str] = []
        self._module_count = 0
        """How many modules were loaded at the last save."""
        self._names: list[str] = []
        self._given_names: list[str] = []

    def note_names(self, names: list[str], given_names: list[str]) -> None:
        """Note strings that may name files which C code opens. Those that are given as side inputs may name folders."""
        self._names = names
        self._given_names = given_names

    def note_access(self, access: Access) -> None:
        action, name = access
        if action != "environment" and is_of_the_system(name):
            return
        if action in ("write", "append", "empty"):
            if portable(name) not in self._written:
                self._written.add(portable(name))
                self._newly_written.append(portable(name))
            return
        key = FileKey.of(action, name)
        if key not in self._known:
            self._known.add(key)
            self._new[key] = key.state()

    def take(self) -> dict[str, Any]:
        """Give the log's entry for the keys that were used, and the files that were written, since the last call."""
        found = dict(self._used_keys()) | dict(self._named_keys()) | dict(self._module_keys())
        written = [path for path in self._newly_written if os.path.lexists(path)]
        self._newly_written = []
        return {"files": {_saved_as(key, value): value for key, value in found.items()}, "written": written}

    def _used_keys(self) -> Iterable[tuple[FileKey, str]]:
        """Yield the fingerprint of each key that the work has used since the last save, unless it wrote that too."""
        new = self._new
        self._new = {}
        for key, state in new.items():
            if key.name in self._written and key.kind != "environment":
                continue
            is_unchanged = state == key.state()
            if is_unchanged and key.kind == "read" and os.path.isfile(key.name):
                yield key, self._fingerprint_of_file(key.name)
            elif is_unchanged or (key.kind == "read" and os.path.lexists(key.name)):
                yield key, _fingerprint_of_state(key, state)

    def _named_keys(self) -> Iterable[tuple[FileKey, str]]:
        """Yield the fingerprint of each file and folder that the values name.

        One that has changed since the step began is taken for the step's output, and is left out.
        """
        given = possible_names(self._given_names)
        named = [*possible_names(self._names), *given]
        self._names = []
        self._given_names = []
        for name in filter(os.path.isfile, named):
            if not (is_of_the_system(name) or self._own.is_own(name) or _modified(name) >= self._start):
                yield FileKey.of("file", name), self._fingerprint_of_file(name)
        for name in filter(os.path.isdir, given):
            if is_of_the_system(name):
                continue
            key = FileKey.of("folder", name)
            if is_too_large(name) or all(_modified(file) < self._start for file in _files_in(name, self._own)):
                yield key, _fingerprint_now(key, self._own, by_content=False)

    def _module_keys(self) -> Iterable[tuple[FileKey, str]]:
        """Yield the fingerprint of each of the user's modules that the log does not have yet."""
        if self._module_count == len(sys.modules):
            return
        self._module_count = len(sys.modules)
        for key in {FileKey.of("read", file) for file in code_files().values()} - self._known:
            self._known.add(key)
            yield key, _BY_CONTENT + fingerprint(key.name)

    def _fingerprint_of_file(self, path: str) -> str:
        """Fingerprint a file. One that the driver writes has another time in every run, so it goes by content."""
        is_by_driver = self._job_start <= _modified(path) < self._start
        return _fingerprint_now(FileKey.of("read", path), self._own, by_content=is_by_driver)


def first_change(saved: Mapping[str, str], written: Collection[str], own: OwnFiles) -> str | None:
    """Say which saved key is the first that has changed, among those that the saved work has not written itself."""
    for text, value in revealed(dict(saved)).items():
        key = FileKey.parse(text)
        assert value is not None
        is_output = key.name in written and key.kind != "environment"
        if is_output:
            continue
        if value == _TOO_LARGE or _fingerprint_now(key, own, by_content=value.startswith(_BY_CONTENT)) != value:
            return f"{key.subject} has changed"
    return None


def _fingerprint_now(key: FileKey, own: OwnFiles, *, by_content: bool) -> str:
    """Give the fingerprint that a key has now: of a file's content, or else of what shows without reading it."""
    if by_content:
        return _BY_CONTENT + fingerprint(key.name)
    if key.kind != "folder":
        return _fingerprint_of_state(key, key.state())
    if is_too_large(key.name):
        return _TOO_LARGE
    return _digest([(file, stamp(file)) for file in _files_in(key.name, own)])


def _fingerprint_of_state(key: FileKey, state: dict[str, str]) -> str:
    if state == {key.name: MISSING} and key.kind != "environment":
        return MISSING
    return _digest(state)


def _saved_as(key: FileKey, value: str) -> str:
    """The text that a key with this fingerprint is saved under. The path of a missing file is hidden."""
    if value == MISSING:
        return str(FileKey(key.kind, hidden_names.hide(key.name)))
    return str(key)


def _files_in(folder: str, own: OwnFiles) -> list[str]:
    return [file for file in files_in(folder) if not own.is_own(file)]


def _modified(path: str) -> float:
    with suppress(OSError):
        return os.stat(path).st_mtime
    return 0.0


def _digest(value: object) -> str:
    return xxh3_128_hexdigest(ascii(value).encode())
