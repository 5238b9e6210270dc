"""The files, folders and environment variables that a step is made from, besides the driver's inputs.

Every rank notes what it meets, and rank 0 looks at it for all.
"""

import os
import sys
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from xxhash import xxh3_128_hexdigest

from mapred.checkpoint.files import hidden_names
from mapred.checkpoint.files.accesses import Access
from mapred.checkpoint.files.fingerprints import (
    EMPTY,
    MISSING,
    MOST_IN_FOLDER,
    fingerprint_of_folder,
    fingerprints,
    is_too_large,
    portable,
    stamp,
)
from mapred.checkpoint.files.keys import FileKey, FileKind
from mapred.comm.communicator import Communicator
from mapred.errors import JobError
from mapred.io.filesystem import real_path
from mapred.io.own_files import OwnFiles
from mapred.io.paths import find_files
from mapred.udf.user_modules import code_files, installed_folders

Fingerprints: TypeAlias = dict[str, str | None]
"""The fingerprint of each key. None marks a file or a folder that the job's steps write, such as a log."""

_KERNEL_FOLDERS = ("/proc/", "/sys/")
_CHANGED = "changed while the step ran"
_OUTPUT = "the job's output"
_BY_CONTENT = ("read", "driver", "file")


class _ReadFile(NamedTuple):
    """The fingerprint of a file, and the stamp that the file had when it was read for that."""

    stamp: str
    fingerprint: str


class FileReport(NamedTuple):
    """What one rank has met since the last save."""

    keys: list[str]
    changes: dict[str, list[str]]
    """For a key, the paths that have changed since it was noted."""
    written_by_steps: list[str]
    written_by_driver: list[str]


