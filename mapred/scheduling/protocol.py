"""The messages of work stealing.

A rank with a surplus offers it to its lifelines, which are O(log P) other ranks, and corrects the offer when that is
far off. A rank that runs short asks one that has made an offer, and is granted some tasks or none. So a step without a
surplus sends nothing, and no rank is a queue for all. No work is left when the ranks agree, so a message counts only in
its epoch, which ends at the next agreement.
"""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from mapred.columns.column import Bytes, Column
from mapred.comm.communicator import Communicator
from mapred.comm.messages import Tag
from mapred.scheduling.kinds import Kinds
from mapred.scheduling.permissions import Mobility
from mapred.scheduling.task import Home, Task
from mapred.scheduling.wire import from_message, to_message
from mapred.scheduling.work import PackedItems

_NEIGHBOURS = 8  # on each side, which are all lifelines. So up to 17 ranks all hear of each other.


def lifelines(rank: int, size: int) -> list[int]:
    """The ranks that hear of this one's surplus. Work reaches any other in O(log P) steps."""
    distances = {*range(1, _NEIGHBOURS + 1), *(1 << bit for bit in range(size.bit_length() - 1))}
    return sorted({(rank + sign * distance) % size for distance in distances for sign in (1, -1)} - {rank})


class Verb(IntEnum):
    OFFER = 0
    CONFIRM = 1
    """It asks as ASK does, but with a digest in place of the mobilities, which its sender has yet to find."""
    ASK = 2
    GRANT = 3
    """It answers the other two."""


class Load(NamedTuple):
    """The work that a rank has left."""

    seconds: float = 0.0
    is_known: bool = False
    """Whether that is from an earlier round, and not an estimate."""
    has_long_calls: bool = False
    lasts: float = 0.0
    """For how many seconds some of it is likely to be unstarted. An offer counts for so long."""


class Note(NamedTuple):
    """A message that has come."""

    sender: int
    verb: Verb
    epoch: int
    kinds: int
    """How many kinds of work its sender has come to."""
    load: Load
    """In an offer or a grant, it is 0 unless some of it is to be had."""
    digest: str | None
    mobilities: Sequence[Mobility] | None
    """With the digest, these are its sender's `Permissions`, as far as they are needed."""
    tasks: list[Any]
    columns: list[Column]


class _Granted(NamedTuple):
    """A task as a message has it."""

    kind: int
    home: Home
    offset: int
    is_long: bool
    known: float
    expected: float
    label: Any
    columns: int
    """How many of the message's are its own."""


class Mailbox:
    def __init__(self, comm: Communicator, kinds: Kinds) -> None:
        self._comm = comm
        self._kinds = kinds
        self.epoch = comm.agreement.count
        """It changes only under the scheduler's lock, so that no request is answered in a later one."""

    def follow_epoch(self) -> bool:
        """Move on if an agreement has ended, and give whether one has."""
        earlier = self.epoch
        self.epoch = self._comm.agreement.count
        return self.epoch != earlier

    @property
    def has_mail(self) -> bool:
        return self._comm.messages.has_come(Tag.STEALING)

    def receive(self) -> Iterator[Note]:
        """The messages that have come, except those of earlier epochs."""
        while found := self._comm.messages.try_receive(Tag.STEALING):
            (verb, epoch, kinds, load, digest, mobilities, tasks), columns = from_message(found.data)
            if epoch >= self.epoch:
                mobilities = mobilities and list(map(Mobility._make, mobilities))
                yield Note(found.sender, verb, epoch, kinds, Load(*load), digest, mobilities, tasks, columns)

    def offer(self, ranks: Sequence[int], load: Load) -> None:
        """Send an offer. It has this rank's mobilities, if any rank with the same digest can take them over."""
        permissions = self._kinds.permissions
        digest = permissions.digest if permissions.mobilities else None
        message = self._message(Verb.OFFER, load, digest, permissions.mobilities if digest else None)
        for rank in ranks:
            self._comm.messages.send(rank, Tag.STEALING, message)

    def ask(self, rank: int, verb: Verb, load: Load) -> None:
        permissions = self._kinds.permissions
        digest = permissions.digest if verb == Verb.CONFIRM else None
        self._comm.messages.send(rank, Tag.STEALING, self._message(verb, load, digest, permissions.mobilities))

    def grant(self, request: Note, load: Load, tasks: Sequence[Task]) -> None:
        """Answer a request. One whose digest is this rank's gets this rank's mobilities too."""
        permissions = self._kinds.permissions
        is_alike = permissions.is_alike(request.digest)
        labels = []
        columns: list[Column] = []
        for task in tasks:
            packed = task.work.packed(task.items)
            labels.append(_granted(task, packed))
            columns += packed.columns
        mobilities = permissions.mobilities if is_alike else None
        message = self._message(Verb.GRANT, load, request.digest, mobilities, labels, columns)
        self._comm.messages.send(request.sender, Tag.STEALING, message)

    def tasks_of(self, grant: Note) -> Iterator[Task]:
        columns = grant.columns
        for granted in map(_Granted._make, grant.tasks):
            kind = self._kinds[granted.kind]
            work = kind.unpack(kind, PackedItems(granted.label, columns[: granted.columns]))
            columns = columns[granted.columns :]
            costs = self._kinds.costs(kind)
            task = Task(work, range(len(work)), Home(*granted.home), granted.offset, costs, granted.known)
            task.is_movable = True
            task.is_borrowed = True
            task.is_long = granted.is_long
            task.assumed = granted.expected
            if granted.expected and not granted.known:
                costs.observe(granted.expected * len(work), len(work), work.mean_size(task.items))
            yield task

    def _message(
        self,
        verb: Verb,
        load: Load,
        digest: str | None = None,
        mobilities: Sequence[Mobility] | None = None,
        tasks: Sequence[_Granted] = (),
        columns: Sequence[Column] = (),
    ) -> Bytes:
        return to_message([verb, self.epoch, len(self._kinds), load, digest, mobilities, tasks], columns)


def _granted(task: Task, packed: PackedItems) -> _Granted:
    assert task.work.kind.number is not None
    return _Granted(
        kind=task.work.kind.number,
        home=task.home,
        offset=task.at_home.start,
        is_long=task.is_long,
        known=task.known,
        expected=task.expected_seconds(),
        label=packed.label,
        columns=len(packed.columns),
    )
