"""How much time a rank may spend on keeping and saving its work."""

import copy
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from mapred.columns.column import Primitive
from mapred.scheduling.wire import to_message
from mapred.scheduling.work import PackedItems
from mapred.storage.memory import Memory
from mapred.storage.store import Store

SHARE = 0.04
"""The part of a job's time that a rank may spend on keeping and saving work."""
_NEGLIGIBLE_SHARE = SHARE / 10
_INITIAL_SECONDS = 0.02  # The allowance at the start of a job.
_FIRST_RATE = 500e6  # bytes a second, until a save has shown better
_LEAST_MEASURED_BYTES = 8 << 20  # A smaller save says too little about the rate.


class Allowance:
    """The time that a rank has to keep and save work. Work that needs more is not kept, as it is quick to redo."""

    def __init__(self, memory: Memory) -> None:
        self._start = time.monotonic()
        self._spent = 0.0
        self._unsaved_bytes = 0
        self.bytes_per_second = _FIRST_RATE
        # Kept work has memory of its own, so that what else spills does not depend on timing.
        self._memory = copy.copy(memory)
        self._memory.free = memory.kept

    def covers(self, nbytes: int) -> bool:
        """Whether there is time to save so many more bytes."""
        needed = self._spent + (self._unsaved_bytes + nbytes) / self.bytes_per_second
        return needed <= _INITIAL_SECONDS + SHARE * (time.monotonic() - self._start)

    def is_trifle(self, nbytes: int, seconds: float) -> bool:
        """Whether the time to save so many bytes is negligible beside the seconds that it took to make them.

        Such work is always kept, so that one slow save cannot lose it.
        """
        return nbytes / self.bytes_per_second <= _NEGLIGIBLE_SHARE * seconds

    @contextmanager
    def spending(self) -> Iterator[None]:
        """A block whose time is taken from the allowance."""
        started = time.perf_counter()
        try:
            yield
        finally:
            self._spent += time.perf_counter() - started

    def store(self) -> Store:
        """Make an empty Store in the memory for kept work."""
        return Store(self._memory)

    def frames(self, messages: Iterable[PackedItems] = ()) -> Store:
        """Make a Store for a piece's messages, with these as its first."""
        frames = self.store()
        for message in messages:
            self.add_frame(frames, message)
        return frames

    def add_frame(self, frames: Store, message: PackedItems) -> None:
        frames.append(Primitive(to_message(*message)))

    def note_kept(self, nbytes: int) -> None:
        """Note that so many more bytes wait for a save or, with a negative number, no longer do."""
        self._unsaved_bytes += nbytes

    def note_saved(self, nbytes: int, seconds: float) -> None:
        """Learn the rate of saving from a save of so many bytes."""
        if nbytes >= _LEAST_MEASURED_BYTES:
            self.bytes_per_second = nbytes / seconds
