"""Refusing files that differ between the hosts of a job, and folders that they do not share."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_128

from mapred.comm.communicator import Communicator
from mapred.errors import JobError, UsageError
from mapred.io.atomic import refresh_folder
from mapred.io.paths import find_files
from mapred.io.reader import input_error, naming
from mapred.io.urls import is_url

_FEW_FILES = 1000  # Of more, one in each folder shows whether the hosts share that.
_BLOCK = 1 << 20
_REMEDY = "put it on a file system that all hosts share, or give each an equal copy"


class _FileIdentity(NamedTuple):
    """It is equal on two hosts if they see the very same file."""

    size: int
    modified: int
    changed: int
    inode: int


def _status(path: str) -> _FileIdentity:
    with naming(path), open(path, "rb", buffering=0) as file:  # NFS asks its server only when a file is opened.
        found = os.fstat(file.fileno())
    return _FileIdentity(found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino)


def require_same_input(comm: Communicator, names: Sequence[str], files: Sequence[str]) -> None:
    """Collective: refuse an input unless every host has the `files` that rank 0 has found for the user's `names`."""
    if not comm.hosts.are_several:
        return
    names = [name for name in names if not is_url(name)]
    files = [file for file in files if not is_url(file)]
    samples = files if len(files) <= _FEW_FILES else list({os.path.dirname(file): file for file in files}.values())
    first = comm.broadcast(lambda: list(map(_status, samples)))
    is_shared = not comm.hosts.is_first_here or list(map(tuple, first)) == list(map(_status, samples))
    if comm.any(not is_shared):
        _require_no_more(comm, names)
        _require_equal_copies(comm, files)


def _require_no_more(comm: Communicator, names: Sequence[str]) -> None:
    """Collective. A file that only another host has would be left out in silence."""
    first = set(comm.broadcast(lambda: list(map(os.fsencode, find_files(names)))))
    for file in find_files(names) if comm.hosts.is_first_here else ():
        if os.fsencode(file) not in first:
            raise input_error(
                file, f"is on {comm.hosts.name_of(comm.rank)}, but not on {comm.hosts.name_of(0)}; {_REMEDY}"
            )


def _require_equal_copies(comm: Communicator, files: Sequence[str]) -> None:
    """Collective. The ranks of each host share the reading. Copies with one time are compared only at their ends."""
    local = comm.hosts.local_ranks
    first = [_FileIdentity(*fields) for fields in comm.broadcast(lambda: list(map(_status, files)))]
    mine = {index: _status(files[index]) for index in range(local.index(comm.rank), len(files), len(local))}
    depths = np.zeros(len(files), np.int8)  # 1 to compare a file's ends, and 2 for all of it.
    for index, status in mine.items():
        if status.size != first[index].size:
            raise _differs(comm, files[index])
        depths[index] = (status != first[index]) + (status.modified != first[index].modified)
    depths = comm.allreduce(depths, "MAX")
    digests = {}
    for index in filter(depths.__getitem__, mine):
        digests[index] = _digest(files[index], mine[index], is_whole=bool(depths[index] > 1))
        comm.poll()
    for of_first_host in comm.allgather(digests if comm.hosts.is_here(0) else {}):
        for index in of_first_host.keys() & digests.keys():
            if digests[index] != of_first_host[index]:
                raise _differs(comm, files[index])


@lru_cache(maxsize=_FEW_FILES)  # A loop may read its input in every round.
def _digest(path: str, status: _FileIdentity, *, is_whole: bool) -> bytes:
    state = xxh3_128()
    with naming(path), open(path, "rb", buffering=0) as file:
        for start in range(0, status.size, _BLOCK) if is_whole else (0, max(0, status.size - _BLOCK)):
            state.update(os.pread(file.fileno(), _BLOCK, start))
    return state.digest()


def _differs(comm: Communicator, path: str) -> JobError:
    return input_error(path, f"differs between {comm.hosts.name_of(0)} and {comm.hosts.name_of(comm.rank)}; {_REMEDY}")


def require_same_code(comm: Communicator, files: Mapping[str, str]) -> None:
    """Collective: refuse modules, given by name with their files, that are not the same as on rank 0's host."""

    def digests() -> dict[str, bytes]:
        existing = {name: file for name, file in files.items() if os.path.isfile(file)}
        return {ascii([name, file]): _digest(file, _status(file), is_whole=True) for name, file in existing.items()}

    first = comm.broadcast(digests)
    mine = digests() if comm.hosts.is_first_here else {}
    for name, file in files.items():
        key = ascii([name, file])
        if key in mine and mine[key] != first.get(key, mine[key]):
            raise UsageError(_differs(comm, file).message, where=file)


def require_shared(comm: Communicator, folder: str, purpose: str, remedy: str) -> None:
    """Collective: refuse a folder that some hosts do not share with rank 0's. It need not exist, and is not made."""
    if not comm.hosts.are_several:
        return
    with ExitStack() as stack:
        probe = os.fsdecode(comm.broadcast(lambda: os.fsencode(_new_probe(folder, stack))))
        is_missing = bool(probe) and comm.hosts.is_first_here and not _is_there(probe)
        lacking = np.flatnonzero(comm.allgather(is_missing)) if comm.any(is_missing) else ()
    if len(lacking):
        raise UsageError(
            f"{folder}: {purpose} needs a file system that all hosts share, but what {comm.hosts.name_of(0)} writes "
            f"there is not seen on {comm.hosts.names_of(np.asarray(lacking))}; {remedy}",
            where=folder,
        )


def _new_probe(folder: str, stack: ExitStack) -> str:
    """The path of a new file in a folder, or in the nearest above it that exists. Nothing if none can be made."""
    while folder and not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    path = os.path.join(folder or ".", f".mapred-probe-{os.urandom(8).hex()}")
    with suppress(OSError):  # Whatever needs to write there will say so.
        open(path, "xb").close()
        stack.callback(os.unlink, path)
        return path
    return ""


def _is_there(probe: str) -> bool:
    folder = os.path.dirname(os.path.realpath(probe))
    refresh_folder(os.path.dirname(folder))
    refresh_folder(folder)
    return os.path.exists(probe)
