"""An all-to-all in two hops, in which each of P ranks has about 2 sqrt(P) peers and not P.

The ranks lie in sqrt(P) rows of consecutive ones, whose lengths differ by one at most. A message goes along its
sender's row to the rank that is its target modulo the row's length, and this relay passes it on. So a target hears from
one relay in each row, and messages arrive in order of sender, as they would directly.
"""

from collections.abc import Iterator
from math import isqrt

import numpy as np

from mapred.columns.column import Bytes, Ints, offsets_of, spans_of
from mapred.comm.communicator import Communicator
from mapred.kernels import strings


class Grid:
    """One rank's place in the grid. `relayed` is always a table of its row's senders by the targets that it serves."""

    def __init__(self, comm: Communicator) -> None:
        self._comm, rank, size = comm, comm.rank, comm.size
        starts = np.arange(isqrt(size) + 1) * size // isqrt(size)
        lengths, row = np.diff(starts), np.searchsorted(starts, rank, "right") - 1
        self._row = np.arange(starts[row], starts[row + 1])
        self._targets = np.arange(rank % lengths[row], size, lengths[row])
        self._first_hops = starts[row] + (np.arange(size) - starts[row]) % lengths[row]
        """For each target, the relay to send to."""
        self._last_hops = np.repeat(starts[:-1] + (rank - starts[:-1]) % lengths, lengths)
        """For each sender, the relay to receive from."""

    def alltoall(self, table: Ints) -> tuple[Ints, Ints]:
        """Collective: send row i to rank i. Gives the rows that arrive, and those that were relayed here."""
        width, data = table.shape[1], np.ascontiguousarray(table, np.int64).reshape(-1).view(np.uint8)
        each, relayed = np.full(len(table), 8 * width), np.full((len(self._row), len(self._targets)), 8 * width)
        held = self._to_relays(data, spans_of(offsets_of(each)), relayed)
        arrived = self._to_targets(held, relayed, each)
        return arrived.view(np.int64).reshape(table.shape), held.view(np.int64).reshape(*relayed.shape, width)

    def passes(self, sending: Ints, relayed: Ints, limit: int) -> int:
        """Collective: how many passes keep what any rank sends or relays in one of them to about `limit` bytes."""
        most = max(sending.sum(), relayed.sum())
        return int(self._comm.allreduce(np.array([most // limit + 1]), "MAX")[0])

    def alltoallv(self, data: Bytes, sending: Ints, relayed: Ints, receiving: Ints, passes: int) -> Bytes:
        """Collective: send `sending[i]` bytes to rank i. Each pass moves an equal part of every message."""
        starts, parts = offsets_of(sending)[:-1], []
        cuts = (_cut(sizes, passes) for sizes in (sending, relayed, receiving))
        for out, through, coming in zip(*cuts, strict=True):
            spans = np.column_stack([starts, starts := starts + out])
            parts.append(self._to_targets(self._to_relays(data, spans, through), through, coming))
        if passes == 1:
            return parts[0]
        joined = np.concatenate(parts)
        del parts
        return _transposed(joined, np.stack(list(_cut(receiving, passes))))

    def _to_relays(self, data: Bytes, spans: Ints, relayed: Ints) -> Bytes:
        ordered, _ = strings.gather(data, spans[np.argsort(self._first_hops, kind="stable")])
        return self._hop(ordered, self._first_hops, spans[:, 1] - spans[:, 0], self._row, relayed.sum(axis=1))

    def _to_targets(self, held: Bytes, relayed: Ints, receiving: Ints) -> Bytes:
        return self._hop(_transposed(held, relayed), self._targets, relayed.sum(axis=0), self._last_hops, receiving)

    def _hop(self, data: Bytes, targets: Ints, sending: Ints, senders: Ints, receiving: Ints) -> Bytes:
        """Collective: move messages with these targets and sizes, and take those with these senders and sizes."""
        size = self._comm.size
        out, coming = (np.bincount(*each, size).astype(np.int64) for each in ((targets, sending), (senders, receiving)))
        return self._comm.alltoallv([data], out[:, None], coming[:, None])[0]


def _cut(sizes: Ints, passes: int) -> Iterator[Ints]:
    return (sizes * (number + 1) // passes - sizes * number // passes for number in range(passes))


def _transposed(data: Bytes, sizes: Ints) -> Bytes:
    """Messages that lie row by row of a table of their sizes, put column by column."""
    spans = spans_of(offsets_of(sizes.reshape(-1))).reshape(*sizes.shape, 2)
    return strings.gather(data, np.ascontiguousarray(spans.swapaxes(0, 1)).reshape(-1, 2))[0]
