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
from mapred.columns.column import Bools, Primitive, array_of
from mapred.columns.group_ids import GroupIds, counting_sort
from mapred.columns.keys import Hashes
from mapred.kernels import bin_packing
from mapred.shuffle.exchange import exchange_all
from mapred.shuffle.plan import Plan, hash_plan

Records: TypeAlias = NDArray[np.void]

_CLAIM = np.dtype([("hash", np.uint64), ("size", np.float64), ("rank", np.int32)])
"""How much of a key one rank has."""
KEY = np.dtype([("hash", np.uint64), ("cost", np.float64), ("share", np.float32), ("holder", np.int32)])
"""`share` is the part of the key that its holder has."""

_BYTES_PER_CLAIM = 128  # at the peak, with the arrays that sort and answer it
_SLACK = 1.01  # over the best balance, for the sake of keeping heavy keys where they are
_LARGE = 0.25  # Keys over this part of a mean load are placed first, while there is still room for them.
_BINS, _PASSES = 16, 3  # of the search for the last light key that may stay on each rank


def plan(census: Census, ranks: int) -> Plan:
    comm, work = census.comm, census.work
    if ranks == 1 or not (total := census.total(work.cost)):
        return hash_plan(ranks)
    threshold = total / ranks / heavy_per_rank(ranks)
    claims, part = _claims(census)
    claims = _sent(census, claims, hash_plan(comm.size).owners_of(np.ascontiguousarray(claims["hash"])))
    keys = _with_holders(census, claims, part, threshold, ranks)
    heavy, light = keys[keys["cost"] > threshold], keys[keys["cost"] <= threshold]
    gathered, loads = np.frombuffer(comm.gather_bytes(heavy.tobytes()), KEY), np.zeros(ranks)

    def place() -> Plan:
        owners = place_near_holders(gathered, total, ranks)
        loads[:] = np.bincount(owners, gathered["cost"], ranks)
        return replace(hash_plan(ranks), heavy=gathered["hash"], heavy_owners=owners)

    placed, loads = Plan.broadcast(comm, place), comm.allreduce(loads)
    staying = light[may_stay(light, room_left(loads, max(0.0, total - loads.sum())), comm.allreduce)]
    loads += comm.allreduce(np.bincount(staying["holder"], staying["cost"], ranks).astype(np.float64))
    rest = census.without(np.concatenate([heavy["hash"], staying["hash"]]))
    filled = filling(rest, work.cost, room_left(loads, max(0.0, total - loads.sum())))
    claims = claims[np.isin(claims["hash"], staying["hash"])]
    told = _sent(census, staying[staying["hash"].searchsorted(claims["hash"])], claims["rank"].copy())
    hashes, rows = np.unique(np.concatenate([placed.heavy, staying["hash"], told["hash"]]), return_index=True)
    owners = np.concatenate([placed.heavy_owners, staying["holder"], told["holder"]])[rows]
    return replace(filled, heavy=hashes, heavy_owners=owners)


def place_near_holders(keys: Records, total: float, ranks: int) -> GroupIds:
    """Heavy keys stay until their holder is full. If the others then pack badly, fewer are let stay."""
    mean, best = total / ranks, _packed(keys, 0, total, ranks)
    goal = _SLACK * max(mean, np.bincount(best, keys["cost"], ranks).max())
    for cap in goal * np.array([1, 0.9, 0.75, 0.5]):
        if np.bincount(owners := _packed(keys, cap, total, ranks), keys["cost"], ranks).max() <= goal:
            return owners
    return best


def _packed(keys: Records, cap: float, total: float, ranks: int) -> GroupIds:
    """Each holder keeps keys up to the cap, those that it has most of first. The others go to the emptiest ranks."""
    costs, owners = keys["cost"].copy(), keys["holder"].copy()
    loads, large = np.zeros(ranks), costs > _LARGE * total / ranks
    for rows in np.flatnonzero(large), np.flatnonzero(~large):
        rows = rows[np.lexsort([-costs[rows], -keys["share"][rows], owners[rows]])]
        holders, filled = owners[rows], costs[rows].cumsum()
        filled += loads[holders] - (filled - costs[rows])[holders.searchsorted(holders)]
        kept, moved = rows[filled <= cap], rows[filled > cap]
        moved = moved[np.argsort(-costs[moved], kind="stable")]
        loads += np.bincount(owners[kept], costs[kept], ranks)
        owners[moved] = bin_packing.least_loaded(costs[moved], np.ones(len(moved), np.int64), ranks, loads)
        loads += np.bincount(owners[moved], costs[moved], ranks)
    bin_packing.swap(costs, owners, loads, max(_SLACK * total / ranks, costs.max(initial=0)))
    return owners


