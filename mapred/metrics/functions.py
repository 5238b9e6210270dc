"""Where each of the user's functions ran: as machine code, or in the interpreter."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass

from mapred.comm.communicator import Communicator


@dataclass
class FunctionStats:
    """How one of the user's functions has run on one rank."""

    name: str
    place: str
    reason: str | None
    """Why it is not compiled, if it is not."""
    interpreted_records: int = 0
    seconds: float = 0.0
    """The time that it has spent in the interpreter."""
    refusals: int = 0
    """How often compiling it was tried in vain."""
    other_obstacles: Sequence[str] = ()
    """What else keeps it from being compiled, after the obstacle in `reason`."""


def gathered(comm: Communicator, functions: Iterable[FunctionStats]) -> list[dict[str, object]]:
    """Collective: give rank 0 the stats file's entry for each function."""
    found: dict[tuple[str, str], list[FunctionStats]] = {}
    own_lines = "".join(f"{json.dumps(astuple(each))}\n" for each in functions)
    for line in comm.gather_bytes(own_lines.encode()).splitlines():
        stats = FunctionStats(*json.loads(line))
        found.setdefault((stats.name, stats.place), []).append(stats)
    return list(map(_entry, found.values()))


def _entry(ranks: list[FunctionStats]) -> dict[str, object]:
    """Join the ranks' figures for one function. It counts as compiled if any rank has compiled it."""
    telling = max(ranks, key=lambda stats: (stats.reason is None, stats.refusals))
    return {
        "name": telling.name,
        "compiled": telling.reason is None,
        "reason": telling.reason,
        "interpreted_records": sum(stats.interpreted_records for stats in ranks),
    }
