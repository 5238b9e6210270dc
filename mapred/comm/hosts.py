"""Which host each rank runs on."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from mapred.comm.launchers import launched

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_MOST_NAMED = 8  # entries in a list of hosts
PLACE = np.dtype([("node", np.uint64), ("name", "S64"), ("port", np.uint16), ("tokens", "V32")])
"""What the ranks tell each other as they start. A node is a kernel, and a host is a name on one. See `ring.py`."""


def own_place() -> NDArray[Any]:
    """Give this rank's PLACE, as an array of one. The ring fills in its port and its tokens."""
    place = np.zeros(1, PLACE)
    name = os.fsencode(os.uname().nodename)
    place["name"] = name
    # MPI may take containers on one node for separate nodes, but they run on one kernel.
    kernel = _BOOT_ID.read_bytes() if os.access(_BOOT_ID, os.R_OK) else name
    place["node"] = xxh3_64_intdigest(kernel)
    return place


class Hosts:
    """The hosts of all ranks, as one rank sees them."""

    def __init__(self, places: NDArray[Any], rank: int) -> None:
        """`places` has a PLACE for each rank, and `rank` is this one."""
        self._names = places["name"]
        self._rank = rank
        self._shares_node = places["node"] == places["node"][rank]
        self._shares_host = self._shares_node & (self._names == self._names[rank])
        self.are_several = not self._shares_host.all()

    def name_of(self, rank: int) -> str:
        """Give the name of a rank's host."""
        return os.fsdecode(self._names[rank])

    def names_of(self, ranks: NDArray[Any]) -> str:
        """List the hosts of these ranks for a message, as in "a, b and c"."""
        names = list(map(os.fsdecode, dict.fromkeys(self._names[ranks].tolist())))
        if len(names) > _MOST_NAMED:
            names[_MOST_NAMED - 1 :] = [f"{len(names) - _MOST_NAMED + 1:,} more"]
        all_but_last = ", ".join(names[:-1])
        return " and ".join(filter(None, [all_but_last, names[-1]]))

    def is_here(self, rank: int) -> bool:
        """Tell whether a rank is on this host."""
        return bool(self._shares_host[rank])

    @cached_property
    def local_ranks(self) -> list[int]:
        """The ranks on this host."""
        ranks: list[int] = np.flatnonzero(self._shares_host).tolist()
        return ranks

    @property
    def is_first_here(self) -> bool:
        """Whether this is the lowest rank on its host, which looks at the host's files for all."""
        return self.local_ranks[0] == self._rank

    @property
    def ranks_on_node(self) -> int:
        """How many ranks share this one's memory. Only the launcher knows of those outside the communicator."""
        launch = launched()
        launched_here = launch.local_size if launch else 1
        return max(int(np.count_nonzero(self._shares_node)), launched_here)
