"""What compiling takes, and whether its result is any faster than the interpreter."""

import math
from dataclasses import dataclass

FIRST_SECONDS = 0.3
"""The time to compile a short function, with loading LLVM."""
LATER_SECONDS = 0.03
"""The time to compile a short function once LLVM is loaded."""
ITEM_SECONDS = 1e-6
"""The time to copy one item of a container from outside."""
ITEM_BYTES = 200
"""The memory that the copy of one item takes."""
BYTE_SECONDS = 1e-8
"""A guess at the interpreter's time for a byte of a record, until there is a measurement."""
CALL_SECONDS = 1e-7
"""The least that the interpreter takes for a record."""
_INSTRUCTION_SECONDS = 2e-4
_PAIR_SECONDS = 2e-8  # LLVM's time grows with the square of a function's length.
_USUAL_INSTRUCTIONS = 1500
_FIRST_TRIAL_SECONDS = 0.1
"""How long machine code runs before its speed is first compared with the interpreter's."""
TRIAL_SECONDS = 0.01
"""How long the interpreter runs in a trial."""
_CHECK_BACKOFF = 4  # The speeds are next compared when the machine code has run this many times as long.
_MUCH_SLOWER = 1.2


def instructions_within(seconds: float) -> float:
    """Give how many instructions can be compiled in `seconds`, but at least a usual function's number."""
    # Solve _PAIR_SECONDS * n**2 + _INSTRUCTION_SECONDS * n = seconds for n.
    root = math.sqrt(_INSTRUCTION_SECONDS**2 + 4 * _PAIR_SECONDS * seconds)
    return max(_USUAL_INSTRUCTIONS, (root - _INSTRUCTION_SECONDS) / (2 * _PAIR_SECONDS))


@dataclass
class Trials:
    """Decides when to hold a trial, which times the machine code and the interpreter on the same records.

    Records differ, so the speeds of the two on different records only give a suspicion.
    """

    seconds: float = 0.0
    """What the machine code has taken so far."""
    due_at: float = _FIRST_TRIAL_SECONDS
    """The value of `seconds` at which the speeds are next compared."""
    interpreted_seconds: float | None = None
    """What the interpreter has taken for the records of the trial, while there is one."""

    @property
    def is_running(self) -> bool:
        return self.interpreted_seconds is not None

    def note_run(self, seconds: float, expected_in_interpreter: float) -> None:
        """Count a run of the machine code, and start a trial if one is due and the code seems slower.

        `expected_in_interpreter` is what the interpreter might have taken for all the runs so far.
        """
        self.seconds += seconds
        if self.seconds >= self.due_at:
            self.due_at = _CHECK_BACKOFF * self.seconds
            if self.seconds > expected_in_interpreter:
                self.interpreted_seconds = 0.0

    def is_lost(self, seconds: float, fallback_share: float) -> bool:
        """End the trial, in which the machine code took `seconds`, and tell whether the interpreter is faster."""
        interpreted = self.interpreted_seconds or 0.0
        self.interpreted_seconds = None
        is_telling = max(seconds, interpreted) > TRIAL_SECONDS / 2
        with_fallback_rows = seconds + fallback_share * interpreted
        return is_telling and with_fallback_rows > _MUCH_SLOWER * interpreted
