"""Work moves from every source, in every kind of function and before every step, and no result shows it."""

import gzip
import math
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest
from harness import full, on_ranks
from harness.delays import counting_helpers, eager

from mapred import Batch, Context, Counter, Groups, Part, borrow, mapper, pairs, reducer, reducers
from mapred.api.context import job_of
from mapred.comm import mpi
from mapred.scheduling.responder import Responder

COUNT = 60
PAUSE = borrow({"seconds": 0.0})


def slow(count=1):
    time.sleep(PAUSE["seconds"] * count)


def uneven(number):
    return 10.0 ** (number % 17) / (number + 3)


@mapper
def numbers_in(path: Path) -> Iterator[int]:
    yield from map(int, path.read_text().split())


@mapper
def in_pieces(path: Path) -> Iterator[Batch[tuple[int, bytes]]]:
    for number in map(int, path.read_text().split()):
        yield Batch.of(tuple[int, bytes], [(number, bytes(140_000))])


def keyed(numbers):
    return numbers.map(lambda i: (i, i), tuple[int, int])


def only_early(numbers):
    return numbers.filter(lambda i: i < COUNT)


@reducer
def spread(key: int, values: list[int]) -> Iterator[int]:
    yield from values


def one_key(ctx):
    return ctx.range(COUNT).map(lambda i: (0, i), tuple[int, int])


SOURCES = {
    "range": lambda ctx: only_early(ctx.range(100 * COUNT)),
    "archive": lambda ctx: ctx.read("in.txt.gz", int),
    "one reader": lambda ctx: ctx.read("in.txt", Path).map(numbers_in),
    "large records": lambda ctx: ctx.read("in.txt", Path).map(in_pieces).keys(),
    "sort": lambda ctx: only_early(ctx.range(4 * COUNT).sort()),
    "cache": lambda ctx: only_early(ctx.range(4 * COUNT)).cache(),
    "reduce": lambda ctx: one_key(ctx).reduce(spread).values(),
    "join": lambda ctx: keyed(only_early(ctx.range(9 * COUNT))).join(keyed(ctx.range(COUNT))).keys(),
    "union": lambda ctx: ctx.from_local([], int).union(ctx.read("in.txt.gz", int)),
    "rebalanced": lambda ctx: only_early(ctx.from_local(range(4 * COUNT * (ctx.rank == 1)), int).rebalance()),
}


@mapper
def twice(i: int, *, calls: Counter) -> Iterator[float]:
    slow()
    calls.add()
    yield from [uneven(i)] * (i % 3)


@mapper
def batch_sums(numbers: Batch[int], *, calls: Counter) -> float:
    slow(len(numbers))
    calls.add()
    return sum(map(uneven, numbers))


@mapper
def batch_sizes(numbers: Batch[int]) -> Batch[float]:
    slow(len(numbers))
    return Batch.of(float, np.full(len(numbers), 1 / len(numbers)))


@mapper
def as_batch(i: int) -> Batch[float]:
    slow()
    return Batch.of(float, np.full(i % 4, uneven(i)))


@mapper
def is_odd(numbers: Batch[int]) -> Batch[bool]:
    slow(len(numbers))
    return Batch.of(bool, numbers.array % 2 == 1)


FUNCTIONS = {
    "plain": lambda ctx, data: data.map(lambda i: slow() or uneven(i), float),
    "generator": lambda ctx, data: data.map(twice, calls=ctx.counter("calls")),
    "batch to record": lambda ctx, data: data.map(batch_sums, calls=ctx.counter("calls")),
    "batch to batch": lambda ctx, data: data.map(batch_sizes),
    "record to batch": lambda ctx, data: data.map(as_batch),
    "filter": lambda ctx, data: data.filter(lambda i: slow() or i % 3).map(uneven, float),
    "batch filter": lambda ctx, data: data.filter(is_odd).map(uneven, float),
    "key_by": lambda ctx, data: data.key_by(lambda i: slow() or uneven(i), float).keys(),
}


def by_sign(data):
    return data.key_by(lambda x: x > 1, bool)


def written(ctx, data):
    data.write("out.tsv")
    return Path("out.tsv").read_text()


