"""Deciding whether the logs that earlier runs have left of a step still hold."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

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
    change: str
    """Why they do not hold, if they do not. They have no pieces then."""
    is_change_repeated: bool
    """Whether they had themselves replaced logs for that same reason."""
    keys: list[str]
    """The files and variables that this rank's share of the logs was made from."""
    written: list[str]


def earlier_work(
    comm: Communicator,
    paths: Sequence[Path],
    values: WorkValues,
    own: OwnFiles,
    first_emptied: Callable[[list[str]], str | None],
) -> Earlier:
    """Collective. It removes the logs if they do not hold, and otherwise the pieces that later ones have replaced."""
    logs = {path: contents for path in _share(comm, paths) if (contents := log_file.read_contents(path))}
    logs = {path: contents for path, contents in logs.items() if contents.lineage}
    used = [entry for contents in logs.values() for entry in contents.lineage[1:]]
    keys = [key for entry in used for key in entry["files"]]
    are_ranks_alike = comm.isame(json.dumps(values.entries).encode())()
    written_here = [path for entry in used for path in entry["written"]]
    written = {path for some in _allgather(comm, written_here) for path in some}

    emptied = first_emptied(sorted(written))
    changes = [_change(comm, contents, values, are_ranks_alike, written, own) for contents in logs.values()]
    if emptied:
        changes.append(f"the driver has emptied or removed {emptied}, which the saved work wrote")
    mine = {
        "change": next(filter(None, changes), ""),
        "redone_for": sorted({contents.head.redone_for for contents in logs.values()}),
        "ranks": sorted({contents.head.ranks for contents in logs.values() if contents.pieces}),
        "pieces": [piece for contents in logs.values() for piece in contents.pieces],
    }
    reports = _allgather(comm, mine)

    change = next((report["change"] for report in reports if report["change"]), "")
    if change:
        for path in _share(comm, paths):
            path.unlink(missing_ok=True)
        return Earlier([], False, change, any(change in report["redone_for"] for report in reports), [], [])
    pieces = needed([Piece.from_json(fields) for report in reports for fields in report["pieces"]])
    in_use = {piece.log for piece in pieces}
    for path, contents in logs.items():
        if contents.pieces and path.name not in in_use:
            log_file.drop_pieces(path, contents)
    is_of_other_ranks = any(ranks != comm.size for report in reports for ranks in report["ranks"])
    return Earlier(pieces, is_of_other_ranks, "", False, keys, written_here)


def _share(comm: Communicator, paths: Sequence[Path]) -> list[Path]:
    """On the same number of ranks, each one gets its own logs."""
    return [path for path in paths if log_file.rank_of(path.name) % comm.size == comm.rank]


def _change(
    comm: Communicator, log: Contents, values: WorkValues, are_ranks_alike: bool, written: set[str], own: OwnFiles
) -> str | None:
    if log.head.format > FORMAT:
        return "a later version of mapred has saved it"
    same_ranks = log.head.ranks == comm.size
    if not (same_ranks or are_ranks_alike):
        return "the number of ranks has changed, and the functions read values that differ between ranks"
    saved, *used = log.lineage
    change = values.difference(saved["values"], same_ranks=same_ranks)
    return change or next(filter(None, (files.first_change(entry["files"], written, own) for entry in used)), None)


def _allgather(comm: Communicator, value: Any) -> list[Any]:
    """Unlike msgpack, JSON takes a file name's lone surrogates."""
    return list(map(json.loads, comm.allgather_bytes(json.dumps(value).encode())))
