"""All-to-all exchange of a column's rows, in rounds that are bounded in bytes sent and in bytes received."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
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

# The labels that a sender tells each rank with the sizes.
_ROWS = 0  # the rows for that rank in this round
_LEFT = 1  # the rows for it in this round and all later ones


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
        """Address all the rows to one rank."""
        counts = np.where(np.arange(comm.size) == rank, len(rows), 0)
        return Outgoing(rows, counts, np.full(comm.size, position))


class Round(NamedTuple):
    """One round of an exchange, in which the `counts[i]` rows from `starts[i]` went to rank i."""

    starts: Ints
    counts: Ints
    received: Received


class _KnownTransfer(NamedTuple):
    """The transfer with which one round has moved all the rows of a pattern, in this layout."""

    layout: Layout
    transfer: Transfer


class _NegotiatedRound(NamedTuple):
    """What the ranks have agreed to move in one round."""

    counts: Ints
    """How many rows each rank accepts from this one."""
    buffers: Sequence[Bytes]
    transfer: Transfer
    more: bool
    """Whether another round must follow."""


class Pattern:
    """Counts that several exchanges share. For rows of one width, all after the first need not tell their sizes."""

    def __init__(self, counts: Ints) -> None:
        self.counts = counts
        self.known: _KnownTransfer | None = None
        self.nbytes = 8 * counts.nbytes
        """About the bytes that it holds once it has a known transfer."""


def exchange(comm: Communicator, column: Column, counts: Ints | Pattern, limit: int) -> Iterator[Received]:
    """Collective: send the first `counts[0]` rows to rank 0, the next `counts[1]` to rank 1, and so on.

    In a round, senders offer and receivers accept up to twice `limit` bytes, or one longer row.
    """
    return (round.received for round in rounds(comm, column, counts, limit))


def rounds(comm: Communicator, column: Column, counts: Ints | Pattern, limit: int) -> Iterator[Round]:
    """Collective: do as `exchange`, and also give what this rank has sent in each round."""
    pattern = counts if isinstance(counts, Pattern) else Pattern(counts)
    column = _with_agreed_shapes(comm, column)
    layout = layout_of(column)
    left = pattern.counts  # how many rows each rank has yet to get
    starts = offsets_of(left)[:-1]  # the first of those rows

    if pattern.known and pattern.known.layout == layout:
        yield Round(starts, left, _move(pattern.known.transfer, shares(column, left)[0], layout, places=None))
        return

    byte_offsets = offsets_of(column.row_bytes()) if column.nbytes > 2 * limit else None
    places = None  # where each sender's next rows belong, if there are several rounds
    more = True
    while more:
        offered = left if byte_offsets is None else _offer(byte_offsets, starts, starts + left, limit)
        sent, buffers, transfer, more = _negotiate(comm, column, starts, offered, left, limit)
        if places is None:  # This is the first round.
            if more:
                places = offsets_of(transfer.labels[:, _LEFT])[:-1]
            elif column.width is not None:
                pattern.known = _KnownTransfer(layout, transfer)
        round = Round(starts, sent, _move(transfer, buffers, layout, places))
        del buffers

        starts = starts + sent
        left = left - sent
        if places is not None:
            places = places + round.received.counts
        yield round


def _move(transfer: Transfer, buffers: Sequence[Bytes], layout: Layout, places: Ints | None) -> Received:
    """Collective: move the buffers of one round. `places` has the position of the first row from each sender.

    It is None if this is the only round.
    """
    counts = transfer.labels[:, _ROWS].copy()
    rows = from_buffers(layout, int(counts.sum()), transfer.move(buffers))
    positions = slice(None) if places is None else aggregate.ranges(places, counts)
    return Received(rows, counts, positions)


def _negotiate(
    comm: Communicator, column: Column, starts: Ints, offered: Ints, left: Ints, limit: int
) -> _NegotiatedRound:
    """Collective: offer each rank so many rows from `starts`. A rank that is offered too much refuses some senders."""

    def announce(rows: Ints) -> tuple[Sequence[Bytes], Transfer]:
        buffers, sizes = shares(_select(column, starts, rows), rows)
        labels = np.column_stack([rows, left])
        return buffers, Transfer(comm, sizes, labels, limit)

    any_has_more = comm.iany(bool((offered < left).any()))
    buffers, transfer = announce(offered)
    accepted = _within(transfer.receiving.sum(axis=1), 2 * limit)
    if transfer.total <= 2 * limit:  # No rank can have been offered too much.
        return _NegotiatedRound(offered, buffers, transfer, more=any_has_more())
    refused_rows = transfer.labels[accepted == 0, _ROWS]
    if not comm.any(bool((refused_rows > 0).any())):
        return _NegotiatedRound(offered, buffers, transfer, more=any_has_more())

    del buffers
    taken = offered * alltoall(comm, accepted[:, None])[:, 0]
    buffers, transfer = announce(taken)
    return _NegotiatedRound(taken, buffers, transfer, more=True)


def exchange_all(comm: Communicator, column: Column, counts: Ints | Pattern, limit: int) -> Column:
    """Collective: do as `exchange`, and give all the rows that arrive as one column, in order of sender."""
    columns, _, positions = zip(*exchange(comm, column, counts, limit), strict=True)
    if isinstance(positions[0], slice):  # There was only one round.
        return concat(columns)
    return concat(columns)[np.argsort(np.concatenate(positions))]


def exchange_in_order(comm: Communicator, memory: Memory, mine: Iterable[Outgoing], empty: Column) -> Iterator[Column]:
    """Collective: send these rows, and give all that arrive by rising position.

    Rows that one rank sent for one position keep their order.
    """
    arrived = Store(memory)
    positions = []
    nothing = Outgoing.to_one(comm, empty, rank=0, position=0)
    for outgoing in comm.lockstep(mine, nothing):
        position_by_sender = alltoall(comm, outgoing.positions[:, None])[:, 0]
        for rows, counts, _ in exchange(comm, outgoing.rows, outgoing.counts, memory.round):
            starts = offsets_of(counts)
            for sender in np.flatnonzero(counts):
                arrived.append(rows[starts[sender] : starts[sender + 1]])
                positions.append(position_by_sender[sender])
    return coalesced(map(arrived.__getitem__, np.argsort(positions, kind="stable")))


def redistribute(
    comm: Communicator, columns: Iterable[Column], empty: Column, targets: Callable[[Column], GroupIds], limit: int
) -> Iterator[Column]:
    """Collective: send each row to the rank that `targets` names, and yield what arrives."""
    for column in comm.lockstep(columns, empty):
        ranks = targets(column) if len(column) else np.empty(0, np.int32)
        order, counts = counting_sort(ranks, comm.size)
        del ranks
        for received in exchange(comm, column[order], counts, limit):
            yield received.rows


def allgathered(comm: Communicator, column: Column) -> Column:
    """Collective: give every rank the rows of all ranks, in rank order."""
    column = _with_agreed_shapes(comm, column)
    layout = layout_of(column)
    packed, sizes = pack(column, np.array([len(column)]))
    header = np.append(len(column), sizes).view(np.uint8)  # the number of rows, and the size of each buffer
    joined, offsets = comm.allgatherv(np.concatenate([header, packed]), repr(layout))

    body_starts = offsets[:-1] + len(header)
    header_bytes, _ = strings.gather(joined, np.column_stack([offsets[:-1], body_starts]))
    headers = header_bytes.view(np.int64).reshape(comm.size, -1)
    joined, _ = strings.gather(joined, np.column_stack([body_starts, offsets[1:]]))
    return unpack(layout, int(headers[:, 0].sum()), joined, headers[:, 1:])


def _offer(byte_offsets: Ints, starts: Ints, stops: Ints, limit: int) -> Ints:
    """Choose how many of the rows from `starts[i]` to `stops[i]` to offer rank i.

    Each rank gets an equal share of twice the limit, or one longer row. If that is too much, the last ranks wait.
    """
    waiting_ranks = int(np.count_nonzero(stops > starts))
    share = 2 * limit // max(1, waiting_ranks)
    share_ends = np.searchsorted(byte_offsets, byte_offsets[starts] + share, "right") - 1
    ends = np.minimum(np.maximum(share_ends, starts + 1), stops)
    rows: Ints = (ends - starts) * _within(byte_offsets[ends] - byte_offsets[starts], 2 * limit)
    return rows


def _within(sizes: Ints, limit: int) -> Ints:
    """Give 1 for the leading sizes that fit in the limit together and for the first that is not zero, and else 0."""
    totals = sizes.cumsum()
    fits: Ints = ((totals <= limit) | (totals == sizes)).astype(np.int64)
    return fits


def _select(column: Column, starts: Ints, sizes: Ints) -> Column:
    """Give these ranges of a column's rows, end to end."""
    if sizes.sum() == len(column):
        return column
    return column[aggregate.ranges(starts, sizes)]


def _with_agreed_shapes(comm: Communicator, column: Column) -> Column:
    """Collective: give the column's arrays the same row shapes on all ranks.

    A rank with no arrays to show it does not know the width of a Shape(None).
    """
    shapes = row_shapes(column)
    if not shapes:
        return column
    lengths = iter(comm.allreduce(np.concatenate(shapes), "MAX").tolist())
    agreed = (tuple(islice(lengths, len(shape))) for shape in shapes)
    return with_row_shapes(column, agreed)
