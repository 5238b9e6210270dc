"""Saying which function has killed its process, and at which record, from the handler of the fatal signal."""

import os
import signal
import sys
import threading
import time
import weakref

from mapred.errors import Crash, running_block
from mapred.kernels.process import handler_library, report_crashes
from mapred.scheduling.executor import Executor

_SIGNALS = signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT
_ONLY_REPORTING = b"python", b"libucs", b"mpi", b"open-pal", b"fabric", b"psm"
"""Libraries whose handlers just print a backtrace. Another, such as a JVM, may need a signal in order to work."""
_OWNER_SECONDS = 5.0  # The rank that owns a record has so long to report the crash.
_executors: "weakref.WeakSet[Executor]" = weakref.WeakSet()


def watch_for_crashes(executor: Executor) -> None:
    """Have a crash in a user's function reported. The executor can tell the owner of a record that it has borrowed."""
    _executors.add(executor)
    report_crashes(_report, filter(_is_free, _SIGNALS))


def _is_free(number: int) -> bool:
    """Tell whether a signal may be taken over: it has no handler, or one that only prints a backtrace."""
    library = os.path.basename(handler_library(number))
    return not library or any(name in library for name in _ONLY_REPORTING)


def _report(number: int) -> None:
    """Name the user's function that was running, if any, when this signal came. The number 0 stands for `exit()`."""
    block = running_block(sys._current_frames().get(threading.main_thread().ident or 0))
    if block is None:
        return
    block.on_crash()

    cause = signal.Signals(number).name if number else "a call of exit() in C"
    where = block.where()
    place = f"{where}: " if where else ""
    message = f"{place}{block.function} has killed its process on {os.uname().nodename}, with {cause}"
    crash = Crash(message, function=block.function, where=where)

    is_borrowed = "\0" in place  # Only the rank that owns the record knows its line.
    if is_borrowed and any(executor.send_crash_home(crash) for executor in _executors):
        time.sleep(_OWNER_SECONDS)
        crash.message = message.removeprefix(place)
    os.write(2, f"mapred: {crash}\n".encode())
    time.sleep(0.1)  # The launcher drops text that it has not yet passed on.