ENDS = {
    "collect_local": lambda ctx, data: data.collect_local(),
    "sum": lambda ctx, data: data.sum(),
    "count": lambda ctx, data: data.count(),
    "top": lambda ctx, data: data.top(3),
    "write": written,
    "cache": lambda ctx, data: data.cache().collect_local(),
    "rebalance": lambda ctx, data: data.rebalance().collect_local(),
    "sort": lambda ctx, data: data.sort().collect_local(),
    "distinct": lambda ctx, data: data.distinct().collect_local(),
    "reduce": lambda ctx, data: by_sign(data).reduce(reducers.sum).collect_local(),
    "left side": lambda ctx, data: by_sign(data).join(ctx.from_local([(True, 1)], tuple[bool, int])).collect_local(),
    "right side": lambda ctx, data: ctx.from_local([(True, 1)], tuple[bool, int]).join(by_sign(data)).collect_local(),
    "cogroup": lambda ctx, data: by_sign(data).cogroup(ctx.from_local([(True, 1)], tuple[bool, int])).collect_local(),
    "round": lambda ctx, data: ctx.iterate(lambda state, _: (state, True), data, max_rounds=1).collect_local(),
}


def write_inputs(ctx):
    if ctx.rank == 0:
        text = "".join(f"{i}\n" for i in range(COUNT))
        Path("in.txt").write_text(text)
        Path("in.txt.gz").write_bytes(gzip.compress(text.encode()))
    ctx.comm.Barrier()


def require_help_and_no_change(monkeypatch, job, seconds=0.004, **settings):
    """Assert that a job gives the same with slow calls as with quick ones, and that some of those move."""
    eager(monkeypatch)
    found = []
    for pause in 0.0, seconds:
        monkeypatch.setitem(PAUSE._value, "seconds", pause)
        with Context(**settings) as ctx:
            write_inputs(ctx)
            with counting_helpers(ctx) as helpers:
                found.append((job(ctx), ctx.counter("calls").value))
    assert repr(found[0]) == repr(found[1])
    assert helpers


