"""A folder of parts. Every rank writes its own in a hidden folder, and then rank 0 swaps them all in."""

import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import BinaryIO, TypeAlias

from mapred.comm.communicator import Communicator
from mapred.errors import UsageError
from mapred.io.atomic import keep_permissions, refresh_folder, sync_file, writing
from mapred.io.hive import require_no_table_log
from mapred.io.manifest import Manifest, others
from mapred.io.reader import input_error
from mapred.io.targets import is_part, parts_suffix, suffix_of

Part: TypeAlias = tuple[str, Callable[[BinaryIO], None]]
"""A file's name, relative to the folder, and what writes it."""

_STAGING = ".mapred-unfinished-"


def require_own_parts(folder: str, partitioned: bool) -> None:
    """Refuse a folder with files that would be replaced, or that other programs would take for part of the table."""
    if not os.path.isdir(folder):
        return
    require_no_table_log([folder])
    suffix, manifest = parts_suffix(folder), Manifest.of(folder)
    is_table = partitioned or suffix_of(folder.rstrip("/"))
    for other in others(folder, set(manifest.parts if manifest else ())):
        in_the_way = is_part(other) and other.endswith((suffix, ".tsv")) and "/" not in other
        if in_the_way or (is_table and (other.endswith(suffix) or "=" in other)):
            raise UsageError(f"{folder} holds {other}, which mapred did not write; move it or pick another folder")


def write_parts(comm: Communicator, folder: str, parts: Iterable[Part]) -> None:
    """Collective. A rank has one file open at a time."""
    with writing(folder):
        name, is_new = comm.broadcast(lambda: _begin(folder))
    staging = os.path.join(folder, name)
    try:
        with comm.call("write"), writing(folder):  # After a failure, it waits until no rank is still writing.
            _require_shared(folder, staging)
            names = [_stage(folder, _staged(staging, comm.rank, index), part) for index, part in enumerate(parts)]
            listed = comm.gather_bytes(os.fsencode("\0".join(names) + "\n"))
            if comm.rank == 0:
                _swap(folder, staging, os.fsdecode(listed).split("\n"))
    finally:
        if comm.rank == 0:
            shutil.rmtree(staging, ignore_errors=True)
            with suppress(OSError):
                if is_new:  # This removes it only if it is empty, after a failure.
                    os.rmdir(folder)
    refresh_folder(folder)


def _stage(folder: str, path: str, part: Part) -> str:
    name, save = part
    with open(path, "xb") as file:
        keep_permissions(os.path.join(folder, name), path)
        save(file)
        sync_file(file)
    return name


def _staged(staging: str, rank: int, index: int) -> str:
    """It has no suffix, so no reader's glob finds it."""
    return os.path.join(staging, f"{rank}-{index}")


def _begin(folder: str) -> tuple[str, bool]:
    """The name of a new hidden folder inside it, and whether the folder itself is new."""
    name, is_new = _STAGING + os.urandom(6).hex(), not os.path.exists(folder)
    os.makedirs(os.path.join(folder, name))
    return name, is_new


def _require_shared(folder: str, staging: str) -> None:
    refresh_folder(os.path.dirname(os.path.realpath(folder)))
    with suppress(OSError):  # Unlike a look-up, this always reaches an NFS server.
        os.mkdir(folder)
    if not os.path.isdir(staging):
        raise input_error(folder, "a folder of parts needs a file system that all ranks share; write one file instead")


def _swap(folder: str, staging: str, listed: list[str]) -> None:
    """`listed` has each rank's names, with NUL between them."""
    refresh_folder(staging)
    staged = {
        name: _staged(staging, rank, index)
        for rank, names in enumerate(listed)
        for index, name in enumerate(filter(None, names.split("\0")))
    }
    names, old = sorted(staged, key=os.path.dirname), Manifest.of(folder)
    stale = sorted(set(old.parts if old else ()) - staged.keys())
    for partition in dict.fromkeys(map(os.path.dirname, names)):  # If that fails, the old output is still whole.
        os.makedirs(os.path.join(folder, partition), exist_ok=True)
    # Many files cannot change in one step, so the manifest marks the time in which old and new parts are mixed.
    Manifest(names + stale, complete=False).save(folder)
    for name in names:
        os.replace(staged[name], os.path.join(folder, name))
    for name in stale:
        _remove(folder, name)
    Manifest(names, complete=True).save(folder)
    for name in os.listdir(folder):
        if name.startswith(_STAGING):  # Also those that killed jobs have left.
            shutil.rmtree(os.path.join(folder, name), ignore_errors=True)


def _remove(folder: str, part: str) -> None:
    """A part, and the partitions that this leaves empty."""
    with suppress(FileNotFoundError):
        os.unlink(os.path.join(folder, part))
    with suppress(OSError):
        while part := os.path.dirname(part):
            os.rmdir(os.path.join(folder, part))
