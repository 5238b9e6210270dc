"""LEEN (Ibrahim et al., 2010): a key stays on its holder, the rank that has most of it, as far as balance allows.

Rank 0 places the heavy keys. A light key is settled on its home, the rank that its hash belongs to, which tells the
ranks that have it. So a rank's plan names only the light keys that it has or is home to. Those that cannot stay fill
the room that is left, by ranges of hashes.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mapred.balance.auto import heavy_per_rank
from mapred.balance.census import Census
from mapred.balance.heavy import room_left
from mapred.balance.prefix import filling
from mapred.balance.workload import Floats
from mapred.columns.column import Bools, Ints, Primitive, array_of
from mapred.columns.group_ids import GroupIds, counting_sort
from mapred.columns.keys import Hashes
from mapred.kernels import bin_packing
from mapred.shuffle.exchange import exchange_all
from mapred.shuffle.plan import Plan, hash_plan

Records: TypeAlias = NDArray[np.void]

_CLAIM = np.dtype([("hash", np.uint64), ("size", np.float64), ("rank", np.int32)])
"""How much of a key one rank has."""
KEY = np.dtype([("hash", np.uint64), ("cost", np.float64), ("share", np.float32), ("holder", np.int32)])
"""A key with its global cost and its holder. `share` is the part of the key that its holder has."""

_BYTES_PER_CLAIM = 128  # at the peak, with the arrays that sort and answer it
_SLACK = 1.01  # over the best balance, for the sake of keeping heavy keys where they are
_LARGE = 0.25  # Keys over this part of a mean load are placed first, while there is still room for them.
_CAPS = 1, 0.9, 0.75, 0.5  # The parts of the goal up to which holders keep heavy keys, in the order they are tried.
_PASSES = 3  # of the search for the last light key that may stay on each rank
_BINS = 16  # in each pass of that search
_ROUNDING = 1e-9  # Keys that fill a rank's room exactly must fit in it.


def plan(census: Census, ranks: int) -> Plan:
    """Collective: find each key's holder, place the heavy keys, let light keys stay, and fill up with the rest."""
    if ranks == 1:
        return hash_plan(ranks)
    comm = census.comm
    total = census.total(census.work.cost)
    if not total:
        return hash_plan(ranks)
    threshold = total / ranks / heavy_per_rank(ranks)

    # Each rank tells the homes of its keys how much of them it has.
    claims, claimed_part = _claims(census)
    claims = _sent(census, claims, hash_plan(comm.size).owners_of(np.ascontiguousarray(claims["hash"])))
    keys = _with_holders(census, claims, claimed_part, threshold, ranks)
    heavy = keys[keys["cost"] > threshold]
    light = keys[keys["cost"] <= threshold]

    placed, loads = _place_heavy(census, heavy, total, ranks)

    staying = light[may_stay(light, _room(loads, total), comm.allreduce)]
    loads += comm.allreduce(np.bincount(staying["holder"], staying["cost"], ranks).astype(np.float64))

    rest = census.without(np.concatenate([heavy["hash"], staying["hash"]]))
    filled = filling(rest, census.work.cost, _room(loads, total))

    # The home of a key that stays tells every rank that has claimed it.
    claims = claims[np.isin(claims["hash"], staying["hash"])]
    told = _sent(census, staying[staying["hash"].searchsorted(claims["hash"])], claims["rank"].copy())

    hashes, rows = np.unique(np.concatenate([placed.heavy, staying["hash"], told["hash"]]), return_index=True)
    owners = np.concatenate([placed.heavy_owners, staying["holder"], told["holder"]])[rows]
    return replace(filled, heavy=hashes, heavy_owners=owners)


def _room(loads: Floats, total: float) -> Floats:
    """Give each rank's share of the cost that is yet to be placed."""
    unplaced = max(0.0, total - loads.sum())
    return room_left(loads, unplaced)


