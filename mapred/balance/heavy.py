"""How `auto` places heavy keys: pure functions of their sizes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mapred.balance.workload import Floats, Sizes, Workload
from mapred.columns.column import Ints, offsets_of
from mapred.columns.group_ids import GroupIds
from mapred.columns.keys import Hashes
from mapred.kernels import bin_packing
from mapred.shuffle.plan import KeySplit, Plan, hash_plan

_GOAL = 1.002  # Loads within this factor of each other are as good as equal.
_WORTH_SPLITTING = 1.005  # Keys are split further only while the imbalance is over this.
_SMALLEST_LIMIT = 1 / 256  # of the heavy keys' mean load, past which the limit on a piece is halved no more
_DEAREST_PIECE = 0.9  # A key is split only if a piece costs less than this part of the whole.


class _Placement(NamedTuple):
    """One way to split the heavy keys and to put their pieces on ranks."""

    pieces: Ints
    """The number of pieces of each key."""
    firsts: Ints
    """Where each key's pieces start in `owners`."""
    owners: GroupIds
    """The rank of each piece."""
    loads: Floats
    """The cost of the pieces on each rank."""
    imbalance: float
    """The largest of `loads` over the mean load, which includes the light keys."""


def place_heavy(hashes: Hashes, sizes: Sizes, light: float, work: Workload, ranks: int) -> tuple[Plan, Floats]:
    """Give a plan for the heavy keys, whose hashes rise, and the load that they put on each rank.

    `light` is the total cost of all other keys.
    """
    sizes = np.ascontiguousarray(sizes)
    best = _pack_with_fewest_pieces(sizes, light, work, ranks)

    splits = {}
    split_rows = np.flatnonzero(best.pieces > 1)
    for row, side in zip(split_rows.tolist(), work.cut(sizes[split_rows]).tolist(), strict=True):
        first = best.firsts[row]
        owners = best.owners[first : first + best.pieces[row]]
        cut = None if work.pairwise else side
        splits[int(hashes[row])] = KeySplit(owners.tolist(), cut)

    plan = replace(hash_plan(ranks), heavy=hashes, heavy_owners=best.owners[best.firsts], splits=splits)
    return plan, best.loads


def room_left(loads: Floats, light: float) -> Floats:
    """Divide the light keys' total cost among the ranks, so that it raises the least loaded ones to one level."""
    rising = np.sort(loads)
    # Entry k - 1 is the level that the k least loaded ranks would reach, if they shared all their cost evenly.
    levels = (light + rising.cumsum()) / np.arange(1, len(loads) + 1)
    room: Floats = np.maximum(levels.min() - loads, 0)
    return room


def _pack_with_fewest_pieces(sizes: Sizes, light: float, work: Workload, ranks: int) -> _Placement:
    """Place the keys under a limit on the cost of a piece, which starts at the mean load.

    Splitting costs traffic and a merge, so the limit is halved only until the ranks are level.
    """
    costs = work.cost(sizes)
    most = work.most_pieces(sizes, ranks)
    limit = (costs.sum() + light) / ranks
    latest = _pack(sizes, _pieces_under(limit, sizes, most, work), light, work, ranks)
    best = latest
    while best.imbalance > _WORTH_SPLITTING:
        can_split_further = (latest.pieces < most).any() and limit > _SMALLEST_LIMIT * best.loads.mean()
        if not can_split_further:
            break
        limit /= 2
        pieces = _pieces_under(limit, sizes, most, work)
        if np.array_equal(pieces, latest.pieces):
            continue
        latest = _pack(sizes, pieces, light, work, ranks)
        if latest.loads.max() < best.loads.max() / _GOAL:
            best = latest
    return best


def _pieces_under(limit: float, sizes: Sizes, most: Ints, work: Workload) -> Ints:
    """Find for each key, by bisection, the fewest pieces up to `most` that each cost no more than the limit."""
    pieces = np.ones(len(sizes), np.int64)
    rows = np.flatnonzero((most > 1) & (work.cost(sizes) > limit))
    low = pieces[rows]
    high = most[rows]
    while (low < high).any():
        middle = (low + high) // 2
        fits = work.piece_cost(sizes[rows], middle) <= limit
        low = np.where(fits, low, np.minimum(middle + 1, high))
        high = np.where(fits, middle, high)

    # A piece may cost nearly what the whole does, as under a constant cost, and then splitting only adds work.
    is_cheaper = work.piece_cost(sizes[rows], high) < _DEAREST_PIECE * work.cost(sizes[rows])
    pieces[rows] = np.where(is_cheaper, high, 1)
    return pieces


def _pack(sizes: Sizes, pieces: Ints, light: float, work: Workload, ranks: int) -> _Placement:
    """Put the pieces on the least loaded ranks, largest first, and then swap whole keys between full and empty ones."""
    costs = work.piece_cost(sizes, pieces)
    largest = costs.max(initial=0)
    is_split = pieces > 1
    # A key's pieces need different ranks, so the split keys go first, while there is a choice.
    order = np.argsort(-np.where(is_split, costs + largest, costs))
    owners = bin_packing.least_loaded(costs[order], pieces[order], ranks)
    piece_costs = np.repeat(costs[order], pieces[order])
    loads = np.bincount(owners, piece_costs, ranks).astype(np.float64)

    mean_load = (loads.sum() + light) / ranks
    goal = _GOAL * max(mean_load, largest)
    if loads.max() > goal:
        first_whole = pieces[is_split].sum()
        bin_packing.swap(piece_costs[first_whole:], owners[first_whole:], loads, goal)

    firsts = np.empty(len(costs), np.int64)
    firsts[order] = offsets_of(pieces[order])[:-1]
    return _Placement(pieces, firsts, owners, loads, imbalance=loads.max() / mean_load)
