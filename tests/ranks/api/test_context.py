"""A Context as a guest in an MPI program."""

import logging
from pathlib import Path

import numpy as np
import pytest
from harness import on_ranks

from mapred import Batch, Context, Groups, JobError, pairs, reducer


@reducer(combinable=True)
def total(groups: Groups[int, int]) -> Batch[int]:
    return groups.sum()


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


@on_ranks(3)
def test_contexts_that_have_ended_hold_no_files_open():
    ended, open_files = [], []
    for _ in range(4):
        with Context() as ctx:
            assert ctx.from_local([1], int).count() == 3
        ended.append(ctx)
        open_files.append(sum(path.is_file() for path in Path("/dev/fd").iterdir()))
    assert max(open_files) == open_files[0]
