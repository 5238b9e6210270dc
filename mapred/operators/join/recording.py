"""All that follows from the keys of a hash join alone, so that when the same keys come again only values move."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mapred.columns.column import Column, Ints
from mapred.columns.group_ids import GroupIds
from mapred.execution.shuffle import Shuffle
from mapred.operators.join.choice import ALWAYS_RECORDED, Choice
from mapred.shuffle.cache import digest
from mapred.shuffle.exchange import Pattern
from mapred.storage.store import Store


class BuildExchange(NamedTuple):
    """One exchange of build rows: those of so many columns, in order of the rank that they hash to."""

    columns: int
    order: GroupIds | None
    """None where they are in that order as they lie."""
    counts: Pattern


class Fetch(NamedTuple):
    """One exchange of build values: the rows here that are asked for, in order of the rank that asks."""

    rows: GroupIds
    counts: Pattern


class Segment(NamedTuple):
    """Consecutive probe columns, and the row of each pair's build value among those that they are given."""

    matches: Sequence[GroupIds]
    fetch: Fetch | None
    """None after a broadcast, when they are given all the build values."""

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in self.matches) + sum(each.nbytes for each in self.fetch or ())


class BuildRuns(NamedTuple):
    """For broadcast keys that repeat: the rows in order of key, and how many each key has.

    A last run stands for no match. It is the filler, or empty.
    """

    order: GroupIds
    sizes: Ints


@dataclass
class JoinRecording:
    choice: Choice
    spreads: list[BuildExchange] = field(default_factory=list)
    runs: BuildRuns | None = None
    segments: list[Segment] = field(default_factory=list)
    unmatched: tuple[GroupIds, Column] | None = None
    """The build rows that this rank gives as unmatched, and their encoded keys."""
    nbytes: int = 0


def digest_of_keys(shuffle: Shuffle, sides: Sequence[Store]) -> bytes:
    """Give a digest of the keys of both sides here, or nothing if a recording would not be worth it."""
    job = shuffle.job
    is_small = max(side.nbytes for side in sides) <= ALWAYS_RECORDED
    if 4 * sides[0].rows > job.cache.budget or not (is_small or job.cache_for(shuffle.step)):
        return b""
    return b"|".join(b"".join(map(digest, side.first_fields())) for side in sides)
