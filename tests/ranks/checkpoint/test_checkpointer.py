"""Checkpoints inside an MPI program."""

import cProfile
import pstats

import pytest
from harness import on_ranks

from mapred import Context, JobError, reducers


@on_ranks(3)
def test_inside_a_program_other_rows_and_unsavable_state_are_refused():
    def run(folder, first, state):
        with Context(checkpoint=folder) as ctx:
            ctx.from_local([first + ctx.rank], int)
            return ctx.iterate(lambda old, round: (state(ctx), True), 0, max_rounds=1)

    assert [run("saved", 0, lambda ctx: 1), run("saved", 0, lambda ctx: 2)] == [1, 2]
    for folder, state, complaint in [
        ("saved", lambda ctx: 1, "from_local"),
        ("second", lambda ctx: ctx.rank, "differ between ranks"),
        ("third", lambda ctx: print, "cannot encode"),
    ]:
        with pytest.raises(JobError, match=complaint):
            run(folder, 1, state)


@on_ranks(1)
def test_a_point_takes_no_more_calls_for_the_points_before_it():
    calls = []
    with Context(checkpoint="saved") as ctx:
        data = ctx.from_local([(1, 1)], tuple[int, int])
        for _ in range(40):
            with cProfile.Profile() as profile:
                data = data.reduce(reducers.sum)
            saving = (stats for (file, *_), stats in pstats.Stats(profile).stats.items() if "checkpoint" in file)
            calls.append(sum(stats[1] for stats in saving))
    assert 0 < min(calls[30:]) <= min(calls[3:13])
