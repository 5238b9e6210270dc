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
"""The part of a job's time that it may spend so."""
_TRIFLE = SHARE / 10
_FIRST_SECONDS = 0.02
_FIRST_RATE = 500e6  # bytes a second, until a save has shown better
_TELLING_BYTES = 8 << 20


class Allowance:
    """Work that would take more than the allowance to save is not kept. Such work is quick to redo."""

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
        return needed <= _FIRST_SECONDS + SHARE * (time.monotonic() - self._start)

    def is_trifle(self, nbytes: int, seconds: float) -> bool:
        """Whether saving so many bytes is nothing beside the time that they took. One slow save must not lose those."""
        return nbytes / self.bytes_per_second <= _TRIFLE * seconds

    @contextmanager
    def spending(self) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self._spent += time.perf_counter() - started

    def store(self) -> Store:
        return Store(self._memory)

    def frames(self, messages: Iterable[PackedItems] = ()) -> Store:
        """A Store for a piece's messages."""
        frames = self.store()
        for message in messages:
            self.add_frame(frames, message)
        return frames

    def add_frame(self, frames: Store, message: PackedItems) -> None:
        frames.append(Primitive(to_message(*message)))

    def note_kept(self, nbytes: int) -> None:
        """So many more bytes wait for a save or, with a negative number, no longer do."""
        self._unsaved_bytes += nbytes

    def note_saved(self, nbytes: int, seconds: float) -> None:
        if nbytes >= _TELLING_BYTES:
            self.bytes_per_second = nbytes / seconds
