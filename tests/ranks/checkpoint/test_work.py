"""Work inside a step is saved, and a restart on any number of ranks redoes only the rest."""

import gzip
import os
import random
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from harness import full, on_ranks, write
from harness.delays import counting_helpers, eager
from harness.stopping import resumed, run, save_eagerly, work
from mpi4py import MPI

from mapred import Batch, Counter, Groups, JobError, borrow, mapper, reducer, reducers
from mapred.checkpoint.work import call_log

N = 90
Pair = tuple[int, int]


def slow(i):
    work()
    return i


@mapper
def spread(i: int, *, seen: Counter) -> Iterator[Pair]:
    work()
    seen.add(i)
    for j in range(i % 4):
        yield i % 7, j


@mapper
def doubled(numbers: Batch[int], *, seen: Counter) -> Batch[int]:
    for _ in numbers:
        work()
    seen.add(len(numbers))
    return Batch.of(int, 2 * numbers.array)


@mapper
def blocks(i: int) -> Iterator[Batch[int]]:
    work()
    yield from (Batch.of(int, np.full(j, i)) for j in range(i % 3))


@reducer
def listed(key: int, values: list[int], *, seen: Counter) -> Iterator[int]:
    work()
    seen.add()
    yield from sorted(values)[: key % 3]


@reducer
def largest(groups: Groups[int, int]) -> Batch[int]:
    for _ in range(len(groups)):
        work()
    return groups.max()


def numbers(ctx):
    return ctx.range(N)


