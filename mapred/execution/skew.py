"""Finding out, for the user's sake, how skewed a step is: its heaviest keys and each rank's load."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

import numpy as np

from mapred.balance.census import Census
from mapred.balance.workload import Sizes
from mapred.columns.column import Column, Ints
from mapred.columns.keys import Hashes, hashes_of
from mapred.comm.communicator import Communicator
from mapred.errors import brief
from mapred.execution.job import Job
from mapred.metrics.steps import HeavyKey, Skew, Step, imbalance
from mapred.shuffle.plan import Plan
from mapred.shuffle.writer import ShuffleWriter
from mapred.types.keys import KeyEncoder

_CANDIDATES, _SHOWN = 32, 10
_DOMINANT = 1.2  # times the mean load
_WORTH_A_WARNING = 1000  # pairs, unless the reducer has a cost


def local_sizes(
    writers: Sequence[ShuffleWriter], size: Callable[[Ints, Ints], Ints | Sizes] = lambda tally, sizes: sizes
) -> Iterator[tuple[Hashes, Sizes]]:
    """This rank's hashes and sizes, as a census takes them. `size` is given the pairs before and after combining."""
    for side, writer in enumerate(writers):
        for hashes, sizes, tally in writer.statistics():
            rows = np.zeros((len(sizes), len(writers)))
            rows[:, side] = size(tally, sizes)
            yield hashes, rows


def measure_skew(
    job: Job,
    name: str,
    census: Census,
    plan: Plan | None,
    writers: Sequence[ShuffleWriter],
    keys: KeyEncoder,
    remedy: str,
) -> Skew:
    """Collective. There is no plan if the user placed the keys."""
    comm, work, skew = job.comm, census.work, Skew()
    if plan and work.formula:
        skew.load = census.loads(plan, comm.size)
    if writers[0].tallied:
        skew.heaviest = _heaviest(comm, census, plan, writers, keys)
    job.observer.planned(skew, census, plan, writers)
    if skew.heaviest and not work.combined and not job.settings.dry_run:
        total = census.total(work.cost) if work.formula else comm.allreduce_sum(sum(writer.pairs for writer in writers))
        key = skew.heaviest[0]
        large = work.formula or key.pairs >= _WORTH_A_WARNING
        if large and key.pieces == 1 and key.cost > _DOMINANT * total / comm.size:
            skew.advice = f"key {key.label} is {key.cost / total:.0%} of the work and is not split; {remedy}"
            job.warn(name, f"{name}: {skew.advice}")
    return skew


def warn_if_uneven(job: Job, step: Step, pairs: int) -> None:
    """Collective: say so if an online plan has left the ranks uneven, and no one key is the reason."""
    counts = job.comm.allreduce(pairs * (np.arange(job.comm.size) == job.comm.rank).astype(np.float64))
    found = imbalance(counts if step.skew.load is None else step.skew.load)
    if found > _DOMINANT and not step.skew.advice:
        step.skew.advice = (
            f"the online plan turned out uneven, at {found:.2f} times the mean on the fullest rank, as the first "
            "part of the input was unlike the rest; use --balancer auto"
        )
        job.warn(step.name, f"{step.name}: {step.skew.advice}")


def _heaviest(
    comm: Communicator, census: Census, plan: Plan | None, writers: Sequence[ShuffleWriter], keys: KeyEncoder
) -> list[HeavyKey]:
    """Collective: of the keys that were among some rank's heaviest, the dearest, with their exact sizes."""
    stores = [writer.candidates for writer in writers]
    named = np.unique(np.concatenate([np.empty(0, np.uint64), *map(hashes_of, chain(*stores))]))
    counts = np.column_stack([named, _tallies(writers, named).sum(axis=1).astype(np.uint64)])
    gathered = np.frombuffer(comm.gather_bytes(counts.tobytes()), np.uint64).reshape(-1, 2)
    candidates = np.array(comm.broadcast(lambda: _most_frequent(gathered)), np.uint64)
    sizes = comm.allreduce(_tallies(writers, candidates))
    costs = census.work.cost(sizes)
    best = np.argsort(-costs, kind="stable")[:_SHOWN].tolist()
    # Only one rank spells out each key.
    owners = comm.allreduce(np.where(np.isin(candidates, named), comm.rank, -1), "MAX")
    mine = [i for i in best if owners[i] == comm.rank]
    spelled = _labels(chain(*stores), candidates[mine], keys)
    labels = dict(pair for some in comm.allgather(list(zip(mine, spelled, strict=True))) for pair in some)
    pieces = {row: len(split.ranks) for row, split in plan.split_rows(candidates)} if plan else {}
    return [HeavyKey(labels[i], int(sizes[i].sum()), float(costs[i]), pieces.get(i, 1)) for i in best]


def _labels(columns: Iterable[Column], wanted: Hashes, keys: KeyEncoder) -> list[str]:
    """The keys with these hashes, as a message shows them. Keys may be long, so only one is decoded at a time."""
    labels = dict.fromkeys(wanted.tolist(), "")
    for column in columns if labels else ():
        for row, found in enumerate(hashes_of(column).tolist()):
            if labels.get(found) == "":
                labels[found] = brief(keys.values(column[row : row + 1])[0])
    return list(labels.values())


def _most_frequent(gathered: Hashes) -> list[int]:
    hashes, which = np.unique(gathered[:, 0], return_inverse=True)
    return sorted(hashes[np.argsort(-np.bincount(which, gathered[:, 1].astype(np.float64)))[:_CANDIDATES]].tolist())


def _tallies(writers: Sequence[ShuffleWriter], wanted: Hashes) -> Sizes:
    """This rank's pairs, before combining, for each of a few rising hashes."""
    found = np.zeros((len(wanted), len(writers)))
    sieve = np.zeros(1 << 16, bool)
    sieve[wanted.astype(np.uint16)] = True
    for side, writer in enumerate(writers):
        for hashes, _, tally in writer.statistics():
            rows = np.flatnonzero(sieve[hashes.astype(np.uint16)])
            rows = rows[np.isin(hashes[rows], wanted)]
            np.add.at(found[:, side], np.searchsorted(wanted, hashes[rows]), tally[rows])
    return found