def may_stay(keys: Records, room: Floats, add_up: Callable[[Floats], Floats]) -> Bools:
    """Which light keys fit in their holder's room, those that it has most of first. `add_up` sums over all homes."""
    finer = _BINS ** (_PASSES - 1)
    turns = ((1 - keys["share"]) * _BINS).clip(0, _BINS - 1).astype(int) * finer + (keys["hash"] % finer).astype(int)
    holders, cuts, room = keys["holder"], np.zeros(len(room), int), room * (1 + 1e-9)
    for width in _BINS ** np.arange(_PASSES)[::-1]:
        bins = (turns - cuts[holders]) // width
        near = (bins >= 0) & (bins < _BINS)
        mine = np.bincount(holders[near] * _BINS + bins[near], keys["cost"][near], len(room) * _BINS)
        costs = add_up(mine.astype(np.float64)).reshape(-1, _BINS)
        fitting = costs.cumsum(axis=1) <= room[:, None]
        cuts, room = cuts + width * fitting.sum(axis=1), room - (costs * fitting).sum(axis=1)
    staying: Bools = turns < cuts[holders]
    return staying


def _claims(census: Census) -> tuple[Records, float]:
    """Collective: this rank's claims, on its largest keys and on a part of all hashes that memory allows every rank."""
    size, most = census.work.size, census.memory.working // _BYTES_PER_CLAIM
    count, total = np.sum([(0, 0), *((len(sizes), size(sizes).sum()) for _, sizes in census.local())], axis=0)
    part = most / max(1, census.comm.allreduce(np.array([count], np.float64), "MAX")[0])
    claims = [np.empty(0, _CLAIM)]
    for hashes, sizes in census.local():
        rows = (_fraction(hashes) < part) | (size(sizes) * most > total)
        claims.append(_records(_CLAIM, hashes[rows], size(sizes)[rows], census.comm.rank))
    return np.concatenate(claims), part


def _with_holders(census: Census, claims: Records, part: float, threshold: float, ranks: int) -> Records:
    """Collective the first time: the keys at home here that are heavy, or that every rank with some has claimed."""
    largest = _largest(claims)
    hashes, largest = largest["hash"].copy(), np.append(largest, np.zeros(1, _CLAIM))  # The last is for no claim.
    keys = [np.empty(0, KEY)]
    for some, sizes in census.exact():
        rows = hashes.searchsorted(some)
        rows[largest["hash"][rows] != some] = -1
        size, cost = census.work.size(sizes), census.work.cost(sizes)
        # For another number of ranks, each rank that is running stands for as many of them.
        holders = (largest["rank"][rows] + _fraction(some)) * ranks // census.comm.size
        found = _records(KEY, some, cost, largest["size"][rows] / size, holders)
        keys.append(found[(cost > threshold) | ((rows >= 0) & (_fraction(some) < part))])
    return np.concatenate(keys)


def _largest(claims: Records) -> Records:
    """The largest claim on each key, by rising hash."""
    claims = claims[np.lexsort([claims["rank"], claims["hash"]])]
    firsts = np.flatnonzero(_changes(claims["hash"]) | _changes(claims["rank"]))
    summed = claims[firsts]
    summed["size"] = np.add.reduceat(claims["size"], firsts)  # After a spill, a rank claims a key several times.
    firsts = np.flatnonzero(_changes(summed["hash"]))
    return summed[np.lexsort([-summed["size"], summed["hash"]])[firsts]]


def _sent(census: Census, records: Records, targets: GroupIds) -> Records:
    """Collective: the records that ranks have for this one."""
    rows, counts = counting_sort(targets, census.comm.size)
    column = Primitive(records.view(f"V{records.itemsize}")[rows])
    return array_of(exchange_all(census.comm, column, counts, census.memory.round)).view(records.dtype)


def _records(dtype: np.dtype[np.void], *fields: Any) -> Records:
    records = np.empty(len(fields[0]), dtype)
    for name, field in zip(dtype.names or (), fields, strict=True):
        records[name] = field
    return records


def _changes(array: NDArray[Any]) -> Bools:
    changes = np.ones(len(array), np.bool_)
    changes[1:] = array[1:] != array[:-1]
    return changes


def _fraction(hashes: Hashes) -> Floats:
    """A number from 0 up to 1 for each hash, from bits that neither its home nor its turn to stay depends on."""
    return (hashes >> np.uint64(8)).astype(np.uint32) / 2.0**32
