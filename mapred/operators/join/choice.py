"""What a join does next, given what it knows of its sides. All its thresholds are here."""

from typing import Literal, NamedTuple

from mapred.operators.join.matching import LEFT, RIGHT, JoinKind, opposite
from mapred.storage.memory import Memory

ALWAYS_RECORDED = 8 << 20
"""A larger probe side is recorded only in a step that is likely to run again."""
MOST_UNEVEN = 1.25
"""If repeated build keys give a rank more than this times the mean of rows, a shuffle must even them."""
_ALWAYS_BROADCAST = 4 << 20  # Copying so many bytes to every rank takes no longer than the rounds of a fetch.
_LARGEST_BROADCAST = 1 << 30  # MPI's messages must stay under 2 GiB.
_LARGEST_REPEATING = 64 << 20  # A larger side with repeated keys is never broadcast.
_FAR_SMALLER = 2  # The left side is read first, or built on, only if the right is so many times as large.
_FILTERED_PART = 10  # A filter is taken to keep one row in so many, as in System R.
_FOOTPRINT_PER_INPUT_BYTE = 16  # at most, as a rule, even for a compressed file
_FEWEST_SWAPPED = 1 << 14  # A right side of fewer rows is built on in any case.
_FEWEST_FILTERED = 1 << 17  # A table of fewer rows takes less time than a filter for them.
_LEAST_FILTERED_BYTES = 32 << 10  # of input for each rank. Less does not repay the collectives of a filter.
_CACHED_KEYS = 5 << 15  # A table of so many stays in the processor's cache.
_MOST_RANKS_ASKING_TWICE = 64  # A key that escapes a sample is too rare for so many ranks to swamp its owner.


class SideStats(NamedTuple):
    """One side on all ranks together."""

    input_bytes: int
    """The size of what its stages start from."""
    is_filtered: bool = False
    """Whether each of its inputs passes through a `filter`."""
    is_read: bool = False
    rows: int = 0
    footprint: int = 0
    """About the memory that it takes to look its pairs up by key."""
    repeats: bool = False
    """Whether a key is known to come twice."""
    has_long_values: bool = False
    is_too_large: bool = False
    """Whether it has turned out that no table can be built of it."""

    @property
    def expected_bytes(self) -> int:
        """A guess at the size of its pairs, before they are read."""
        return self.input_bytes // _FILTERED_PART if self.is_filtered else self.input_bytes


class JoinStats(NamedTuple):
    """All that `choose` goes by. It is the same on all ranks."""

    kind: JoinKind
    sides: tuple[SideStats, SideStats]
    ranks: int
    memory: Memory
    wants_plan: bool
    """Whether the job tries out a balancer, and so would rather have a shuffle."""
    left_stays: bool
    """Whether the left pairs must remain on their ranks."""
    is_iterating: bool
    will_be_recorded: bool
    """Whether the step is likely to run again with the same keys."""


class Choice(NamedTuple):
    """What a join does next: read one side, or join the two in some way."""

    method: Literal["read", "broadcast", "partitioned", "shuffle"]
    side: int = RIGHT
    """The side that is read, or the build side. A broadcast streams a probe side that is not yet read."""
    keys_may_repeat: bool = False
    """For a broadcast, whether it goes on if the table shows that build keys repeat."""
    most_keys: int = 0
    """For a partitioned hash join, the probe keys whose values are fetched at once."""
    may_ask_twice: bool = False
    """Whether a rank may then ask for a key twice at once, rather than find its distinct keys."""


