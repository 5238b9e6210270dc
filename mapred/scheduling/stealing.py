"""Work stealing on one rank, which is both a victim and a thief."""

from mapred.comm.communicator import Communicator
from mapred.scheduling.backlog import Backlog
from mapred.scheduling.kinds import Kinds
from mapred.scheduling.protocol import Mailbox, Verb, lifelines
from mapred.scheduling.thief import Thief
from mapred.scheduling.victim import Victim

_DEEPEST = 12  # A rank with this many running tasks, one inside the other, asks for no more.


class Stealing:
    """Passes each message to this rank's victim or thief, and gives both their turn.

    Whoever calls this holds the scheduler's lock. The properties need none.
    """

    def __init__(self, comm: Communicator, backlog: Backlog, kinds: Kinds, most_bytes: int) -> None:
        self._backlog = backlog
        self._mailbox = Mailbox(comm, kinds)
        self.victim = Victim(self._mailbox, backlog, kinds, lifelines(comm.rank, comm.size), most_bytes)
        self._thief = Thief(self._mailbox, backlog, kinds, seed=comm.rank)

    @property
    def needs_busy_rank(self) -> bool:
        """Whether `while_busy` has something to do."""
        return self.victim.is_survey_due or bool(self.victim.requests) or self._mailbox.has_mail

    @property
    def needs_idle_rank(self) -> bool:
        """Whether `while_idle` has something to do."""
        return self._thief.has_offers or bool(self._backlog.running) or self._mailbox.has_mail

    def while_busy(self) -> None:
        """Answer other ranks in the middle of a task, and ask for work early if another rank will end much later."""
        self.receive()
        self._serve()
        if len(self._backlog.running) < _DEEPEST:
            self._thief.ask_early()

    def while_idle(self) -> None:
        """Answer other ranks while this one has nothing to run, and ask for work."""
        self.receive()
        if self._backlog.has_borrowed:
            return  # A borrowed task must start before any rank is answered, or it might be passed around for good.
        self._serve()
        if len(self._backlog.running) < _DEEPEST:
            self._thief.ask()

    def note_new_work(self, *, is_likely_surplus: bool) -> None:
        self._follow_epoch()
        self.victim.note_new_work(is_likely_surplus=is_likely_surplus)

    def receive(self) -> None:
        """Take in the messages that have come."""
        self._follow_epoch()
        for note in self._mailbox.receive():
            if note.verb in (Verb.ASK, Verb.CONFIRM):
                self.victim.requests.append(note)
                continue
            self._thief.take(note)
            if note.tasks:
                self.victim.note_borrowed_work()

    def _serve(self) -> None:
        """Answer the requests that have come, and renew the offers if that is due."""
        self.victim.answer()
        if self.victim.is_survey_due:
            self.victim.survey()

    def _follow_epoch(self) -> None:
        """Start both sides anew if an agreement has ended."""
        if self._mailbox.follow_epoch():
            self.victim.start_epoch()
            self._thief.start_epoch()
