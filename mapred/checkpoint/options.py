"""What a job is told about its checkpoint."""

from dataclasses import dataclass, field
from pathlib import Path

from mapred.checkpoint.stop_requests import StopRequests

SAVE_EVERY = 300.0


@dataclass(frozen=True)
class CheckpointOptions:
    """Where a job keeps its checkpoint, how often it saves, and what asks it to stop."""

    folder: Path
    arguments: dict[str, str]
    """What the job was called with, by the name that a refusal gives it. A restart must have the same."""
    save_every: float = SAVE_EVERY
    """The seconds between two saves of the work inside steps."""
    stop: StopRequests = field(default_factory=StopRequests)
