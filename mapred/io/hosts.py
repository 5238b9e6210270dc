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

_FEW_FILES = 1000  # With more files than this, one in each folder is checked, to see whether the hosts share it.
_BLOCK = 1 << 20
# How much of a file's copies must be compared. With 0, every host sees the very same file.
_COMPARE_ENDS = 1
_COMPARE_ALL = 2
_REMEDY = "put it on a file system that all hosts share, or give each an equal copy"


class _FileIdentity(NamedTuple):
    """A file's status, which is equal on two hosts if they see the very same file."""

    size: int
    modified: int
    changed: int
    inode: int


def _identity(path: str) -> _FileIdentity:
    with naming(path), open(path, "rb", buffering=0) as file:  # NFS asks its server only when a file is opened.
        found = os.fstat(file.fileno())
    return _FileIdentity(found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino)


def require_same_input(comm: Communicator, names: Sequence[str], files: Sequence[str]) -> None:
    """Collective: refuse an input unless every host has the `files` that rank 0 has found for the user's `names`."""
    if not comm.hosts.are_several:
        return

    names = [name for name in names if not is_url(name)]
    files = [file for file in files if not is_url(file)]
    samples = files
    if len(files) > _FEW_FILES:
        samples = list({os.path.dirname(file): file for file in files}.values())

    on_rank_0 = comm.broadcast(lambda: list(map(_identity, samples)))
    is_shared = True
    if comm.hosts.is_first_here:
        is_shared = list(map(tuple, on_rank_0)) == list(map(_identity, samples))
    if comm.any(not is_shared):
        _require_no_extra_files(comm, names)
        _require_equal_copies(comm, files)


def _require_no_extra_files(comm: Communicator, names: Sequence[str]) -> None:
    """Collective: refuse a file that rank 0's host lacks and another has. It would be left out in silence."""
    on_rank_0 = set(comm.broadcast(lambda: list(map(os.fsencode, find_files(names)))))
    if not comm.hosts.is_first_here:
        return
    for file in find_files(names):
        if os.fsencode(file) not in on_rank_0:
            raise input_error(
                file, f"is on {comm.hosts.name_of(comm.rank)}, but not on {comm.hosts.name_of(0)}; {_REMEDY}"
            )


def _require_equal_copies(comm: Communicator, files: Sequence[str]) -> None:
    """Collective: refuse a file whose copy on some host differs from that on rank 0's host.

    The ranks of each host share the reading. Copies with the same modification time are compared only at their ends.
    """
    local_ranks = comm.hosts.local_ranks
    on_rank_0 = [_FileIdentity(*fields) for fields in comm.broadcast(lambda: list(map(_identity, files)))]
    own_indexes = range(local_ranks.index(comm.rank), len(files), len(local_ranks))
    mine = {index: _identity(files[index]) for index in own_indexes}

    depths = np.zeros(len(files), np.int8)
    for index, identity in mine.items():
        if identity.size != on_rank_0[index].size:
            raise _differs(comm, files[index])
        if identity.modified != on_rank_0[index].modified:
            depths[index] = _COMPARE_ALL
        elif identity != on_rank_0[index]:
            depths[index] = _COMPARE_ENDS
    depths = comm.allreduce(depths, "MAX")

    digests = {}
    for index, identity in mine.items():
        if depths[index]:
            digests[index] = _digest(files[index], identity, is_whole=bool(depths[index] == _COMPARE_ALL))
            comm.poll()

    offered = digests if comm.hosts.is_here(0) else {}  # Only the ranks on rank 0's host send theirs.
    for of_first_host in comm.allgather(offered):
        for index in of_first_host.keys() & digests.keys():
            if digests[index] != of_first_host[index]:
                raise _differs(comm, files[index])


@lru_cache(maxsize=_FEW_FILES)  # A loop may read its input in every round.
def _digest(path: str, identity: _FileIdentity, *, is_whole: bool) -> bytes:
    """Hash all of a file, or only its first and its last block."""
    last_block = max(0, identity.size - _BLOCK)
    starts = range(0, identity.size, _BLOCK) if is_whole else (0, last_block)
    state = xxh3_128()
    with naming(path), open(path, "rb", buffering=0) as file:
        for start in starts:
            state.update(os.pread(file.fileno(), _BLOCK, start))
    return state.digest()


def _differs(comm: Communicator, path: str) -> JobError:
    return input_error(path, f"differs between {comm.hosts.name_of(0)} and {comm.hosts.name_of(comm.rank)}; {_REMEDY}")


def require_same_code(comm: Communicator, files: Mapping[str, str]) -> None:
    """Collective: refuse modules, given by name with their files, that are not the same as on rank 0's host."""

    def digests() -> dict[str, bytes]:
        existing = {name: file for name, file in files.items() if os.path.isfile(file)}
        return {ascii([name, file]): _digest(file, _identity(file), is_whole=True) for name, file in existing.items()}

    on_rank_0 = comm.broadcast(digests)
    mine = digests() if comm.hosts.is_first_here else {}
    for name, file in files.items():
        key = ascii([name, file])
        if key in mine and key in on_rank_0 and mine[key] != on_rank_0[key]:
            raise UsageError(_differs(comm, file).message, where=file)


def require_shared(comm: Communicator, folder: str, purpose: str, remedy: str) -> None:
    """Collective: refuse a folder that some hosts do not share with rank 0's. It need not exist, and is not made."""
    if not comm.hosts.are_several:
        return
    with ExitStack() as stack:
        probe = os.fsdecode(comm.broadcast(lambda: os.fsencode(_new_probe(folder, stack))))
        is_missing = bool(probe) and comm.hosts.is_first_here and not _is_there(probe)
        if not comm.any(is_missing):
            return
        lacking = np.flatnonzero(comm.allgather(is_missing))
    raise UsageError(
        f"{folder}: {purpose} needs a file system that all hosts share, but what {comm.hosts.name_of(0)} writes "
        f"there is not seen on {comm.hosts.names_of(lacking)}; {remedy}",
        where=folder,
    )


def _new_probe(folder: str, stack: ExitStack) -> str:
    """Create an empty file in a folder, or in the nearest above it that exists. `stack` removes it again.

    Give the file's path, or "" if it cannot be created.
    """
    while folder and not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    path = os.path.join(folder or ".", f".mapred-probe-{os.urandom(8).hex()}")
    with suppress(OSError):  # Whatever needs to write there will say so.
        open(path, "xb").close()
        stack.callback(os.unlink, path)
        return path
    return ""


def _is_there(probe: str) -> bool:
    """Tell whether this host sees the probe file, whatever NFS has cached of its folders."""
    folder = os.path.dirname(os.path.realpath(probe))
    refresh_folder(os.path.dirname(folder))
    refresh_folder(folder)
    return os.path.exists(probe)
