"""Where each of the user's functions ran: as machine code, or in the interpreter."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass

from mapred.comm.communicator import Communicator


@dataclass
class FunctionStats:
    name: str
    place: str
    reason: str | None
    """Why it is not compiled, if it is not."""
    interpreted_records: int = 0
    seconds: float = 0.0
    """In the interpreter."""
    refusals: int = 0
    """How often compiling it was tried in vain."""
    other_obstacles: Sequence[str] = ()
    """Those after the one in `reason`."""


def gathered(comm: Communicator, functions: Iterable[FunctionStats]) -> list[dict[str, object]]:
    """Collective: on rank 0, the entries of the stats file. A function counts as compiled if any rank compiled it."""
    found: dict[tuple[str, str], list[FunctionStats]] = {}
    for line in comm.gather_bytes(
        "".join(f"{json.dumps(astuple(each))}\n" for each in functions).encode()
    ).splitlines():
        stats = FunctionStats(*json.loads(line))
        found.setdefault((stats.name, stats.place), []).append(stats)
    return list(map(_entry, found.values()))


def _entry(ranks: list[FunctionStats]) -> dict[str, object]:
    telling = max(ranks, key=lambda stats: (stats.reason is None, stats.refusals))
    return {
        "name": telling.name,
        "compiled": telling.reason is None,
        "reason": telling.reason,
        "interpreted_records": sum(stats.interpreted_records for stats in ranks),
    }
