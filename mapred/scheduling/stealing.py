"""The messages by which an idle rank gets work from a busy one.

A rank with a surplus offers it to its lifelines, which are O(log P) other ranks. An idle rank asks those that have made
an offer, and is granted some tasks or none. So a step without a surplus sends nothing, and no rank is a central queue.
"""

import random
import time
from collections.abc import Sequence
from enum import IntEnum
from functools import cache, partial
from typing import Any, NamedTuple

from mapred.columns.column import Bytes, Column
from mapred.comm.communicator import Communicator
from mapred.comm.messages import Tag
from mapred.scheduling.backlog import Backlog
from mapred.scheduling.kinds import Kinds
from mapred.scheduling.permissions import Mobility
from mapred.scheduling.task import Home, Task
from mapred.scheduling.wire import from_message, to_message
from mapred.scheduling.work import Packed, WorkKind

_NEIGHBOURS = 8  # on each side, which are all lifelines. So up to 17 ranks all hear of each other.
_SURVEY_SECONDS = 0.01  # at least, between two estimates of the surplus
_PATIENCE_SECONDS = 0.02  # An idle rank waits so long for an answer before it asks another rank too.
_MUCH_LATER_SECONDS = 0.03
_TOO_LARGE = "reads values that are too large to compare between ranks; borrow() them"


def lifelines(rank: int, size: int) -> list[int]:
    """The ranks that hear of this one's surplus. Work reaches any other in O(log P) steps."""
    distances = {*range(1, _NEIGHBOURS + 1), *(1 << bit for bit in range(size.bit_length() - 1))}
    return sorted({(rank + sign * distance) % size for distance in distances for sign in (1, -1)} - {rank})


class _Verb(IntEnum):
    OFFER = 0
    ASK = 1
    GRANT = 2


class _Offer(NamedTuple):
    is_confirmed: bool
    """Whether it came as an answer. Others may be old, and far off."""
    ends: float
    """When its rank is likely to have done it alone."""
    known_end: float
    """When its rank will end, if it knows that from an earlier round. Otherwise 0."""
    epoch: int
    kinds: int
    """How many kinds of work its rank has come to."""


class _Request(NamedTuple):
    rank: int
    kinds: int
    known_seconds: float
    """The work that the rank still has."""
    is_ready: bool
    """Whether the rank has tried to examine the functions. If not, it asks only whether the offer still holds."""
    mobilities: Sequence[Mobility] | None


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

    @staticmethod
    def of(task: Task, packed: Packed) -> "_Granted":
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


