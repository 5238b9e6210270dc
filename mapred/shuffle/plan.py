"""Where each key goes. Every balancer makes this one kind of plan, from hashes and sizes alone."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mapred.columns.group_ids import GroupIds
from mapred.columns.keys import Hashes
from mapred.comm.communicator import Communicator
from mapred.kernels import aggregate


class KeySplit(NamedTuple):
    """A key that several ranks share. The values of side `cut` are divided; those of any other go to them all."""

    ranks: list[int]
    cut: int | None


@dataclass(frozen=True)
class Plan:
    """Which rank gets which hashes: ranges with an owner each, and overrides for heavy keys."""

    starts: Hashes
    """The rising hashes at which ranges start, from 0."""
    owners: GroupIds
    """The rank of each range."""
    heavy: Hashes = field(default_factory=lambda: np.empty(0, np.uint64))
    """The rising hashes of keys that are placed one by one."""
    heavy_owners: GroupIds = field(default_factory=lambda: np.empty(0, np.int32))
    splits: dict[int, KeySplit] = field(default_factory=dict)
    """The keys that several ranks share, by hash. These override all else."""

    def owners_of(self, hashes: Hashes) -> GroupIds:
        """Give the rank for each hash. It does not look at `splits`."""
        owners = self.owners.take(aggregate.range_of(self.starts, hashes))
        if len(self.heavy):
            nearest = aggregate.range_of(self.heavy, hashes)
            found = self.heavy[nearest] == hashes
            owners[found] = self.heavy_owners[nearest[found]]
        return owners

    def split_rows(self, hashes: Hashes) -> list[tuple[int, KeySplit]]:
        """Find the hashes of keys that are split, and give the position and the split of each."""
        if not self.splits:
            return []
        rows = np.flatnonzero(np.isin(hashes, np.array(list(self.splits), np.uint64)))
        return [(row, self.splits[int(hashes[row])]) for row in rows.tolist()]

    @property
    def nbytes(self) -> int:
        """The memory that its arrays take, at 8 bytes for a hash and 4 for its owner."""
        return 12 * (len(self.starts) + len(self.heavy))

    @staticmethod
    def broadcast(comm: Communicator, make: Callable[[], Plan]) -> Plan:
        """Collective: give all ranks the plan that rank 0 makes. Ranks that each made it could differ by a rounding."""

        def packed() -> list[object]:
            plan = make()
            arrays = [array.tobytes() for array in (plan.starts, plan.owners, plan.heavy, plan.heavy_owners)]
            return [*arrays, list(plan.splits.items())]

        fields: list[Any] = comm.broadcast(packed)
        starts, owners, heavy, heavy_owners, splits = fields
        return Plan(
            np.frombuffer(starts, np.uint64),
            np.frombuffer(owners, np.int32),
            np.frombuffer(heavy, np.uint64),
            np.frombuffer(heavy_owners, np.int32),
            {key: KeySplit(*split) for key, split in splits},
        )


def even_starts(count: int) -> Hashes:
    """Give the starts of `count` equal ranges of hashes."""
    return np.arange(count, dtype=np.uint64) * np.uint64((2**64 - 1) // count)


def hash_plan(ranks: int) -> Plan:
    """Give each rank an equal range of hashes, as in the thesis's equation 4.1."""
    return Plan(even_starts(ranks), np.arange(ranks, dtype=np.int32))
