"""The thesis's balancer (section 4.2): a distributed prefix sum over the keys' sizes, in pairs or in bytes."""

from collections.abc import Callable

import numpy as np

from mapred.balance.census import Census
from mapred.balance.workload import Floats, Sizes
from mapred.columns.column import Ints, Primitive, array_of
from mapred.columns.group_ids import GroupIds
from mapred.shuffle.exchange import allgathered
from mapred.shuffle.plan import Plan, hash_plan


def targets(before: Floats, total: float, ranks: int) -> GroupIds:
    """Sanders' rule: a key goes to the rank whose share of the total its first pair falls in."""
    return np.minimum(ranks * before / total, ranks - 1).astype(np.int32)


def plan(census: Census, ranks: int) -> Plan:
    total = census.total(census.work.size)
    return by_prefix_sum(census, census.work.size, lambda before, _: targets(before, total, ranks))


def filling(census: Census, weigh: Callable[[Sizes], Floats], room: Floats) -> Plan:
    """Collective: a key goes where its midpoint falls, with the ranks' room laid end to end."""
    ends = room.cumsum()[:-1]
    return by_prefix_sum(census, weigh, lambda before, costs: ends.searchsorted(before + costs / 2, "right"))


def by_prefix_sum(
    census: Census, weigh: Callable[[Sizes], Floats], place: Callable[[Floats, Floats], GroupIds | Ints]
) -> Plan:
    """Collective: `place` each key by the weight of all keys with lower hashes, and by its own.

    Its ranks rise with the hash, so the hashes at which they change say it all. Sharing those takes the place of
    the thesis's second all-to-all.
    """
    before = census.comm.exscan(census.subtotal(weigh))
    changes, last = [np.empty((0, 2), np.uint64)], -1
    for hashes, sizes in census.exact():
        weights = weigh(sizes)
        after = before + weights.cumsum()
        owners = place(after - weights, weights)
        changed = np.diff(owners, prepend=last) != 0
        changes.append(np.column_stack([hashes[changed], owners[changed].astype(np.uint64)]))
        before, last = after[-1], owners[-1]
    found = array_of(allgathered(census.comm, Primitive(np.concatenate(changes).reshape(-1)))).reshape(-1, 2)
    if not len(found):
        return hash_plan(1)
    return Plan(np.append(np.uint64(0), found[1:, 0]), found[:, 1].astype(np.int32))
