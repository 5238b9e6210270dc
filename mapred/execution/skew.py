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

_NAMED = 32  # keys that each rank names
_CANDIDATES = 32  # keys that all ranks count
_SHOWN = 10  # keys that the user sees
_CANDIDATE = np.dtype([("hash", np.uint64), ("rank", np.int32)])
"""A key that may be among the heaviest, and a rank that has named it."""
_LABEL_BYTES = 1 << 10
_DOMINANT = 1.2  # times the mean load
_WORTH_A_WARNING = 1000  # pairs, unless the reducer has a cost


def local_sizes(
    writers: Sequence[ShuffleWriter], size: Callable[[Ints, Ints], Ints | Sizes] = lambda tally, sizes: sizes
) -> Iterator[tuple[Hashes, Sizes]]:
    """Give this rank's hashes and sizes, as a census takes them. `size` gets the pairs before and after combining."""
    for side, writer in enumerate(writers):
        for hashes, sizes, tally, weights in writer.statistics():
            rows = _no_sizes(len(sizes), writers)
            rows[:, side] = size(tally, sizes)
            if weights is not None:
                rows[:, -1] = weights * (rows[:, side] / sizes)
            yield hashes, rows


def _no_sizes(keys: int, writers: Sequence[ShuffleWriter]) -> Sizes:
    """Give sizes of zero for so many keys: a column for each side, and one for the bytes if keys are weighed."""
    columns = len(writers) + 1 if writers[0].weighs else len(writers)
    return np.zeros((keys, columns))


def measure_skew(
    job: Job,
    name: str,
    census: Census,
    plan: Plan | None,
    writers: Sequence[ShuffleWriter],
    keys: KeyEncoder,
    remedy: str,
) -> Skew:
    """Collective: find a step's heaviest keys and its loads, and warn with the `remedy` if one key dominates it.

    There is no plan if the user placed the keys.
    """
    comm = job.comm
    work = census.work
    skew = Skew()
    if plan and work.formula:
        skew.load = census.loads(plan, comm.size)

    total_cost = None
    if writers[0].tallied:
        if not (work.combined or job.settings.dry_run):
            mine = census.subtotal(work.cost) if work.formula else sum(writer.pairs for writer in writers)
            total_cost = comm.iallreduce(np.array([mine], np.float64))
        skew.heaviest = _heaviest(comm, census, plan, writers, keys)
    job.observer.planned(skew, census, plan, writers)

    if skew.heaviest and total_cost:
        key = skew.heaviest[0]
        total = float(total_cost()[0])
        is_large = work.formula or key.pairs >= _WORTH_A_WARNING
        dominates = key.cost > _DOMINANT * total / comm.size
        if is_large and dominates and key.pieces == 1:
            skew.advice = f"key {key.label} is {key.cost / total:.0%} of the work and is not split; {remedy}"
            job.warn(name, f"{name}: {skew.advice}")
    return skew


def warn_if_uneven(job: Job, step: Step, pairs: int) -> None:
    """Collective: say so if an online plan has left the ranks uneven, and no one key is the reason."""
    mine = np.zeros(job.comm.size)
    mine[job.comm.rank] = pairs
    pairs_by_rank = job.comm.allreduce(mine)
    loads = pairs_by_rank if step.skew.load is None else step.skew.load
    found = imbalance(loads)
    if found > _DOMINANT and not step.skew.advice:
        step.skew.advice = (
            f"the online plan turned out uneven, at {found:.2f} times the mean on the fullest rank, as the first "
            "part of the input was unlike the rest; use --balancer auto"
        )
        job.warn(step.name, f"{step.name}: {step.skew.advice}")


def _heaviest(
    comm: Communicator, census: Census, plan: Plan | None, writers: Sequence[ShuffleWriter], keys: KeyEncoder
) -> list[HeavyKey]:
    """Collective: give the costliest of the keys that were among some rank's heaviest, with their exact sizes."""
    candidates = _candidates(comm, census, writers)
    hashes = candidates["hash"].copy()
    sizes = comm.allreduce(_tallies(writers, hashes))
    costs = census.work.cost(sizes)
    shown = np.argsort(-costs, kind="stable")[:_SHOWN]
    labels = _shared_labels(comm, candidates[shown], writers, keys)

    splits = dict(plan.split_rows(hashes)) if plan else {}
    heaviest = []
    for row, label in zip(shown.tolist(), labels, strict=True):
        pairs = int(sizes[row, : len(writers)].sum())
        pieces = len(splits[row].ranks) if row in splits else 1
        heaviest.append(HeavyKey(label, pairs, float(costs[row]), pieces))
    return heaviest


