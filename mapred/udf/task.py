"""What a user's function needs of the rank that it runs on."""

from collections.abc import Callable
from typing import NamedTuple

from mapred.metrics.progress import Progress
from mapred.storage.memory import Memory
from mapred.udf.compiler.tiers import Compiler


class TaskContext(NamedTuple):
    memory: Memory
    progress: Progress
    poll: Callable[[], None]
    """To be called every few milliseconds. It raises if another rank has failed."""
    compiler: Compiler
