"""What one rank spends on the things that grow with the number of ranks. The figures are simulated.

mapred's own code runs as rank 0 on a stand-in communicator, so they leave out the network and the other ranks' delays.
"""

import argparse
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import common
from benchmarks.stand_in import StandIn, context
from mapred.api.context import job_of
from mapred.balance import auto, fragment, heavy
from mapred.balance.census import Census
from mapred.balance.workload import Workload
from mapred.checkpoint.folder import CheckpointFolder
from mapred.checkpoint.manifest import DataFiles
from mapred.columns.column import Primitive, Struct
from mapred.execution.pipeline import Pipeline
from mapred.execution.scan import SplitInput
from mapred.io.files import open_source
from mapred.io.options import ReadOptions
from mapred.operators import splitters
from mapred.scheduling.protocol import Load, Verb, lifelines
from mapred.scheduling.wire import to_message
from mapred.scheduling.work import WorkKind
from mapred.shuffle.exchange import exchange_all
from mapred.shuffle.plan import Plan
from mapred.storage.memory import Memory
from mapred.types.order import Order
from mapred.types.scalars import FLOAT
from mapred.types.strings import TEXT

_POOLED_PER_RANK = 256


class Remark(NamedTuple):
    """What a case may give, to be shown beside its figures."""

    text: str
    less_seconds: float = 0.0


def list_splits(ranks):
    """list the splits of 256 MB a rank"""
    ctx, names = context(ranks), [f"in-{rank}.txt" for rank in range(ranks)]
    with open(names[0], "wb") as file:  # The others are for other ranks to open.
        file.write(b"some words\n" * 100_000)
        file.truncate(256 << 20)
    source = open_source(names, TEXT, ReadOptions(), job_of(ctx).memory)
    return partial(Pipeline(TEXT, (SplitInput(source, TEXT),)).columns, job_of(ctx), "list")


def sum_numbers(ranks):
    """`sum()` of numbers"""
    numbers = context(ranks).from_local([(1, 0.5)] * 100, tuple[int, float])
    return partial(_expect, numbers.sum, (100 * ranks, 50.0 * ranks))


def broadcast(ranks):
    """broadcast 100 file names"""
    comm, names = StandIn(ranks), [f"input/part-{i:05}.txt" for i in range(100)]
    return partial(_expect, partial(comm.broadcast, lambda: names), names)


def prepare_range(ranks):
    """prepare `range()`"""
    ctx = context(ranks)
    return partial(ctx.range(10**12)._pipeline.columns, job_of(ctx), "range")


def share_new_counters(ranks):
    """share three counters for the first time"""
    ctx = context(ranks)

    def run():
        before = ctx.counter("odd").value
        for name in "read", "kept", "odd":
            ctx.counter(name).add(1)
        job_of(ctx).counters.share(job_of(ctx).comm)
        assert ctx.counter("odd").value == before + ranks

    return run


def share_counters(ranks):
    """share them again"""
    (run := share_new_counters(ranks))()
    return run


def find_splitters(ranks):
    """find a sort's splitters"""
    # The probes and their counts depend on all ranks' samples. So one rank first runs on those samples, pooled and
    # thinned, and a rank with a sample of the real size is then given the same answers. Keys are uniform from 0 to 1.
    chance, rows, answers = np.random.default_rng(0), 10**7, []
    pooled = chance.gamma(splitters._SAMPLE_PER_RANK / _POOLED_PER_RANK, size=_POOLED_PER_RANK * ranks).cumsum()
    comm, order, targets = StandIn(1), Order.of(FLOAT), np.arange(1, ranks) * rows

    def locate(keys, stands_for):
        sample = splitters.KeySample(order.keys(Primitive(keys)), np.arange(len(keys)), stands_for)
        found, _ = splitters.locate(comm, order, sample, rows * ranks, targets, splitters._TOLERANCE * rows, 1 << 20)
        return found.origins

    def recorded(method):
        return lambda *args: answers.append(method(*args)) or answers[-1]

    comm.allgatherv, comm.allreduce = recorded(comm.allgatherv), recorded(comm.allreduce)
    pooled = chance.permutation(pooled / pooled[-1])
    fullest = np.diff(pooled[locate(pooled, rows * ranks)], prepend=0, append=1).max() * ranks
    comm.allgatherv = comm.allreduce = lambda *_: answers.pop(0)
    mine = chance.random(splitters._SAMPLE_PER_RANK)
    return lambda: locate(mine, rows).size and Remark(f"fullest rank {fullest:.3f}")


