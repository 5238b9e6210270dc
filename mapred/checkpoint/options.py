"""What a job is told about its checkpoint."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple


class CheckpointOptions(NamedTuple):
    folder: Path
    arguments: dict[str, str]
    """What the job was called with, by the name that a refusal gives it. A restart must have the same."""
    must_stop: Callable[[], bool] = lambda: False
    """Asked at each saved point."""
