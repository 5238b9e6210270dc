"""Checkpoints inside an MPI program."""

import cProfile
import os
import pstats
import stat
from contextlib import suppress
from pathlib import Path

import pytest
from harness import on_ranks

from mapred import Context, JobError, borrow, reducers
from mapred.api.context import job_of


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
    # The clock decides about a few calls. One for each earlier point would make at least 18 more.
    assert 0 < min(calls[30:]) < min(calls[3:13]) + 18


@on_ranks(3)
def test_an_append_has_one_name_in_every_unfinished_run_from_a_folder():
    def names(folder, failing_rounds=()):
        with suppress(InterruptedError), Context(checkpoint=folder) as ctx:
            found = borrow({})
            failing = borrow(failing_rounds)

            def name(place):
                found.update({place: job_of(ctx).checkpointer.name_append()})

            def step(state, round):
                name(round)
                if round in failing:
                    raise JobError("stopped")
                return state, False

            name("before")
            with suppress(JobError):
                ctx.iterate(step, 0, max_rounds=3)
            name("after")
            assert ctx.comm.allgather(found["after"]) == [found["after"]] * 3
            raise InterruptedError
        return dict(found.items())

    first = names("saved", failing_rounds=[1])
    second = names("saved")
    assert list(second) == ["before", 1, 2, "after"]
    assert all(first[place] == second[place] for place in ("before", 1, "after"))
    assert len({*first.values(), *second.values(), *names("other").values()}) == 10


@on_ranks(3)
def test_a_new_folder_and_all_files_are_private():
    earlier = os.umask(0o022)
    try:
        Path("existing").mkdir(exist_ok=True)
        for folder in "new/saved", "existing":
            with Context(checkpoint=folder) as ctx:
                job_of(ctx).checkpointer.name_append()
                ctx.range(9).distinct()
            assert {stat.S_IMODE(path.stat().st_mode) for path in Path(folder).iterdir()} == {0o600}
    finally:
        os.umask(earlier)
    assert [stat.S_IMODE(os.stat(folder).st_mode) for folder in ("new/saved", "existing")] == [0o700, 0o755]


@on_ranks(1)
def test_a_round_takes_no_calls_for_each_entry_of_a_large_variable():
    def calls(rounds):
        with Context(checkpoint=f"saved-{rounds}") as ctx, cProfile.Profile() as profile:
            ctx.iterate(lambda state, round: (len(table), False), 0, max_rounds=rounds)
        return pstats.Stats(profile).total_calls

    table = {key: [key, {"size": 1}] for key in range(2000)}
    calls(1)
    assert calls(12) - calls(2) < 10 * len(table)
