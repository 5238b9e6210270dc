"""All that follows from the keys of a hash join alone, so that when the same keys come again only values move."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mapred.columns.column import Column, Ints
from mapred.columns.group_ids import GroupIds
from mapred.execution.shuffle import Shuffle
from mapred.operators.join.choice import ALWAYS_RECORDED, Choice
from mapred.operators.join.matching import LEFT
from mapred.shuffle.cache import digest
from mapred.shuffle.exchange import Pattern
from mapred.storage.store import Store


class BuildExchange(NamedTuple):
    """One exchange of build rows: those of so many columns, in order of the rank that they hash to."""

    columns: int
    order: GroupIds | None
    """The rows in that order, or None if they already lie in it."""
    counts: Pattern


class Fetch(NamedTuple):
    """One exchange of build values: the rows here that are asked for, in order of the rank that asks."""

    rows: GroupIds
    counts: Pattern


class Segment(NamedTuple):
    """Consecutive probe columns: for each pair, the row of its build value among the values for these columns."""

    matches: Sequence[GroupIds]
    fetch: Fetch | None
    """The exchange that brings those values. It is None after a broadcast, which has brought all build values."""

    @property
    def nbytes(self) -> int:
        nbytes = sum(matches.nbytes for matches in self.matches)
        if self.fetch:
            nbytes += self.fetch.rows.nbytes + self.fetch.counts.nbytes
        return nbytes


class BuildRuns(NamedTuple):
    """For broadcast keys that repeat: the rows in order of key, and how many each key has.

    A last run stands for no match. It is the filler, or empty.
    """

    order: GroupIds
    sizes: Ints


class UnmatchedRows(NamedTuple):
    """The build rows that this rank gives as unmatched, and their encoded keys."""

    rows: GroupIds
    keys: Column


@dataclass
class JoinRecording:
    """What one rank has worked out from the keys of a hash join, which `HashJoin.replay` follows."""

    choice: Choice
    spreads: list[BuildExchange] = field(default_factory=list)
    runs: BuildRuns | None = None
    segments: list[Segment] = field(default_factory=list)
    unmatched: UnmatchedRows | None = None
    nbytes: int = 0


def digest_of_keys(shuffle: Shuffle, sides: Sequence[Store]) -> bytes:
    """Give a digest of the keys of both sides here, or nothing if a recording would not be worth it."""
    job = shuffle.job
    match_bytes = 4 * sides[LEFT].rows
    if match_bytes > job.cache.budget:
        return b""
    is_small = max(side.nbytes for side in sides) <= ALWAYS_RECORDED
    if not (is_small or job.cache_for(shuffle.step)):
        return b""
    return b"|".join(b"".join(map(digest, side.first_fields())) for side in sides)
