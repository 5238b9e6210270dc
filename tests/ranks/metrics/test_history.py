"""What rank 0 keeps of a job's steps."""

import pytest
from harness import on_ranks

from mapred import Context, JobError, reducers
from mapred.api.context import job_of
from mapred.metrics import history


@on_ranks(3)
def test_old_steps_are_let_go_but_still_count_and_a_failed_one_does_not(monkeypatch):
    monkeypatch.setattr(history, "_KEPT_BYTES", 10_000)

    def step(state, round):
        pairs = ctx.from_local([(i, 1) for i in range(round + 1)], tuple[int, int])
        for _ in range(3):
            pairs.reduce(reducers.sum)
        with pytest.raises(JobError, match="ZeroDivisionError"):
            pairs.sort(key=lambda pair: 1 // (ctx.rank - 1))
        return state, False

    with Context() as ctx:
        ctx.iterate(step, None, max_rounds=4)
    if ctx.rank == 0:
        (series,) = job_of(ctx).history.series
        assert len(job_of(ctx).steps) == 2 and len(series.runs) == 12
        assert series.total("mapped").tolist() == [3 * sum(range(5))] * 3
