"""Finding out, for the user's sake, how skewed a step is: its heaviest keys, its loads and its forecast."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from mapred.balance.census import Census
from mapred.balance.forecast import combined_sizes, forecast
from mapred.balance.workload import Sizes
from mapred.columns.column import Ints, concat
from mapred.comm.communicator import Team
from mapred.errors import brief
from mapred.execution.job import Job
from mapred.metrics.steps import HeavyKey, Skew
from mapred.shuffle.plan import Plan, hash_plan
from mapred.shuffle.writer import Outbox
from mapred.types.keys import Hashes, KeyCodec, hashes_of

_CANDIDATES, _SHOWN = 32, 10
_DOMINANT = 1.2  # times the mean load
_WORTH_A_WARNING = 1000  # pairs, unless the reducer has a cost


def counts(
    outboxes: Sequence[Outbox], size: Callable[[Ints, Ints], Ints | Sizes] = lambda tally, sizes: sizes
) -> Iterator[tuple[Hashes, Sizes]]:
    """This rank's hashes and sizes, as a census takes them."""
    for side, outbox in enumerate(outboxes):
        for hashes, sizes, tally in outbox.statistics():
            rows = np.zeros((len(sizes), len(outboxes)))
            rows[:, side] = size(tally, sizes)
            yield hashes, rows


def observe(
    job: Job, name: str, census: Census, plan: Plan | None, outboxes: Sequence[Outbox], keys: KeyCodec, remedy: str
) -> Skew:
    """Collective. There is no plan if the user placed the keys."""
    team, work, settings, skew = job.team, census.work, job.settings, Skew()
    if plan and (work.formula or settings.detailed):
        skew.load = census.loads(plan, team.size)
    if settings.detailed:
        skew.hash_load = census.loads(hash_plan(team.size), team.size)
    if outboxes[0].tallied:
        skew.heaviest = _heaviest(team, census, plan, outboxes, keys)
    if settings.forecast:
        stands_for = settings.forecast / team.size
        if work.combined:
            combined = lambda: counts(outboxes, lambda tally, sizes: combined_sizes(tally, sizes, stands_for))  # noqa: E731
            census = Census(team, job.memory, work, combined)
        skew.forecast = forecast(census, settings.forecast)
    elif skew.heaviest and not work.combined:
        total = census.total(work.cost) if work.formula else team.total(sum(outbox.pairs for outbox in outboxes))
        key = skew.heaviest[0]
        large = work.formula or key.pairs >= _WORTH_A_WARNING
        if large and key.pieces == 1 and key.cost > _DOMINANT * total / team.size:
            skew.advice = f"key {key.label} is {key.cost / total:.0%} of the work and is not split; {remedy}"
            job.warn(name, f"{name}: {skew.advice}")
    return skew


def _heaviest(
    team: Team, census: Census, plan: Plan | None, outboxes: Sequence[Outbox], keys: KeyCodec
) -> list[HeavyKey]:
    """Collective: of the keys that were among some rank's heaviest, the dearest, with their exact sizes."""
    nominees = concat([keys.empty(), *(column for outbox in outboxes for column in outbox.nominees)])
    named, rows = np.unique(hashes_of(nominees), return_index=True)
    ballots = np.column_stack([named, _tallies(outboxes, named).sum(axis=1).astype(np.uint64)])
    votes = np.frombuffer(team.gather_bytes(ballots.tobytes()), np.uint64).reshape(-1, 2)
    candidates = np.array(team.from_root(lambda: _most_voted(votes)), np.uint64)
    sizes = team.allreduce(_tallies(outboxes, candidates))
    costs = census.work.cost(sizes)
    best = np.argsort(-costs, kind="stable")[:_SHOWN].tolist()
    # Only one rank spells out each key.
    spellers = team.allreduce(np.where(np.isin(candidates, named), team.rank, -1), "MAX")
    mine = [i for i in best if spellers[i] == team.rank]
    spelled = map(brief, keys.decode(nominees[rows[np.searchsorted(named, candidates[mine])]]))
    labels = dict(pair for some in team.allgather(list(zip(mine, spelled, strict=True))) for pair in some)
    pieces = {row: len(split.ranks) for row, split in plan.split_rows(candidates)} if plan else {}
    return [HeavyKey(labels[i], int(sizes[i].sum()), float(costs[i]), pieces.get(i, 1)) for i in best]


def _most_voted(votes: Hashes) -> list[int]:
    hashes, which = np.unique(votes[:, 0], return_inverse=True)
    return sorted(hashes[np.argsort(-np.bincount(which, votes[:, 1].astype(np.float64)))[:_CANDIDATES]].tolist())


def _tallies(outboxes: Sequence[Outbox], wanted: Hashes) -> Sizes:
    """This rank's pairs, before combining, for each of a few rising hashes."""
    found = np.zeros((len(wanted), len(outboxes)))
    sieve = np.zeros(1 << 16, bool)
    sieve[wanted.astype(np.uint16)] = True
    for side, outbox in enumerate(outboxes):
        for hashes, _, tally in outbox.statistics():
            rows = np.flatnonzero(sieve[hashes.astype(np.uint16)])
            rows = rows[np.isin(hashes[rows], wanted)]
            np.add.at(found[:, side], np.searchsorted(wanted, hashes[rows]), tally[rows])
    return found
