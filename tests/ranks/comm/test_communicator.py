"""The collectives, on either side of the sizes that ride on an agreement."""

from contextlib import closing

import numpy as np
import pytest
from harness import on_ranks

from mapred import JobError
from mapred.comm import communicator, mpi
from mapred.comm.communicator import Communicator


@pytest.mark.smoke
@on_ranks(3)
def test_sums_are_those_of_numpy():
    with closing(Communicator(mpi.world())) as comm:
        for dtype in np.int64, np.uint64, np.int32, np.float64:
            for shape in (0,), (1,), (31, 2), (63,), (124,), (125,):
                bits = np.random.default_rng(0).integers(-(2**63), 2**63, (3, *shape))
                arrays = (bits >> 20 if dtype is np.float64 else bits).astype(dtype)
                started = [comm.iallreduce(arrays[comm.rank]) for _ in range(3)]
                for found in comm.allreduce(arrays[comm.rank]), *(result() for result in started):
                    assert found.dtype == dtype and np.array_equal(found, arrays.sum(axis=0, dtype=dtype))
                assert np.array_equal(comm.allreduce(arrays[comm.rank], "MAX"), arrays.max(axis=0))
                assert np.array_equal(comm.allreduce(arrays[0], "MAX"), arrays[0])
        assert comm.isame(b"a")() and not comm.isame(b"a" * (comm.rank % 2))()


@pytest.mark.smoke
@on_ranks(3)
def test_bytes_of_any_length_arrive(monkeypatch):
    monkeypatch.setattr(mpi, "MESSAGE_BYTES", 700)
    with closing(Communicator(mpi.world())) as comm:
        for length in 0, 1, 119, 120, 121, 396, 397, 398, 3000:
            parts = [np.random.default_rng(rank).bytes(size) for rank, size in enumerate([length, 0, length // 2])]
            assert comm.broadcast(lambda: parts[0]) == parts[0]  # noqa: B023
            assert comm.allgather_bytes(parts[comm.rank]) == comm.allgather(parts[comm.rank]) == parts
            assert comm.gather_bytes(parts[comm.rank]) == (b"" if comm.rank else b"".join(parts))


@on_ranks(3)
def test_lockstep_runs_as_often_as_the_longest_needs():
    with closing(Communicator(mpi.world())) as comm:
        for lengths in (0, 0, 0), (1, 1, 1), (0, 3, 2), (2, 0, 1):
            for sized in (), (1,), (0, 1, 2):
                items = list(range(lengths[comm.rank]))
                found = list(comm.lockstep(items if comm.rank in sized else iter(items), None))
                assert found == [*items, *[None] * (max(1, *lengths) - len(items))]


@on_ranks(3)
def test_a_failure_drops_the_sums_that_were_started():
    with closing(Communicator(mpi.world())) as comm:
        with pytest.raises(JobError, match="only here"), comm.call("a step"):
            comm.iallreduce(np.arange(5))
            if comm.rank == 2:
                raise KeyError("only here")
            comm.any(True)
        assert comm.allreduce_sum(1) == 3


@pytest.mark.smoke
@on_ranks(5)
def test_messages_reach_the_root_in_rank_order_and_none_is_left(monkeypatch):
    sizes = [[3], [], [1 << 20, 0, 5, 1 << 20], [7], [2, 2]]
    with closing(Communicator(mpi.world())) as comm:
        for ahead in 1, 2, 64:
            monkeypatch.setattr(communicator, "_RANKS_AHEAD", ahead)
            found = comm.stream_to_root(np.full(size, comm.rank, np.uint8) for size in sizes[comm.rank])
            expected = [(rank, size) for rank in range(5) for size in sizes[rank] if size]
            assert [(message[0], len(message)) for message in found] == ([] if comm.rank else expected)
            comm.agree()
            assert comm.messages.try_receive(mpi.library().ANY_TAG) is None