def _heaviest_here(writers: Sequence[ShuffleWriter]) -> Iterator[Column]:
    """Give the encoded keys that were heaviest in this rank's writers."""
    return chain.from_iterable(writer.candidates for writer in writers)


def _candidates(comm: Communicator, census: Census, writers: Sequence[ShuffleWriter]) -> NDArray[np.void]:
    """Collective: have each rank name its heaviest keys, and give all ranks the heaviest of those, by rising hash."""
    distinct = {each for column in _heaviest_here(writers) for each in hashes_of(column).tolist()}
    hashes = np.array(sorted(distinct), np.uint64)
    tallies = census.work.size(_tallies(writers, hashes))
    top = np.argsort(-tallies, kind="stable")[:_NAMED]

    named = np.zeros((_NAMED, 2), np.uint64)
    named[: len(top), 0] = hashes[top]
    named[: len(top), 1] = tallies[top]
    gathered = comm.gather(named)
    return np.frombuffer(comm.broadcast(lambda: _most_frequent(gathered).tobytes()), _CANDIDATE)


def _shared_labels(
    comm: Communicator, candidates: NDArray[np.void], writers: Sequence[ShuffleWriter], keys: KeyEncoder
) -> list[str]:
    """Collective: give all ranks the label of each candidate."""
    # Only one rank spells out each key, so a sum brings all the labels together.
    is_mine = candidates["rank"] == comm.rank
    own_labels = _labels(_heaviest_here(writers), candidates["hash"][is_mine], keys)
    spelled = np.zeros(len(candidates), f"S{_LABEL_BYTES}")
    spelled[is_mine] = [label.encode() for label in own_labels]
    spelled = comm.allreduce(spelled.view(np.uint8)).view(spelled.dtype)
    return [label.decode(errors="ignore") for label in spelled.tolist()]


def _labels(columns: Iterable[Column], wanted: Hashes, keys: KeyEncoder) -> list[str]:
    """Give the keys with these hashes as a message shows them. Keys may be long, so only one is decoded at a time."""
    if not len(wanted):
        return []
    labels = dict.fromkeys(wanted.tolist(), "")
    for column in columns:
        for row, found in enumerate(hashes_of(column).tolist()):
            if labels.get(found) == "":
                labels[found] = brief(keys.values(column[row : row + 1])[0])
    return list(labels.values())


def _most_frequent(gathered: Hashes) -> NDArray[np.void]:
    """From each rank's hashes and counts, give the most frequent by rising hash, each with a rank that named it."""
    ranks, slots = gathered[:, :, 1].nonzero()
    hashes, which = np.unique(gathered[ranks, slots, 0], return_inverse=True)
    candidates = np.empty(len(hashes), _CANDIDATE)
    candidates["hash"] = hashes
    candidates["rank"][which] = ranks

    counts = np.bincount(which, gathered[ranks, slots, 1].astype(np.float64))
    most_frequent = np.argsort(-counts)[:_CANDIDATES]
    return candidates[np.sort(most_frequent)]


def _tallies(writers: Sequence[ShuffleWriter], wanted: Hashes) -> Sizes:
    """Count this rank's pairs before combining, and any bytes, for each of a few rising hashes."""
    found = _no_sizes(len(wanted), writers)
    sieve = np.zeros(1 << 16, bool)  # The low 16 bits of a hash rule out nearly all keys, with no search.
    sieve[wanted.astype(np.uint16)] = True
    for side, writer in enumerate(writers):
        for hashes, _, tally, weights in writer.statistics():
            rows = np.flatnonzero(sieve[hashes.astype(np.uint16)])
            nearest = aggregate.range_of(wanted, hashes[rows])
            is_wanted = wanted[nearest] == hashes[rows]
            np.add.at(found[:, side], nearest, tally[rows] * is_wanted)
            if weights is not None:
                np.add.at(found[:, -1], nearest, weights[rows] * is_wanted)
    return found