def _combinations():
    """Each source, function and end once, and all the other pairs of a source and a function in the full run."""
    sources, functions, ends = list(SOURCES), list(FUNCTIONS), list(ENDS)
    for i, end in enumerate(ends):
        yield sources[i % len(sources)], functions[i % len(functions)], end
    for i in range(len(sources) * len(functions)):
        yield full(sources[i // len(functions)], functions[i % len(functions)], ends[(i + 5) % len(ends)])


@pytest.mark.parametrize(("source", "function", "end"), list(_combinations()))
@on_ranks(3)
def test_records_move(monkeypatch, source, function, end):
    require_help_and_no_change(monkeypatch, lambda ctx: ENDS[end](ctx, FUNCTIONS[function](ctx, SOURCES[source](ctx))))


@pytest.mark.smoke
@pytest.mark.parametrize("action", ["sort", "top", "take"])
@on_ranks(3)
def test_key_functions_and_the_calls_that_take_needs_move(monkeypatch, action):
    def key(i):
        slow()
        return (i % 7, None if i % 5 == 0 else i / 2 if i > 50 else i)

    def job(ctx):
        data = ctx.read("in.txt.gz", int)
        if action == "take":
            return data.filter(lambda i: slow() or i > 50).take(3)
        return data.sort(key=key).collect_local() if action == "sort" else data.top(9, key=key)

    require_help_and_no_change(monkeypatch, job)


THIS_RANK = borrow({"is_slow": False})


def slow_here(count=1):
    slow(count * THIS_RANK["is_slow"])


@reducer
def listed(key: int, values: list[float], *, calls: Counter) -> Iterator[float]:
    slow_here()
    calls.add()
    yield from values[: key % 3]


@reducer
def grouped(groups: Groups[int, float], *, calls: Counter) -> Batch[float]:
    slow_here(len(groups))
    calls.add()
    return groups.sum() / len(groups)


@reducer(ordered=True)
def streamed(key: int, values: Iterator[float], *, calls: Counter) -> float:
    slow_here()
    return math.fsum(values)


@reducer(merge=lambda key, results: sum(results))
def in_parts(key: int, values: Part[float], *, calls: Counter) -> float:
    slow_here()
    return float(values.mine.array.sum())


def rounded(state: tuple[int, float]) -> float:
    slow_here()
    return state[1]


@reducer(finish=rounded)
def finished(key: int, values: list[float], *, calls: Counter) -> tuple[int, float]:
    return key, sum(values)


@pytest.mark.parametrize("name", ["listed", "grouped", "streamed", "in_parts", "finished"])
@pytest.mark.parametrize("memory", ["1G", full("1M")])
@on_ranks(3)
def test_keys_move(monkeypatch, name, memory):
    def job(ctx):
        data = ctx.range(2000).map(lambda i: (i * i % 211, uneven(i)), tuple[int, float])
        return data.reduce(globals()[name], calls=ctx.counter("calls")).collect_local()

    monkeypatch.setitem(THIS_RANK._value, "is_slow", mpi.world().rank == 1)
    require_help_and_no_change(monkeypatch, job, 0.008, memory=memory)


@pytest.mark.parametrize("has_state", [False, True])
@on_ranks(3)
def test_combining_moves(monkeypatch, has_state):
    @reducer(combinable=True, merge=(lambda key, states: sum(states)) if has_state else None)
    def total(key: int, values: list[float]) -> float:
        slow(len(values) > 1)
        return sum(values)

    def job(ctx):
        data = ctx.read("in.txt.gz", int).map(lambda i: (i // 2, uneven(i)), tuple[int, float])
        return data.reduce(total).collect_local()

    require_help_and_no_change(monkeypatch, job, 0.008)


@on_ranks(3, env={"MAPRED_COMPILE": "always"})
def test_a_compiled_function_gives_records_away_in_the_middle_of_a_run(monkeypatch):
    @mapper
    def steps(i: int, *, calls: Counter) -> int:
        calls.add()
        state = i
        for _ in range(1_000_000):
            state = (state * 31 + 7) % 1_000_003
        return state

    eager(monkeypatch)
    with Context() as ctx:
        write_inputs(ctx)
        with counting_helpers(ctx) as helpers:
            found = ctx.read("in.txt.gz", int).map(steps, calls=ctx.counter("calls")).collect()
        factor = pow(31, 1_000_000, 1_000_003)
        assert found == [(i * factor + 7 * (factor - 1) * pow(30, -1, 1_000_003)) % 1_000_003 for i in range(COUNT)]
        assert helpers and ctx.counter("calls").value == COUNT
        assert not any(stats.interpreted_records for stats in job_of(ctx).compiler.functions.values())


@on_ranks(3)
def test_functions_of_a_loop_keep_their_own_values_where_they_move(monkeypatch):
    def job(ctx):
        data = ctx.read("in.txt.gz", int)
        for factor in 2, 3, 5:
            data = data.map(lambda i: slow() or i * factor, int)  # noqa: B023
        assert data.collect() == [30 * i for i in range(COUNT)]

    require_help_and_no_change(monkeypatch, job, 0.002)


@on_ranks(3)
def test_work_moves_between_calls_where_mpi_allows_no_thread(monkeypatch):
    monkeypatch.setattr(mpi, "allows_threads", lambda: False)
    monkeypatch.setattr(Responder, "_run", None)
    require_help_and_no_change(monkeypatch, lambda ctx: FUNCTIONS["plain"](ctx, SOURCES["archive"](ctx)).collect())


@pytest.mark.smoke
@on_ranks(3)
def test_records_leave_a_rank_that_is_inside_a_call():
    def meet(i):
        """The first record waits for the last, which only another rank can start."""
        Path(f"started-{i}").touch()
        deadline = time.monotonic() + 30
        while i == 0 and not Path("started-2").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        return Path("started-2").exists() or i == 1

    with Context() as ctx:
        write_inputs(ctx)
        assert ctx.read("in.txt.gz", int).filter(lambda i: i < 3).map(meet, bool).collect() == [True] * 3


@pytest.mark.smoke
@on_ranks(3)
def test_large_results_wait_on_disk_for_their_turn(monkeypatch):
    def job(ctx):
        data = ctx.read("in.txt.gz", int).map(lambda i: slow() or bytes([i]) * 300_000, bytes)
        found = data.map(lambda data: data[0] + len(data), int).collect()
        assert found == [300_000 + i for i in range(COUNT)]
        assert not PAUSE["seconds"] or ctx.comm.allreduce(job_of(ctx).memory.spilled) > 0

    require_help_and_no_change(monkeypatch, job, 0.01, memory="8M")


@on_ranks(3)
def test_later_rounds_start_with_the_keys_that_took_longest(monkeypatch):
    @reducer
    def timed(key: int, values: list[float]) -> float:
        started = time.time()
        time.sleep(0.06 if key % 10 == 9 else 0.001)
        return started

    eager(monkeypatch)
    with Context() as ctx:
        first = ctx.range(90).map(lambda i: (i, 0.0), tuple[int, float])
        last = ctx.iterate(lambda state, _: (state.reduce(timed), False), first, max_rounds=2)
        starts = dict(last.collect_local())
        long = [start for key, start in starts.items() if key % 10 == 9]
        assert not long or min(long) == min(starts.values())


@on_ranks(1)
def test_one_rank_gives_a_batch_function_whole_chunks():
    with Context() as ctx:
        assert ctx.range(50).cache().map(batch_sizes).collect() == [1 / 50] * 50


@on_ranks(3)
def test_a_function_of_whole_columns_gets_whole_chunks():
    @mapper
    def sizes(numbers: Batch[int]) -> Batch[tuple[int, int]]:
        return pairs(numbers, len(np.sqrt(numbers.array)))

    with Context() as ctx:
        assert set(ctx.range(300).cache().map(sizes).values().collect()) == {100}
