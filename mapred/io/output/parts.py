"""A folder of parts. Every rank writes its own in a staging folder, and then rank 0 moves them all into place."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeAlias

from mapred.comm.communicator import Communicator
from mapred.io.atomic import writing
from mapred.io.marks import SUCCESS, Listing, marks_for
from mapred.io.output.folder import Change, OutputFolder, Rename
from mapred.io.output.local_folder import LocalFolder
from mapred.io.output.modes import earlier_output, replaced_marks
from mapred.io.targets import Target, part_name, part_number
from mapred.io.urls import is_url


class PartFile(NamedTuple):
    """One part that a rank is to write."""

    partition: str
    """The partition's path inside the output folder, or "" for the top."""
    number: int
    """In each partition, the numbers rise from rank to rank."""
    save: Callable[[BinaryIO], None]
    """Writes the part's bytes to an open file."""


_Staged: TypeAlias = dict[str, dict[int, str]]
"""For each partition and the number of each of its parts, the path of the file in the output folder."""


def folder_at(path: str, scratch: Path | None = None) -> OutputFolder:
    """Give the output folder at a path or a URL."""
    if not is_url(path):
        return LocalFolder(path)
    from mapred.io.remote.folder import RemoteFolder

    return RemoteFolder(path, scratch)


def check_folder(target: Target) -> None:
    """Refuse a folder whose earlier output rules the write out, whatever its rows."""
    folder = folder_at(target.folder)
    if folder.can_be_checked():
        with writing(target.folder), folder.exclusive():
            earlier_output(target, folder.listings())


def write_parts(
    comm: Communicator, target: Target, suffix: str, parts: Iterable[PartFile], scratch: Path | None
) -> str:
    """Collective: write this rank's parts, with one file open at a time, and commit those of all ranks.

    On rank 0, it gives the path of a mark or a partition that stays until a write removes what this one added.
    """
    folder = folder_at(target.folder, scratch)
    added = ""
    saved: list[tuple[str, int]] = []  # The partition and the number of each part that this rank has staged.
    with ExitStack() as stack:
        with writing(target.folder):
            staging = comm.broadcast(lambda: stack.enter_context(folder.staging()))

        with comm.call("write"), writing(target.folder):  # After a failure, it waits until no rank is still writing.
            folder.require_shared(staging)
            for partition, number, save in parts:
                final_path = os.path.join(partition, part_name(number, suffix))
                with folder.create(_staged_path(staging, comm.rank, len(saved)), final_path) as file:
                    save(file)
                saved.append((partition, number))

            lines = comm.gather_bytes(json.dumps(saved).encode() + b"\n").splitlines()
            if comm.rank == 0:
                staged = _by_partition(staging, map(json.loads, lines))
                added = _commit(folder, target, suffix, staging, staged)
    folder.refresh()
    return os.path.join(target.folder, added)


def _staged_path(staging: str, rank: int, index: int) -> str:
    return os.path.join(staging, f"{rank}-{index}")


def _by_partition(staging: str, parts_by_rank: Iterable[list[tuple[str, int]]]) -> _Staged:
    """Sort the staged files by partition, given the partition and the number of each rank's parts."""
    staged: _Staged = {"": {}}
    for rank, parts in enumerate(parts_by_rank):
        for index, (partition, number) in enumerate(parts):
            staged.setdefault(partition, {})[number] = _staged_path(staging, rank, index)
    return staged


def _commit(folder: OutputFolder, target: Target, suffix: str, staging: str, staged: _Staged) -> str:
    """Commit the staged parts, with their marks, in place of what the write's mode removes.

    It gives the last of the marks for an append, and otherwise the last of the partitions.
    """
    parts = []
    marks: list[str] = []
    with folder.exclusive():
        earlier = earlier_output(target, folder.listings())
        removed = list(filter(folder.holds, _removed_files(target, earlier, staged)))
        for partition, files in staged.items():
            listing = earlier.get(partition)
            if target.mode == "append" and listing and listing.has_partitions and not files:
                continue  # The top of the table keeps its mark.
            numbered = _numbered(target, listing, files)
            for number, path in numbered.items():
                parts.append(Rename(path, os.path.join(partition, part_name(number, suffix))))
            marks += (os.path.join(partition, mark) for mark in marks_for(numbered, suffix, target.append_id))
        folder.commit(staging, Change(removed, parts, marks))

    if target.mode == "append" and marks:
        return marks[-1]
    return list(staged)[-1]


def _removed_files(target: Target, earlier: Mapping[str, Listing], staged: _Staged) -> list[str]:
    """The paths, in the output folder, of the files that go. _SUCCESS is the first, as it is the last to come back."""
    paths = {SUCCESS: None}  # A set that keeps its order.
    for partition, mark in replaced_marks(target, earlier, staged):
        for name in (*earlier[partition].marks[mark], mark):
            paths[os.path.join(partition, name)] = None
        if target.mode != "append":  # A partition that was written alone has its own.
            paths[os.path.join(partition, SUCCESS)] = None
    return list(paths)


def _numbered(target: Target, earlier: Listing | None, files: dict[int, str]) -> dict[int, str]:
    """Give a partition's new files by their part numbers. In an append, those follow the earlier parts' numbers."""
    if target.mode != "append" or not (earlier and earlier.parts):
        return files
    first = max(map(part_number, earlier.parts)) + 1
    return dict(enumerate(files.values(), first))