def choose(stats: JoinStats) -> Choice:
    """Choose what a join does next."""
    left, right = stats.sides
    if not right.is_read:
        return Choice("read", LEFT if _reads_left_first(stats) else RIGHT)

    side = LEFT if _builds_on_left(stats) else RIGHT
    build = stats.sides[side]
    probe = stats.sides[opposite(side)]
    if not _can_be_built_on(stats, build):
        may_swap = not (left.is_read or right.is_too_large) and may_build_on_left(stats)
        return Choice("read", LEFT) if may_swap else Choice("shuffle")

    broadcast = Choice("broadcast", side, keys_may_repeat=not stats.wants_plan)
    is_small = build.footprint <= min(_ALWAYS_BROADCAST, stats.memory.working)
    if not probe.is_read:
        is_recorded = probe.input_bytes <= ALWAYS_RECORDED or stats.will_be_recorded
        streams_probe = is_small and not is_recorded and not build.repeats
        return broadcast if streams_probe else Choice("read", LEFT)

    # A broadcast has every rank build a table of all the keys, which its probe rows must repay.
    is_repaid = build.rows * stats.ranks <= probe.rows
    if is_repaid and build.footprint <= min(stats.memory.working, _LARGEST_BROADCAST):
        return broadcast
    if build.repeats:
        return Choice("shuffle")
    return broadcast if is_small else _partitioned(stats, side)


def _reads_left_first(stats: JoinStats) -> bool:
    left, right = stats.sides
    if left.is_read or stats.is_iterating:
        return False
    return _FAR_SMALLER * left.expected_bytes < right.expected_bytes


def _can_be_built_on(stats: JoinStats, side: SideStats) -> bool:
    if side.is_too_large:
        return False
    return not side.repeats or side.footprint <= largest_repeating(stats)


def _builds_on_left(stats: JoinStats) -> bool:
    left, right = stats.sides
    if not left.is_read or right.is_too_large or not may_build_on_left(stats):
        return False
    is_right_larger = right.rows > max(_FAR_SMALLER * left.rows, _FEWEST_SWAPPED)
    return is_right_larger or not _can_be_built_on(stats, right)


def may_build_on_left(stats: JoinStats) -> bool:
    """Tell whether the right side may yet become the probe side."""
    left, right = stats.sides
    if stats.wants_plan or stats.left_stays or stats.is_iterating or not stats.kind.right_values:
        return False
    room = stats.memory.lookup * stats.ranks
    if left.is_read:
        return _can_be_built_on(stats, left) and left.footprint <= room
    is_far_larger = left.expected_bytes > _FAR_SMALLER * right.input_bytes
    both_fit = _FOOTPRINT_PER_INPUT_BYTE * (left.input_bytes + right.input_bytes) <= room
    return both_fit and not is_far_larger


def _partitioned(stats: JoinStats, side: int) -> Choice:
    """Choose how a partitioned hash join that builds on this side fetches its values."""
    build = stats.sides[side]
    fitting = max(1, stats.memory.working * build.rows // build.footprint)
    # It is rounded down to a power of two, so that values of slightly other sizes can reuse the plan.
    fitting = 1 << (fitting.bit_length() - 1)
    if stats.is_iterating:  # With rounds to come, fetching fewer values twice is worth a slower table.
        return Choice("partitioned", side, most_keys=fitting)
    may_ask_twice = stats.ranks <= _MOST_RANKS_ASKING_TWICE and not build.has_long_values
    return Choice("partitioned", side, most_keys=min(fitting, _CACHED_KEYS), may_ask_twice=may_ask_twice)


def largest_repeating(stats: JoinStats) -> int:
    """Give the largest footprint of a build side whose keys repeat."""
    return 0 if stats.wants_plan else min(_LARGEST_REPEATING, stats.memory.working)


def is_long_value(nbytes: int, memory: Memory) -> bool:
    """Tell whether the copies of a value that is asked for many times might not fit in memory."""
    return nbytes * _CACHED_KEYS > memory.working


def repays_filter(stats: JoinStats, side: int) -> bool:
    """Tell whether to filter a side with the keys of the other, which has been read."""
    filtered = stats.sides[side]
    other = stats.sides[opposite(side)]
    if stats.is_iterating or not other.is_read or other.is_too_large:  # A round would rather reuse its routes.
        return False
    if not filtered.is_read:
        return filtered.input_bytes >= _LEAST_FILTERED_BYTES * stats.ranks
    return filtered.rows >= max(_FEWEST_FILTERED, _FAR_SMALLER * other.rows)
