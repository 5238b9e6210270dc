"""What a job is told about its checkpoint."""

import math
import time
from dataclasses import dataclass, field
from pathlib import Path

SAVE_EVERY = 300.0


@dataclass
class StopRequests:
    """What asks this rank to save its work and stop. Signal handlers set the fields."""

    deadline: float = math.inf
    """A reading of `time.monotonic`."""
    is_asked: bool = False
    """Whether it should stop once it has got something done."""
    is_terminated: bool = False
    """Whether it must stop now, with whatever it can save."""
    is_overdue: bool = False
    """Whether it has been terminated for so long that a call in progress is given up."""
    is_committing: bool = False
    """Whether it has only the job's output left to put in place."""

    def is_due(self) -> bool:
        return self.is_asked or self.is_terminated or time.monotonic() >= self.deadline


@dataclass(frozen=True)
class CheckpointOptions:
    folder: Path
    arguments: dict[str, str]
    """What the job was called with, by the name that a refusal gives it. A restart must have the same."""
    save_every: float = SAVE_EVERY
    """The seconds between two saves of the work inside steps."""
    stop: StopRequests = field(default_factory=StopRequests)
