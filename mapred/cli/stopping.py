"""The signals that ask a job to save its work and stop: SIGUSR1 once it has got something done, and SIGTERM at once."""

import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from traceback import walk_stack
from types import FrameType
from typing import TYPE_CHECKING

from mapred.checkpoint.stop_requests import StopRequests
from mapred.comm.launchers import ELAPSED_VARIABLE
from mapred.errors import Stopped
from mapred.metrics.log import log

if TYPE_CHECKING:
    from mapred.comm.communicator import Communicator

_START = time.monotonic()
_GRACE_SECONDS = 1.0  # After SIGTERM, a call of the user's function has so long to end.
_requests = StopRequests()


def listen_for_stop(*, may_save: bool) -> None:
    """Take the signals that `__main__` has held back. Unless the job `may_save`, SIGTERM ends it as any process."""
    signal.signal(signal.SIGUSR1, _ask)
    if may_save:
        _handle_sigterm()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGUSR1, signal.SIGTERM])


def take_signals() -> Sequence[int]:
    """Give the signals that have come so far. From now on, the caller handles SIGUSR1 and SIGTERM."""
    _requests.is_committing = True
    signals = []
    if _requests.is_asked:
        signals.append(signal.SIGUSR1)
    if _requests.is_terminated:
        signals.append(signal.SIGTERM)
    return signals


def stop_requests(time_limit: float | None) -> StopRequests:
    """Give a job with a checkpoint its view of the requests to stop, with a deadline if it has a time limit."""
    if time_limit is not None:
        earlier_attempts = float(os.environ.pop(ELAPSED_VARIABLE, 0))
        _requests.deadline = _START + time_limit - earlier_attempts
    return _requests


def save_nothing() -> None:
    """Let SIGTERM end the process, as the job has turned out to have no checkpoint."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if _requests.is_terminated:
        signal.raise_signal(signal.SIGTERM)


def commit_regardless() -> None:
    """Stop only in work for other ranks from now on, as this rank has worked out all its rows of the job's output."""
    _requests.is_committing = True
    _handle_sigterm()


def finish_regardless() -> None:
    """Ignore both signals. The job has ended, and neither may keep it from saying how."""
    _requests.is_committing = True
    for number in signal.SIGUSR1, signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)  # Unlike a handler, this lasts while Python shuts down.


def _ask(number: int, frame: FrameType | None) -> None:
    _requests.is_asked = True


def _handle_sigterm() -> None:
    _wakeup_pipe()
    signal.signal(signal.SIGTERM, _terminate)


@cache
def _wakeup_pipe() -> int:
    """Start the thread that repeats SIGTERM, and give the end of the pipe that wakes it.

    Python misses a signal that comes just as a call begins to block, but its handler in C still writes to this pipe.
    """
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))  # A child's signals are its own.
    threading.Thread(target=_repeat_sigterm, args=[signals], name="mapred stop", daemon=True).start()
    return wakeup


def _terminate(number: int, frame: FrameType | None) -> None:
    """The engine stops at its next poll. If the user's code does not let it come to one, this interrupts that code."""
    if not _requests.is_terminated:
        _requests.is_terminated = True
        os.write(_wakeup_pipe(), bytes([number]))  # An event loop may have put its own pipe in the place of ours.
    elif _requests.is_overdue and _is_in_users_code(frame):
        raise Stopped


def _is_in_users_code(frame: FrameType | None) -> bool:
    """Tell whether a frame runs the user's code or a library for that, and not mapred or a library for mapred."""
    from mapred.udf.user_modules import PACKAGE, is_users  # It loads numpy, which -n does without.

    for each, _ in walk_stack(frame):
        if each.f_code.co_filename.startswith(PACKAGE):
            return False
        if is_users(each.f_globals.get("__name__", "")):
            return True
    return False


def _repeat_sigterm(signals: int) -> None:
    """Wait for SIGTERM in the pipe `signals`, and after a time of grace keep sending it to the main thread."""
    while True:
        arrived = os.read(signals, 256)
        is_ours = signal.getsignal(signal.SIGTERM) is _terminate
        if signal.SIGTERM in arrived and is_ours:
            break
    time.sleep(_GRACE_SECONDS)
    _requests.is_overdue = True
    while not _requests.is_committing:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
        time.sleep(_GRACE_SECONDS / 4)


@contextmanager
def warning_of_stops(comm: "Communicator") -> Iterator[None]:
    """Collective: run a job with no checkpoint. After SIGUSR1 it warns and goes on, as stopping would lose its work."""
    warned = False

    def warn(signalled: bool) -> None:
        nonlocal warned
        if signalled and not warned and comm.rank == 0:
            warned = True
            log.warning("SIGUSR1 asks the job to save its work and stop, but there is no --checkpoint, so it goes on")

    comm.agreement.watchers.append(lambda: warn(_requests.is_asked))
    yield
    warn(comm.any(_requests.is_asked))
