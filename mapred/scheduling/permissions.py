"""Whether the functions of some work may run on another rank. It is found out only once a move would repay that."""

import time
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from mapred.scheduling.work import WorkKind

Mobility: TypeAlias = tuple[str, dict[str, str]]
"""What keeps a function on its rank, if anything, and a digest of each value that it reads."""
Examine: TypeAlias = Callable[[Sequence[Any], float], Sequence[Mobility] | None]
"""Gives the mobility of each of a step's functions, or None if that would take longer than so many seconds."""

_FIRST_SECONDS = 0.025  # Examining takes about so long with its imports, and with parsing the user's code.
_LATER_SECONDS = 0.001
_MOST_KEPT = 16
_GAIN = 4  # The work that waits, with all that has waited in vain, must be so many times what examining takes.


class Permissions:
    def __init__(self, examine: Examine, digest: Callable[[Sequence[Any]], str | None], ranks_per_core: float) -> None:
        self._examine = examine
        self._digest = digest
        self._ranks_per_core = ranks_per_core
        self._forgone = 0.0
        self._forgone_until = 0.0
        self._seconds = _FIRST_SECONDS
        """What examining is expected to take."""
        self._is_warm = False
        self._digests: list[str | None] = []
        self._kept: dict[str | None, Sequence[Mobility]] = {}
        """By their digest, the mobilities of earlier steps, which later rounds may have again."""
        self._closures: dict[int, Any] = {}
        self._positions: dict[int, int] = {}
        """Both go by a closure's id, and have the same order on all ranks."""
        self.mobilities: Sequence[Mobility] | None = []
        """That of each closure, once they have been examined."""

    def add(self, kind: WorkKind) -> None:
        for closure in kind.closures:
            if id(closure) not in self._closures:
                self._positions[id(closure)] = len(self._closures)
                self._closures[id(closure)] = closure
                self.mobilities = None  # It may change what the others read.
                self._digests = []

    def clear(self) -> None:
        self._closures = {}
        self._positions = {}
        self._digests = []
        self.mobilities = []

    @property
    def is_cheap(self) -> bool:
        """Whether examining takes no time to speak of."""
        return self.mobilities is not None or self._seconds <= 4 * _LATER_SECONDS

    def is_evident(self, spent: float) -> bool:
        """Whether work that has run so long can be judged. The first calls of a function are often slow."""
        return self.mobilities is not None or spent >= self._seconds

    def is_affordable(self, seconds: float) -> bool:
        """Whether it pays to examine the functions, for the sake of so many seconds of work."""
        if self.mobilities is not None:
            return True
        gain = (seconds + self._forgone) / self._seconds
        if gain < _GAIN:
            return False
        # With no digest, all idle ranks examine at once, and may have to take turns on a core.
        return gain >= _GAIN / 2 * self._ranks_per_core or self.digest is not None

    def forgo(self, seconds: float) -> None:
        """Note that an idle rank could have had a share of the next so many seconds of work."""
        now = time.monotonic()
        self._forgone += max(0.0, now + seconds - max(now, self._forgone_until))
        self._forgone_until = max(self._forgone_until, now + seconds)

    def examine(self, seconds: float) -> None:
        """Find the `mobilities`, unless that would take too long for the sake of so many seconds of work."""
        if self.mobilities is None and self._kept:
            self.mobilities = self._kept.get(self.digest)
        if self.mobilities is not None:
            return
        started = time.thread_time()
        self._forgone = 0.0
        allowed = max(seconds / 2, self._seconds)
        self.mobilities = self._examine(list(self._closures.values()), allowed)
        if self.mobilities is None:
            self._seconds = 2 * allowed
        elif self._is_warm:
            self._seconds = time.thread_time() - started
        else:
            self._seconds = _LATER_SECONDS
        self._is_warm = True
        self._keep()

    def _keep(self) -> None:
        if self.mobilities is None or self.digest is None:
            return
        self._kept[self.digest] = self.mobilities
        if len(self._kept) > _MOST_KEPT:
            del self._kept[next(iter(self._kept))]

    @property
    def digest(self) -> str | None:
        """If it is equal on two ranks, then so are their `mobilities`. It takes little time, even at first."""
        if not self._digests:
            self._digests = [self._digest(list(self._closures.values()))]
        return self._digests[0]

    def is_alike(self, digest: str | None) -> bool:
        """Whether a rank with this digest has the very same functions and values."""
        return digest is not None and digest == self.digest

    def adopt(self, digest: str | None, mobilities: Sequence[Mobility] | None) -> None:
        """Take the mobilities of another rank, if its digest shows that they hold here too."""
        if self.mobilities is None and self.is_alike(digest):
            self.mobilities = mobilities
            self._keep()

    def allows_any_order(self, kind: WorkKind, seconds: float) -> bool:
        """Whether items may run out of their order. It is found out if that pays for so many seconds of work."""
        if kind.needs_permission and self.is_affordable(seconds):
            self.examine(seconds)
        return self.allows(kind, self.mobilities)

    def allows(self, kind: WorkKind, theirs: Sequence[Mobility] | None) -> bool:
        """Whether this work may go to a rank whose functions have these mobilities."""
        if not kind.needs_permission:
            return True
        if self.mobilities is None or theirs is None:
            return False
        are_examined = all(self._positions[id(each)] < len(theirs) for each in kind.closures)
        return are_examined and not self.obstacle(kind, theirs)

    def obstacle(self, kind: WorkKind, theirs: Sequence[Mobility]) -> str:
        """What keeps this work from a rank whose functions have these mobilities, in the words of the summary."""
        for closure in kind.closures if kind.is_checked and self.mobilities else ():
            assert self.mobilities
            position = self._positions[id(closure)]
            if position < len(theirs) and (found := _difference(self.mobilities[position], theirs[position])):
                return f"{closure.name} {found}"
        return ""


def _difference(mine: Mobility, theirs: Mobility) -> str:
    my_obstacle, my_digests = mine
    their_obstacle, their_digests = theirs
    if my_obstacle or their_obstacle:
        return my_obstacle or their_obstacle
    for name in {**my_digests, **their_digests}:
        if my_digests.get(name) != their_digests.get(name):
            return f"depends on {name}, which differs between ranks; borrow() it if any rank's will do"
    return ""
