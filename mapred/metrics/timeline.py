"""What one rank has spent its time on."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

State: TypeAlias = Literal["busy", "idle", "helping"]

SLOTS = 240
"""A timeline has so many slots of equal length, however long the job is."""
_FIRST_SLOT_SECONDS = 0.001
_MOST_SPANS = 1024


@dataclass
class Effort:
    """What some work of one rank's has taken, beside that rank's own time."""

    lent_seconds: float = 0.0
    """The time that other ranks have put into it."""
    moved_bytes: int = 0
    """The bytes that went to those ranks and came back."""
    longest_call: float = 0.0
    """The seconds of the longest call of a function."""

    def add(self, other: "Effort") -> None:
        self.lent_seconds += other.lent_seconds
        self.moved_bytes += other.moved_bytes
        self.note_call(other.longest_call)

    def note_call(self, seconds: float) -> None:
        self.longest_call = max(self.longest_call, seconds)


class Timeline:
    """When one rank was busy with its own work, helping with another's, or idle while it waited."""

    def __init__(self) -> None:
        self._start = time.perf_counter()
        self._state: State = "busy"
        self._since = 0.0
        self.seconds: dict[State, float] = {"busy": 0.0, "idle": 0.0, "helping": 0.0}
        """The time in each state, up to the last change of state."""
        self._outer: list[State] = []
        """The states to go back to."""
        self._spans: dict[State, list[float]] = {"idle": [], "helping": []}
        """The starts and the ends, in turn, of the spans that have yet to go into the slots."""
        self._slot_seconds = _FIRST_SLOT_SECONDS
        self._slots = np.zeros((len(self._spans), 2 * SLOTS))
        self.effort = Effort()
        """The effort of the innermost block of `measuring`."""

    def now(self) -> float:
        """Give the seconds since the job began."""
        return time.perf_counter() - self._start

    def busy_seconds(self) -> float:
        """Read a clock that runs only while this rank does its own work."""
        if self._state != "busy":
            return self.seconds["busy"]
        return self.seconds["busy"] + self.now() - self._since

    def state(self, state: State) -> AbstractContextManager[None]:
        """Enter a state for a `with` block. There is one around each wait, so it must take next to no time."""
        self._outer.append(self._state)
        self._change_to(state)
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self._change_to(self._outer.pop())

    @contextmanager
    def measuring(self) -> Iterator[Effort]:
        """Measure the effort of a block, apart from that of the block around it."""
        outer = self.effort
        self.effort = Effort()
        try:
            yield self.effort
        finally:
            self.effort = outer

    def shares(self, seconds: float) -> NDArray[np.uint8]:
        """Cut a job so long into SLOTS. Row 0 has the 255ths of each that were idle, and row 1 those spent helping."""
        self._fill_slots()
        edges = np.linspace(0, seconds, SLOTS + 1)
        own_edges = np.arange(2 * SLOTS + 1) * self._slot_seconds
        rows = [np.diff(np.interp(edges, own_edges, np.append(0, slots.cumsum()))) for slots in self._slots]
        fractions = np.clip(np.array(rows) * SLOTS / seconds, 0, 1)
        return np.asarray(np.rint(fractions * 255), np.uint8)

    def _change_to(self, state: State) -> None:
        now = self.now()
        self.seconds[self._state] += now - self._since
        if self._state != "busy":
            spans = self._spans[self._state]
            spans += self._since, now
            if len(spans) > 2 * _MOST_SPANS:
                self._fill_slots()
        self._state = state
        self._since = now

    def _fill_slots(self) -> None:
        """Move the spans into the slots, which are joined in pairs once they do not reach so far."""
        last = max((spans[-1] for spans in self._spans.values() if spans), default=0.0)
        while last > 2 * SLOTS * self._slot_seconds:
            self._slot_seconds *= 2
            joined = self._slots[:, 0::2] + self._slots[:, 1::2]
            self._slots = np.pad(joined, ((0, 0), (0, SLOTS)))
        edges = np.arange(2 * SLOTS + 1) * self._slot_seconds
        for slots, spans in zip(self._slots, self._spans.values(), strict=True):
            if spans:
                lengths = np.diff(spans, prepend=0.0)
                lengths[0::2] = 0  # These lie between the spans.
                slots += np.diff(np.interp(edges, spans, lengths.cumsum()))
                spans.clear()
