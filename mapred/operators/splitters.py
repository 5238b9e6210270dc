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
_ROW_BITS = 40
_PROBES_PER_TARGET, _FEWEST_PROBES = 8, 128  # in a round
_MOST_ROUNDS = 8


class KeySample(NamedTuple):
    """Evenly spread rows of one rank."""

    keys: Column
    rows: Ints
    """Their rising numbers on the rank."""
    total: int
    """How many rows they stand for."""

    @staticmethod
    def of(columns: Iterable[Column], total: int, shares: float, most: int, order: Order, seed: int) -> "KeySample":
        """Up to `most` of the `total` rows in one or more columns, which are so many times a mean rank's."""
        rows = spread(total, min(ceil(_SAMPLE_PER_RANK * shares), _LARGEST_SAMPLE, most), seed)
        return KeySample(keys_at(columns, rows, order), rows, total)


class Splitters:
    """Sorted keys that cut the order into ranges.

    Each has the rank and the number of its row as its `origin`. That breaks ties, so equal rows can be divided too.
    """

    def __init__(self, order: Order, keys: Column, origins: Ints, rank: int) -> None:
        self._order, self.keys, self.origins, self._rank = order, keys, origins, rank
        first_equal = (order.search(keys, keys) >> 1).astype(np.int64)
        first_row_after = (origins - (rank << _ROW_BITS)).clip(0, (1 << _ROW_BITS) - 1)
        self._ties = first_equal << _ROW_BITS | first_row_after

    def __getitem__(self, which: Ints) -> "Splitters":
        return Splitters(self._order, self.keys[which].compact(), self.origins[which], self._rank)

    def including(self, keys: Column, origins: Ints) -> "Splitters":
        keys, origins = concat([self.keys, keys]), np.concatenate([self.origins, origins])
        by_origin = np.unique(origins, return_index=True)[1]
        rows = by_origin[self._order.argsort(keys[by_origin])]
        return Splitters(self._order, keys[rows], origins[rows], self._rank)

    def ranges(self, keys: Column, rows: Ints) -> GroupIds:
        """For this rank's rows with these keys and numbers, how many splitters are not after each."""
        slots = self._order.search(self.keys, keys)
        ranges, tied = slots >> 1, np.flatnonzero(slots & 1)
        ranges[tied] = self._ties.searchsorted(ranges[tied].astype(np.int64) << _ROW_BITS | rows[tied], "right")
        return ranges


def even_splitters(comm: Communicator, order: Order, sample: KeySample, total: int, most_probes: int) -> Splitters:
    """Collective: splitters that give each rank about as many of all `total` rows."""
    targets = np.arange(1, comm.size) * total // comm.size
    return locate(comm, order, sample, total, targets, int(_TOLERANCE * total / comm.size), most_probes)[0]


def locate(
    comm: Communicator, order: Order, sample: KeySample, total: int, targets: Ints, tolerance: int, most_probes: int
) -> tuple[Splitters, Ints]:
    """Collective: for each target, the splitter with about so many of all `total` rows before it, and how many it has.

    The counts are estimated from the samples. They are within the tolerance unless the samples are too coarse for it.
    """
    probes = Splitters(order, sample.keys[:0], sample.rows[:0], comm.rank)
    wanted = min(max(_PROBES_PER_TARGET * len(targets), _FEWEST_PROBES), most_probes)
    weight = sample.total / max(1, len(sample.rows))
    candidates, open_rows = np.arange(len(sample.rows)), total
    for attempt in range(_MOST_ROUNDS):
        count = ceil(wanted * len(candidates) * weight / open_rows)
        picks = candidates[spread(len(candidates), count, seed=comm.rank * _MOST_ROUNDS + attempt)]
        mine = Struct(sample.keys[picks], Primitive(sample.rows[picks] + (comm.rank << _ROW_BITS)))
        keys, origins = fields_of(allgathered(comm, mine))
        probes = probes.including(keys, array_of(origins))
        gaps = probes.ranges(sample.keys, sample.rows)
        counts = np.bincount(gaps, minlength=len(probes.origins) + 1).cumsum()[:-1]
        before = comm.allreduce((counts * weight).round().astype(np.int64))
        after_target = before.searchsorted(targets)
        lower, upper = np.maximum(after_target - 1, 0), np.minimum(after_target, len(before) - 1)
        nearest = np.where(targets - before[lower] < before[upper] - targets, lower, upper)
        is_open = np.zeros(len(before) + 1, np.bool_)
        is_open[after_target[abs(before[nearest] - targets) > tolerance]] = True
        open_rows = int(np.diff(before, prepend=0, append=total)[is_open].sum())
        if not open_rows or attempt == _MOST_ROUNDS - 1:
            break
        candidates = np.flatnonzero(is_open[gaps])
        probes = probes[np.flatnonzero(np.bincount(np.concatenate([lower, upper])))]
    return probes[nearest], before[nearest]
