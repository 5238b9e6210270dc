"""Work stealing between ranks. It is by messages, because a one-sided call blocks while its target is busy."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mapred.columns.column import Bytes
from mapred.comm import mpi
from mapred.comm.communicator import Team
from mapred.comm.messages import Tag

NOTHING, NOT_YET = b"", b"?"
_MOST_REFUSALS = 32


class Unstarted:
    """The rows from `start` to `stop`. Their holder works from the front, and thieves take from the back."""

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
def sharing(team: Team, give: Callable[[], bytes | Bytes]) -> Iterator[None]:
    """Collective: at every tick until all ranks have left the block, answer each thief with what `give` returns."""

    def answer() -> None:
        while request := team.mail.fetch(Tag.ASK):
            loot = give()
            team.mail.post(request[0], Tag.GRANT, loot)
            if len(loot) > len(NOT_YET):
                mpi.wait(team.mail.delivered, team.heed_alarm)

    team.watchers.append(answer)
    try:
        yield
        team.agree("stealing")  # A rank comes here with no request open, so none is left in flight.
    finally:
        team.watchers.remove(answer)


def steal(team: Team) -> Iterator[Bytes]:
    """What other ranks give, asked at random, until many in a row have nothing."""
    chance = random.Random(team.rank)

    def some_ranks() -> list[int]:
        steps = chance.sample(range(1, team.size), min(_MOST_REFUSALS, team.size - 1))
        return [(team.rank + step) % team.size for step in steps]

    victims = some_ranks()
    while victims:
        team.mail.post(victim := victims.pop(), Tag.ASK)
        loot = team.receive(Tag.GRANT)
        if len(loot) > len(NOT_YET):
            yield loot
            victims = some_ranks()
        elif len(loot):
            victims.insert(0, victim)
