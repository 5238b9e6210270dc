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
        self._comm = comm
        rank = comm.rank
        size = comm.size
        row_count = isqrt(size)
        row_starts = np.arange(row_count + 1) * size // row_count
        row_lengths = np.diff(row_starts)
        row = np.searchsorted(row_starts, rank, "right") - 1
        first = row_starts[row]
        length = row_lengths[row]

        self._row = np.arange(first, first + length)
        """The ranks in this rank's row, for which it relays."""
        self._targets = np.arange(rank % length, size, length)
        """The ranks that it relays to."""
        self._first_hops = first + (np.arange(size) - first) % length
        """For each target, the relay to send to."""
        relay_by_row = row_starts[:-1] + (rank - row_starts[:-1]) % row_lengths
        self._last_hops = np.repeat(relay_by_row, row_lengths)
        """For each sender, the relay to receive from."""

    def alltoall(self, table: Ints) -> tuple[Ints, Ints]:
        """Collective: send row i to rank i. Give the rows that arrive, and those that were relayed here."""
        width = table.shape[1]
        data = np.ascontiguousarray(table, np.int64).reshape(-1).view(np.uint8)
        row_bytes = 8 * width
        sizes = np.full(len(table), row_bytes)
        relayed = np.full((len(self._row), len(self._targets)), row_bytes)

        held = self._to_relays(data, spans_of(offsets_of(sizes)), relayed)
        arrived = self._to_targets(held, relayed, sizes)
        return arrived.view(np.int64).reshape(table.shape), held.view(np.int64).reshape(*relayed.shape, width)

    def passes(self, sending: Ints, relayed: Ints, limit: int) -> int:
        """Collective: how many passes keep what any rank sends or relays in one of them to about `limit` bytes."""
        most = max(sending.sum(), relayed.sum())
        return int(self._comm.allreduce(np.array([most // limit + 1]), "MAX")[0])

    def alltoallv(self, data: Bytes, sending: Ints, relayed: Ints, receiving: Ints, passes: int) -> Bytes:
        """Collective: send `sending[i]` bytes to rank i. Each pass moves an equal part of every message."""
        starts = offsets_of(sending)[:-1]
        parts = []
        cuts = zip(_cut(sending, passes), _cut(relayed, passes), _cut(receiving, passes), strict=True)
        for going, through, coming in cuts:
            spans = np.column_stack([starts, starts + going])
            starts = starts + going
            parts.append(self._to_targets(self._to_relays(data, spans, through), through, coming))
        if passes == 1:
            return parts[0]

        # The bytes lie pass by pass, and must lie sender by sender.
        joined = np.concatenate(parts)
        del parts
        return _transposed(joined, np.stack(list(_cut(receiving, passes))))

    def _to_relays(self, data: Bytes, spans: Ints, relayed: Ints) -> Bytes:
        """Collective: make the first hop, with `spans[i]` of the data for rank i. Give what this rank is to relay."""
        by_relay, _ = strings.gather(data, spans[np.argsort(self._first_hops, kind="stable")])
        return self._hop(
            by_relay,
            targets=self._first_hops,
            sending=spans[:, 1] - spans[:, 0],
            senders=self._row,
            receiving=relayed.sum(axis=1),
        )

    def _to_targets(self, held: Bytes, relayed: Ints, receiving: Ints) -> Bytes:
        """Collective: make the second hop, with what the first has brought. Give the messages for this rank."""
        return self._hop(
            _transposed(held, relayed),
            targets=self._targets,
            sending=relayed.sum(axis=0),
            senders=self._last_hops,
            receiving=receiving,
        )

    def _hop(self, data: Bytes, targets: Ints, sending: Ints, senders: Ints, receiving: Ints) -> Bytes:
        """Collective: move messages with these targets and sizes, and take those with these senders and sizes."""
        size = self._comm.size
        to_each = np.bincount(targets, sending, size).astype(np.int64)
        from_each = np.bincount(senders, receiving, size).astype(np.int64)
        return self._comm.alltoallv([data], to_each[:, None], from_each[:, None])[0]


def _cut(sizes: Ints, passes: int) -> Iterator[Ints]:
    """Give, for each pass, the bytes that it moves of messages with these sizes."""
    return (sizes * (number + 1) // passes - sizes * number // passes for number in range(passes))


def _transposed(data: Bytes, sizes: Ints) -> Bytes:
    """Reorder messages that lie row by row of a table of their sizes, so that they lie column by column."""
    spans = spans_of(offsets_of(sizes.reshape(-1))).reshape(*sizes.shape, 2)
    by_column = np.ascontiguousarray(spans.swapaxes(0, 1)).reshape(-1, 2)
    return strings.gather(data, by_column)[0]
