"""The all-to-all exchange, in bounded rounds."""

import numpy as np
import pytest
from harness import on_ranks

from mapred.comm import mpi
from mapred.comm.communicator import Communicator
from mapred.shuffle.exchange import exchange
from mapred.types.strings import BINARY


@pytest.mark.smoke
@on_ranks(5)
def test_an_exchange_is_bounded_in_what_one_rank_receives():
    comm, limit = Communicator(mpi.world()), 10_000
    rows = [bytes([comm.rank]) * (i % 300) for i in range(2000)]
    counts = np.array([0, 0, 1990, 10, 0])
    rounds = list(exchange(comm, BINARY.encode(rows), counts, limit))
    assert all(len(column.data) <= 2 * limit for column, _, _ in rounds)
    found = {int(at): row for column, _, where in rounds for at, row in zip(where, BINARY.decode(column), strict=True)}
    mine = {2: range(1990), 3: range(1990, 2000)}.get(comm.rank, ())
    assert [found[at] for at in range(len(found))] == [bytes([rank]) * (i % 300) for rank in range(5) for i in mine]
