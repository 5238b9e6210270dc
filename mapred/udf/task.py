"""What a user's function needs of the rank that it runs on."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count, repeat
from typing import Any, NamedTuple

from mapred.compiler.job_compiler import Compiler
from mapred.io.rejects import Rejects
from mapred.metrics.progress import Progress
from mapred.scheduling.scheduler import Scheduler
from mapred.scheduling.work import WorkKind
from mapred.storage.memory import Memory
from mapred.udf.calls import CallLog
from mapred.udf.crashes import CrashedRecords


class Sharing(NamedTuple):
    """How some records or keys may be divided among the ranks."""

    batches: int
    """Into how many batches they are cut for a function that takes those, and may be slow."""
    is_movable: bool
    unit: Sequence[Any] | None = None
    """The fields of the `Unit` that their calls are saved under, unless that is the rank's own."""
    is_resumed: bool = False
    """Whether this rank has saved calls for them. Whole chunks then stay, as another rank would repeat those."""

    def for_chunks(self) -> Iterator["Sharing"]:
        """Give the sharing of each chunk that these records give. Later ones are cut less, as there are many then."""
        if self.batches == 1:
            return repeat(self)
        return (self._replace(batches=max(1, self.batches // number)) for number in count(1))


STAYS = Sharing(batches=1, is_movable=False)


class TaskContext(NamedTuple):
    """The services of this rank that running a user's function needs."""

    memory: Memory
    progress: Progress
    poll: Callable[[], None]
    """To be called every few milliseconds. It raises if another rank has failed."""
    compiler: Compiler
    scheduler: Scheduler
    logs: Mapping[WorkKind, CallLog] = {}
    """The log of each kind of call that is being saved."""
    rejects: Rejects | None = None
    """Where bad records go, if they are not errors."""
    crashed: CrashedRecords | None = None
    """The records at which earlier runs of the command have crashed, if such records are set aside."""
