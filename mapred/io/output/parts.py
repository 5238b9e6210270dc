"""A folder of parts. Every rank writes its own in a staging folder, and then rank 0 moves them all into place."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from mapred.comm.communicator import Communicator
from mapred.io.atomic import keep_permissions, refresh_folder, sync_file, writing
from mapred.io.marks import SUCCESS, Listing, marks_for
from mapred.io.output.commit import Rename, commit, exclusive, staging_folder
from mapred.io.output.modes import earlier_output, replaced_marks
from mapred.io.reader import input_error
from mapred.io.targets import Target, part_name, part_number

Part: TypeAlias = tuple[str, Callable[[BinaryIO], None]]
"""The partition that a file is in, as a relative path or "", and what writes the file."""
_Staged: TypeAlias = dict[str, dict[int, str]]
"""For each partition and each rank that has rows for it, the path of its file in the output folder."""


def write_parts(comm: Communicator, target: Target, suffix: str, parts: Iterable[Part]) -> str:
    """Collective: write this rank's parts, with one file open at a time, and commit those of all ranks.

    On rank 0, it gives the path of a mark or a partition that stays until a write removes what this one added.
    """
    folder = target.folder
    added = ""
    partitions: list[str] = []
    with ExitStack() as stack:
        with writing(folder):
            staging = comm.broadcast(lambda: stack.enter_context(staging_folder(folder)))
        with comm.call("write"), writing(folder):  # After a failure, it waits until no rank is still writing.
            _require_shared(folder, staging)
            for partition, save in parts:
                with open(os.path.join(folder, _staged_path(staging, comm.rank, len(partitions))), "xb") as file:
                    keep_permissions(os.path.join(folder, partition, part_name(comm.rank, suffix)), file.name)
                    save(file)
                    sync_file(file)
                partitions.append(partition)
            lines = comm.gather_bytes(json.dumps(partitions).encode() + b"\n").splitlines()
            if comm.rank == 0:
                added = _move_into_place(target, suffix, staging, _by_partition(staging, map(json.loads, lines)))
    refresh_folder(folder)
    return os.path.join(folder, added)


def _staged_path(staging: str, rank: int, index: int) -> str:
    return os.path.join(staging, f"{rank}-{index}")


def _require_shared(folder: str, staging: str) -> None:
    refresh_folder(os.path.dirname(os.path.realpath(folder)))
    with suppress(OSError):  # Unlike a look-up, this always reaches an NFS server.
        os.mkdir(folder)
    if not os.path.isdir(os.path.join(folder, staging)):
        raise input_error(folder, "a folder of parts needs a file system that all ranks share; write one file instead")


def _by_partition(staging: str, partitions_by_rank: Iterable[list[str]]) -> _Staged:
    staged: _Staged = {"": {}}
    for rank, partitions in enumerate(partitions_by_rank):
        for index, partition in enumerate(partitions):
            staged.setdefault(partition, {})[rank] = _staged_path(staging, rank, index)
    return staged


def _move_into_place(target: Target, suffix: str, staging: str, staged: _Staged) -> str:
    """Commit the staged parts, with their marks, in place of what the write's mode removes.

    It gives the last of the marks for an append, and otherwise the last of the partitions.
    """
    folder = target.folder
    refresh_folder(os.path.join(folder, staging))
    with exclusive(folder):
        earlier = earlier_output(target)
        removed = _removed_files(target, earlier, staged)
        renames = [Rename(path, os.path.join(staging, f"old-{index}")) for index, path in enumerate(removed)]
        empty_files: list[str] = []
        for partition, files in staged.items():
            listing = earlier.get(partition)
            if target.mode == "append" and listing and listing.has_partitions and not files:
                continue  # The top of the table keeps its mark.
            numbered = _numbered(target, listing, files)
            for number, path in numbered.items():
                renames.append(Rename(path, os.path.join(partition, part_name(number, suffix))))
            empty_files += (os.path.join(partition, mark) for mark in marks_for(numbered, suffix, target.append_id))
        for index, path in enumerate([*empty_files, SUCCESS]):
            source = os.path.join(staging, f"empty-{index}")
            Path(folder, source).touch()
            renames.append(Rename(source, path))
        commit(folder, staging, renames)
    if target.mode == "append" and empty_files:
        return empty_files[-1]
    return list(staged)[-1]


def _removed_files(target: Target, earlier: Mapping[str, Listing], staged: _Staged) -> list[str]:
    """The paths, in the output folder, of the files that go. _SUCCESS is the first, as it is the last to come back."""
    paths = {SUCCESS: None}
    for partition, mark in replaced_marks(target, earlier, staged):
        for name in (*earlier[partition].marks[mark], mark):
            paths[os.path.join(partition, name)] = None
        if target.mode != "append":  # A partition that was written alone has its own.
            paths[os.path.join(partition, SUCCESS)] = None
    return [path for path in paths if os.path.lexists(os.path.join(target.folder, path))]


def _numbered(target: Target, earlier: Listing | None, files: dict[int, str]) -> dict[int, str]:
    """A partition's new files by the numbers of their parts: their ranks or, after earlier parts, the next ones."""
    if target.mode != "append" or not (earlier and earlier.parts):
        return files
    first = max(map(part_number, earlier.parts)) + 1
    return dict(enumerate(files.values(), first))
