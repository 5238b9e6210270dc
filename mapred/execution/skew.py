"""Finding out, for the user's sake, how skewed a step is: its heaviest keys and each rank's load."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from mapred.balance.census import Census
from mapred.balance.workload import Sizes
from mapred.columns.column import Column, Ints
from mapred.columns.keys import Hashes, hashes_of
from mapred.comm.communicator import Communicator
from mapred.errors import brief
from mapred.execution.job import Job
from mapred.kernels import aggregate
from mapred.metrics.steps import HeavyKey, Skew, Step, imbalance
from mapred.shuffle.plan import Plan
from mapred.shuffle.writer import ShuffleWriter
from mapred.types.keys import KeyEncoder

_NAMED, _CANDIDATES, _SHOWN = 32, 32, 10  # Keys that each rank names, that all ranks count, and that the user sees.
_CANDIDATE = np.dtype([("hash", np.uint64), ("rank", np.int32)])
_LABEL_BYTES = 1 << 10
_DOMINANT = 1.2  # times the mean load
_WORTH_A_WARNING = 1000  # pairs, unless the reducer has a cost


def local_sizes(
    writers: Sequence[ShuffleWriter], size: Callable[[Ints, Ints], Ints | Sizes] = lambda tally, sizes: sizes
) -> Iterator[tuple[Hashes, Sizes]]:
    """This rank's hashes and sizes, as a census takes them. `size` is given the pairs before and after combining."""
    for side, writer in enumerate(writers):
        for hashes, sizes, tally, weights in writer.statistics():
            rows = np.zeros((len(sizes), len(writers) + writer.weighs))
            rows[:, side] = size(tally, sizes)
            if weights is not None:
                rows[:, -1] = weights * (rows[:, side] / sizes)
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
    summed = None
    if writers[0].tallied:
        if not (work.combined or job.settings.dry_run):
            mine = census.subtotal(work.cost) if work.formula else sum(writer.pairs for writer in writers)
            summed = comm.iallreduce(np.array([mine], np.float64))
        skew.heaviest = _heaviest(comm, census, plan, writers, keys)
    job.observer.planned(skew, census, plan, writers)
    if skew.heaviest and summed:
        key, total = skew.heaviest[0], float(summed()[0])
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
    named = np.array(sorted({each for column in chain(*stores) for each in hashes_of(column).tolist()}), np.uint64)
    tallies = census.work.size(_tallies(writers, named))
    top = np.argsort(-tallies, kind="stable")[:_NAMED]
    counts = np.zeros((_NAMED, 2), np.uint64)
    counts[: len(top), 0], counts[: len(top), 1] = named[top], tallies[top]
    gathered = comm.gather(counts)
    found = np.frombuffer(comm.broadcast(lambda: _most_frequent(gathered).tobytes()), _CANDIDATE)
    candidates = found["hash"].copy()
    sizes = comm.allreduce(_tallies(writers, candidates))
    costs = census.work.cost(sizes)
    best = np.argsort(-costs, kind="stable")[:_SHOWN]
    # Only one rank spells out each key, so a sum brings all the labels together.
    mine, spelled = found["rank"][best] == comm.rank, np.zeros(len(best), f"S{_LABEL_BYTES}")
    spelled[mine] = [label.encode() for label in _labels(chain(*stores), candidates[best[mine]], keys)]
    spelled = comm.allreduce(spelled.view(np.uint8)).view(spelled.dtype)
    labels = {i: label.decode(errors="ignore") for i, label in zip(best.tolist(), spelled.tolist(), strict=True)}
    pieces = {row: len(split.ranks) for row, split in plan.split_rows(candidates)} if plan else {}
    return [HeavyKey(labels[i], int(sizes[i, : len(writers)].sum()), float(costs[i]), pieces.get(i, 1)) for i in labels]


def _labels(columns: Iterable[Column], wanted: Hashes, keys: KeyEncoder) -> list[str]:
    """The keys with these hashes, as a message shows them. Keys may be long, so only one is decoded at a time."""
    labels = dict.fromkeys(wanted.tolist(), "")
    for column in columns if labels else ():
        for row, found in enumerate(hashes_of(column).tolist()):
            if labels.get(found) == "":
                labels[found] = brief(keys.values(column[row : row + 1])[0])
    return list(labels.values())


def _most_frequent(gathered: Hashes) -> NDArray[np.void]:
    """From each rank's hashes and counts, the most frequent by rising hash, each with a rank that named it."""
    ranks, slots = gathered[:, :, 1].nonzero()
    hashes, which = np.unique(gathered[ranks, slots, 0], return_inverse=True)
    found = np.empty(len(hashes), _CANDIDATE)
    found["hash"], found["rank"][which] = hashes, ranks
    counts = np.bincount(which, gathered[ranks, slots, 1].astype(np.float64))
    return found[np.sort(np.argsort(-counts)[:_CANDIDATES])]


def _tallies(writers: Sequence[ShuffleWriter], wanted: Hashes) -> Sizes:
    """This rank's pairs, before combining, for each of a few rising hashes, and any bytes."""
    found = np.zeros((len(wanted), len(writers) + writers[0].weighs))
    sieve = np.zeros(1 << 16, bool)
    sieve[wanted.astype(np.uint16)] = True
    for side, writer in enumerate(writers):
        for hashes, _, tally, weights in writer.statistics():
            rows = np.flatnonzero(sieve[hashes.astype(np.uint16)])
            nearest = aggregate.range_of(wanted, hashes[rows])
            np.add.at(found[:, side], nearest, tally[rows] * (hits := wanted[nearest] == hashes[rows]))
            if weights is not None:
                np.add.at(found[:, -1], nearest, weights[rows] * hits)
    return found