def plan_fragment(ranks):
    """plan with `fragment`, 100,000 keys a rank"""
    chance, comm = np.random.default_rng(0), StandIn(ranks)
    counts, alike = [(chance.integers(0, 2**64, 100_000, np.uint64), np.ones((100_000, 1)))], comm.allreduce
    sums = chance.poisson(100_000 / 16, 16 * ranks).astype(np.float64)  # The other ranks have other keys.
    comm.allreduce = lambda array, op="SUM": np.resize(sums, array.shape) if op == "SUM" else alike(array, op)
    census = Census(comm, Memory(2 << 30), Workload(), lambda: counts)
    return partial(fragment.plan, census, ranks)


def place_heavy_keys(ranks):
    """place and broadcast the most heavy keys that `auto` can find"""
    chance, comm, count = np.random.default_rng(0), StandIn(ranks), auto.heavy_per_rank(ranks) * ranks
    hashes, sizes = np.sort(chance.integers(0, 2**64, count, np.uint64)), chance.integers(1000, 1100, (count, 1)) * 1.0
    return partial(Plan.broadcast, comm, lambda: heavy.place_heavy(hashes, sizes, 0, Workload(), ranks)[0])


def remove_checkpoint(ranks):
    """remove an old point's files"""
    folder, files = (
        CheckpointFolder(StandIn(ranks), Path(tempfile.mkdtemp(dir=".")), {}),
        DataFiles("point-0-round-0-0", ranks),
    )
    for rank in range(ranks):
        (folder.path / files.name(rank)).touch()

    def run():
        folder.manifest.unused = {files}
        folder.commit()
        folder.close()

    return run


def keep_stats(ranks):
    """keep the figures of 100 rounds of three steps"""
    ctx = context(ranks)

    def step(state, round):
        for name in "join", "inflow", "update":
            with job_of(ctx).call(name), job_of(ctx).step(name, "auto") as step:
                step.mine["pairs"] = round
        return state, False

    return lambda: ctx.iterate(step, None, max_rounds=100)


def exchange_a_round(ranks):
    """a round of the exchange, 8 MB in all"""
    comm, each = StandIn(ranks), (8 << 20) // 16 // ranks
    column = Struct(Primitive(np.arange(each * ranks)), Primitive(np.ones(each * ranks)))
    return partial(_expect, lambda: len(exchange_all(comm, column, np.full(ranks, each), 8 << 20)), len(column))


def map_alone(ranks):
    """map 16 splits, where nothing is worth moving"""
    numbers = context(ranks).range(1000 * ranks).map(lambda i: i, int)
    return partial(_expect, numbers.count, 1000 * ranks)


def offer_work(ranks):
    """offer work that no rank takes; the calls' own 0.2 s are left out"""
    ctx = context(ranks)
    numbers = ctx.range(16 * ranks).map(lambda i: time.sleep(0.0125) or i, int)

    def run():
        numbers.count()
        return Remark(f"{job_of(ctx).comm.messages_sent} messages", less_seconds=0.2)

    return run


def find_nothing(ranks):
    """as an idle rank, ask each rank that has made an offer, in vain"""
    ctx = context(ranks)
    comm, scheduler = job_of(ctx).comm, job_of(ctx).scheduler
    scheduler.share(WorkKind("anything", unpack=None))

    def note(verb, seconds):
        return to_message([verb, comm.agreement.count, 1, Load(seconds, lasts=seconds), None, None, []])

    comm.answer_with(note(Verb.GRANT, 0.0))
    for rank in lifelines(0, ranks):
        comm.deliver(rank, note(Verb.OFFER, 60.0))

    def run():
        for _ in range(200):
            comm.agreement.while_waiting()
        return Remark(f"{comm.messages_sent} messages")

    return run


def _expect(run, expected):
    assert run() == expected


CASES = (
    *(list_splits, sum_numbers, broadcast, prepare_range, share_new_counters, share_counters),
    *(find_splitters, plan_fragment, place_heavy_keys, remove_checkpoint, keep_stats, exchange_a_round),
    *(map_alone, offer_work, find_nothing),
)


def measured(case, ranks):
    """A case sets its work up, and gives a function that does it. Tracing memory is slow, so that has its own run."""
    run = case(ranks)
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    run = case(ranks)
    start = time.perf_counter()
    remark = run()
    seconds = time.perf_counter() - start
    if not isinstance(remark, Remark):
        return f"{1000 * seconds:,.1f} ms, {peak / 1e6:.1f} MB"
    return f"{1000 * (seconds - remark.less_seconds):,.1f} ms, {peak / 1e6:.1f} MB, {remark.text}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ranks", type=int, nargs="*", default=[1024, 16384], help="by default 1024 and 16384")
    counts = parser.parse_args().ranks
    with common.workspace():
        common.table("simulated, on one rank", *(f"{ranks:,} ranks" for ranks in counts))
        for case in CASES:
            case(4)()  # Modules are imported on first use, which is not what is measured.
            common.row(case.__doc__, *(measured(case, ranks) for ranks in counts))


if __name__ == "__main__":
    main()