def keyed(ctx):
    return numbers(ctx).map(lambda i: (i // 2, i), Pair)


def written(dataset, path):
    dataset.write(path)
    return Path(path).read_text()


def rounds(ctx, seen):
    def step(state, round):
        return state.map(lambda pair: (slow(pair[0]), pair[1] + round), Pair).reduce(reducers.sum), False

    return sorted(ctx.iterate(step, keyed(ctx), max_rounds=2).collect())


JOBS = {
    "write": lambda ctx, seen: written(numbers(ctx).map(spread, seen=seen), "out.tsv"),
    "stages": lambda ctx, seen: numbers(ctx).filter(slow).map(spread, seen=seen).values().map(slow, int).collect(),
    "archive": lambda ctx, seen: ctx.read("in.txt.gz", str).map(int, int).map(spread, seen=seen).collect(),
    "union": lambda ctx, seen: sorted(numbers(ctx).union(numbers(ctx).cache()).map(spread, seen=seen).collect()),
    "batches": lambda ctx, seen: numbers(ctx).map(doubled, seen=seen).map(blocks).collect(),
    "cache": lambda ctx, seen: numbers(ctx).map(slow, int).cache().map(spread, seen=seen).collect(),
    "count": lambda ctx, seen: numbers(ctx).map(spread, seen=seen).count(),
    "sum": lambda ctx, seen: numbers(ctx).map(spread, seen=seen).sum(),
    "combining": lambda ctx, seen: sorted(numbers(ctx).map(spread, seen=seen).reduce(reducers.mean).collect()),
    "reduce": lambda ctx, seen: keyed(ctx).reduce(listed, seen=seen).collect(),
    "join": lambda ctx, seen: numbers(ctx).key_by(slow, int).join(keyed(ctx)).collect(),
    "joined": lambda ctx, seen: keyed(ctx).join(keyed(ctx)).keys().map(slow, int).map(spread, seen=seen).collect(),
    "from_local": lambda ctx, seen: ctx.from_local(range(ctx.rank, N, ctx.size), int).map(spread, seen=seen).collect(),
    "sort key": lambda ctx, seen: numbers(ctx).sort(key=lambda i: (slow(i) % 5, i / 2 if i % 9 else i)).collect(),
    "top": lambda ctx, seen: numbers(ctx).top(5, key=lambda i: -slow(i)),
    "rounds": rounds,
}


def with_counter(job):
    def driver(ctx):
        seen = ctx.counter("seen")
        return job(ctx, seen), seen.value

    return driver


@pytest.mark.parametrize("rank_counts", [(3, 1, 2), full((3, 3, 3)), full((1, 3)), full((2, 3, 2, 1, 3))], ids=str)
@pytest.mark.parametrize("name", JOBS)
@on_ranks(3)
def test_a_job_that_is_stopped_gives_what_an_undisturbed_one_does_and_repeats_no_call(name, rank_counts, monkeypatch):
    save_eagerly(monkeypatch)
    eager(monkeypatch)
    if MPI.COMM_WORLD.rank == 0:
        write("in.txt.gz", gzip.compress("".join(f"{i}\n" for i in range(N)).encode(), mtime=0))
    driver = with_counter(JOBS[name])
    expected = run(driver, rank_counts[-1])
    found = resumed(driver, rank_counts, stop_after=expected.calls // 14)
    assert found.result == expected.result
    assert expected.calls <= found.calls <= expected.calls + 3 * len(rank_counts)
    assert not list(Path("saved").glob("*.log"))


@on_ranks(3)
def test_batches_of_keys_are_found_again_on_the_same_ranks(monkeypatch):
    save_eagerly(monkeypatch)
    found = resumed(lambda ctx: dict(keyed(ctx).reduce(largest).collect()), (3, 3), stop_after=6)
    assert found == ({i: 2 * i + 1 for i in range(N // 2)}, N // 2)


@mapper
def words(i: int, *, seen: Counter) -> Iterator[tuple[str, int]]:
    seen.add()
    if i % 500 == 0:
        work(0)
    yield from ((f"w{i * j % 1009}", j) for j in (1, 2))


@pytest.mark.parametrize(("name", "memory"), [("sum", "1M"), ("count", None), full("mean", "1M")])
@on_ranks(3)
def test_a_quick_map_is_saved_as_the_state_of_its_combiner(name, memory, monkeypatch):
    save_eagerly(monkeypatch)
    monkeypatch.setattr(call_log, "_CALL_SECONDS", 1.0)
    driver = with_counter(
        lambda ctx, seen: dict(ctx.range(48_000).map(words, seen=seen).reduce(getattr(reducers, name)).collect())
    )
    expected = run(driver, 1)
    found = resumed(driver, (2, 3, 1, 2), stop_after=8, memory=memory)
    assert found.result == expected.result
    assert found.calls <= expected.calls + 12


@pytest.mark.parametrize("rank_counts", [(3, 2), full((3, 3))], ids=str)
@on_ranks(3)
def test_equal_records_do_not_share_a_random_result(rank_counts, monkeypatch):
    save_eagerly(monkeypatch)

    def draws(ctx):
        return ctx.from_local([0] * (N // ctx.size), int).map(lambda _: slow(random.random()), float).collect()

    found = resumed(draws, rank_counts, stop_after=10)
    assert len(set(found.result)) == N and found.calls <= N + 3


@mapper
def shifted(i: int, *, by: int) -> int:
    return slow(i) + by


SETTINGS = borrow({})


def _changing(ctx):
    """What it adds to its numbers comes from a side input, a variable, a file and the environment."""
    by, also = SETTINGS["side input"], SETTINGS["variable"]
    added = numbers(ctx).map(shifted, by=by).map(lambda i: i + also + len(os.environ["ADDED"]), int)
    return added.map(lambda i: i + len(Path(f"{'added'}.txt").read_text()), int).sum()


@pytest.mark.parametrize("change", ["side input", "variable", "ADDED", "added.txt"])
@on_ranks(3, env={"ADDED": ""})
def test_saved_work_is_redone_after_a_change(change, monkeypatch):
    save_eagerly(monkeypatch)
    SETTINGS._value.update({"side input": 0, "variable": 0})
    write("added.txt", "")
    MPI.COMM_WORLD.Barrier()
    assert run(_changing, 3, 10, checkpoint="saved").result is None
    SETTINGS._value[change] = 1
    os.environ[change] = "x"
    write(change, "x")
    MPI.COMM_WORLD.Barrier()
    assert run(_changing, 3, checkpoint="saved") == (sum(range(N)) + N, N)


@on_ranks(3)
def test_a_point_depends_on_the_files_that_skipped_work_has_read(monkeypatch):
    save_eagerly(monkeypatch)

    def driver(ctx):
        sizes = numbers(ctx).map(lambda i: (0, slow(i) or os.path.getsize(f"{i}.dat")), Pair)
        return sizes.reduce(reducers.sum).collect()

    def resized(size):
        write("0.dat", "x" * size)
        MPI.COMM_WORLD.Barrier()

    resized(1)
    assert resumed(driver, (3, 3), stop_after=10).result == [(0, sum(range(N)) + 1)]
    resized(2)
    assert run(driver, 3, checkpoint="saved").result == [(0, sum(range(N)) + 2)]


@on_ranks(3)
def test_saved_rows_depend_on_the_files_that_a_helper_has_read_for_them(monkeypatch):
    """One rank reads the archive. The helpers' own logs are lost, as when a kill comes before they save."""
    save_eagerly(monkeypatch)
    eager(monkeypatch)
    world = MPI.COMM_WORLD

    def driver(ctx):
        sizes = ctx.read("in.txt.gz", str).map(lambda line: time.sleep(0.003) or os.path.getsize(f"{line}.dat"), int)
        with counting_helpers(ctx) as helpers:
            found = sizes.collect()
        SETTINGS._value["helpers"] = helpers
        return sum(found), numbers(ctx).map(slow, int).count()

    if world.rank == 0:
        write("in.txt.gz", gzip.compress(b"a\n" * 99 + b"last\n"))
        write("a.dat", "")
        write("last.dat", "x")
    world.Barrier()
    assert run(driver, 3, 5, checkpoint="saved").result is None
    if world.rank == 0:
        write("last.dat", "xx")
        for helper in SETTINGS["helpers"]:
            for log in Path("saved").glob(f"*-rank-{helper}-*.log"):
                log.unlink()
    assert world.bcast(SETTINGS["helpers"]) and run(driver, 3, checkpoint="saved").result == (2, N)


@mapper
def first_of_its_kind(i: int, *, seen: set[int]) -> Iterator[int]:
    work()
    if i % 7 not in seen:
        seen.add(i % 7)
        yield i


@on_ranks(1)
def test_a_function_that_changes_its_side_input_is_not_stopped(monkeypatch):
    save_eagerly(monkeypatch)
    found = run(lambda ctx: numbers(ctx).map(first_of_its_kind, seen=set()).collect(), 1, 10, checkpoint="saved")
    assert found == (list(range(7)), N)


@on_ranks(3)
def test_records_that_mean_something_else_on_each_rank_are_redone_on_other_ranks(monkeypatch):
    save_eagerly(monkeypatch)

    def driver(ctx):
        mine = range(ctx.rank, N, ctx.size)
        return sorted(ctx.from_local([0] * len(mine), int).map(lambda i: slow(i) + ctx.rank, int).collect())

    assert resumed(driver, (3, 2), stop_after=10).result == [0] * (N // 2) + [1] * (N // 2)


@on_ranks(3)
def test_a_failure_saves_the_work_before_it(monkeypatch):
    save_eagerly(monkeypatch)

    def driver(ctx):
        return numbers(ctx).map(lambda i: slow(i) // (i != N - 1 or SETTINGS["is_mended"]), int).collect()

    SETTINGS._value["is_mended"] = False
    with pytest.raises(JobError, match="by zero"):
        run(driver, 3, checkpoint="saved")
    SETTINGS._value["is_mended"] = True
    found = run(driver, 3, checkpoint="saved")
    assert found.result == list(range(N)) and found.calls < N // 3


@on_ranks(1, env={"MAPRED_SAVE_EVERY": "0"})
def test_the_logs_of_a_step_that_combines_do_not_grow_and_a_short_step_leaves_none(monkeypatch):
    save_eagerly(monkeypatch)
    sizes = borrow([])

    def measured(i):
        with suppress(FileNotFoundError):  # A thread removes the logs that have been replaced.
            sizes.append(sum(file.stat().st_size for file in Path("saved").glob("*.log")))
        return slow(i) % 2, "x" * 10_000

    def driver(ctx):
        return ctx.range(320).map(measured, tuple[int, str]).values().count()

    run(driver, 1, checkpoint="saved")
    assert 0 < max(sizes) < 320 * 10_000 / 4
    sizes.clear()
    monkeypatch.delenv("MAPRED_SAVE_EVERY")
    run(driver, 1, checkpoint="saved")
    assert set(sizes) == {0}
