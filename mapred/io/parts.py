"""A folder with a file for each rank, and a hidden manifest that says which files are mapred's own."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress

from mapred.columns.column import Bytes
from mapred.comm.communicator import Communicator
from mapred.errors import UsageError
from mapred.io.atomic import keep_permissions, refresh_folder, replace_file, sync_file, writing
from mapred.io.reader import input_error
from mapred.metrics.log import log

MANIFEST = ".mapred-parts.json"
_PART = re.compile(r"part-\d{5,}\.tsv")


def is_part(name: str) -> bool:
    return bool(_PART.fullmatch(name))


def finished_parts(folder: str) -> list[str]:
    """The names of the parts, or none if mapred did not write this folder."""
    parts, complete = _manifest(folder)
    if not complete:
        raise input_error(folder, "the job that wrote these parts did not finish; run it again")
    if parts and (others := sorted(name for name in set(os.listdir(folder)) - set(parts) if name[0] != ".")):
        log.warning("%s: reading only the parts that mapred wrote, not %s", folder, others[0])
    return parts


def require_own_parts(folder: str) -> None:
    if os.path.isdir(folder):
        foreign = sorted(set(filter(_PART.fullmatch, os.listdir(folder))) - set(_manifest(folder)[0]))
        if foreign:
            raise UsageError(f"{folder} holds {foreign[0]}, which mapred did not write; move it or pick another folder")


def write_parts(comm: Communicator, folder: str, chunks: Iterable[Bytes]) -> None:
    """Collective: every rank writes its part under a hidden name, and then rank 0 swaps them all in."""
    names = [f"part-{rank:05}.tsv" for rank in range(comm.size)]
    with writing(folder):
        prefix = os.path.join(folder, comm.broadcast(lambda: _begin(folder)))
        refresh_folder(os.path.dirname(os.path.realpath(folder)))
        with suppress(FileExistsError):  # Unlike a look-up, this always reaches an NFS server.
            os.mkdir(folder)
        try:
            with open(prefix + names[comm.rank], "xb") as file:
                keep_permissions(os.path.join(folder, names[comm.rank]), file.name)
                file.writelines(chunk.data for chunk in chunks)
                sync_file(file)
            comm.agree()
            if comm.rank == 0:
                _swap(folder, prefix, names)
            comm.agree()
            refresh_folder(folder)
        finally:
            with suppress(OSError):  # Rank 0 has renamed it, unless the job failed.
                os.unlink(prefix + names[comm.rank])


def _begin(folder: str) -> str:
    require_own_parts(folder)
    os.makedirs(folder, exist_ok=True)
    return f".{os.urandom(6).hex()}."


def _swap(folder: str, prefix: str, names: list[str]) -> None:
    refresh_folder(folder)
    if not all(os.path.exists(prefix + name) for name in names):
        raise input_error(folder, "a folder of parts needs a file system that all ranks share; write one file instead")
    stale = sorted(set(_manifest(folder)[0]) - set(names))
    # Many files cannot change in one step, so the manifest marks the time in which old and new parts are mixed.
    _record(folder, names + stale, complete=False)
    for name in names:
        os.replace(prefix + name, os.path.join(folder, name))
    for name in set(stale).intersection(os.listdir(folder)):
        os.unlink(os.path.join(folder, name))
    _record(folder, names, complete=True)


def _record(folder: str, parts: list[str], *, complete: bool) -> None:
    with replace_file(os.path.join(folder, MANIFEST)) as file:
        file.write(json.dumps({"parts": parts, "complete": complete}).encode())


def _manifest(folder: str) -> tuple[list[str], bool]:
    path = os.path.join(folder, MANIFEST)
    try:
        with open(path, "rb") as file:
            manifest = json.load(file)
        return list(filter(_PART.fullmatch, manifest["parts"])), manifest["complete"]
    except FileNotFoundError:
        return [], True
    except (ValueError, KeyError, TypeError):
        raise input_error(path, "is damaged; remove it") from None
