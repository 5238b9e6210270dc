"""Work stealing between ranks. It is by messages, because a one-sided call blocks while its target is busy."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mapred.columns.column import Bytes
from mapred.comm import mpi
from mapred.comm.communicator import Communicator
from mapred.comm.messages import Tag

NOTHING, NOT_YET = b"", b"?"  # The answers of a rank that has no work to give: for good, or for now.
_MOST_REFUSALS = 32


class WorkRange:
    """The rows from `start` to `stop`. Their holder works from the front, and others steal from the back."""

    def __init__(self, stop: int) -> None:
        self.start, self.stop = 0, stop

    def __len__(self) -> int:
        return self.stop - self.start

    def claim(self, wanted: int = 1) -> int:
        """Start on up to so many rows, and say how many."""
        count = min(wanted, self.stop - self.start)
        self.start += count
        return count


@contextmanager
def serving(comm: Communicator, give: Callable[[], bytes | Bytes]) -> Iterator[None]:
    """Collective: at every poll until all ranks have left the block, answer each idle rank with what `give` returns."""

    def answer() -> None:
        while request := comm.messages.try_receive(Tag.ASK):
            stolen = give()
            comm.messages.send(request[0], Tag.GRANT, stolen)
            if len(stolen) > len(NOT_YET):
                mpi.wait(comm.messages.delivered, comm.agreement.heed_alarm)

    comm.agree("serving")  # A rank that is elsewhere would never answer, and its thief would wait for good.
    comm.agreement.watchers.append(answer)
    try:
        yield
        comm.agree("stealing")  # A rank comes here with no request open, so none is left in flight.
    finally:
        comm.agreement.watchers.remove(answer)


def steal(comm: Communicator) -> Iterator[Bytes]:
    """What other ranks give, asked at random, until many in a row have nothing."""
    chance = random.Random(comm.rank)

    def some_ranks() -> list[int]:
        steps = chance.sample(range(1, comm.size), min(_MOST_REFUSALS, comm.size - 1))
        return [(comm.rank + step) % comm.size for step in steps]

    victims = some_ranks()
    while victims:
        comm.messages.send(victim := victims.pop(), Tag.ASK)
        stolen = comm.receive(Tag.GRANT)
        if len(stolen) > len(NOT_YET):
            yield stolen
            victims = some_ranks()
        elif len(stolen):
            victims.insert(0, victim)
