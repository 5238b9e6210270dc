"""The side of work stealing that asks."""

import random
import time
from typing import NamedTuple

from mapred.scheduling.backlog import Backlog
from mapred.scheduling.kinds import Kinds
from mapred.scheduling.protocol import Load, Mailbox, Note, Verb

_PATIENCE_SECONDS = 0.02  # An idle rank waits this long for an answer before it asks another rank too.
_LATER_SECONDS = 0.03  # A busy rank asks only one that ends at least this much later.
_SOON_SECONDS = 0.05  # Borrowed work counts as running out once less than this is left.
_DRIFT = 0.1  # An estimate may be off by this share of its age.
_MOST_REFUSALS = 2  # After this many, the offers are taken to be out of date, and a rank asks again only once idle.


class _Offer(NamedTuple):
    """Another rank's surplus. The times are on this rank's `time.monotonic`."""

    came: float
    ends: float
    """When its rank is likely to end, if it gets no help."""
    runs_out: float
    """When its rank is likely to have no unstarted items left."""
    is_known: bool
    is_confirmed: bool
    """Whether it came as an answer. Other offers may be old, and far off."""
    is_for_busy_ranks: bool
    """Whether a busy rank may ask for it. Where calls are short, the last of them are shared out soon enough."""
    epoch: int
    kinds: int


class _SentRequest(NamedTuple):
    """A request for tasks that has yet to be answered."""

    verb: Verb
    sent: float


class Thief:
    """Keeps the offers of other ranks, and decides which rank to ask. Whoever calls this holds the scheduler's lock."""

    def __init__(self, mailbox: Mailbox, backlog: Backlog, kinds: Kinds, seed: int) -> None:
        self._mailbox = mailbox
        self._backlog = backlog
        self._kinds = kinds
        self._permissions = kinds.permissions
        self._chance = random.Random(seed)
        self._offers: dict[int, _Offer] = {}
        self.start_epoch()

    def start_epoch(self) -> None:
        self._asked: dict[int, _SentRequest] = {}
        """For each rank that has yet to answer, what it was asked and when."""
        self._refusals = 0

    @property
    def has_offers(self) -> bool:
        return bool(self._offers)

    def take(self, note: Note) -> None:
        """Take in an offer or a grant."""
        is_grant = note.verb == Verb.GRANT
        is_refusal = False
        if is_grant:
            request = self._asked.pop(note.sender)
            # A CONFIRM is refused only if the answer has mobilities. Otherwise this rank has yet to send its own.
            is_final_answer = request.verb == Verb.ASK or note.mobilities is not None
            is_refusal = is_final_answer and not note.tasks
            if is_refusal:
                self._refusals += 1
            self._backlog.pending += self._mailbox.tasks_of(note)
        if note.epoch == self._mailbox.epoch:
            self._permissions.adopt(note.digest, note.mobilities)

        self._offers.pop(note.sender, None)
        if note.load.seconds:
            now = time.monotonic()
            self._offers[note.sender] = _Offer(
                came=now,
                ends=now + note.load.seconds,
                runs_out=now + note.load.lasts,
                is_known=note.load.is_known,
                is_confirmed=is_grant,
                is_for_busy_ranks=note.load.has_long_calls and not is_refusal,
                epoch=note.epoch,
                kinds=note.kinds,
            )

    def ask(self) -> None:
        """As an idle rank, ask the one that is likely to end last, unless an answer is about to come."""
        now = time.monotonic()
        if any(now - request.sent < _PATIENCE_SECONDS for request in self._asked.values()):
            return
        offers = self._open_offers(now)
        if offers:
            last_to_end = max(offers, key=lambda rank: offers[rank].ends)
            self._ask(last_to_end, Load())

    def ask_early(self) -> None:
        """As a busy rank, ask one that ends much later. Its long items then start sooner, and no rank has to wait."""
        if self._asked or not self._offers or self._refusals >= _MOST_REFUSALS:
            return
        load = Load(seconds=self._backlog.seconds(), is_known=self._backlog.is_known())
        if not self._may_ask_early(load):
            return
        now = time.monotonic()
        offers = self._open_offers(now)
        later = [rank for rank, offer in offers.items() if _is_much_later(offer, load, now)]
        if later and load.seconds:
            # The choice is random, since otherwise all ranks would ask the one that ends last.
            self._ask(self._chance.choice(later), load)

    def _may_ask_early(self, load: Load) -> bool:
        """Whether this rank knows its own load well enough to ask for more while it is busy.

        An estimate can be far off, so a rank that has borrowed work asks for more only as that runs out.
        """
        if load.is_known:
            return True
        return self._backlog.is_timed() and (load.seconds < _SOON_SECONDS or not self._backlog.is_helping())

    def _ask(self, rank: int, load: Load) -> None:
        """Take up a rank's offer. Where examining the functions is costly, an unconfirmed offer is confirmed first."""
        offer = self._offers.pop(rank)
        if offer.is_confirmed or self._permissions.is_cheap:
            self._permissions.examine(offer.ends - time.monotonic())
            verb = Verb.ASK
        else:
            verb = Verb.CONFIRM
        self._asked[rank] = _SentRequest(verb, sent=time.monotonic())
        self._mailbox.ask(rank, verb, load)

    def _open_offers(self, now: float) -> dict[int, _Offer]:
        """Drop the offers that have run out, and give those that can be taken up now.

        A rank that takes longer than it has announced makes a new offer.
        """
        epoch = self._mailbox.epoch
        self._offers = {
            rank: offer for rank, offer in self._offers.items() if offer.epoch >= epoch and offer.runs_out > now
        }
        return {
            rank: offer
            for rank, offer in self._offers.items()
            if offer.epoch == epoch and offer.kinds <= len(self._kinds) and rank not in self._asked
        }


def _is_much_later(offer: _Offer, mine: Load, now: float) -> bool:
    """Whether an offer's rank ends so much later than this one that estimates are unlikely to be the reason."""
    if offer.is_known and mine.is_known:
        doubt = 0.0
    else:
        age = now - offer.came
        doubt = mine.seconds + _DRIFT * age
    return offer.is_for_busy_ranks and offer.ends - now > mine.seconds + doubt + _LATER_SECONDS
