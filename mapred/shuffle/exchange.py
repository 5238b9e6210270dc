"""All-to-all exchange of a column's rows, in rounds that are bounded in bytes sent and in bytes received."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mapred.columns.column import Bytes, Column, Indices, Ints, coalesced, concat, offsets_of
from mapred.columns.group_ids import GroupIds, counting_sort
from mapred.columns.serialize import Layout, from_buffers, layout_of, pack, shares, unpack
from mapred.columns.shapes import row_shapes, with_row_shapes
from mapred.comm.communicator import Communicator
from mapred.kernels import aggregate, strings
from mapred.shuffle.transfer import Transfer, alltoall
from mapred.storage.memory import Memory
from mapred.storage.store import Store

_ROWS, _LEFT = 0, 1  # What a sender tells each rank with the sizes: the rows for it in this round, and in all to come.


class Received(NamedTuple):
    """What one round of an exchange brings."""

    rows: Column
    counts: Ints
    """How many of the rows are from each rank. They lie in order of sender."""
    positions: Indices
    """Where they belong among all that this rank gets in the exchange, taken in order of sender."""


class Outgoing(NamedTuple):
    """Rows for `exchange_in_order`: `counts[i]` consecutive ones for rank i, which belong at `positions[i]` there."""

    rows: Column
    counts: Ints
    positions: Ints

    @staticmethod
    def to_one(comm: Communicator, rows: Column, rank: int, position: int) -> "Outgoing":
        return Outgoing(rows, len(rows) * (np.arange(comm.size) == rank), np.full(comm.size, position))


class Round(NamedTuple):
    """One round of an exchange, in which the `counts[i]` rows from `starts[i]` went to rank i."""

    starts: Ints
    counts: Ints
    received: Received


class Pattern:
    """Counts that several exchanges share. For rows of one width, all after the first need not tell their sizes."""

    def __init__(self, counts: Ints) -> None:
        self.counts = counts
        self.known: tuple[Layout, Transfer] | None = None
        self.nbytes = 8 * counts.nbytes
        """About what it comes to hold."""


def exchange(comm: Communicator, column: Column, counts: Ints | Pattern, limit: int) -> Iterator[Received]:
    """Collective: send the first `counts[0]` rows to rank 0, the next `counts[1]` to rank 1, and so on.

    In a round, senders offer and receivers accept up to twice `limit` bytes, or one longer row.
    """
    return (round.received for round in rounds(comm, column, counts, limit))


def rounds(comm: Communicator, column: Column, counts: Ints | Pattern, limit: int) -> Iterator[Round]:
    """Collective: `exchange`, with what was sent in each round."""
    pattern = counts if isinstance(counts, Pattern) else Pattern(counts)
    column, left = _with_agreed_shapes(comm, column), pattern.counts
    layout, starts = layout_of(column), offsets_of(left)[:-1]

    def received(transfer: Transfer, buffers: Sequence[Bytes], places: Ints | None = None) -> Received:
        coming = transfer.labels[:, _ROWS].copy()
        rows = from_buffers(layout, int(coming.sum()), transfer.move(buffers))
        return Received(rows, coming, slice(None) if places is None else aggregate.ranges(places, coming))

    if pattern.known and pattern.known[0] == layout:
        yield Round(starts, left, received(pattern.known[1], shares(column, left)[0]))
        return
    ends = offsets_of(column.row_bytes()) if column.nbytes > 2 * limit else None
    places, more = None, True
    while more:
        offered = left if ends is None else _offer(ends, starts, starts + left, limit)
        sent, buffers, transfer, more = _negotiate(comm, column, starts, offered, left, limit)
        if places is None and more:
            places = offsets_of(transfer.labels[:, _LEFT])[:-1]
        if places is None and column.width is not None:
            pattern.known = layout, transfer
        round = Round(starts, sent, received(transfer, buffers, places))
        del buffers
        starts, left, places = starts + sent, left - sent, None if places is None else places + round.received.counts
        yield round


def _negotiate(
    comm: Communicator, column: Column, starts: Ints, offered: Ints, left: Ints, limit: int
) -> tuple[Ints, Sequence[Bytes], Transfer, bool]:
    """Collective: the rows that each rank accepts, their buffers and transfer, and whether a round must follow."""

    def announce(rows: Ints) -> tuple[Sequence[Bytes], Transfer]:
        buffers, sizes = shares(_select(column, starts, rows), rows)
        return buffers, Transfer(comm, sizes, np.column_stack([rows, left]), limit)

    more = comm.iany(bool((offered < left).any()))
    buffers, transfer = announce(offered)
    accepted = _within(transfer.receiving.sum(axis=1), 2 * limit)
    if transfer.total <= 2 * limit or not comm.any(bool((transfer.labels[:, _ROWS] > 0)[accepted == 0].any())):
        return offered, buffers, transfer, more()
    del buffers
    taken = offered * alltoall(comm, accepted[:, None])[:, 0]
    return taken, *announce(taken), True


def exchange_all(comm: Communicator, column: Column, counts: Ints | Pattern, limit: int) -> Column:
    """Collective: all the rows that `exchange` brings, in order of sender."""
    columns, _, positions = zip(*exchange(comm, column, counts, limit), strict=True)
    if isinstance(positions[0], slice):
        return concat(columns)
    return concat(columns)[np.argsort(np.concatenate(positions))]


def exchange_in_order(comm: Communicator, memory: Memory, mine: Iterable[Outgoing], empty: Column) -> Iterator[Column]:
    """Collective: all that arrives, by rising position. Rows that one rank sent for one position keep their order."""
    arrived, positions = Store(memory), []
    for outgoing in comm.lockstep(mine, Outgoing.to_one(comm, empty, 0, 0)):
        from_each = alltoall(comm, outgoing.positions[:, None])[:, 0]
        for rows, counts, _ in exchange(comm, outgoing.rows, outgoing.counts, memory.round):
            starts = offsets_of(counts)
            for sender in np.flatnonzero(counts):
                arrived.append(rows[starts[sender] : starts[sender + 1]])
                positions.append(from_each[sender])
    return coalesced(map(arrived.__getitem__, np.argsort(positions, kind="stable")))


def redistribute(
    comm: Communicator, columns: Iterable[Column], empty: Column, targets: Callable[[Column], GroupIds], limit: int
) -> Iterator[Column]:
    """Collective: send each row to the rank that `targets` names, and yield what arrives."""
    for column in comm.lockstep(columns, empty):
        order, counts = counting_sort(targets(column) if len(column) else np.empty(0, np.int32), comm.size)
        for received in exchange(comm, column[order], counts, limit):
            yield received.rows


def allgathered(comm: Communicator, column: Column) -> Column:
    """Collective: all ranks' rows, in rank order."""
    column = _with_agreed_shapes(comm, column)
    layout, (packed, sizes) = layout_of(column), pack(column, np.array([len(column)]))
    header = np.append(len(column), sizes).view(np.uint8)
    joined, offsets = comm.allgatherv(np.concatenate([header, packed]), repr(layout))
    starts, bodies, stops = offsets[:-1], offsets[:-1] + len(header), offsets[1:]
    headers = strings.gather(joined, np.column_stack([starts, bodies]))[0].view(np.int64).reshape(comm.size, -1)
    joined, _ = strings.gather(joined, np.column_stack([bodies, stops]))
    return unpack(layout, int(headers[:, 0].sum()), joined, headers[:, 1:])


