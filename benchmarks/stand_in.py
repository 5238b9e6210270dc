"""Rank 0 of a job on any number of ranks, in one process. mapred's own code runs, and MPI's calls are imitated."""

from contextlib import contextmanager

import numpy as np

from mapred import Context
from mapred.comm import mpi
from mapred.comm.agreement import HEADER_WORDS
from mapred.comm.communicator import Communicator
from mapred.execution.job import Settings
from mapred.execution.observer import Observer


class _Finished:
    def Test(self):
        return True


def _bytes(buffer):
    array = buffer[0] if isinstance(buffer, list) else buffer
    return np.frombuffer(array, np.uint8)


def _repeat(sent, received):
    """Fill a buffer with what the other ranks send, which is what this one does."""
    sent, received = _bytes(sent), _bytes(received)
    if len(sent):
        whole = len(received) // len(sent) * len(sent)
        received[:whole].reshape(-1, len(sent))[:] = sent
        received[whole:] = sent[: len(received) - whole]
    return _Finished()


class _World:
    """What mapred uses of an mpi4py communicator, as if every other rank did what this one does."""

    rank = 0

    def __init__(self, size):
        self.size, self.only_root_has_data = size, False

    def Dup(self):
        return self

    def Improbe(self, *_):
        return None

    def Iallreduce(self, in_place, array, op=None):
        if op in (None, mpi.library().SUM):
            array[: HEADER_WORDS if self.only_root_has_data else None] *= self.size
        return _Finished()

    def Ibcast(self, *_):
        return _Finished()

    Iexscan = Ibcast
    Iallgather = Iallgatherv = Igather = Igatherv = Ialltoall = Ialltoallv = staticmethod(_repeat)


class StandIn(Communicator):
    def __init__(self, ranks):
        super().__init__(_World(ranks))

    def broadcast(self, compute):
        value = compute()
        with self._from_root():
            return super().broadcast(lambda: value)

    @contextmanager
    def _from_root(self):
        self._comm.only_root_has_data = True
        yield
        self._comm.only_root_has_data = False


def context(ranks, **settings):
    ctx = Context.__new__(Context)
    ctx._open(StandIn(ranks), Settings(memory=2 << 30, **settings), Observer(), None)
    return ctx
