"""A rank's memory budget, and how it is shared out."""

import os
import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from mapred.errors import UsageError

SMALLEST = 1 << 20
_SAFE_SHARE = 0.6  # Of the node's memory. The peak may pass the budget by a quarter, and the app needs some too.


class Memory:
    """The shares leave room for the copies that ordering and exchanging make of what is held."""

    def __init__(self, budget: int, scratch: Path | None = None) -> None:
        self.budget, self.scratch = budget, scratch
        self.working = budget // 5
        """What one phase of a step holds before it spills."""
        self.round = min(budget // 16, 8 << 20)
        """What a rank sends, and what it receives, in one round of an exchange."""
        self.reuse = budget // 8
        """For the groupings and routes that a later step may use again."""
        self.whole_key = budget * 3 // 4 + (32 << 20)
        """The largest key that a reducer can be given at once."""
        self.free = budget // 4
        """What is left for stored data: cached datasets and results."""
        self.spilled = 0
        """Bytes written to scratch so far."""


def keep_freed_pages() -> None:
    """Stop glibc from handing each batch's temporaries back to the kernel, only to fault them in for the next.

    Freeing one block raises its thresholds for that to the block's size (mallopt(3)). It touches no page.
    """
    np.empty(4 << 20, np.uint8)


def parse_size(size: int | str) -> int:
    """Bytes, from a number or from text such as 256M, 4G or 1.5GiB."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT]?)(?:I?B)?", str(size).strip().upper())
    if not match:
        raise UsageError(f"{size!r} is not an amount of memory; write it like 256M or 4G")
    nbytes = int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " "))
    if nbytes < SMALLEST:
        raise UsageError(f"{size!r} is too little memory; the least is 1M")
    return nbytes


def default_budget(ranks_on_node: int) -> int:
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *cgroup_limits()]
    return max(SMALLEST, int(_SAFE_SHARE * min(limits) / ranks_on_node))


def cgroup_limits(membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> list[int]:
    """The memory limits of this process's control groups and of those above them, in version 1 or 2."""
    limits = []
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, name = (root / "memory", "memory.limit_in_bytes") if controllers else (root, "memory.max")
        for level in (Path(group), *Path(group).parents):
            with suppress(OSError, ValueError):  # No such file, or "max".
                limits.append(int((mount / level.relative_to("/") / name).read_text()))
    return limits