def _offer(ends: Ints, cursors: Ints, stops: Ints, limit: int) -> Ints:
    """How many rows to offer each rank: an equal share of the limit, and at least one."""
    share = 2 * limit // max(1, int(np.count_nonzero(stops > cursors)))
    reach = np.minimum(np.maximum(np.searchsorted(ends, ends[cursors] + share, "right") - 1, cursors + 1), stops)
    rows: Ints = (reach - cursors) * _within(ends[reach] - ends[cursors], 2 * limit)
    return rows


def _within(sizes: Ints, limit: int) -> Ints:
    """1 for the leading sizes that fit in the limit together, and for the first that is not zero."""
    totals = sizes.cumsum()
    fits: Ints = ((totals <= limit) | (totals == sizes)).astype(np.int64)
    return fits


def _select(column: Column, starts: Ints, sizes: Ints) -> Column:
    return column if sizes.sum() == len(column) else column[aggregate.ranges(starts, sizes)]


def _with_agreed_shapes(comm: Communicator, column: Column) -> Column:
    """Collective: a rank with no arrays to show it does not know the width of a Shape(None)."""
    if not (shapes := row_shapes(column)):
        return column
    sizes = iter(comm.allreduce(np.concatenate(shapes), "MAX").tolist())
    return with_row_shapes(column, (tuple(next(sizes) for _ in shape) for shape in shapes))
