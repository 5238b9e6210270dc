"""How the buffers of one round of an exchange travel, which depends on how large its messages are."""

from collections.abc import Sequence
from math import isqrt
from typing import Literal, TypeAlias, get_args

import numpy as np

from mapred.columns.column import Bytes, Ints
from mapred.columns.serialize import interleaved, separated
from mapred.comm.communicator import Communicator
from mapred.errors import UsageError
from mapred.shuffle.grid import Grid

ExchangeName: TypeAlias = Literal["auto", "direct", "grid"]

FEWEST_RANKS_FOR_A_GRID = 64  # Below, it saves fewer than three messages in four, which does not repay a second hop.
SMALL_MESSAGE = 4 << 10  # Starting a message takes a network about as long as carrying so many bytes.
LARGE_MESSAGE = 32 << 10  # Copying so many bytes takes longer than starting another message does.


def require_exchange(name: str) -> str:
    if name not in get_args(ExchangeName):
        raise UsageError(f"there is no exchange {name!r}; choose from {', '.join(get_args(ExchangeName))}")
    return name


def alltoall(comm: Communicator, table: Ints) -> Ints:
    """Collective: send row i of a table of a few numbers to rank i."""
    if _may_use_grid(comm):
        arrived, _ = Grid(comm).alltoall(table)
        return arrived
    return comm.alltoall(table)


def _may_use_grid(comm: Communicator) -> bool:
    return comm.exchange == "grid" or (comm.exchange == "auto" and comm.size >= FEWEST_RANKS_FOR_A_GRID)


def suits_grid(ranks: int, messages: int, nbytes: int) -> bool:
    """Tell whether so many messages, of `nbytes` on all ranks together, are small and more than a grid would send."""
    grid_messages = 2 * isqrt(ranks) * ranks
    return nbytes < SMALL_MESSAGE * messages and messages > grid_messages


class Transfer:
    """The sizes of a round, as all ranks have told each other. It can move any number of sets of such buffers."""

    def __init__(self, comm: Communicator, sending: Ints, labels: Ints, limit: int) -> None:
        """Collective: tell rank i the row `labels[i]`, and that it is to get `sending[i, j]` bytes of buffer j."""
        self._comm = comm
        self._limit = limit
        self.sending = sending
        buffer_count = sending.shape[1]
        message_sizes = sending.sum(axis=1)
        totals = comm.iallreduce(np.array([np.count_nonzero(message_sizes), message_sizes.sum()]))

        table = np.column_stack([sending, labels])
        relayed = None
        if _may_use_grid(comm):
            arrived, relayed = Grid(comm).alltoall(table)
        else:
            arrived = comm.alltoall(table)
        self.receiving = arrived[:, :buffer_count]
        self.labels = arrived[:, buffer_count:]
        """The labels that each rank has told this one."""

        messages, nbytes = totals().tolist()
        self.total: int = nbytes
        """The bytes that all ranks send together."""
        self._packing = self.total < LARGE_MESSAGE * messages * buffer_count
        """Whether all the buffers for a rank travel as one message."""
        self._relayed: Ints | None = None
        """The sizes of the messages that this rank relays, if the data takes the grid."""
        if relayed is not None and (comm.exchange == "grid" or suits_grid(comm.size, messages, self.total)):
            self._relayed = relayed[:, :, :buffer_count].sum(axis=2)
        self._passes = 1 if self.total <= limit else None
        """How many passes the grid takes, or None until the ranks have worked that out."""

    def move(self, buffers: Sequence[Bytes]) -> Sequence[Bytes]:
        """Collective: send these buffers. Give each buffer as it arrives, in order of sender."""
        if not self.total:
            return buffers
        if self._relayed is None and not self._packing:
            return self._comm.alltoallv(buffers, self.sending, self.receiving)
        return separated(self._move_packed(interleaved(buffers, self.sending)), self.receiving)

    def _move_packed(self, packed: Bytes) -> Bytes:
        sending = self.sending.sum(axis=1)
        receiving = self.receiving.sum(axis=1)
        if self._relayed is None:
            return self._comm.alltoallv([packed], sending[:, None], receiving[:, None])[0]
        grid = Grid(self._comm)
        if self._passes is None:
            self._passes = grid.passes(sending, self._relayed, self._limit)
        return grid.alltoallv(packed, sending, self._relayed, receiving, self._passes)
