"""When a job should stop at its next saved point."""

import re
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from mapred.errors import UsageError
from mapred.metrics.log import log

if TYPE_CHECKING:
    from mapred.comm.communicator import Communicator

_START = time.monotonic()
_signals: list[int] = []


def listen_for_stop() -> None:
    signal.signal(signal.SIGUSR1, lambda number, frame: _signals.append(number))


@contextmanager
def warning_of_stops(comm: "Communicator") -> Iterator[None]:
    """Collective: a job with no checkpoint. It goes on after SIGUSR1, as stopping would lose its work, and says so."""
    warned = False

    def warn(signalled: bool) -> None:
        nonlocal warned
        if signalled and not warned and comm.rank == 0:
            warned = True
            log.warning("SIGUSR1 asks for a stop at a saved point, but there is no --checkpoint, so the job goes on")

    comm.agreement.watchers.append(lambda: warn(bool(_signals)))
    yield
    warn(comm.any(bool(_signals)))


def must_stop(time_limit: float | None) -> bool:
    return bool(_signals) or (time_limit is not None and time.monotonic() - _START >= time_limit)


def parse_duration(text: str) -> float:
    """Seconds, from text such as 90, 90s, 30m, 1.5h, 1:30:00 or 2-12:00:00."""
    if match := re.fullmatch(r"(\d+(?:\.\d+)?)([smhd]?)", text):
        return float(match[1]) * {"m": 60, "h": 3600, "d": 86400}.get(match[2], 1)
    if match := re.fullmatch(r"(?:(?:(\d+)-)?(\d+):)?(\d+):(\d+)", text):
        return sum(int(part or 0) * unit for part, unit in zip(match.groups(), (86400, 3600, 60, 1), strict=True))
    raise UsageError(f"{text!r} is not a length of time; write it like 90s, 30m, 2h or 1:30:00")
