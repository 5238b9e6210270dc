"""What asks a rank to save its work and stop."""

import math
import time


class StopRequests:
    """The requests that ask a rank to save its work and stop. Signal handlers set its fields."""

    def __init__(self) -> None:
        self.deadline = math.inf
        """When the rank should stop, as a reading of `time.monotonic`."""
        self.is_asked = False
        """Whether the rank should stop once it has got something done."""
        self.is_terminated = False
        """Whether the rank must stop now, with whatever it can save."""
        self.is_overdue = False
        """Whether the rank has been terminated for so long that a call in progress is given up."""
        self.is_committing = False
        """Whether the rank has only the job's output left to put in place."""

    def is_due(self) -> bool:
        return self.is_asked or self.is_terminated or time.monotonic() >= self.deadline
