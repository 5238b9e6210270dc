"""Each pass over a lazy dataset gives the same records, or is refused."""

import os
import random
import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pytest
from harness import on_ranks

from mapred import Batch, Context, JobError, borrow, mapper
from mapred.api.context import job_of


def on_root(ctx, action):
    ctx.comm.Barrier()
    if ctx.rank == 0:
        action()
    ctx.comm.Barrier()


@pytest.mark.parametrize("target", ["a.csv", "a.parquet", "a.csv.gz", "a.npy/"])
@on_ranks(3)
def test_a_file_that_the_job_has_replaced_is_refused_unless_it_was_cached(target):
    with Context() as ctx:
        ctx.range(100).write(target)
        used, unused, cached = (ctx.read(target, int) for _ in range(3))
        cached.cache()
        used.map(lambda n: 99 - n, int).write(target)  # As many bytes as before.
        for action in (used.count, unused.count, partial(used.take, 1)):
            with pytest.raises(JobError, match=rf"{target}.*: has changed since read\(\)"):
                action()
        assert cached.collect() == ctx.read(target, int).collect()[::-1] == list(range(100))


@on_ranks(3)
def test_a_file_that_changes_during_a_pass_is_refused_but_a_new_one_is_no_change():
    with Context() as ctx:
        on_root(ctx, lambda: (os.mkdir("in"), Path("in/a.txt").write_text("x\n" * 100)))
        lines = ctx.read("in", str)
        on_root(ctx, lambda: Path("in/b.txt").write_text("y\n"))
        assert lines.count() == 100
        with pytest.raises(JobError, match=r"in/a\.txt: has changed"):
            lines.filter(lambda _: Path("in/a.txt").write_text("z\n" * 100)).count()
        assert ctx.read("in", Path).filter(lambda path: path.unlink() is None).count() == 2


@on_ranks(3)
def test_cache_serves_the_datasets_that_were_derived_before_it():
    with Context() as ctx:
        calls = ctx.counter("calls")
        rows = ctx.range(1000).map(lambda n: (n, calls.add() or random.random()), tuple[int, float])
        both = rows.filter(lambda row: row[1] < 0.5).union(rows.filter(lambda row: row[1] >= 0.5)).keys()
        rows.cache()
        assert sorted(both.collect()) == list(range(1000)) and calls.value == 1000


PRIME = 0


def is_multiple(n):
    return n % PRIME == 0


@mapper
def kept(numbers: Batch[int]) -> Batch[bool]:
    return Batch.of(bool, numbers.array % PRIME != 0)


class Sieve:
    def keeps(self, n):
        return not self.drops(n)

    def drops(self, n):
        return is_multiple(n)


@pytest.mark.parametrize("mode", ["never", "always"])
@on_ranks(3)
def test_each_use_in_a_loop_keeps_the_value_from_its_call(mode, monkeypatch):
    global PRIME
    monkeypatch.setenv("MAPRED_COMPILE", mode)
    with Context() as ctx:
        sieves = [ctx.range(30)] * 6
        for PRIME in 2, 2, 3, 5:
            local = PRIME
            filters = (
                lambda n: n % local,  # noqa: B023
                lambda n: n % PRIME,  # noqa: B023
                lambda n: not is_multiple(n),
                partial(lambda one, n: n % local >= one, 1),  # noqa: B023
                Sieve().keeps,
                kept,
            )
            sieves = [sieve.filter(keep) for sieve, keep in zip(sieves, filters, strict=True)]
        PRIME = local = 7
        for sieve in sieves * 2:
            assert sieve.collect() == [1, 7, 11, 13, 17, 19, 23, 29]
        assert PRIME == local == 7


@on_ranks(3)
def test_other_variables_are_read_when_the_function_runs():
    with Context() as ctx:
        low, high = 0, 0
        once = ctx.range(10).filter(lambda n: n < high)
        twice = []
        for low in 1, 2:
            twice.append(ctx.range(10).filter(lambda n: low <= n < high))  # noqa: B023
        high = 4
        assert [each.collect() for each in (once, *twice)] == [[0, 1, 2, 3], [1, 2, 3], [2, 3]]


@on_ranks(1)
def test_a_variable_that_the_functions_assign_is_shared_by_all_uses():
    total = 0

    def add(n):
        nonlocal total
        total += n
        return n

    with Context() as ctx:
        uses = []
        for _ in range(3):
            uses.append(ctx.from_local([1], int).map(add, int).map(lambda _: total, int))
            assert uses[-1].collect() == [len(uses)]


@mapper
def first_of_kind(n: int, *, seen: set[int], lock: object) -> Iterator[int]:
    with lock:
        if n % 5 not in seen:
            seen.add(n % 5)
            yield n % 5


@on_ranks(3)
def test_each_pass_starts_from_the_side_inputs_of_the_call():
    with Context() as ctx:
        numbers = ctx.from_local(range(10), int)
        firsts = numbers.union(numbers).map(first_of_kind, seen={0}, lock=borrow(threading.Lock()))
        assert firsts.take(1) == [1]
        assert firsts.collect_local() == firsts.collect_local() == [1, 2, 3, 4]
        assert firsts.union(firsts).collect_local() == [1, 2, 3, 4] * 2


@pytest.mark.parametrize("memory", ["1M", "64M"])
@on_ranks(3)
def test_a_state_that_grows_by_union_keeps_its_order_in_few_chunks(memory):
    chance, expected = random.Random(0), []

    def step(state, round):
        rows = [round] * chance.choice([0, 1, 10, 20_000])
        new = ctx.from_local(rows, int).map(lambda n: -n, int)
        at = chance.choice([0, len(expected)])
        expected[at:at] = [-round] * len(rows)
        return state.union(new) if at else new.union(state), False

    with Context(memory=memory) as ctx:
        free = job_of(ctx).memory.free
        state = ctx.iterate(step, ctx.from_local([], int), max_rounds=60)
        assert state.collect_local() == expected
        assert len(state._pipeline.store) <= 2 * len(expected) // 20_000 + 2
        del state
        assert job_of(ctx).memory.free == free
