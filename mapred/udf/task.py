"""What a user's function needs of the rank that it runs on."""

from collections.abc import Callable, Iterator
from itertools import count, repeat
from typing import NamedTuple

from mapred.metrics.progress import Progress
from mapred.scheduling.scheduler import Scheduler
from mapred.storage.memory import Memory
from mapred.udf.compiler.tiers import Compiler


class Sharing(NamedTuple):
    """How some records or keys may be divided among the ranks."""

    batches: int
    """Into how many batches they are cut for a function that takes those, and may be slow."""
    is_movable: bool

    def for_chunks(self) -> Iterator["Sharing"]:
        """The sharing of each chunk that these records give. Later ones are cut less, as there are many then."""
        if self.batches == 1:
            return repeat(self)
        return (Sharing(max(1, self.batches // number), self.is_movable) for number in count(1))


STAYS = Sharing(batches=1, is_movable=False)


class TaskContext(NamedTuple):
    memory: Memory
    progress: Progress
    poll: Callable[[], None]
    """To be called every few milliseconds. It raises if another rank has failed."""
    compiler: Compiler
    scheduler: Scheduler
