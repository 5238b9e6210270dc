"""The side of work stealing that offers and gives."""

import time
from collections import defaultdict
from functools import partial

from mapred.scheduling.backlog import Backlog
from mapred.scheduling.kinds import Kinds
from mapred.scheduling.protocol import Load, Mailbox, Note, Verb
from mapred.scheduling.task import Task
from mapred.scheduling.work import WorkKind

_SURVEY_SECONDS = 0.01  # at least, between two estimates of the surplus
_SURVEYS = 8  # There are this many surveys in the time that the surplus lasts, unless new work comes.
_LONGEST_QUIET_SECONDS = 0.08
_SLACK_SECONDS = 0.03  # An offer that runs out this much too late is not worth correcting.
_TOO_LARGE = "reads values that are too large to compare between ranks; borrow() them"


class Victim:
    """Offers this rank's surplus to its lifelines, and answers their requests. A survey estimates that surplus.

    Whoever calls this holds the scheduler's lock.
    """

    def __init__(self, mailbox: Mailbox, backlog: Backlog, kinds: Kinds, lifelines: list[int], most_bytes: int) -> None:
        self._mailbox = mailbox
        self._backlog = backlog
        self._kinds = kinds
        self._permissions = kinds.permissions
        self._lifelines = lifelines
        self._most_bytes = most_bytes
        self._surveyed = 0.0
        """When the last survey was."""
        self.obstacle = ""
        """Why another rank was last refused work that was worth moving."""
        self.start_epoch()

    def start_epoch(self) -> None:
        self.requests: list[Note] = []
        """The requests that are yet to be answered."""
        self._next_survey = time.monotonic() + _SURVEY_SECONDS
        self.quiet_seconds = 0.0
        """The time between surveys, which grows while they find no surplus."""
        self._announced: dict[int, float] = {}
        """For each rank that has had an offer, when the latest one runs out."""
        self._refused: dict[int, frozenset[WorkKind]] = {}
        """For some ranks, the kinds of work that may not go there."""

    @property
    def is_survey_due(self) -> bool:
        return time.monotonic() >= self._next_survey

    def note_new_work(self, *, is_likely_surplus: bool) -> None:
        """Bring the next survey forward: as far as is allowed, if the new work is likely to be a surplus."""
        if is_likely_surplus:
            due = self._surveyed + _SURVEY_SECONDS
        else:
            due = time.monotonic() + max(_SURVEY_SECONDS, self.quiet_seconds)
        self._next_survey = min(self._next_survey, due)

    def note_borrowed_work(self) -> None:
        """Survey soon, since some of the borrowed work may be passed on."""
        self.quiet_seconds = 0.0
        self.note_new_work(is_likely_surplus=True)

    def note_long_call(self) -> None:
        """Note that work which seemed cheap may no longer be."""
        if self.quiet_seconds:
            self.note_new_work(is_likely_surplus=True)

    def survey(self) -> None:
        """Make a new offer to each lifeline whose last one is off by more than a factor of two."""
        now = time.monotonic()
        loads = {refused: self._load(refused) for refused in {frozenset(), *self._refused.values()}}
        surplus_seconds = max(loads.values()).seconds
        self._plan_next_survey(now, surplus_seconds)

        # Without a surplus, only the ranks that have had an offer may need a correction.
        listeners = self._lifelines if surplus_seconds else list(self._announced)
        offers: defaultdict[Load, list[int]] = defaultdict(list)
        for rank in listeners:
            load = loads[self._refused.get(rank, frozenset())]
            expected = max(0.0, self._announced.get(rank, 0.0) - now)
            if load.lasts > 2 * expected or expected > 2 * load.lasts + _SLACK_SECONDS:
                self._announced[rank] = now + load.lasts
                offers[load].append(rank)

        for load, ranks in offers.items():
            self._mailbox.offer(ranks, load)

    def _plan_next_survey(self, now: float, surplus_seconds: float) -> None:
        self._surveyed = now
        if surplus_seconds:
            self.quiet_seconds = 0.0
        else:
            self.quiet_seconds = min(_SURVEY_SECONDS + 2 * self.quiet_seconds, _LONGEST_QUIET_SECONDS)
        self._next_survey = now + max(_SURVEY_SECONDS, surplus_seconds / _SURVEYS, self.quiet_seconds)

    def answer(self) -> None:
        """Give each rank that has asked its share of the surplus, or tell it that there is none."""
        while self.requests:
            self._answer(self.requests.pop(0))

    def _answer(self, request: Note) -> None:
        """Answer one request. The functions are examined first if the surplus needs that, and repays it."""
        if request.kinds < len(self._kinds):
            # The sender is behind. It gets a new offer, which it can take up once it has come to these kinds of work.
            self._grant(request, tasks=[], left=Load(), may_ask_again=False)
            return

        load = self._load_for(request.sender)
        if load.seconds and self._has_free_work():
            self._give(request, load)
        elif not (load.seconds and self._permissions.is_affordable(load.seconds)):
            forgone_seconds = 0.0 if request.load.seconds else load.seconds  # Only an idle sender misses anything.
            self._permissions.forgo(forgone_seconds)
            self._grant(request, tasks=[], left=load, may_ask_again=False)
        elif request.verb == Verb.ASK:
            self._examine(load)
            self._give(request, load)
        elif self._permissions.is_alike(request.digest):  # This rank's verdict holds for the sender too.
            self._examine(load)
            self._give(request._replace(mobilities=self._permissions.mobilities), load)
        else:
            self._grant(request, tasks=[], left=load, may_ask_again=True)
            self._examine(load)  # The other rank does the same now.

    def _has_free_work(self) -> bool:
        """Whether some of the surplus may move whatever the functions are."""
        return self._backlog.surplus(lambda kind: not kind.needs_permission).seconds > 0

    def _examine(self, load: Load) -> None:
        """Examine this rank's functions, for the sake of this load."""
        if not self._permissions.is_cheap and self._permissions.digest:
            self._announced = {}  # New offers will spare the lifelines their own examination.
            self.note_new_work(is_likely_surplus=True)
        self._permissions.examine(load.seconds)

    def _give(self, request: Note, load: Load) -> None:
        """Grant the sender its share of the work that may move there. If an idle one gets none, note why."""
        is_idle = not request.load.seconds
        may_move = partial(self._permissions.allows, theirs=request.mobilities)
        tasks = self._backlog.give(may_move, request.load.seconds, self._most_bytes)
        if tasks:
            load = self._load_for(request.sender)
        elif is_idle and not self._has_free_work():
            self._note_obstacles(request)
        self._grant(request, tasks, load, may_ask_again=bool(tasks) or not is_idle)

    def _grant(self, request: Note, tasks: list[Task], left: Load, *, may_ask_again: bool) -> None:
        """Send the answer to a request. If the sender `may_ask_again`, the answer offers the load that is `left`."""
        self._announced[request.sender] = time.monotonic() + left.lasts
        offered = left if may_ask_again else Load()
        self._mailbox.grant(request, offered, tasks)
        if tasks or not left.seconds:
            self.note_new_work(is_likely_surplus=bool(tasks))

    def _note_obstacles(self, request: Note) -> None:
        """Note why work may not go to the sender of a request, and stop offering it the kinds with an obstacle."""
        theirs = request.mobilities
        for kind in self._backlog.movable_kinds():
            if self._permissions.allows(kind, theirs):
                continue
            if self._permissions.mobilities is None or theirs is None:
                self.obstacle = f"{kind.closures[0].name} {_TOO_LARGE}"
                continue
            self.obstacle = self._permissions.obstacle(kind, theirs)
            self._refused[request.sender] = self._refused.get(request.sender, frozenset()) | {kind}

    def _load_for(self, rank: int) -> Load:
        """Give the load to offer a rank, which leaves out the kinds of work that may not go there."""
        return self._load(self._refused.get(rank, frozenset()))

    def _load(self, refused: frozenset[WorkKind]) -> Load:
        """Give this rank's load without the `refused` kinds of work. It is 0 if none of it is worth an offer."""
        surplus = self._backlog.surplus(lambda kind: kind not in refused)
        if not surplus.seconds:
            return Load()
        if not (self._permissions.is_evident(self._backlog.spent()) or self._has_free_work()):
            return Load()

        seconds = surplus.seconds + self._backlog.rest_of_call()
        lasts = max(seconds - surplus.last_item, seconds / 2)  # The call at hand may run for longer than expected.
        return Load(
            seconds=seconds,
            is_known=self._backlog.is_known(),
            has_long_calls=self._backlog.has_long_calls(),
            lasts=lasts,
        )