class Stealing:
    """One rank's side of it. Whoever calls this holds the scheduler's lock.

    No work is left when the ranks agree, so a message counts only in its epoch, which lasts until the next agreement.
    """

    def __init__(self, comm: Communicator, backlog: Backlog, kinds: Kinds, most_bytes: int) -> None:
        self._comm = comm
        self._backlog = backlog
        self._kinds = kinds
        self._permissions = kinds.permissions
        self._most_bytes = most_bytes
        self._lifelines = lifelines(comm.rank, comm.size)
        self._chance = random.Random(comm.rank)
        self._epoch = -1
        self._offers: dict[int, _Offer] = {}
        self._requests: list[_Request] = []
        self._asked: dict[int, float] = {}
        """When each rank was asked that has yet to answer."""
        self._announced: dict[int, float] = {}
        """When each lifeline expects this rank's surplus to end."""
        self._surveyed = 0.0
        self._next_survey = 0.0
        self._refused: dict[int, frozenset[WorkKind]] = {}
        """For some ranks, the kinds of work that may not go there."""
        self.obstacle = ""
        """Why an idle rank was last refused work that was worth moving."""

    def receive(self) -> None:
        """Take in the messages that have come."""
        self._follow_epoch()
        while found := self._comm.messages.try_receive(Tag.STEALING):
            sender, message = found
            (verb, epoch, kinds, seconds, known, content), columns = from_message(message)
            if epoch < self._epoch:
                continue
            if verb == _Verb.ASK:
                self._requests.append(_Request(sender, kinds, known, *content))
                continue
            if verb == _Verb.GRANT:
                self._asked.pop(sender, None)
                self._accept(content, columns)
            if verb == _Verb.GRANT and not content:
                known = 0.0  # It would refuse a busy rank again.
            if seconds:
                now = time.monotonic()
                self._offers[sender] = _Offer(verb == _Verb.GRANT, now + seconds, known and now + known, epoch, kinds)

    @property
    def is_due(self) -> bool:
        """Whether a busy rank has something to answer or to offer. It needs no lock."""
        return self.should_offer or bool(self._requests) or self._comm.messages.has_come(Tag.STEALING)

    def answer(self) -> None:
        """Give each rank that has asked its share of the surplus, or tell it that there is none."""
        requests = self._requests
        self._requests = []
        for request in requests:
            self._answer(request)

    @property
    def should_offer(self) -> bool:
        """Whether it is time to call `offer` again."""
        return time.monotonic() >= self._next_survey

    def offer(self) -> None:
        """Tell the lifelines of a surplus that is over twice what they expect this rank to have left."""
        now = time.monotonic()
        surpluses = {refused: self._surplus(refused) for refused in {frozenset(), *self._refused.values()}}
        most = max(surpluses.values())
        self._surveyed = now
        self._next_survey = now + max(_SURVEY_SECONDS, most / 8)
        offer_of = cache(partial(self._message, _Verb.OFFER))
        for rank in self._lifelines if most else ():
            seconds = surpluses[self._refused.get(rank, frozenset())]
            if seconds > 2 * max(0.0, self._announced.get(rank, 0.0) - now):
                self._announced[rank] = now + seconds
                self._send(rank, offer_of(seconds))

    def offer_soon(self, *, is_likely: bool = True) -> None:
        """Note that this rank has new work, and whether that is likely to give it a surplus."""
        self._follow_epoch()
        since = self._surveyed if is_likely else time.monotonic()
        self._next_survey = min(self._next_survey, since + _SURVEY_SECONDS)

    @property
    def announced_seconds(self) -> float:
        """The most that any rank expects this one to have left."""
        return max(0.0, max(self._announced.values(), default=0.0) - time.monotonic())

    @property
    def has_offers(self) -> bool:
        return bool(self._offers)

    def ask(self) -> None:
        """Ask the rank that is likely to end last, unless an answer is about to come."""
        now = time.monotonic()
        if now - max(self._asked.values(), default=0.0) < _PATIENCE_SECONDS:
            return
        self._offers = {rank: offer for rank, offer in self._offers.items() if self._is_valid(offer, now)}
        ranks = [rank for rank, offer in self._offers.items() if self._is_open(offer) and rank not in self._asked]
        if not ranks:
            return
        rank = max(ranks, key=lambda rank: self._offers[rank].ends)
        offer = self._offers.pop(rank)
        is_ready = offer.is_confirmed or self._permissions.is_cheap
        if is_ready:
            self._permissions.examine(offer.ends - now)
        self._asked[rank] = time.monotonic()
        self._send(rank, self._message(_Verb.ASK, content=[is_ready, self._permissions.mobilities]))

    def ask_early(self) -> None:
        """While this rank is still busy, ask one that is known to end much later. No rank then waits for an answer."""
        if self._asked or not any(offer.known_end for offer in self._offers.values()):
            return
        seconds = self._backlog.known_seconds()
        ends = {rank: offer.known_end for rank, offer in self._offers.items() if self._is_open(offer)}
        later = [rank for rank, end in ends.items() if end > time.monotonic() + seconds + _MUCH_LATER_SECONDS]
        if seconds and later and self._permissions.mobilities is not None:
            rank = self._chance.choice(later)  # Otherwise all would ask the same one.
            del self._offers[rank]
            self._asked[rank] = time.monotonic()
            self._send(rank, self._message(_Verb.ASK, content=[True, self._permissions.mobilities]))

    def _is_valid(self, offer: _Offer, now: float) -> bool:
        """A rank that takes longer than it has announced makes a new offer."""
        return offer.epoch >= self._epoch and offer.ends > now

    def _is_open(self, offer: _Offer) -> bool:
        return offer.epoch == self._epoch and offer.kinds <= len(self._kinds)

    def _follow_epoch(self) -> None:
        epoch = self._comm.agreement.count
        if epoch != self._epoch:
            self._epoch = epoch
            self._requests = []
            self._asked = {}
            self._announced = {}
            self._next_survey = time.monotonic() + _SURVEY_SECONDS
            self._refused = {}

    def _surplus(self, refused: frozenset[WorkKind]) -> float:
        """The seconds of work of any other kinds than these, or 0 if they are not worth an offer."""
        seconds = self._backlog.surplus(lambda kind: kind not in refused)
        return seconds if seconds and self._permissions.is_affordable(seconds, self._backlog.spent()) else 0.0

    def _surplus_for(self, rank: int) -> float:
        return self._surplus(self._refused.get(rank, frozenset()))

    def _answer(self, request: _Request) -> None:
        rank = request.rank
        tasks = []
        is_behind = request.kinds < len(self._kinds)
        if request.is_ready and not is_behind and (seconds := self._surplus_for(rank)):
            self._permissions.examine(seconds)
            may_move = partial(self._permissions.allows, theirs=request.mobilities)
            tasks = self._backlog.give(may_move, request.known_seconds, self._most_bytes)
            if not tasks:
                self._note_obstacles(request)
        labels = []
        columns: list[Column] = []
        for task in tasks:
            packed = task.work.packed(task.items)
            labels.append(_Granted.of(task, packed))
            columns += packed.columns
        left = 0.0 if is_behind else self._surplus_for(rank)
        self._announced[rank] = time.monotonic() + left
        may_ask_again = tasks or not request.is_ready or request.known_seconds
        self._send(rank, self._message(_Verb.GRANT, left if may_ask_again else 0.0, labels, columns))
        if left and not request.is_ready:
            self._permissions.examine(left)  # The other rank does the same now.
        self.offer_soon()

    def _note_obstacles(self, request: _Request) -> None:
        for task in (*self._backlog.running, *self._backlog.pending):
            kind = task.work.kind
            if not (task.is_movable and len(task.unstarted)) or self._permissions.allows(kind, request.mobilities):
                continue
            if self._permissions.mobilities is None or request.mobilities is None:
                self.obstacle = f"{kind.closures[0].name} {_TOO_LARGE}"
                continue
            self.obstacle = self._permissions.obstacle(kind, request.mobilities)
            self._refused[request.rank] = self._refused.get(request.rank, frozenset()) | {kind}

    def _accept(self, labels: list[list[Any]], columns: list[Column]) -> None:
        for granted in map(_Granted._make, labels):
            kind = self._kinds[granted.kind]
            work = kind.unpack(kind, Packed(granted.label, columns[: granted.columns]))
            del columns[: granted.columns]
            costs = self._kinds.costs(kind)
            task = Task(work, range(len(work)), Home(*granted.home), granted.offset, costs, granted.known)
            task.is_movable = True
            task.is_borrowed = True
            task.is_long = granted.is_long
            if granted.expected and not granted.known:
                costs.observe(granted.expected * len(work), len(work), work.mean_size(task.items))
            self._backlog.pending.append(task)
            self._next_survey = 0.0

    def _message(
        self, verb: _Verb, seconds: float = 0.0, content: object = None, columns: Sequence[Column] = ()
    ) -> Bytes:
        label = [verb, self._epoch, len(self._kinds), seconds, self._backlog.known_seconds(), content]
        return to_message(label, columns)

    def _send(self, rank: int, message: Bytes) -> None:
        self._comm.messages.send(rank, Tag.STEALING, message)
