"""The all-to-all exchange, in bounded rounds, directly and over a grid."""

import random
from contextlib import closing
from itertools import chain, count

import numpy as np
import pytest
from harness import full, on_ranks
from harness.random_types import random_kind, spelled

from mapred import JobError
from mapred.columns.column import Primitive, array_of
from mapred.comm import mpi
from mapred.comm.communicator import Communicator
from mapred.shuffle import transfer
from mapred.shuffle.exchange import Pattern, allgathered, exchange, exchange_all
from mapred.types.annotations import datatype_for
from mapred.types.strings import BINARY


def communicator(method):
    comm = Communicator(mpi.world())
    comm.exchange = method
    return closing(comm)


def watched(monkeypatch, comm):
    """A list that gets the bytes sent to each rank and received from each, for every all-to-all of data."""
    calls, alltoallv = [], comm.alltoallv

    def watching(buffers, sending, receiving):
        calls.append((sending.sum(axis=1), receiving.sum(axis=1)))
        return alltoallv(buffers, sending, receiving)

    monkeypatch.setattr(comm, "alltoallv", watching)
    return calls


@pytest.mark.smoke
@pytest.mark.parametrize("method", ["direct", "grid"])
@on_ranks(5)
def test_an_exchange_is_bounded_in_what_one_rank_receives(method):
    limit, rows = 10_000, [bytes([mpi.world().rank]) * (i % 300) for i in range(400)]
    with communicator(method) as comm:
        rounds = list(exchange(comm, BINARY.encode(rows), np.array([0, 0, 390, 10, 0]), limit))
    assert all(len(column.data) <= 2 * limit for column, _, _ in rounds)
    found = {int(at): row for column, _, where in rounds for at, row in zip(where, BINARY.decode(column), strict=True)}
    mine = {2: range(390), 3: range(390, 400)}.get(comm.rank, ())
    assert [found[at] for at in range(len(found))] == [bytes([rank]) * (i % 300) for rank in range(5) for i in mine]


@pytest.mark.parametrize("seeds", [range(3), full(range(3, 100))])
@on_ranks(7)
def test_every_way_brings_the_same_rows_in_the_same_rounds(seeds, monkeypatch):
    with communicator("direct") as comm:
        for seed in seeds:
            chance = random.Random(seed)
            kind, limit = random_kind(chance), chance.choice([64, 1000, 1 << 20])
            sent = [
                [[kind.draw(chance) for _ in range(chance.choice([0, 0, 1, 4]))] for _ in range(7)] for _ in range(7)
            ]
            datatype, mine = datatype_for(kind.annotation), sent[comm.rank]
            column, counts = datatype.encode(chain(*mine)), np.array(list(map(len, mine)))
            found = []
            for comm.exchange, large in ("direct", 0), ("direct", 1 << 30), ("grid", 0):
                monkeypatch.setattr(transfer, "LARGE_MESSAGE", large)
                found.append([spelled(datatype.decode(each.rows)) for each in exchange(comm, column, counts, limit)])
            assert found[0] == found[1] == found[2], seed
            expected = [row for theirs in sent for row in theirs[comm.rank]]
            assert spelled(datatype.decode(exchange_all(comm, column, counts, limit))) == spelled(expected), seed
            assert spelled(datatype.decode(allgathered(comm, column))) == spelled(list(chain(*chain(*sent)))), seed


@on_ranks(7)
def test_a_relay_holds_no_more_than_the_limit(monkeypatch):
    # Rank 0 relays all that the first row sends to the ranks 0, 3 and 6.
    with communicator("grid") as comm:
        calls, target = watched(monkeypatch, comm), 3 * comm.rank % 9 if comm.rank < 3 else 1
        counts = (2000 if comm.rank < 3 else 0) * (np.arange(7) == target)
        (found,) = exchange(comm, Primitive(np.arange(counts.sum()) + comm.rank), counts, 8000)
    assert array_of(found.rows).tolist() == ([] if comm.rank % 3 else [i + comm.rank // 3 for i in range(2000)])
    assert max(max(sending.sum(), receiving.sum()) for sending, receiving in calls) <= 8000
    assert max(np.count_nonzero(sending) for sending, _ in calls) <= 4


@pytest.mark.parametrize("method", ["direct", "grid"])
@on_ranks(5)
def test_a_pattern_serves_rows_of_its_width_without_their_sizes(method, monkeypatch):
    with communicator(method) as comm:
        pattern, calls, told = Pattern(np.arange(5) * (comm.rank != 1)), [], transfer.Transfer.__init__
        monkeypatch.setattr(transfer.Transfer, "__init__", lambda *args: calls.append(turn) or told(*args))
        for turn, dtype in enumerate([np.int64, np.int64, np.int64, np.int16, np.int16]):
            column = Primitive(np.full(pattern.counts.sum(), 10 * turn + comm.rank, dtype))
            found = array_of(exchange_all(comm, column, pattern, 1000))
            assert found.tolist() == [10 * turn + rank for rank in (0, 2, 3, 4) for _ in range(comm.rank)]
    assert calls == [0, 3]


@on_ranks(7)
def test_auto_takes_a_grid_for_small_messages_on_many_ranks(monkeypatch):
    with communicator("auto") as comm:
        calls, peers = watched(monkeypatch, comm), []
        for fewest, rows in (64, 10), (7, 10), (7, 1000):
            monkeypatch.setattr(transfer, "FEWEST_RANKS_FOR_A_GRID", fewest)
            exchange_all(comm, Primitive(np.arange(7 * rows)), np.full(7, rows), 1 << 20)
            peers.append(np.count_nonzero(calls[-1][0]))
    assert peers[0] == peers[2] == 7 and peers[1] <= 3


@pytest.mark.smoke
@pytest.mark.parametrize("method", ["direct", "grid"])
@on_ranks(5)
def test_a_failure_between_any_two_collectives_of_an_exchange_reaches_all(method, monkeypatch):
    column, counts = BINARY.encode([b"row"] * 60), np.array([40, 5, 5, 5, 5])
    with communicator(method) as comm:
        agree = comm.agree
        for fatal in range(1, 12):
            turns = count(1)

            def failing(operation="", turns=turns, fatal=fatal):
                if next(turns) == fatal and comm.rank == fatal % 5:
                    raise MemoryError
                agree(operation)

            monkeypatch.setattr(comm, "agree", failing)
            with pytest.raises(JobError, match="MemoryError"), comm.call("an exchange"):
                exchange_all(comm, column, counts, 200)
        assert len(exchange_all(comm, column, counts, 1 << 20)) == 5 * counts[comm.rank]
