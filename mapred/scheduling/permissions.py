"""Whether the functions of some work may run on another rank. It is found out only once a move would repay that."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from xxhash import xxh3_128_hexdigest

from mapred.scheduling.work import WorkKind


class Mobility(NamedTuple):
    """What decides whether one function's work may move."""

    obstacle: str
    """Why the work must stay, in words that follow the function's name. It is empty if there is no such reason."""
    fingerprints: dict[str, str]
    """A digest of each value that it reads, by its name in messages. Work moves only where all these are equal."""


Examine: TypeAlias = Callable[[Sequence[Any], float], Sequence[Mobility] | None]
"""Gives the mobility of each of a step's functions, or None if that would take longer than the given seconds."""

_FIRST_SECONDS = 0.025  # Examining takes about so long with its imports, and with parsing the user's code.
_LATER_SECONDS = 0.001  # The second examination is expected to take this long.
_CHEAP_SECONDS = 4 * _LATER_SECONDS
_MOST_KEPT = 16  # The verdicts of this many earlier steps are kept.
_GAIN = 4  # The waiting work, with all that could not move for lack of a verdict, must be this many times the cost.


class Permissions:
    """Examines the user's functions once that pays, and says whether a kind of work may go to another rank."""

    def __init__(self, examine: Examine, digest_of: Callable[[Any], str | None], ranks_per_core: float) -> None:
        """Functions with the same `digest_of` have the same mobility. It takes far less time than `examine`."""
        self._examine = examine
        self._digest_of = digest_of
        self._ranks_per_core = ranks_per_core
        self._forgone = 0.0
        """The seconds of work that idle ranks could have shared, had the functions been examined."""
        self._forgone_until = 0.0
        """The time up to which `_forgone` has been counted."""
        self._examining_seconds = _FIRST_SECONDS
        """What examining is expected to take."""
        self._has_examined = False
        self._kept: deque[dict[str | None, Mobility]] = deque(maxlen=_MOST_KEPT)
        """For each earlier step, its functions that had no obstacle, by their digests. No subset has one either."""
        self.clear()

    def clear(self) -> None:
        """Forget the present functions. The verdicts that are kept for later steps stay."""
        self._closures: list[Any] = []
        """The user's functions, in the same order on all ranks."""
        self._digests: list[str | None] = []
        """The digest of each closure, once one has been needed."""
        self.mobilities: Sequence[Mobility] | None = []
        """The mobility of each closure, once they have been examined."""

    def add(self, kind: WorkKind) -> None:
        """Add the functions of a kind of work. If any is new, all must be examined again."""
        for closure in kind.closures:
            if closure not in self._closures:
                self._closures.append(closure)
                self.mobilities = None  # It may change what the others read.
                self._digests = []

    @property
    def is_cheap(self) -> bool:
        """Whether examining takes no time to speak of."""
        return self.mobilities is not None or self._examining_seconds <= _CHEAP_SECONDS

    def is_evident(self, spent: float) -> bool:
        """Whether work that has run for `spent` seconds can be judged. The first calls of a function are often slow."""
        return self.mobilities is not None or spent >= self._examining_seconds

    def is_affordable(self, seconds: float) -> bool:
        """Whether it pays to examine the functions, for the sake of `seconds` of work."""
        self._recall()
        if self.mobilities is not None:
            return True
        gain = (seconds + self._forgone) / self._examining_seconds
        if gain < _GAIN:
            return False
        # With no digest, all idle ranks examine at once, and may have to take turns on a core.
        return gain >= _GAIN / 2 * self._ranks_per_core or self.digest is not None

    def forgo(self, seconds: float) -> None:
        """Note that an idle rank could have had a share of the next `seconds` of work. No time is counted twice."""
        now = time.monotonic()
        self._forgone += max(0.0, now + seconds - max(now, self._forgone_until))
        self._forgone_until = max(self._forgone_until, now + seconds)

    def examine(self, seconds: float) -> None:
        """Find the `mobilities`, unless that would take too long for the sake of `seconds` of work."""
        self._recall()
        if self.mobilities is not None:
            return

        started = time.thread_time()
        self._forgone = 0.0
        allowed = max(seconds / 2, self._examining_seconds)
        self.mobilities = self._examine(self._closures, allowed)

        if self.mobilities is None:  # It ran out of time.
            self._examining_seconds = 2 * allowed
        elif self._has_examined:
            self._examining_seconds = time.thread_time() - started
        else:
            self._examining_seconds = _LATER_SECONDS
        self._has_examined = True
        self._keep()

    def _keep(self) -> None:
        """Keep the mobilities that show no obstacle for later steps, if all functions have a digest."""
        if self.mobilities and all(self._each_digest()):
            found = zip(self._each_digest(), self.mobilities, strict=True)
            self._kept.append({digest: mobility for digest, mobility in found if not mobility.obstacle})

    def _recall(self) -> None:
        """Take the mobilities from an earlier step that had all of these functions."""
        if self.mobilities is not None:
            return
        for kept in reversed(self._kept):
            digests = self._each_digest()
            if all(digest in kept for digest in digests):
                self.mobilities = [kept[digest] for digest in digests]
                return

    def _each_digest(self) -> list[str | None]:
        """Give the digest of each closure, or None for one that has none."""
        if not self._digests:
            self._digests = list(map(self._digest_of, self._closures))
        return self._digests

    @property
    def digest(self) -> str | None:
        """A digest of all the closures. If it is equal on two ranks, then so are their `mobilities`."""
        digests = self._each_digest()
        return xxh3_128_hexdigest(ascii(digests).encode()) if all(digests) else None

    def is_alike(self, digest: str | None) -> bool:
        """Whether a rank with this digest has the very same functions and values."""
        return digest is not None and digest == self.digest

    def adopt(self, digest: str | None, mobilities: Sequence[Mobility] | None) -> None:
        """Take the mobilities of another rank, if its digest shows that they hold here too."""
        if self.mobilities is None and self.is_alike(digest):
            self.mobilities = mobilities
            self._keep()

    def allows_any_order(self, kind: WorkKind, seconds: float) -> bool:
        """Whether items may run out of their order. The functions are examined if that pays for `seconds` of work."""
        if kind.needs_permission and self.is_affordable(seconds):
            self.examine(seconds)
        return self.allows(kind, self.mobilities)

    def allows(self, kind: WorkKind, theirs: Sequence[Mobility] | None) -> bool:
        """Whether this work may go to a rank whose functions have these mobilities."""
        if not kind.needs_permission:
            return True
        if self.mobilities is None or theirs is None:
            return False
        examined = self._closures[: len(theirs)]
        return set(kind.closures).issubset(examined) and not self.obstacle(kind, theirs)

    def obstacle(self, kind: WorkKind, theirs: Sequence[Mobility]) -> str:
        """Say what keeps this work from a rank with these mobilities, in the words of the summary, or give ""."""
        each_difference = map(_difference, self.mobilities or (), theirs)
        differences = dict(zip(self._closures, each_difference, strict=False))
        for closure in kind.closures:
            if differences.get(closure):
                return f"{closure.name} {differences[closure]}"
        return ""


def _difference(mine: Mobility, theirs: Mobility) -> str:
    """Say why one function's work may not move between two ranks, or give "" if it may."""
    if mine.obstacle or theirs.obstacle:
        return mine.obstacle or theirs.obstacle
    for name in mine.fingerprints | theirs.fingerprints:
        if mine.fingerprints.get(name) != theirs.fingerprints.get(name):
            return f"depends on {name}, which differs between ranks; borrow() it if any rank's will do"
    return ""
