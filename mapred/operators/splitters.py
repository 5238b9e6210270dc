"""Finding the rows at given places in the order of all ranks' rows, with no rank seeing another's sample.

This is histogram sort with sampling (Harsh, Kale and Solomonik, 2019). In a round, the ranks share a few rows as probes
and add up how many rows come before each. The next round draws its probes only from the gaps that are still too wide.
"""

from collections.abc import Iterable
from math import ceil
from typing import NamedTuple

import numpy as np

from mapred.columns.column import Column, Ints, Primitive, Struct, array_of, concat, fields_of
from mapred.columns.group_ids import GroupIds
from mapred.comm.communicator import Communicator
from mapred.shuffle.exchange import allgathered
from mapred.storage.external_sort import keys_at, spread
from mapred.types.order import Order

_SAMPLE_PER_RANK = 1 << 15  # A rank's share is then known to 0.6%, and the worst of 16,384 shares to about 2.5%.
_LARGEST_SAMPLE = 1 << 20  # on a rank that has far more than its share
_TOLERANCE = 0.01  # of one rank's share, for the place of a splitter
_ROW_BITS = 40  # An origin has the number of its row in so many low bits, and its rank above them.
_PROBES_PER_TARGET = 8  # in a round
_FEWEST_PROBES = 128  # in a round
_MOST_ROUNDS = 8


class KeySample(NamedTuple):
    """Evenly spread rows of one rank."""

    keys: Column
    rows: Ints
    """The rising numbers of those rows on their rank."""
    total: int
    """How many rows they stand for."""

    @staticmethod
    def of(columns: Iterable[Column], total: int, shares: float, most: int, order: Order, seed: int) -> "KeySample":
        """Sample up to `most` of the `total` rows in one or more columns, which are `shares` times a mean rank's."""
        rows = spread(total, min(ceil(_SAMPLE_PER_RANK * shares), _LARGEST_SAMPLE, most), seed)
        return KeySample(keys_at(columns, rows, order), rows, total)


class Splitters:
    """Sorted keys that cut the order into ranges.

    Each has the rank and the number of its row as its `origin`. That breaks ties, so equal rows can be divided too.
    """

    def __init__(self, order: Order, keys: Column, origins: Ints, rank: int) -> None:
        self._order = order
        self.keys = keys
        self.origins = origins
        self._rank = rank
        first_equal = (order.search(keys, keys) >> 1).astype(np.int64)
        first_row_after = (origins - (rank << _ROW_BITS)).clip(0, (1 << _ROW_BITS) - 1)
        self._ties = (first_equal << _ROW_BITS) | first_row_after
        """For each splitter, the first one with an equal key, and the first row of this rank that is not before it."""

    def __getitem__(self, which: Ints) -> "Splitters":
        return Splitters(self._order, self.keys[which].compact(), self.origins[which], self._rank)

    def including(self, keys: Column, origins: Ints) -> "Splitters":
        """Give these splitters together with more keys, in order, and with each origin once."""
        keys = concat([self.keys, keys])
        origins = np.concatenate([self.origins, origins])
        _, by_origin = np.unique(origins, return_index=True)
        rows = by_origin[self._order.argsort(keys[by_origin])]
        return Splitters(self._order, keys[rows], origins[rows], self._rank)

    def ranges(self, keys: Column, rows: Ints) -> GroupIds:
        """Give the range of each of this rank's rows, by its key and number: how many splitters are not after it."""
        slots = self._order.search(self.keys, keys)
        ranges = slots >> 1
        tied = np.flatnonzero(slots & 1)  # These have the key of a splitter, so their numbers decide.
        ranges[tied] = self._ties.searchsorted((ranges[tied].astype(np.int64) << _ROW_BITS) | rows[tied], "right")
        return ranges


def even_splitters(comm: Communicator, order: Order, sample: KeySample, total: int, most_probes: int) -> Splitters:
    """Collective: find the splitters that give each rank about as many of all `total` rows."""
    targets = np.arange(1, comm.size) * total // comm.size
    tolerance = int(_TOLERANCE * total / comm.size)
    splitters, _ = locate(comm, order, sample, total, targets, tolerance=tolerance, most_probes=most_probes)
    return splitters


def locate(
    comm: Communicator, order: Order, sample: KeySample, total: int, targets: Ints, tolerance: int, most_probes: int
) -> tuple[Splitters, Ints]:
    """Collective: for each target, find a splitter with about so many of all `total` rows before it.

    It gives the splitters, and how many rows each has before it. Those counts are estimated from the samples. They are
    within the tolerance unless the samples are too coarse for it.
    """
    probes = Splitters(order, sample.keys[:0], sample.rows[:0], comm.rank)
    probes_per_round = min(max(_PROBES_PER_TARGET * len(targets), _FEWEST_PROBES), most_probes)
    weight = sample.total / max(1, len(sample.rows))  # the rows that each sampled row stands for
    # A gap between two probes is open while it has a target that no probe is close enough to.
    candidates = np.arange(len(sample.rows))  # this rank's sampled rows in open gaps
    open_rows = total  # all ranks' rows in open gaps

    for attempt in range(_MOST_ROUNDS):
        # Each rank adds probes in proportion to its part of the open rows.
        count = ceil(probes_per_round * len(candidates) * weight / open_rows)
        picks = candidates[spread(len(candidates), count, seed=comm.rank * _MOST_ROUNDS + attempt)]
        probes = _with_picks(comm, probes, sample, picks)

        # Add up the rows before each probe.
        gaps = probes.ranges(sample.keys, sample.rows)
        sampled_before = np.bincount(gaps, minlength=len(probes.origins) + 1).cumsum()[:-1]
        before = comm.allreduce((sampled_before * weight).round().astype(np.int64))

        # Find the probes on either side of each target, and the nearer of the two.
        target_gaps = before.searchsorted(targets)
        lower = np.maximum(target_gaps - 1, 0)
        upper = np.minimum(target_gaps, len(before) - 1)
        nearest = np.where(targets - before[lower] < before[upper] - targets, lower, upper)

        is_missed = abs(before[nearest] - targets) > tolerance
        is_open = np.zeros(len(before) + 1, np.bool_)
        is_open[target_gaps[is_missed]] = True
        gap_rows = np.diff(before, prepend=0, append=total)
        open_rows = int(gap_rows[is_open].sum())
        if not open_rows or attempt == _MOST_ROUNDS - 1:
            break

        candidates = np.flatnonzero(is_open[gaps])
        beside_a_target = np.flatnonzero(np.bincount(np.concatenate([lower, upper])))
        probes = probes[beside_a_target]
    return probes[nearest], before[nearest]


def _with_picks(comm: Communicator, probes: Splitters, sample: KeySample, picks: Ints) -> Splitters:
    """Collective: add to the probes the rows that every rank has picked from its sample."""
    own_origins = sample.rows[picks] + (comm.rank << _ROW_BITS)
    keys, origins = fields_of(allgathered(comm, Struct(sample.keys[picks], Primitive(own_origins))))
    return probes.including(keys, array_of(origins))
