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

_GOAL = 1.002
_WORTH_SPLITTING = 1.005


class _Placement(NamedTuple):
    pieces: Ints
    """Of each key."""
    firsts: Ints
    """Where each key's pieces start in `owners`."""
    owners: GroupIds
    loads: Floats
    imbalance: float


def place_heavy(hashes: Hashes, sizes: Sizes, light: float, work: Workload, ranks: int) -> tuple[Plan, Floats]:
    """A plan for keys with these rising hashes, beside light ones of this total cost, and the loads it gives."""
    sizes = np.ascontiguousarray(sizes)
    best = _pack_with_fewest_pieces(sizes, light, work, ranks)
    split = np.flatnonzero(best.pieces > 1)
    splits = {
        int(hashes[row]): KeySplit(
            best.owners[best.firsts[row] :][: best.pieces[row]].tolist(), None if work.pairwise else cut
        )
        for row, cut in zip(split.tolist(), work.cut(sizes[split]).tolist(), strict=True)
    }
    return replace(hash_plan(ranks), heavy=hashes, heavy_owners=best.owners[best.firsts], splits=splits), best.loads


def room_left(loads: Floats, light: float) -> Floats:
    """How much of the light keys' cost each rank takes: it fills the emptiest to one level, like water."""
    rising = np.sort(loads)
    level = ((light + rising.cumsum()) / np.arange(1, len(loads) + 1)).min()
    room: Floats = np.maximum(level - loads, 0)
    return room


def _pack_with_fewest_pieces(sizes: Sizes, light: float, work: Workload, ranks: int) -> _Placement:
    """Splitting costs traffic and a merge, so the largest piece is halved only until the ranks are level."""
    costs, most = work.cost(sizes), work.most_pieces(sizes, ranks)
    limit = (costs.sum() + light) / ranks
    best = last = _pack(sizes, _pieces_under(limit, sizes, most, work), light, work, ranks)
    while best.imbalance > _WORTH_SPLITTING and (last.pieces < most).any() and limit > best.loads.mean() / 256:
        limit /= 2
        if not np.array_equal(pieces := _pieces_under(limit, sizes, most, work), last.pieces):
            last = _pack(sizes, pieces, light, work, ranks)
            best = last if last.loads.max() < best.loads.max() / _GOAL else best
    return best


def _pieces_under(limit: float, sizes: Sizes, most: Ints, work: Workload) -> Ints:
    """The fewest pieces, up to `most`, that bring each key's under the limit, by bisection."""
    pieces = np.ones(len(sizes), np.int64)
    rows = np.flatnonzero((most > 1) & (work.cost(sizes) > limit))
    low, high = pieces[rows], most[rows]
    while (low < high).any():
        middle = (low + high) // 2
        small = work.piece_cost(sizes[rows], middle) <= limit
        low, high = np.where(small, low, np.minimum(middle + 1, high)), np.where(small, middle, high)
    # A piece may cost nearly what the whole does, as under a constant cost, and then splitting only adds work.
    pieces[rows] = np.where(work.piece_cost(sizes[rows], high) < 0.9 * work.cost(sizes[rows]), high, 1)
    return pieces


def _pack(sizes: Sizes, pieces: Ints, light: float, work: Workload, ranks: int) -> _Placement:
    """Largest first onto the least loaded rank, then swaps of whole keys between full and empty ranks."""
    costs = work.piece_cost(sizes, pieces)
    # A key's pieces need different ranks, so the split keys go first, while there is a choice.
    order = np.argsort(-np.where(pieces > 1, costs + costs.max(initial=0), costs))
    owners = bin_packing.least_loaded(costs[order], pieces[order], ranks)
    placed = np.repeat(costs[order], pieces[order])
    loads = np.bincount(owners, placed, ranks).astype(np.float64)
    mean, fixed = (loads.sum() + light) / ranks, pieces[pieces > 1].sum()
    if loads.max() > (goal := _GOAL * max(mean, costs.max(initial=0))):
        bin_packing.swap(placed[fixed:], owners[fixed:], loads, goal)
    firsts = np.empty(len(costs), np.int64)
    firsts[order] = offsets_of(pieces[order])[:-1]
    return _Placement(pieces, firsts, owners, loads, loads.max() / mean)
