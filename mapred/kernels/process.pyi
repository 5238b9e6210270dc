from collections.abc import Callable, Iterable

class Neighbours:
    """A rank's connections to the ranks on its two sides, 0 and 1."""

    def watch(self, side: int, socket: int, if_dead: bytes, if_silent: bytes, delay: float) -> None:
        """Wait, without the GIL, until either end of a connection leaves.

        If the connection breaks first, this prints one of the texts after `delay` seconds, and ends the process with
        status 1. The neighbours then end too, without a word, and so does the whole ring.
        """

    def leave(self) -> None:
        """Tell the neighbours that the end of this process is no failure."""

def report_crashes(function: Callable[[int], None], signals: Iterable[int]) -> None:
    """Have a function called with the number of the first of these signals that comes, or with 0 if C calls `exit`.

    The process then ends as it would have. Only the first call sets the signals.
    """

def handler_library(number: int) -> bytes:
    """Give the path of the library that handles a signal, or empty bytes."""

def die_with_parent() -> None:
    """On Linux, have this process killed when its parent ends."""