def _place_heavy(census: Census, heavy: Records, total: float, ranks: int) -> tuple[Plan, Floats]:
    """Collective: have rank 0 place the heavy keys of all homes. Give their plan, and their load on each rank."""
    comm = census.comm
    gathered = np.frombuffer(comm.gather_bytes(heavy.tobytes()), KEY)
    loads = np.zeros(ranks)  # Only rank 0 fills it in, so a sum gives it to all.

    def place() -> Plan:
        owners = place_near_holders(gathered, total, ranks)
        loads[:] = np.bincount(owners, gathered["cost"], ranks)
        return replace(hash_plan(ranks), heavy=gathered["hash"], heavy_owners=owners)

    placed = Plan.broadcast(comm, place)
    return placed, comm.allreduce(loads)


def place_near_holders(keys: Records, total: float, ranks: int) -> GroupIds:
    """Give a rank for each heavy key. Keys stay until their holder is full; if the others then pack badly, fewer do."""

    def largest_load(owners: GroupIds) -> float:
        return float(np.bincount(owners, keys["cost"], ranks).max())

    best_balanced = _packed(keys, cap=0, total=total, ranks=ranks)
    goal = _SLACK * max(total / ranks, largest_load(best_balanced))
    for cap in goal * np.array(_CAPS):
        owners = _packed(keys, cap, total, ranks)
        if largest_load(owners) <= goal:
            return owners
    return best_balanced


def _packed(keys: Records, cap: float, total: float, ranks: int) -> GroupIds:
    """Give a rank for each key. A holder keeps keys up to a load of `cap`, those that it has most of first.

    The other keys go to the least loaded ranks.
    """
    costs = keys["cost"].copy()
    owners = keys["holder"].copy()
    loads = np.zeros(ranks)
    is_large = costs > _LARGE * total / ranks
    for rows in np.flatnonzero(is_large), np.flatnonzero(~is_large):
        # By holder, then by falling share, then by falling cost.
        rows = rows[np.lexsort([-costs[rows], -keys["share"][rows], owners[rows]])]
        holders = owners[rows]
        running_cost = costs[rows].cumsum()
        cost_of_earlier_holders = (running_cost - costs[rows])[holders.searchsorted(holders)]
        load_if_kept = running_cost + (loads[holders] - cost_of_earlier_holders)

        kept = rows[load_if_kept <= cap]
        loads += np.bincount(owners[kept], costs[kept], ranks)

        moved = rows[load_if_kept > cap]
        moved = moved[np.argsort(-costs[moved], kind="stable")]
        owners[moved] = bin_packing.least_loaded(costs[moved], np.ones(len(moved), np.int64), ranks, loads)
        loads += np.bincount(owners[moved], costs[moved], ranks)

    goal = max(_SLACK * total / ranks, costs.max(initial=0))
    bin_packing.swap(costs, owners, loads, goal)
    return owners


def may_stay(keys: Records, room: Floats, add_up: Callable[[Floats], Floats]) -> Bools:
    """Tell for each light key whether it fits in its holder's room. `add_up` sums an array over all homes.

    Keys stay in the order of their turns. Each pass finds one more digit of the first turn that does not fit on each
    holder, from a histogram of the costs.
    """
    turns = _turns(keys)
    holders = keys["holder"]
    cuts = np.zeros(len(room), int)  # On each holder, the keys with a lower turn are known to fit.
    room = room * (1 + _ROUNDING)
    for bin_width in _BINS ** np.arange(_PASSES)[::-1]:
        bins = (turns - cuts[holders]) // bin_width
        undecided = (bins >= 0) & (bins < _BINS)
        costs_here = np.bincount(
            holders[undecided] * _BINS + bins[undecided], keys["cost"][undecided], len(room) * _BINS
        )
        costs = add_up(costs_here.astype(np.float64)).reshape(-1, _BINS)  # by holder and by bin
        fits = costs.cumsum(axis=1) <= room[:, None]
        cuts = cuts + bin_width * fits.sum(axis=1)
        room = room - (costs * fits).sum(axis=1)
    staying: Bools = turns < cuts[holders]
    return staying


def _turns(keys: Records) -> Ints:
    """Give each key's turn to stay, as a number of `_PASSES` digits in base `_BINS`.

    The first digit is the lower the more of the key its holder has. The others come from its hash, and break ties.
    """
    ties = _BINS ** (_PASSES - 1)
    first_digit = ((1 - keys["share"]) * _BINS).clip(0, _BINS - 1).astype(int)
    turns: Ints = first_digit * ties + (keys["hash"] % ties).astype(int)
    return turns


