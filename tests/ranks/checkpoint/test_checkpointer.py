"""Checkpoints inside an MPI program."""

import pytest
from harness import on_ranks

from mapred import Context, JobError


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
