"""Breaking off a long call in the interpreter, so that machine code can do its record instead.

The interpreter's loop looks at the clock only between calls. So while a function is new, a timer looks during them.
"""

import signal
import sys
import threading
from types import FrameType

from mapred.compiler.tiers import Tiers
from mapred.kernels.builders import RowLoop

_TICK_SECONDS = 0.05


class BrokenOff(BaseException):
    """Raised inside a user's function that is known to have no side effects, and not to catch this."""


class CallTimer:
    """A block in which a loop calls a function. It raises BrokenOff in a call that machine code can take over.

    It does nothing outside the main thread, or if the program has its own use for the timer of processor time.
    """

    def __init__(self, tiers: Tiers, loop: RowLoop, has_given_results: bool) -> None:
        """`has_given_results` says that the loop's current call has passed results on, and so must run to its end."""
        self._tiers = tiers
        self._loop = loop
        self._first_call = loop.position + 1 if has_given_results else loop.position
        """The position of the first call that may be broken off."""
        self._call = -1
        """The position of the call that was running at the last tick."""
        self._seconds = 0.0
        """For how long that call has run."""
        self._caller: FrameType | None = None
        """The frame that runs the loop, while the timer is on."""

    def __enter__(self) -> None:
        is_unused = signal.getsignal(signal.SIGVTALRM) in (signal.SIG_DFL, signal.SIG_IGN)
        if is_unused and threading.current_thread() is threading.main_thread():
            self._caller = sys._getframe(1)
            signal.signal(signal.SIGVTALRM, self._on_tick)
            signal.siginterrupt(signal.SIGVTALRM, False)  # A system call that a tick interrupts starts again.
            signal.setitimer(signal.ITIMER_VIRTUAL, _TICK_SECONDS, _TICK_SECONDS)

    def __exit__(self, *exception: object) -> None:
        if self._caller:
            self._caller = None
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.signal(signal.SIGVTALRM, signal.SIG_IGN)  # A last tick may be on its way, and would end the process.

    def _on_tick(self, number: int, frame: FrameType | None) -> None:
        """Handle the timer's signal: time the running call, and break it off if machine code can take over."""
        if self._loop.position != self._call:
            self._call = self._loop.position
            self._seconds = 0.0
        self._seconds += _TICK_SECONDS
        if self._call >= self._first_call and self._is_in_call(frame) and self._tiers.can_take_over(self._seconds):
            raise BrokenOff

    def _is_in_call(self, frame: FrameType | None) -> bool:
        """Tell whether the loop has reached a frame through no code of mapred's, which must not be broken off."""
        if frame is self._caller:
            return False
        while frame and frame is not self._caller:
            if frame.f_globals.get("__name__", "").partition(".")[0] == "mapred":
                return False
            frame = frame.f_back
        return frame is not None and self._loop.position == self._loop.ended
