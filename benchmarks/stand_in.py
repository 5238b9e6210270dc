"""Rank 0 of a job on any number of ranks, in one process. mapred's own code runs, and MPI's calls are imitated."""

from collections import deque
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import numpy as np

from mapred import Context
from mapred.api.opening import open_job
from mapred.comm import mpi
from mapred.comm.agreement import HEADER_WORDS
from mapred.comm.communicator import Communicator
from mapred.comm.messages import Tag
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
        self.inbox = deque()
        self.answer = None
        self.messages_sent = 0

    def Dup(self):
        return self

    def Iprobe(self, tag):
        return tag == Tag.STEALING and bool(self.inbox)

    def Improbe(self, source, tag, status):
        if not self.Iprobe(tag):
            return None
        sender, data = self.inbox.popleft()
        status.source = sender
        status.Set_elements(mpi.library().BYTE, len(data))
        return SimpleNamespace(Irecv=partial(_repeat, data))

    def Isend(self, buffer, rank, tag):
        self.messages_sent += 1
        if self.answer is not None:
            self.inbox.append((rank, self.answer))
        return _Finished()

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

    @property
    def messages_sent(self):
        return self._comm.messages_sent

    def deliver(self, sender, message):
        """Have a message of work stealing come from another rank."""
        self._comm.inbox.append((sender, message))

    def answer_with(self, message):
        """Have every rank that gets a message send this one back."""
        self._comm.answer = message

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
    return Context(open_job(StandIn(ranks), Settings(memory=2 << 30, **settings), Observer(), None))
