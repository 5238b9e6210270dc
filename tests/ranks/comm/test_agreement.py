"""One rank's error reaches all ranks of a Context."""

import time
from collections.abc import Iterator
from functools import partial

import pytest
from harness import on_ranks

from mapred import Context, JobError, mapper, reducer, reducers


@pytest.mark.smoke
@on_ranks(5)
def test_every_rank_gets_the_same_error_and_the_context_goes_on():
    @mapper
    def keyed(n: int) -> tuple[int, int]:
        return n, n

    @reducer
    def inverse(key: int, values: Iterator[int], *, pole: int) -> float:
        time.sleep(0.001)
        return 1 / (key - pole)

    for balancer in "auto", "steal":
        with Context(balancer=balancer) as ctx:
            for pole in range(0, 300, 50):
                with pytest.raises(JobError) as caught:
                    ctx.range(300).map(keyed).reduce(inverse, pole=pole)
                error = caught.value
                assert (error.function, error.where) == ("inverse", f"key {pole}")
                assert "ZeroDivisionError" in error.traceback
                assert len(set(ctx.comm.allgather((error.rank, str(error))))) == 1
            assert ctx.range(300).map(keyed).reduce(inverse, pole=-1).count() == 300


@pytest.mark.smoke
@on_ranks(3)
def test_an_error_outside_any_step_reaches_the_other_ranks():
    with pytest.raises((KeyError, JobError), match="only here") as caught, Context() as ctx:
        if ctx.rank == 1:
            raise KeyError("only here")
        ctx.range(3).count()
    assert isinstance(caught.value, KeyError) == (ctx.rank == 1)


@on_ranks(3)
def test_a_step_that_only_some_ranks_began_can_be_run_again():
    def step(state, round, broken=False):
        if broken and ctx.rank == 1:
            raise KeyError("only here")
        return pairs.reduce(reducers.sum).count(), True

    with Context() as ctx:
        pairs = ctx.from_local([(ctx.rank, 1)], tuple[int, int])
        with pytest.raises(JobError, match="only here"):
            ctx.iterate(partial(step, broken=True), 0, max_rounds=1)
        assert ctx.iterate(step, 0, max_rounds=1) == 3
