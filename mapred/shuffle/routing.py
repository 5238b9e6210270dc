"""Carrying a writer's pairs to the ranks' readers. A key travels once, with its run of values."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Column, Ints, Struct, fields_of, offsets_of
from mapred.columns.group_ids import GroupIds, TaggedValues, counting_sort
from mapred.columns.grouping import Runs, rows_of
from mapred.columns.nested import List, list_of
from mapred.comm.communicator import Communicator
from mapred.kernels import aggregate
from mapred.metrics.steps import Step
from mapred.shuffle.exchange import Pattern, exchange, rounds
from mapred.shuffle.plan import KeySplit, Plan
from mapred.shuffle.reader import ShuffleReader
from mapred.shuffle.writer import ShuffleWriter


class Segments(NamedTuple):
    """Ranges of values, each with the row of its key and the rank that it goes to."""

    rows: Ints
    starts: Ints
    sizes: Ints
    targets: GroupIds

    def only(self, kept: NDArray[np.bool_]) -> "Segments":
        return Segments(self.rows[kept], self.starts[kept], self.sizes[kept], self.targets[kept])


Partitioner: TypeAlias = Callable[[Runs], Segments]


def whole_keys(runs: Runs, targets: GroupIds) -> Segments:
    rows = np.arange(len(runs))
    return Segments(rows, rows if runs.single else runs.offsets[:-1], runs.sizes, targets)


def by_plan(plan: Plan, rank: int, side: int = 0) -> Partitioner:
    turn = rank  # Which piece gets the odd value changes with the rank and with each key, so that small runs spread.

    def shares(row: int, start: int, size: int, split: KeySplit) -> Segments:
        nonlocal turn
        count, targets = len(split.ranks), np.array(split.ranks, np.int32)
        if split.cut != side:
            return Segments(np.full(count, row), np.full(count, start), np.full(count, size), targets)
        sizes = size // count + ((np.arange(count) - turn) % count < size % count)
        turn += size
        return Segments(np.full(count, row), start + offsets_of(sizes)[:-1], sizes, targets).only(sizes > 0)

    def partitioner(runs: Runs) -> Segments:
        segments = whole_keys(runs, plan.owners_of(runs.hashes))
        if not (splits := plan.split_rows(runs.hashes)):
            return segments
        kept = segments.only(~np.isin(segments.rows, [row for row, _ in splits]))
        shared = [shares(row, runs.offsets[row], runs.sizes[row], split) for row, split in splits]
        return Segments(*map(np.concatenate, zip(kept, *shared, strict=True)))

    return partitioner


class RouteRound(NamedTuple):
    """One exchange of values: the ranges sent and the number for each rank; the group ids and sizes that arrive."""

    starts: Ints
    sizes: Ints
    counts: Pattern
    group_ids: GroupIds
    arriving: Ints


@dataclass
class Route:
    """All that it takes to move other values under the same keys."""

    rounds: list[RouteRound]
    keys: Column

    @property
    def nbytes(self) -> int:
        return self.keys.nbytes + sum(array.nbytes for round in self.rounds for array in round)


def deliver(
    comm: Communicator, writer: ShuffleWriter, partitioner: Partitioner, reader: ShuffleReader, step: Step
) -> Route | None:
    """Collective: move the pairs. Gives their route if nothing spilled here."""
    route, before = [], 0
    for runs in comm.lockstep(writer.drain() if writer.runs is None else list(writer.drain()), writer.empty):
        for round in send_runs(comm, runs, partitioner(runs), reader, step):
            if writer.runs is not None and not reader.spilled:
                route.append(round._replace(starts=round.starts + before))
        before += len(runs.values)
    return None if writer.runs is None or reader.spilled else Route(route, reader.keys)


def send_runs(
    comm: Communicator, runs: Runs, segments: Segments, reader: ShuffleReader, step: Step
) -> Iterator[RouteRound]:
    """Collective: exchange these segments, each as a key and its values. Yields each round once it is done."""
    order, counts = counting_sort(segments.targets, comm.size)
    rows = segments.rows[order]
    # Where every key has one value, as after combining, the lists would take longer than the values.
    if listed := comm.any(not runs.single):
        starts, sizes = segments.starts[order], segments.sizes[order]
        offsets = offsets_of(sizes)
        values: Column = List.from_offsets(offsets, rows_of(runs.values, starts, sizes))
    else:
        starts, sizes, values = rows, np.broadcast_to(1, len(rows)), runs.values[rows]
    for firsts, sent, received in rounds(comm, Struct(runs.keys[rows], values), counts, _limit(reader)):
        keys, values = fields_of(received.rows)
        came = Runs(keys, list_of(values).lengths, list_of(values).items) if listed else Runs.of_pairs(keys, values)
        with step.phase("group"):
            group_ids = reader.add_runs(came)
        which = slice(None) if sent.sum() == len(rows) else aggregate.ranges(firsts, sent)
        pattern = Pattern(offsets[firsts + sent] - offsets[firsts] if listed else sent)
        yield RouteRound(starts[which], sizes[which], pattern, group_ids, came.sizes)


def follow(comm: Communicator, writer: ShuffleWriter, route: Route, reader: ShuffleReader) -> None:
    """Collective: move only the values of a writer whose keys and sizes are those that the route was made for."""
    assert writer.runs is not None
    reader.expect(route.keys)
    for round in route.rounds:
        _send_values(comm, writer.runs.values, round, reader)


def _limit(reader: ShuffleReader) -> int:
    """A writer's piece has up to a round of values and half a round of keys, and should travel whole."""
    return reader.memory.round * 3 // 2


def _send_values(comm: Communicator, values: Column, round: RouteRound, reader: ShuffleReader) -> None:
    for arrived, _, rows in exchange(comm, rows_of(values, round.starts, round.sizes), round.counts, _limit(reader)):
        if isinstance(rows, slice):
            reader.add(TaggedValues.of_runs(round.group_ids, round.arriving, arrived))
        else:
            reader.add(
                TaggedValues(round.group_ids[np.searchsorted(offsets_of(round.arriving), rows, "right") - 1], arrived)
            )
