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
"""Says which ranks get the values of some runs."""


def whole_keys(runs: Runs, targets: GroupIds) -> Segments:
    """Give a segment for each run, which goes whole to its target."""
    rows = np.arange(len(runs))
    starts = rows if runs.single else runs.offsets[:-1]
    return Segments(rows, starts, runs.sizes, targets)


def by_plan(plan: Plan, rank: int, side: int = 0) -> Partitioner:
    """Give the partitioner that follows a plan, for this rank's runs of one side."""
    turn = rank  # Which piece gets the odd value changes with the rank and with each key, so that small runs spread.

    def shares(row: int, start: int, size: int, split: KeySplit) -> Segments:
        """Give each piece of a split key its share of a run."""
        nonlocal turn
        count = len(split.ranks)
        rows = np.full(count, row)
        targets = np.array(split.ranks, np.int32)
        if split.cut != side:  # Every piece gets the whole run.
            return Segments(rows, np.full(count, start), np.full(count, size), targets)

        gets_odd_value = (np.arange(count) - turn) % count < size % count
        turn += size
        sizes = size // count + gets_odd_value
        return Segments(rows, start + offsets_of(sizes)[:-1], sizes, targets).only(sizes > 0)

    def partitioner(runs: Runs) -> Segments:
        segments = whole_keys(runs, plan.owners_of(runs.hashes))
        splits = plan.split_rows(runs.hashes)
        if not splits:
            return segments
        whole = segments.only(~np.isin(segments.rows, [row for row, _ in splits]))
        shared = [shares(row, runs.offsets[row], runs.sizes[row], split) for row, split in splits]
        return Segments(*(np.concatenate(field) for field in zip(whole, *shared, strict=True)))

    return partitioner


class RouteRound(NamedTuple):
    """One exchange of values."""

    starts: Ints
    """Where each range of values starts that this rank sends."""
    sizes: Ints
    """The number of values in each of those ranges."""
    counts: Pattern
    """The number of values for each rank."""
    group_ids: GroupIds
    """The group id of each run that arrives."""
    arriving: Ints
    """The number of values in each run that arrives."""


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
    """Collective: move a writer's pairs to the readers. Give their route, if nothing was flushed or spilled here."""
    is_whole = writer.runs is not None
    route = []
    values_before = 0
    # The length of a list spares `lockstep` a collective, but flushed runs must be loaded one at a time.
    pieces = list(writer.drain()) if is_whole else writer.drain()
    for runs in comm.lockstep(pieces, writer.empty):
        for round in send_runs(comm, runs, partitioner(runs), reader, step):
            if is_whole and not reader.spilled:
                route.append(round._replace(starts=round.starts + values_before))
        values_before += len(runs.values)

    if is_whole and not reader.spilled:
        return Route(route, reader.keys)
    return None


def send_runs(
    comm: Communicator, runs: Runs, segments: Segments, reader: ShuffleReader, step: Step
) -> Iterator[RouteRound]:
    """Collective: exchange these segments, each as a key and its values. Yield each round once it is done."""
    order, counts = counting_sort(segments.targets, comm.size)
    rows = segments.rows[order]
    # Where every key has one value, as after combining, the lists would take longer than the values.
    as_lists = comm.any(not runs.single)
    if as_lists:
        starts = segments.starts[order]
        sizes = segments.sizes[order]
        offsets = offsets_of(sizes)
        values: Column = List.from_offsets(offsets, rows_of(runs.values, starts, sizes))
    else:
        starts = rows
        sizes = np.broadcast_to(1, len(rows))
        values = runs.values[rows]

    for firsts, sent, received in rounds(comm, Struct(runs.keys[rows], values), counts, _limit(reader)):
        keys, values = fields_of(received.rows)
        if as_lists:
            arrived = Runs(keys, list_of(values).lengths, list_of(values).items)
            values_sent = offsets[firsts + sent] - offsets[firsts]
        else:
            arrived = Runs.of_pairs(keys, values)
            values_sent = sent
        with step.phase("group"):
            group_ids = reader.add_runs(arrived)

        in_round = slice(None) if sent.sum() == len(rows) else aggregate.ranges(firsts, sent)
        yield RouteRound(starts[in_round], sizes[in_round], Pattern(values_sent), group_ids, arrived.sizes)


def follow(comm: Communicator, writer: ShuffleWriter, route: Route, reader: ShuffleReader) -> None:
    """Collective: move only the values of a writer whose keys and sizes are those that the route was made for."""
    assert writer.runs is not None
    reader.expect(route.keys)
    for round in route.rounds:
        _send_values(comm, writer.runs.values, round, reader)


def _limit(reader: ShuffleReader) -> int:
    """Give the limit for a round of a shuffle's exchange.

    A writer's piece has up to a round of values and half a round of keys, and should travel whole.
    """
    return reader.memory.round * 3 // 2


def _send_values(comm: Communicator, values: Column, round: RouteRound, reader: ShuffleReader) -> None:
    """Collective: repeat one round of a route with other values."""
    arrivals = exchange(comm, rows_of(values, round.starts, round.sizes), round.counts, _limit(reader))
    for arrived, _, positions in arrivals:
        if isinstance(positions, slice):  # All the values have come at once.
            reader.add(TaggedValues.of_runs(round.group_ids, round.arriving, arrived))
        else:
            group_ids = round.group_ids[np.searchsorted(offsets_of(round.arriving), positions, "right") - 1]
            reader.add(TaggedValues(group_ids, arrived))
