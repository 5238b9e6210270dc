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
    """Give the ranks that hear of this one's surplus. Work reaches any other in O(log P) steps."""
    near = range(1, _NEIGHBOURS + 1)
    powers_of_two = [1 << bit for bit in range(size.bit_length() - 1)]
    found = set()
    for distance in [*near, *powers_of_two]:
        found.add((rank + distance) % size)
        found.add((rank - distance) % size)
    return sorted(found - {rank})


class Verb(IntEnum):
    """The kind of a message."""

    OFFER = 0
    """The sender has a surplus, or no longer has one."""
    CONFIRM = 1
    """The sender asks for tasks, but with a digest in place of its mobilities, which it has yet to find."""
    ASK = 2
    """The sender asks for tasks."""
    GRANT = 3
    """The sender answers CONFIRM or ASK, with tasks or without."""


class Load(NamedTuple):
    """The work that a rank has left."""

    seconds: float = 0.0
    is_known: bool = False
    """Whether `seconds` is remembered from an earlier round, and not an estimate."""
    has_long_calls: bool = False
    lasts: float = 0.0
    """For how many seconds some of the work is likely to stay unstarted. An offer counts for that long."""


class Note(NamedTuple):
    """A message that has come."""

    sender: int
    verb: Verb
    epoch: int
    kinds: int
    """How many kinds of work its sender has come to."""
    load: Load
    """The sender's work. In an offer or a grant, it is 0 unless some of that work can be asked for."""
    digest: str | None
    mobilities: Sequence[Mobility] | None
    """With the digest, these are its sender's `Permissions`, as far as they are needed."""
    tasks: list[Any]
    """The fields of a `_Granted` for each task of a grant."""
    columns: list[Column]
    """The columns of all those tasks, one task after the other."""


class _Granted(NamedTuple):
    """A task in the form that it has in a message."""

    kind: int
    home: Home
    offset: int
    is_long: bool
    known: float
    expected: float
    label: Any
    columns: int
    """How many of the message's columns belong to this task."""


class Mailbox:
    """Sends and receives this rank's messages of work stealing."""

    def __init__(self, comm: Communicator, kinds: Kinds) -> None:
        self._comm = comm
        self._kinds = kinds
        self.epoch = comm.agreement.count
        """The count of agreements. It changes only under the scheduler's lock, so no request outlives its epoch."""

    def follow_epoch(self) -> bool:
        """Move on to a new epoch if an agreement has ended, and give whether one has."""
        earlier = self.epoch
        self.epoch = self._comm.agreement.count
        return self.epoch != earlier

    @property
    def has_mail(self) -> bool:
        return self._comm.messages.has_come(Tag.STEALING)

    def receive(self) -> Iterator[Note]:
        """Yield the messages that have come, except those of earlier epochs."""
        while found := self._comm.messages.try_receive(Tag.STEALING):
            label, columns = from_message(found.data)
            verb, epoch, kinds, load, digest, mobilities, tasks = label
            if epoch < self.epoch:
                continue
            if mobilities:
                mobilities = list(map(Mobility._make, mobilities))
            yield Note(
                sender=found.sender,
                verb=verb,
                epoch=epoch,
                kinds=kinds,
                load=Load(*load),
                digest=digest,
                mobilities=mobilities,
                tasks=tasks,
                columns=columns,
            )

    def offer(self, ranks: Sequence[int], load: Load) -> None:
        """Send an offer. It has this rank's mobilities, if any rank with the same digest can take them over."""
        permissions = self._kinds.permissions
        digest = permissions.digest if permissions.mobilities else None
        mobilities = permissions.mobilities if digest else None
        message = self._message(Verb.OFFER, load, digest, mobilities)
        for rank in ranks:
            self._comm.messages.send(rank, Tag.STEALING, message)

    def ask(self, rank: int, verb: Verb, load: Load) -> None:
        """Ask a rank for tasks, with ASK or CONFIRM. `load` is the work that this rank still has."""
        permissions = self._kinds.permissions
        digest = permissions.digest if verb == Verb.CONFIRM else None
        message = self._message(verb, load, digest, permissions.mobilities)
        self._comm.messages.send(rank, Tag.STEALING, message)

    def grant(self, request: Note, load: Load, tasks: Sequence[Task]) -> None:
        """Answer a request with these tasks. A sender with this rank's digest gets this rank's mobilities too."""
        permissions = self._kinds.permissions
        is_alike = permissions.is_alike(request.digest)
        labels = []
        columns: list[Column] = []
        for task in tasks:
            packed = task.work.packed(task.items)
            labels.append(_granted(task, packed))
            columns += packed.columns

        mobilities = permissions.mobilities if is_alike else None
        message = self._message(Verb.GRANT, load, request.digest, mobilities, tasks=labels, columns=columns)
        self._comm.messages.send(request.sender, Tag.STEALING, message)

    def tasks_of(self, grant: Note) -> Iterator[Task]:
        """Unpack the tasks of a grant, as borrowed ones. The sender's estimates go into this rank's costs."""
        columns = grant.columns
        for granted in map(_Granted._make, grant.tasks):
            kind = self._kinds[granted.kind]
            work = kind.unpack(kind, PackedItems(granted.label, columns[: granted.columns]))
            columns = columns[granted.columns :]

            costs = self._kinds.costs(kind)
            home = Home(*granted.home)
            task = Task(work, range(len(work)), home, offset=granted.offset, costs=costs, known=granted.known)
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
