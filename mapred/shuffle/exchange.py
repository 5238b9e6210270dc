"""All-to-all exchange of a column's rows, in rounds that are bounded in bytes sent and in bytes received."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from mapred.columns.column import Binary, Column, Indices, Ints, coalesced, concat, offsets_of
from mapred.columns.group_ids import GroupIds, counting_sort
from mapred.columns.serialize import from_frame, layout_of, pack, to_frame, unpack
from mapred.columns.shapes import row_shapes, with_row_shapes
from mapred.comm.communicator import Communicator
from mapred.kernels import aggregate
from mapred.storage.memory import Memory
from mapred.storage.store import Store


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


def exchange(comm: Communicator, column: Column, counts: Ints, limit: int) -> Iterator[Received]:
    """Collective: send the first `counts[0]` rows to rank 0, the next `counts[1]` to rank 1, and so on.

    In a round, senders offer and receivers accept up to twice `limit` bytes, or one longer row.
    """
    column = _with_agreed_shapes(comm, column)
    layout, stops = layout_of(column), offsets_of(counts)[1:]
    cursors = stops - counts
    ends = offsets_of(column.row_bytes()) if column.nbytes > 2 * limit else None
    arrived = None
    while True:
        rows = stops - cursors if ends is None else _offer(ends, cursors, stops, limit)
        packed, sizes = pack(_select(column, cursors, rows), rows)
        offers = comm.alltoall(np.column_stack([stops - cursors, rows, sizes]))
        left, coming, incoming = offers[:, 0], offers[:, 1].copy(), offers[:, 2:]
        accepted = _within(incoming.sum(axis=1), 2 * limit)
        coming *= accepted
        answers = comm.alltoall(np.column_stack([accepted, np.full(comm.size, (coming < left).any())]).astype(np.uint8))
        taken = answers[:, 0].astype(bool)
        sending, incoming = sizes.sum(axis=1), incoming * accepted[:, None]
        if not taken.all():
            packed = Binary.from_offsets(packed, offsets_of(sending))[np.flatnonzero(taken)].dense().data
        packed = comm.alltoallv(packed, sending * taken, incoming.sum(axis=1))
        received = unpack(layout, int(coming.sum()), packed, incoming)
        del packed
        cursors += rows * taken
        more = answers[:, 1].any()
        if arrived is None and not more:
            yield Received(received, coming, slice(None))
            return
        arrived = offsets_of(left)[:-1] if arrived is None else arrived
        yield Received(received, coming, aggregate.ranges(arrived, coming))
        arrived += coming
        if not more:
            return


def exchange_all(comm: Communicator, column: Column, counts: Ints, limit: int) -> Column:
    """Collective: all the rows that `exchange` brings, in order of sender."""
    columns, _, positions = zip(*exchange(comm, column, counts, limit), strict=True)
    if isinstance(positions[0], slice):
        return concat(columns)
    return concat(columns)[np.argsort(np.concatenate(positions))]


def exchange_in_order(comm: Communicator, memory: Memory, mine: Iterable[Outgoing], empty: Column) -> Iterator[Column]:
    """Collective: all that arrives, by rising position. Rows that one rank sent for one position keep their order."""
    arrived, positions = Store(memory), []
    for outgoing in comm.lockstep(mine, Outgoing.to_one(comm, empty, 0, 0)):
        from_each = comm.alltoall(outgoing.positions)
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
    frames = comm.allgather_bytes(to_frame(column).tobytes())
    return concat([from_frame(np.frombuffer(frame, np.uint8)) for frame in frames])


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
