"""Renaming many files of a folder as one change, which is undone if it fails or its job is killed.

The renames are listed in the job's staging folder first. While they run, a mark keeps readers out. Files that are to
go are moved into the staging folder, so nothing is lost until all have succeeded.
"""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from mapred.io.atomic import refresh_folder, remove_leftovers, replace_file, sync_folder, temporary_path
from mapred.io.locks import is_locked, lock, lock_file
from mapred.io.marks import STAGING, UNFINISHED
from mapred.io.output.folder import Rename

_COMMIT_LOCK = ".mapred-lock"
# The files of a staging folder have no suffix, so that no reader's glob finds them.
_STAGING_LOCK = "lock"
_UNDO_LOG = "renames"


@contextmanager
def staging_folder(folder: str) -> Iterator[str]:
    """Make a hidden staging folder inside `folder` for a block, and give its name. `folder` is made if need be."""
    name = STAGING + os.urandom(6).hex()
    path = os.path.join(folder, name)
    is_new = _create(folder, name)
    remove_leftovers(folder)  # Any sooner, it might take the temporary folder of a job that is making this one.
    try:
        with exclusive(folder):  # No other job must see it before it is locked, and take it for a killed job's.
            os.makedirs(path, exist_ok=True)
            file = open(os.path.join(path, _STAGING_LOCK), "xb")  # noqa: SIM115
            lock(file)
        with file:
            yield name
    finally:
        if not os.path.exists(os.path.join(path, _UNDO_LOG)):
            shutil.rmtree(path, ignore_errors=True)
        if is_new:
            with suppress(OSError):  # It is empty only after a failure.
                os.rmdir(folder)


def _create(folder: str, staging: str) -> bool:
    """Make a folder unless it exists, and tell whether this call made it.

    It appears with `staging` inside, so it never looks like an empty table.
    """
    if os.path.exists(folder):
        return False
    target = os.path.realpath(folder)
    temporary = temporary_path(target)
    try:
        os.makedirs(os.path.join(temporary, staging))
        os.rename(temporary, target)
    except OSError:
        shutil.rmtree(temporary, ignore_errors=True)
        if not os.path.isdir(target):
            raise
        return False  # Another job has just made it.
    return True


@contextmanager
def exclusive(folder: str) -> Iterator[None]:
    """Lock a folder against other jobs for a block, and first undo any change that a killed job left half done."""
    with lock_file(os.path.join(folder, _COMMIT_LOCK)):
        refresh_folder(folder)
        for staging in _staging_folders(folder):
            _undo(folder, staging)
        yield


def commit(folder: str, staging: str, renames: Sequence[Rename]) -> None:
    """Make all these renames, or none. Call it inside `exclusive`. No target may exist when its turn comes."""
    log = os.path.join(folder, staging, _UNDO_LOG)
    was_unfinished = os.path.exists(os.path.join(folder, UNFINISHED))
    with replace_file(log) as file:
        file.write(json.dumps({"was_unfinished": was_unfinished, "renames": renames}).encode())

    try:
        Path(folder, UNFINISHED).touch()
        sync_folder(folder)
        _rename_all(folder, renames)
        os.unlink(os.path.join(folder, UNFINISHED))  # This makes the change final.
    except OSError:
        _undo(folder, staging)
        raise
    sync_folder(folder)
    os.unlink(log)

    # Clear away the staging folders of killed jobs.
    for other in _staging_folders(folder):
        if other != staging and not is_locked(os.path.join(folder, other, _STAGING_LOCK)):
            shutil.rmtree(os.path.join(folder, other), ignore_errors=True)


def _staging_folders(folder: str) -> list[str]:
    return [name for name in os.listdir(folder) if name.startswith(STAGING)]


def _undo(folder: str, staging: str) -> None:
    """Take back the renames of a commit that did not finish, if this staging folder has one. It can be repeated."""
    log = Path(folder, staging, _UNDO_LOG)
    mark = Path(folder, UNFINISHED)
    if not log.exists():
        return
    if mark.exists():
        content = json.loads(log.read_bytes())
        backwards = (Rename(target, source) for source, target in reversed(content["renames"]))
        _rename_all(folder, list(backwards), undoing=True)
        if not content["was_unfinished"]:
            mark.unlink()
        sync_folder(folder)
    log.unlink()


def _rename_all(folder: str, renames: Sequence[Rename], *, undoing: bool = False) -> None:
    """Make the renames, with the subfolders that they need, and remove the subfolders that they leave empty."""
    for rename in renames:
        source = os.path.join(folder, rename.source)
        target = os.path.join(folder, rename.target)
        if undoing and (os.path.lexists(target) or not os.path.lexists(source)):
            continue  # The commit did not get so far.
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.replace(source, target)

    changed = {parent for rename in renames for path in rename for parent in Path(path).parents}
    for inside in sorted(changed, reverse=True):  # A folder comes after those inside it.
        place = os.path.join(folder, inside)
        if not os.path.isdir(place):
            continue
        if os.listdir(place):
            sync_folder(place)
        else:
            os.rmdir(place)
