"""Deciding whether the logs that earlier runs have left of a step still hold."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from mapred.checkpoint.gathering import allgather_json
from mapred.checkpoint.manifest import FORMAT
from mapred.checkpoint.work import files, log_file
from mapred.checkpoint.work.log_file import Contents
from mapred.checkpoint.work.pieces import Piece, needed
from mapred.checkpoint.work.values import WorkValues
from mapred.comm.communicator import Communicator
from mapred.io.own_files import OwnFiles


class Earlier(NamedTuple):
    """What the logs of one step hold."""

    pieces: list[Piece]
    is_of_other_ranks: bool
    """Whether any of the pieces were saved by another number of ranks."""
    change: str
    """Why the logs do not hold, or empty if they do. Logs that do not hold give no pieces."""
    is_change_repeated: bool
    """Whether the logs had themselves replaced earlier ones for that same reason."""
    keys: list[str]
    """The files and variables that this rank's share of the logs was made from."""
    written: list[str]
    """The files that the work in this rank's share of the logs has written."""


def earlier_work(
    comm: Communicator,
    paths: Sequence[Path],
    values: WorkValues,
    own: OwnFiles,
    first_emptied: Callable[[list[str]], str | None],
) -> Earlier:
    """Collective: read and check the logs that earlier runs have left of one step.

    It removes the logs if they do not hold, and otherwise the pieces that later ones have replaced.
    """
    logs: dict[Path, Contents] = {}
    for path in _own_share(comm, paths):
        contents = log_file.read_contents(path)
        if contents and contents.lineage:
            logs[path] = contents
    used = [entry for contents in logs.values() for entry in contents.lineage[1:]]  # The first has the values.
    keys = [key for entry in used for key in entry["files"]]
    are_ranks_alike = comm.isame(json.dumps(values.entries).encode())()
    written_here = [path for entry in used for path in entry["written"]]
    written = {path for of_rank in allgather_json(comm, written_here) for path in of_rank}

    emptied = first_emptied(sorted(written))
    changes = [
        _first_change(comm, contents, values, written, own, are_ranks_alike=are_ranks_alike)
        for contents in logs.values()
    ]
    if emptied:
        changes.append(f"the driver has emptied or removed {emptied}, which the saved work wrote")
    mine = {
        "change": next(filter(None, changes), ""),
        "redone_for": sorted({contents.head.redone_for for contents in logs.values()}),
        "ranks": sorted({contents.head.ranks for contents in logs.values() if contents.pieces}),
        "pieces": [piece for contents in logs.values() for piece in contents.pieces],
    }
    reports = allgather_json(comm, mine)

    change = next((report["change"] for report in reports if report["change"]), "")
    if change:
        for path in _own_share(comm, paths):
            path.unlink(missing_ok=True)
        is_repeated = any(change in report["redone_for"] for report in reports)
        return Earlier(
            pieces=[], is_of_other_ranks=False, change=change, is_change_repeated=is_repeated, keys=[], written=[]
        )

    pieces = needed([Piece.from_json(fields) for report in reports for fields in report["pieces"]])
    in_use = {piece.log for piece in pieces}
    for path, contents in logs.items():
        if contents.pieces and path.name not in in_use:
            log_file.drop_pieces(path, contents)
    is_of_other_ranks = any(ranks != comm.size for report in reports for ranks in report["ranks"])
    return Earlier(
        pieces=pieces,
        is_of_other_ranks=is_of_other_ranks,
        change="",
        is_change_repeated=False,
        keys=keys,
        written=written_here,
    )


def _own_share(comm: Communicator, paths: Sequence[Path]) -> list[Path]:
    """The logs that this rank reads. On the same number of ranks, those are its own."""
    return [path for path in paths if log_file.rank_of(path.name) % comm.size == comm.rank]


def _first_change(
    comm: Communicator, log: Contents, values: WorkValues, written: set[str], own: OwnFiles, *, are_ranks_alike: bool
) -> str | None:
    """Say why a log does not hold, or give None if it does. `written` has the files that the saved work wrote."""
    if log.head.format > FORMAT:
        return "a later version of mapred has saved it"
    same_ranks = log.head.ranks == comm.size
    if not (same_ranks or are_ranks_alike):
        return "the number of ranks has changed, and the functions read values that differ between ranks"

    saved, *used = log.lineage
    change = values.difference(saved["values"], same_ranks=same_ranks)
    if change:
        return change
    for entry in used:
        change = files.first_change(entry["files"], written, own)
        if change:
            return change
    return None
