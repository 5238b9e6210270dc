"""The thesis's balancer (section 4.2): a distributed prefix sum over the keys' sizes, in pairs or in bytes."""

from collections.abc import Callable

import numpy as np

from mapred.balance.census import Census
from mapred.balance.workload import Floats, Sizes
from mapred.columns.column import Ints
from mapred.columns.group_ids import GroupIds
from mapred.shuffle.plan import Plan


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
    changes: list[tuple[int, int]] = []
    for hashes, sizes in census.exact():
        weights = weigh(sizes)
        after = before + weights.cumsum()
        owners = place(after - weights, weights)
        changed = np.diff(owners, prepend=changes[-1][1] if changes else -1) != 0
        changes += zip(hashes[changed].tolist(), owners[changed].tolist(), strict=True)
        before = after[-1]
    found = [change for changes in census.comm.allgather(changes) for change in changes] or [(0, 0)]
    starts, ranks = zip(*found, strict=True)
    return Plan(np.array([0, *starts[1:]], np.uint64), np.array(ranks, np.int32))
