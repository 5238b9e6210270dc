"""A folder of parts. Every rank writes its own in a hidden folder, and then rank 0 swaps them all in."""

import json
import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from mapred.comm.communicator import Communicator
from mapred.errors import UsageError
from mapred.io.atomic import keep_permissions, refresh_folder, sync_file, sync_folder, writing
from mapred.io.hive import require_no_table_log
from mapred.io.marks import UNFINISHED, listings, marks_for
from mapred.io.reader import input_error
from mapred.io.targets import is_part, part_name, parts_suffix, suffix_of

Part: TypeAlias = tuple[str, Callable[[BinaryIO], None]]
"""The partition that a file is in, as a relative path or "", and what writes the file."""

_STAGING = ".mapred-staging-"


def require_own_parts(folder: str, partitioned: bool) -> None:
    """Refuse a folder with files that would be replaced, or that other programs would take for part of the table."""
    if not os.path.isdir(folder):
        return
    require_no_table_log(folder)
    suffix, is_table = parts_suffix(folder), partitioned or suffix_of(folder.rstrip("/"))
    found = dict(listings(folder))
    for inside, listing in found.items():
        if inside and is_table and listing.parts and not found[""].has_partitions:
            raise UsageError(f"{folder} holds {inside}, the output of another job; move it or pick another folder")
        for name in listing.others:
            if is_table if inside else is_part(name, folder) or (is_table and name.endswith(suffix)):
                other = os.path.join(inside, name)
                raise UsageError(f"{folder} holds {other}, which mapred did not write; move it or pick another folder")


def write_parts(comm: Communicator, folder: str, suffix: str, parts: Iterable[Part]) -> None:
    """Collective. A rank has one file open at a time."""
    with writing(folder):
        name, is_new = comm.broadcast(lambda: _begin(folder))
    staging, partitions = os.path.join(folder, name), list[str]()
    try:
        with comm.call("write"), writing(folder):  # After a failure, it waits until no rank is still writing.
            _require_shared(folder, staging)
            for partition, save in parts:
                with open(_staged(staging, comm.rank, len(partitions)), "xb") as file:
                    keep_permissions(os.path.join(folder, partition, part_name(comm.rank, suffix)), file.name)
                    save(file)
                    sync_file(file)
                partitions.append(partition)
            lines = comm.gather_bytes(json.dumps(partitions).encode() + b"\n").splitlines()
            if comm.rank == 0:
                _swap(folder, suffix, staging, map(json.loads, lines))
    finally:
        if comm.rank == 0:
            shutil.rmtree(staging, ignore_errors=True)
            with suppress(OSError):
                if is_new:  # This removes it only if it is empty, after a failure.
                    os.rmdir(folder)
    refresh_folder(folder)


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


def _swap(folder: str, suffix: str, staging: str, partitions_by_rank: Iterable[list[str]]) -> None:
    """Many files cannot change in one step, so a mark keeps readers out meanwhile. No part is ever without its own."""
    staged: dict[str, dict[int, str]] = {"": {}}
    for rank, partitions in enumerate(partitions_by_rank):
        for index, partition in enumerate(partitions):
            staged.setdefault(partition, {})[rank] = _staged(staging, rank, index)
    refresh_folder(staging)
    old = dict(listings(folder))
    if staged[""] and not old[""].has_partitions:
        old = {"": old[""]}  # It never had partitions, so a name=value folder in it is the output of another job.
    for name in (UNFINISHED, *marks_for(staged[""], suffix)):
        Path(folder, name).touch()
    sync_folder(folder)
    for partition in sorted(staged.keys() | old.keys(), reverse=True):  # A folder comes after those inside it.
        place, files = os.path.join(folder, partition), staged.get(partition, {})
        marks = marks_for(files, suffix) if partition in staged else []
        parts = {part_name(rank, suffix): path for rank, path in files.items()}
        os.makedirs(place, exist_ok=True)
        for name in marks:
            Path(place, name).touch()
        for name, path in parts.items():
            os.replace(path, os.path.join(place, name))
        kept = {*parts, *marks}
        for name in (*old[partition].parts, *old[partition].marks) if partition in old else ():
            if name not in kept:
                Path(place, name).unlink(missing_ok=True)
        sync_folder(place)
        if not os.listdir(place):
            os.rmdir(place)
    for name in os.listdir(folder):
        if name.startswith(_STAGING):  # Also those that killed jobs have left.
            shutil.rmtree(os.path.join(folder, name), ignore_errors=True)
    os.unlink(os.path.join(folder, UNFINISHED))
    sync_folder(folder)