class FileDependencies:
    """Collects the keys that a point depends on, and gives their fingerprints to save or to compare."""

    def __init__(self, comm: Communicator, own: OwnFiles, saved: Iterable[Fingerprints]) -> None:
        """`saved` is what each saved point depends on."""
        self._comm = comm
        self._own = own
        self._noted: dict[FileKey, dict[str, str] | None] = {}
        """The keys that this rank has met since the last save, each with its state at the time if it has looked."""
        self._new_by_steps: set[str] = set()
        """The paths that steps have written on this rank since the last save, and those that the driver appended to."""
        self._made_by_steps: set[str] = set()
        """The paths among those whose earlier content is gone, so that reading them adds no dependency."""
        self._new_by_driver: set[str] = set()
        """The paths that the driver has written on this rank since the last save."""
        self._saved: set[FileKey] = set()
        """The keys that the point in progress has already saved."""
        self._folders: dict[FileKey, dict[str, str]] = {}
        """On rank 0, the states of the folders that any point so far relies on."""
        self._marked = {FileKey.parse(key) for files in saved for key, found in files.items() if found is None}
        """The keys whose fingerprint is None, on all ranks."""
        self._by_driver: set[str] = set()
        """The paths that the driver has written on any rank, as of the last save."""
        self._new_mixed: set[FileKey] = set()
        """The keys of the folders that `note_mixed` was told of since the last save."""
        self._inputs: set[str] = set()
        self.opaque: str | None = None
        """On rank 0, what a message says of the first folder that is too large to compare."""
        self._read_files: dict[str, _ReadFile] = {}
        """The files that have been read for their fingerprints, by their paths."""
        self._modules = set(code_files())
        self._module_count = len(sys.modules)

    def note(self, kind: FileKind, name: str, *, look: bool = True) -> None:
        """Note a key that the point depends on. If this rank is to `look`, it keeps the key's state as it is now."""
        key = FileKey.of(kind, name)
        if key in self._noted or key in self._saved or self._is_input(key):
            return
        if look and kind == "folder" and (self.opaque or is_too_large(key.name)):
            self.opaque = self.opaque or f"a side input names {name}, which has over {MOST_IN_FOLDER:,} entries"
            return
        if look and kind != "environment":
            self._noted[key] = key.state()
        else:
            self._noted[key] = None

    def _is_input(self, key: FileKey) -> bool:
        """Whether a key stands for the content of one of the driver's inputs."""
        return key.kind in _BY_CONTENT and key.name in self._inputs

    def note_skipped(self, keys: Iterable[FileKey]) -> None:
        """Note the keys that skipped work was made from. They have not changed since that work was saved."""
        for key in keys:
            if key not in self._saved and not self._is_input(key):
                self._noted.setdefault(key, None)

    def note_inputs(self, files: Iterable[str]) -> None:
        """Note the driver's input files, which are compared in another way and so need no keys."""
        self._inputs.update(map(portable, files))

    def note_mixed(self, folder: str) -> None:
        """Note that the job has written parts into this folder, and left others that it did not write."""
        key = FileKey.of("mixed", real_path(folder))
        self._marked.add(key)
        self._new_mixed.add(key)

    def is_mixed(self, path: str) -> bool:
        """Whether a path belongs to an output folder that also has parts which the job did not write."""
        output = self._own.written_as(path)
        return output is not None and FileKey.of("mixed", output) in self._marked

    def note_named(self, names: Iterable[str], *, folders: bool) -> None:
        """Note what a value may name. Only rank 0 looks, as all ranks at once would swamp a shared file system."""
        for name in names:
            if not os.path.abspath(name).startswith(_KERNEL_FOLDERS):
                self.note("file", name, look=self._comm.rank == 0)
                if folders:
                    self.note("folder", name, look=self._comm.rank == 0)

    def note_access(self, access: Access, *, by_step: bool) -> None:
        """Note an access of the user's code. It is `by_step` if a restart may skip it."""
        action, name = access
        if action == "environment":
            self.note(action, name)
        elif is_of_the_system(name):
            return
        elif action == "append" or (by_step and action in ("write", "empty")):
            self._new_by_steps.add(portable(name))
            if action == "empty":
                self._made_by_steps.add(portable(name))
        elif action in ("write", "empty"):
            self._new_by_driver.add(portable(name))
        elif action != "read":
            self.note(action, name)
        elif portable(name) not in self._made_by_steps:
            kind: FileKind = "read" if by_step else "driver"
            self.note(kind, name)

    def note_new_modules(self) -> dict[str, str]:
        """Note and give the user's modules that this rank has loaded since it was last asked."""
        if self._module_count == len(sys.modules):
            return {}
        new = {name: file for name, file in code_files().items() if name not in self._modules}
        self._modules.update(new)
        self._module_count = len(sys.modules)
        for file in new.values():
            self.note("read", file)
        return new

    def report(self, thorough: bool) -> FileReport:
        """Report what this rank has met. Only a `thorough` report goes through the folders of earlier saves again."""
        self.note_new_modules()
        noted = dict(self._noted)  # Another thread may open a file meanwhile.
        states = (noted | self._folders) if thorough else noted
        changes = {}
        for key, before in states.items():
            if before is None or key in self._marked:
                continue
            differing = before.items() ^ key.state().items()
            if differing:
                changes[str(key)] = sorted({path for path, _ in differing})

        names = {key.name for key in noted}
        by_steps = [path for path in sorted(self._new_by_steps) if path in names or self._outlasts_the_step(path)]
        return FileReport(
            keys=sorted(map(str, noted)),
            changes=changes,
            written_by_steps=by_steps,
            written_by_driver=sorted(self._new_by_driver),
        )

    def _outlasts_the_step(self, path: str) -> bool:
        """Whether a file that a step wrote is not just a temporary one."""
        return os.path.lexists(path) or FileKey("read", path) in self._saved

    def of_all_ranks(self, reports: Sequence[FileReport]) -> Fingerprints:
        """Give the fingerprints to save, some in the place of earlier ones. It is collective if anything was noted."""
        keys = {FileKey.parse(key) for report in reports for key in report.keys}
        changes = [(FileKey.parse(key), paths) for report in reports for key, paths in report.changes.items()]
        by_steps = {path for report in reports for path in report.written_by_steps}
        self._by_driver.update(path for report in reports for path in report.written_by_driver)
        marks = self._mark_written(keys, [key for key, _ in changes], by_steps)

        # What a step both reads and writes must be as the step has left it.
        keys.update(self._saved.intersection(FileKey("read", path) for path in by_steps))
        found = self._fingerprints_of(sorted(keys - self._marked))
        for key, paths in changes:
            is_expected = self._is_written_by_steps if key.kind == "read" else self._is_written_by_job
            if key in found and self._comm.rank == 0 and not all(map(is_expected, paths)):
                found[key] = _CHANGED

        self.rely_on(keys | marks)
        saved: Fingerprints = {
            self._saved_as(key, value): value for key, value in found.items() if not _names_nothing(key, value)
        }
        return saved | dict.fromkeys(map(str, sorted(marks)))

    def _mark_written(self, keys: set[FileKey], changed: list[FileKey], by_steps: set[str]) -> set[FileKey]:
        """Mark what the job's steps write, so that it is not compared, and give the marks that are yet to be saved.

        `keys` are those that any rank has met, and `by_steps` the paths that steps have written from Python.
        """
        marks = {FileKey("file", path) for path in by_steps}
        for key in changed:
            as_read = FileKey("read", key.name)
            is_read = as_read in keys or as_read in self._saved
            if key.kind == "folder" or (key.kind == "file" and not is_read and key.name not in self._by_driver):
                marks.add(key)  # The job's C code writes to it, for all that is known.
        marks = {key for key in marks | self._new_mixed if key not in self._saved or key not in self._marked}
        self._new_mixed = set()
        self._marked |= marks
        return marks

    def _saved_as(self, key: FileKey, value: str) -> str:
        """The text that a key with this fingerprint is saved under. Rank 0 hides the path of a missing file."""
        is_missing_path = value == MISSING and key.kind not in ("glob", "object")
        if is_missing_path and self._comm.rank == 0 and not hidden_names.is_hidden(key.name):
            return str(FileKey(key.kind, hidden_names.hide(key.name)))
        return str(key)

    def rely_on(self, keys: Collection[FileKey]) -> None:
        """Note that these keys are saved with the point in progress, and forget what has been noted up to now."""
        self._saved.update(keys)
        if self._comm.rank == 0:
            folders = [key for key in keys if key.kind == "folder" and key not in self._marked]
            self._folders |= {key: key.state() for key in folders if os.path.isdir(key.name)}
        self._noted = {}
        self._by_driver |= self._new_by_driver
        self._new_by_steps = set()
        self._made_by_steps = set()
        self._new_by_driver = set()

    def end_point(self) -> None:
        self._saved = set()

    def first_change(self, saved: Fingerprints) -> str | None:
        """Collective: say which of these keys is the first that has changed, or give None if none has."""
        if not saved:
            return None
        visible = self._comm.broadcast(lambda: [(os.fsencode(key), value) for key, value in revealed(saved).items()])
        earlier = {FileKey.parse(os.fsdecode(key)): value for key, value in visible}
        compared = [key for key in earlier if key not in self._marked]
        for key, found in self._fingerprints_of(compared).items():
            if found != earlier[key]:
                return f"{key.subject} has changed"
        return None

    def _fingerprints_of(self, keys: Sequence[FileKey]) -> dict[FileKey, str]:
        """Collective: give the fingerprints of the keys that a step depends on.

        A file is read again only if its size or its time has changed since this job last read it.
        """
        if not keys:
            return {}
        seen = self._comm.broadcast(lambda: list(map(self._look_at, keys)))
        found = {key: value for key, value in zip(keys, seen, strict=True) if value is not None}

        # For these, `found` has only a stamp so far.
        files = [key for key in found if key.kind in _BY_CONTENT and found[key] not in (MISSING, _OUTPUT)]
        stale: dict[str, str] = {}
        for key in files:
            earlier = self._read_files.get(key.name)
            if earlier is None or earlier.stamp != found[key]:
                stale[key.name] = found[key]
        for path, checksum in fingerprints(self._comm, list(stale)).items():
            self._read_files[path] = _ReadFile(stale[path], checksum)
        return found | {key: self._read_files[key.name].fingerprint for key in files}

    def _look_at(self, key: FileKey) -> str | None:
        """On rank 0: give a file's stamp, another key's fingerprint, or None if the step does not depend on the key."""
        kind, name = key
        if kind == "environment":
            return _digest(key.state())
        if hidden_names.is_hidden(name):
            return MISSING
        if self._own.is_written(name) and not self.is_mixed(name):
            return _OUTPUT if kind in ("read", "object") else None
        if kind == "object":
            return stamp(name)
        if kind == "glob":
            return self._digest_of_inputs(name)
        if kind == "folder":
            if not os.path.isdir(name):
                return MISSING
            return fingerprint_of_folder(name, self._own.is_own)
        if kind in ("list", "match"):
            return _digest([path for path in key.state() if not self._is_written_by_steps(path)])
        if kind != "read" and self._is_written_by_steps(name):
            return None
        if kind == "driver" and (name in self._by_driver or name in self._new_by_driver):
            return None
        if kind in _BY_CONTENT:
            return stamp(name) if os.path.isfile(name) else MISSING
        return key.state()[name]

    def _digest_of_inputs(self, name: str) -> str:
        """A digest of the list of input files that a name stands for, less those that the job has written."""
        try:
            return _digest([file for file in find_files([name]) if not self._own.is_own(file) or self.is_mixed(file)])
        except (JobError, OSError):
            return MISSING

    def _is_written_by_steps(self, path: str) -> bool:
        return FileKey("file", path) in self._marked or self._own.is_own(path)

    def _is_written_by_job(self, path: str) -> bool:
        return path in self._by_driver or self._is_written_by_steps(path)


def is_of_the_system(path: str) -> bool:
    """Whether a path is the kernel's or Python's, or is no valid path at all. No step depends on such a path."""
    return "\0" in path or os.path.abspath(path).startswith((*_KERNEL_FOLDERS, *installed_folders()))


def _names_nothing(key: FileKey, fingerprint: str) -> bool:
    """Whether a string that was tried as a name has turned out to be none. An empty file is taken for a marker."""
    return key.kind in ("file", "folder") and fingerprint in (MISSING, EMPTY)


def revealed(saved: Fingerprints) -> Fingerprints:
    """Give saved fingerprints with their paths in clear, and without the hidden paths that still do not exist."""
    listings: dict[str, dict[str, str]] = {}
    found: Fingerprints = {}
    for text, value in saved.items():
        key = FileKey.parse(text)
        path = hidden_names.reveal(key.name, listings)
        if path is not None:
            found[str(FileKey(key.kind, path))] = value
    return found


def _digest(value: object) -> str:
    return xxh3_128_hexdigest(ascii(value).encode())
