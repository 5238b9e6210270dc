"""Context and Dataset, inside an MPI program."""

import logging
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest
from harness import on_ranks, python, succeeded
from numpy.typing import NDArray

from mapred import Batch, Context, Counter, Groups, JobError, Shape, mapper, pairs, reducer

Vector = Annotated[NDArray[np.float64], Shape(None)]


@mapper
def keyed(n: int, *, modulus: list[int]) -> tuple[int, int]:
    return n % modulus[0], n


@reducer(combinable=True)
def total(groups: Groups[int, int]) -> Batch[int]:
    return groups.sum()


def test_importing_does_not_start_mpi_or_load_arrow():
    check = "import sys; from mapred import *; assert not {'mpi4py.MPI', 'pyarrow'} & set(sys.modules)"
    succeeded(python("-c", check, ranks=None))


@pytest.mark.parametrize("n", [0, 2, 100_003])
@on_ranks(5)
def test_actions_give_every_rank_the_same(n):
    with Context() as ctx:
        numbers = ctx.range(n)
        assert (numbers.count(), numbers.sum(), numbers.collect()) == (n, sum(range(n)), list(range(n)))
        assert numbers.take(30_000) == list(range(n))[:30_000]
        assert numbers.take(0) == numbers.top(0) == []
        assert numbers.top(3) == list(range(n))[:-4:-1]
        assert numbers.top(3, key=lambda x: -x) == list(range(n))[:3]
        assert sorted(numbers.union(ctx.range(3)).collect()) == sorted([*range(n), 0, 1, 2])


@on_ranks(3)
def test_sums_of_vectors_with_an_empty_rank():
    with Context() as ctx:
        rows = np.ones((ctx.rank, 4))
        data = ctx.from_local(rows, Vector)
        rows[:] = 7
        assert data.sum().tolist() == [3] * 4
        with pytest.raises(JobError, match="sum needs numbers"):
            ctx.from_local(["a"], str).sum()
        with pytest.raises(JobError, match="one width"):
            ctx.from_local(np.ones((1, ctx.rank + 1)), Vector).collect()


@pytest.mark.parametrize("memory", ["1M", "1G"])
@on_ranks(3)
def test_sort_and_rebalance(memory):
    chance = random.Random(0)
    rows = [(chance.choice(["same", f"{chance.random()}"]), chance.randrange(2)) for _ in range(60_000)]
    with Context(memory=memory) as ctx:
        data = ctx.from_local(rows if ctx.rank == 1 else [], tuple[str, int])
        ordered = data.sort()
        assert ordered.collect() == sorted(rows)
        assert len(ordered.collect_local()) < 0.5 * len(rows)
        assert data.sort(reverse=True).collect() == sorted(rows, reverse=True)
        assert data.sort(key=lambda row: row[::-1]).collect() == sorted(rows, key=lambda row: row[::-1])
        assert ordered.rebalance().collect_local() == sorted(rows)[20_000 * ctx.rank :][:20_000]


@on_ranks(3)
def test_rows_that_each_nearly_fill_the_budget_are_sorted():
    with Context(memory="1M") as ctx:
        for count in range(2, 30):
            rows = [(i * 7 % 11, bytes(300_000)) for i in range(count)]
            data = ctx.from_local(rows if ctx.rank == 0 else [], tuple[int, bytes])
            assert data.rebalance().sort().collect() == sorted(rows)


@on_ranks(3)
def test_map_is_lazy_and_side_inputs_are_snapshots():
    @mapper
    def noted(n: int, *, seen: Counter) -> int:
        seen.add()
        return n

    with Context() as ctx:
        seen, modulus = ctx.counter("seen"), [2]
        lazy = ctx.range(10).map(noted, seen=seen)
        mapped = lazy.map(keyed, modulus=modulus)
        modulus[0] = 5
        assert seen.value == 0
        assert sorted(mapped.reduce(total).collect()) == [(0, 20), (1, 25)]
        cached = lazy.cache()
        assert (cached.count(), cached.count(), seen.value) == (10, 10, 20)
        with pytest.raises(JobError, match="keyed cannot take these side inputs"):
            lazy.map(keyed, modulos=[2])


@on_ranks(3)
def test_every_form_of_mapper():
    def one(n: int) -> int:
        return 2 * n

    def many(n: int) -> Iterator[int]:
        yield 2 * n

    def to_batch(n: int) -> Batch[int]:
        return Batch.of(int, [2 * n])

    def to_batches(n: int) -> Iterator[Batch[int]]:
        yield from (Batch.of(int, []), to_batch(n))

    def of_batch(ns: Batch[int]) -> Batch[int]:
        return Batch.of(int, 2 * ns.array)

    def of_batch_to_many(ns: Batch[int]) -> Iterator[int]:
        yield from of_batch(ns)

    def of_batch_to_batches(ns: Batch[int]) -> Iterator[Batch[int]]:
        yield from (of_batch(ns[:1]), of_batch(ns[1:]))

    with Context() as ctx:
        for function in one, many, to_batch, to_batches, of_batch, of_batch_to_many, of_batch_to_batches:
            assert ctx.range(3000).map(mapper(function)).collect() == list(range(0, 6000, 2))


@on_ranks(3)
def test_iterate():
    @mapper
    def doubled(n: int) -> int:
        return 2 * n

    def step(state, round):
        numbers, rounds = state
        return (numbers.map(doubled), [*rounds, round]), numbers.sum() > 20

    with Context() as ctx:
        numbers, rounds = ctx.iterate(step, (ctx.range(3), []), max_rounds=9)
        assert (numbers.collect(), rounds) == ([0, 16, 32], [0, 1, 2, 3])
        assert ctx.iterate(step, (ctx.range(3), []), max_rounds=2)[1] == [0, 1]
        with pytest.raises(JobError, match="1 of 3 ranks are done"):
            ctx.iterate(lambda state, round: (state, ctx.rank == 0), None, max_rounds=2)


@on_ranks(5)
def test_contexts_on_split_communicators_leave_the_program_alone():
    from mpi4py import MPI

    half, logged = MPI.COMM_WORLD.Split(MPI.COMM_WORLD.rank % 2), []
    log = logging.getLogger("mapred")
    log.setLevel(logging.INFO)
    log.addFilter(lambda record: logged.append(record.getMessage()))
    pending = half.isend("the program's own", (half.rank + 1) % half.size, tag=1)
    with Context(half) as ctx:
        data = ctx.from_local(pairs(Batch.of(int, np.arange(4) % 2), 1), tuple[int, int])
        result = data.reduce(total)
        assert sorted(result.collect()) == [(0, 2 * half.size), (1, 2 * half.size)]
        result.write(f"{half.size}.tsv")
    assert half.recv(tag=1) == "the program's own"
    pending.wait()
    assert any("total (auto)" in line for line in logged) == (half.rank == 0)
    assert len(Path(f"{half.size}.tsv").read_text().splitlines()) == 3
    with pytest.raises(JobError, match="closed"):
        result.count()
    assert MPI.COMM_WORLD.allreduce(1) == 5
