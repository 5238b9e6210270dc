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
    """Give each key's rank by Sanders' rule, the thesis's equation 4.2: `floor(ranks * before / total)`.

    `before` is the size of all keys with lower hashes. So a key goes to the rank whose share its first pair falls in.
    """
    return np.minimum(ranks * before / total, ranks - 1).astype(np.int32)


def plan(census: Census, ranks: int) -> Plan:
    """Collective: give each rank one range of hashes, with an equal share of the total size."""
    total = census.total(census.work.size)
    return by_prefix_sum(census, census.work.size, lambda before, _: targets(before, total, ranks))


def filling(census: Census, weigh: Callable[[Sizes], Floats], room: Floats) -> Plan:
    """Collective: give each rank one range of hashes, whose keys weigh about as much as it has room for."""
    ends = room.cumsum()[:-1]

    def place(before: Floats, weights: Floats) -> Ints:
        """With the ranks' room laid end to end, a key goes where its midpoint falls."""
        return ends.searchsorted(before + weights / 2, "right")

    return by_prefix_sum(census, weigh, place)


def by_prefix_sum(
    census: Census, weigh: Callable[[Sizes], Floats], place: Callable[[Floats, Floats], GroupIds | Ints]
) -> Plan:
    """Collective: make the plan in which each key goes to `place(weight of all lower hashes, its own weight)`.

    Those ranks rise with the hash, so the hashes at which they change are the whole plan. Sharing these takes the place
    of the thesis's second all-to-all.
    """
    before = census.comm.exscan(census.subtotal(weigh))
    changes = [np.empty((0, 2), np.uint64)]  # A row has the hash at which a range starts, and its owner.
    last_owner = -1
    for hashes, sizes in census.exact():
        weights = weigh(sizes)
        after = before + weights.cumsum()
        owners = place(after - weights, weights)
        changed = np.diff(owners, prepend=last_owner) != 0
        changes.append(np.column_stack([hashes[changed], owners[changed].astype(np.uint64)]))
        before = after[-1]
        last_owner = owners[-1]

    mine = Primitive(np.concatenate(changes).reshape(-1))
    ranges = array_of(allgathered(census.comm, mine)).reshape(-1, 2)
    if not len(ranges):
        return hash_plan(1)
    starts = np.append(np.uint64(0), ranges[1:, 0])  # The first range starts at 0, and not at its first key.
    return Plan(starts, owners=ranges[:, 1].astype(np.int32))
