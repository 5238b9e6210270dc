"""Carrying an outbox to the ranks' inboxes. A key travels once to each destination, and its values follow."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Column, Fixed, Ints, Struct, array_of, fields_of, offsets_of
from mapred.columns.group_ids import Coded, Codes, by_code
from mapred.columns.grouping import Runs, rows_of
from mapred.comm.communicator import Team
from mapred.metrics.steps import Step
from mapred.shuffle.exchange import exchange, exchange_all
from mapred.shuffle.plan import Plan, Split
from mapred.shuffle.reader import Inbox
from mapred.shuffle.writer import Outbox


class Parcels(NamedTuple):
    """Stretches of values, each with the row of its key and the rank that it goes to."""

    rows: Ints
    starts: Ints
    sizes: Ints
    targets: Codes

    def only(self, kept: NDArray[np.bool_]) -> "Parcels":
        return Parcels(self.rows[kept], self.starts[kept], self.sizes[kept], self.targets[kept])


Address: TypeAlias = Callable[[Runs], Parcels]


def whole_keys(runs: Runs, targets: Codes) -> Parcels:
    return Parcels(np.arange(len(runs)), runs.offsets[:-1], runs.sizes, targets)


def by_plan(plan: Plan, rank: int, side: int = 0) -> Address:
    turn = rank  # Which piece gets the odd value changes with the rank and with each key, so that small runs spread.

    def shares(row: int, start: int, size: int, split: Split) -> Parcels:
        nonlocal turn
        count, targets = len(split.ranks), np.array(split.ranks, np.int32)
        if split.cut != side:
            return Parcels(np.full(count, row), np.full(count, start), np.full(count, size), targets)
        sizes = size // count + ((np.arange(count) - turn) % count < size % count)
        turn += size
        return Parcels(np.full(count, row), start + offsets_of(sizes)[:-1], sizes, targets).only(sizes > 0)

    def address(runs: Runs) -> Parcels:
        parcels = whole_keys(runs, plan.owners_of(runs.hashes))
        if not (splits := plan.split_rows(runs.hashes)):
            return parcels
        kept = parcels.only(~np.isin(parcels.rows, [row for row, _ in splits]))
        shared = [shares(row, runs.offsets[row], runs.sizes[row], split) for row, split in splits]
        return Parcels(*map(np.concatenate, zip(kept, *shared, strict=True)))

    return address


class _Leg(NamedTuple):
    """One exchange of values: the stretches sent and the number for each rank; the codes and sizes that arrive."""

    starts: Ints
    sizes: Ints
    counts: Ints
    codes: Codes
    arriving: Ints


@dataclass
class Route:
    """All that it takes to move other values under the same keys."""

    legs: list[_Leg]
    keys: Column

    @property
    def nbytes(self) -> int:
        return self.keys.nbytes + sum(array.nbytes for leg in self.legs for array in leg)


def deliver(team: Team, outbox: Outbox, address: Address, inbox: Inbox, step: Step) -> Route | None:
    """Collective: move the pairs. Gives their route if nothing spilled here."""
    legs, before = [], 0
    for runs in team.in_step(outbox.drain(), outbox.empty):
        parcels = address(runs)
        order, counts = by_code(parcels.targets, team.size)
        starts, sizes = parcels.starts[order], parcels.sizes[order]
        heads = Struct(runs.keys[parcels.rows[order]], Fixed(sizes))
        keys, arriving = fields_of(exchange_all(team, heads, counts, inbox.memory.round))
        with step.phase("group"):
            codes = inbox.admit(keys)
        leg = _Leg(starts, sizes, np.diff(offsets_of(sizes)[offsets_of(counts)]), codes, array_of(arriving))
        _send_values(team, runs.values, leg, inbox)
        if outbox.runs is not None and not inbox.spilled:
            legs.append(leg._replace(starts=starts + before))
        before += len(runs.values)
    return None if outbox.runs is None or inbox.spilled else Route(legs, inbox.keys)


def follow(team: Team, outbox: Outbox, route: Route, inbox: Inbox) -> None:
    """Collective: move only the values of an outbox whose keys and sizes are those that the route was made for."""
    assert outbox.runs is not None
    inbox.expect(route.keys)
    for leg in route.legs:
        _send_values(team, outbox.runs.values, leg, inbox)


def _send_values(team: Team, values: Column, leg: _Leg, inbox: Inbox) -> None:
    for arrived, rows in exchange(team, rows_of(values, leg.starts, leg.sizes), leg.counts, inbox.memory.round):
        if isinstance(rows, slice):
            inbox.add(Coded.of_runs(leg.codes, leg.arriving, arrived))
        else:
            inbox.add(Coded(leg.codes[np.searchsorted(offsets_of(leg.arriving), rows, "right") - 1], arrived))