def _claims(census: Census) -> tuple[Records, float]:
    """Collective: give this rank's claims, and the part of all hashes in which every rank claims all its keys.

    That part is as large as memory allows on every rank. Outside it, a rank claims only its largest keys.
    """
    size = census.work.size
    most_claims = census.memory.working // _BYTES_PER_CLAIM
    counts_and_sizes = [(len(sizes), size(sizes).sum()) for _, sizes in census.local()]
    count, total_size = np.sum([(0, 0), *counts_and_sizes], axis=0)
    largest_count = census.comm.allreduce(np.array([count], np.float64), "MAX")[0]
    claimed_part = most_claims / max(1, largest_count)

    claims = [np.empty(0, _CLAIM)]
    for hashes, sizes in census.local():
        is_large = size(sizes) * most_claims > total_size
        is_claimed = is_large | (_fraction(hashes) < claimed_part)
        claims.append(_records(_CLAIM, hash=hashes[is_claimed], size=size(sizes)[is_claimed], rank=census.comm.rank))
    return np.concatenate(claims), claimed_part


def _with_holders(census: Census, claims: Records, claimed_part: float, threshold: float, ranks: int) -> Records:
    """Collective the first time: give the keys whose home is this rank, as `KEY` records.

    A light key is left out unless every rank that has some of it has claimed it.
    """
    largest = _largest(claims)
    claimed_hashes = largest["hash"].copy()
    largest = np.append(largest, np.zeros(1, _CLAIM))  # Row -1 is for the keys that have no claim.

    keys = [np.empty(0, KEY)]
    for hashes, sizes in census.exact():
        rows = claimed_hashes.searchsorted(hashes)
        rows[largest["hash"][rows] != hashes] = -1
        size = census.work.size(sizes)
        cost = census.work.cost(sizes)
        # For another number of ranks, each rank that is running stands for as many of them.
        holders = (largest["rank"][rows] + _fraction(hashes)) * ranks // census.comm.size
        found = _records(KEY, hash=hashes, cost=cost, share=largest["size"][rows] / size, holder=holders)
        is_claimed_by_all = (rows >= 0) & (_fraction(hashes) < claimed_part)
        keys.append(found[(cost > threshold) | is_claimed_by_all])
    return np.concatenate(keys)


def _largest(claims: Records) -> Records:
    """Give the largest claim on each key, by rising hash."""
    # After a spill, a rank claims a key several times, so those claims are added up first.
    claims = claims[np.lexsort([claims["rank"], claims["hash"]])]
    firsts = np.flatnonzero(_changes(claims["hash"]) | _changes(claims["rank"]))
    summed = claims[firsts]
    summed["size"] = np.add.reduceat(claims["size"], firsts)

    # In order of hash and then of falling size, each key's first claim is its largest.
    firsts = np.flatnonzero(_changes(summed["hash"]))
    return summed[np.lexsort([-summed["size"], summed["hash"]])[firsts]]


def _sent(census: Census, records: Records, targets: GroupIds) -> Records:
    """Collective: send each record to its target rank, and give those that arrive here."""
    rows, counts = counting_sort(targets, census.comm.size)
    column = Primitive(records.view(f"V{records.itemsize}")[rows])
    return array_of(exchange_all(census.comm, column, counts, census.memory.round)).view(records.dtype)


def _records(dtype: np.dtype[np.void], **fields: Any) -> Records:
    """Make a record for each hash in `fields`, which has an array or one value for each field of the dtype."""
    records = np.empty(len(fields["hash"]), dtype)
    for name, field in fields.items():
        records[name] = field
    return records


def _changes(array: NDArray[Any]) -> Bools:
    """Mark the first element, and each that differs from the one before it."""
    changes = np.ones(len(array), np.bool_)
    changes[1:] = array[1:] != array[:-1]
    return changes


def _fraction(hashes: Hashes) -> Floats:
    """Give a number from 0 up to 1 for each hash, from bits that neither its home nor its turn to stay depends on."""
    return (hashes >> np.uint64(8)).astype(np.uint32) / 2.0**32
