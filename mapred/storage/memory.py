"""A rank's memory budget, and how it is shared out."""

import re
from pathlib import Path

from mapred.errors import UsageError

SMALLEST = 1 << 20
_LARGEST_ROUND = 8 << 20  # Larger rounds are no faster, and fall out of the processor's cache.
_MESSAGE = 32 << 10  # On many ranks a round grows, where the budget allows, so that it has this much for each.
_LARGEST_WIDE_ROUND = 256 << 20  # Three times this may travel in one call, which MPI limits to 2 GiB.
_LARGEST_WORKING_SET = 6 << 30  # A key takes at least 32 bytes of it, and a key table holds 2**28.
_SPARE_ALLOWANCE = 32 << 20  # Of the 120 MB promised on top of the budget, what Python and the libraries leave.
_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}


class Memory:
    """The shares of one budget.

    At the peak of a step, a rank holds stored data (1/4), reusable routes (1/8), a writer's and a reader's working set
    (1/5 each), a copy of one of those while it is put in order (1/5), and a round on its way out and in (1/16 each, and
    seldom up to 3/16). Together that is about the 1.25 times the budget that users are promised.
    """

    def __init__(self, budget: int, scratch: Path | None = None, ranks: int = 1) -> None:
        self.budget = budget
        self.scratch = scratch
        self.free = budget // 4
        """What is left for stored data: cached datasets and results. A Store takes from it and gives back."""
        self.reuse = budget // 8
        """The room for the group ids and routes that a later step may use again."""
        self.working = min(budget // 5, _LARGEST_WORKING_SET)
        """What one side of a shuffle holds before it spills."""
        wide_round = min(ranks * _MESSAGE, _LARGEST_WIDE_ROUND)
        self.round = min(budget // 16, max(_LARGEST_ROUND, wide_round))
        """What a rank aims to send, and to receive, in one round of an exchange. It may reach twice that."""
        self.decoded = min(max(budget // 64, 4 << 20), 16 << 20)
        """The rows of a Parquet file that are decoded at once. A whole row group of a few columns costs least."""
        self.whole_key = budget * 3 // 4 + _SPARE_ALLOWANCE
        """A reducer can always be given a key of this size at once. Only stored data is held beside it."""
        self.objects = self.working + _SPARE_ALLOWANCE // 2
        """The room for the Python objects of values that are combined or compared, while other shares are in use."""
        self.online = min(self.working, 4 * _LARGEST_ROUND)
        """What a rank maps under the online balancer before it sends. The plan is made from the first of these."""
        self.partitions = self.working * 3 // 4
        """The part of a reader's working set that it may hold already cut into partitions. The rest is for arrivals."""
        self.results = min(max(budget // 1024, 1 << 18), 1 << 20)
        """The results that a reduce decodes at once. It stores them in chunks of up to four times that."""
        self.joined = min(max(budget // 1024, 1 << 19), 2 << 20)
        """A join keeps its sides in columns of up to twice this, and gives its rows in columns of twice that."""
        self.large_key = self.working // 8
        """A key past this is spilled apart from others, so that it need not be rewritten with its partition."""
        self.lookup = min(budget * 2 // 3, 2 * _LARGEST_WORKING_SET)
        """The room for a hash join's build side, its table and a copy. Only stored data and routes lie beside it."""
        self.lookup_keys = self.working // 2
        """The room for a hash join's probe keys. With the values that they fetch, it replaces the copy in `lookup`."""
        self.moving = min(self.working // 4, _LARGEST_WIDE_ROUND)
        """The room for each of four things: input that is read ahead, a task that moves, its results on their way, and
        results that wait for their turn. They take the share of the side of the shuffle that is not at work."""
        self.kept = budget // 32
        """The room for finished work that waits for the next save of a checkpoint."""
        self.saved_calls = self.reuse
        """The room for looking up the calls that a checkpoint has saved. A resumed step has no routes to reuse yet."""
        self.sort = 2 * self.working
        """What is sorted in memory. A sort has no writer and no reader, so it takes both their shares."""
        self.sample = self.working // 2
        """The room for the sample that a sort picks its splitters from, which is held twice while it is sorted."""
        self.spilled = 0
        """Bytes written to scratch so far."""


def parse_size(size: int | str) -> int:
    """Give the bytes that a number stands for, or text such as 256M, 4G or 1.5GiB."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT]?)(?:I?B)?", str(size).strip().upper())
    if not match:
        raise UsageError(f"{size!r} is not an amount of memory; write it like 256M or 4G")
    number, unit = match.groups()
    nbytes = int(float(number) * _UNITS[unit])
    if nbytes < SMALLEST:
        raise UsageError(f"{size!r} is too little memory; the least is 1M")
    return nbytes
