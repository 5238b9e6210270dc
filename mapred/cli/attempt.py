"""One run of mpiexec under -n: passing on its text and the signals, and learning from the job itself how it ended."""

import math
import os
import select
import signal
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from mapred.cli.stopping import take_signals
from mapred.comm.channel import SAVING, ChannelListener
from mapred.kernels.process import die_with_parent

_LOOK_SECONDS = 0.05
_SAVING_SECONDS = 5.0  # Some launchers kill their ranks on SIGTERM, so those are first asked to stop for so long.
# After a lost host, mpiexec may wait for good. It has so long to end once the job has, and then once it is told to.
_AFTER_FAILURE = 10.0
_AFTER_SUCCESS = 600.0
_AFTER_SIGTERM = 40.0
_AFTER_GIVING_UP = 3.0


class Signals:
    """The signals that this process has got and has not yet passed on to mpiexec."""

    def __init__(self) -> None:
        self.pending: list[int] = []
        self.fatal: int | None = None
        """The first signal that is meant to end the job, and so the retrying too."""
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGUSR1:
            signal.signal(number, self._note)
        for earlier in take_signals():
            self._note(earlier, None)

    def _note(self, number: int, frame: object) -> None:
        self.pending.append(number)
        if number != signal.SIGUSR1:
            self.fatal = self.fatal or number


class Attempt:
    """One mpiexec, which starts when this is made. Its standard error passes through this process."""

    def __init__(self, line: Sequence[str], env: Mapping[str, str], launch: str, signals: Signals) -> None:
        self._signals = signals
        self._listener = ChannelListener(launch)
        self._due: dict[int, float] = {}
        """When mpiexec is to get each signal."""
        self._text, theirs = os.pipe()
        self._pid = os.fork()
        if not self._pid:
            _become(line, env, theirs)
        os.close(theirs)

    def status(self) -> int:
        """Wait for mpiexec to end, and give the job's exit status. A run is done only if the job says so."""
        launcher_status = self._wait()
        if self._listener.status is not None:
            return self._listener.status
        if not self._listener.words and launcher_status in (0, 2):
            return launcher_status  # With no word at all, the launcher has been set to send standard error elsewhere.
        return 1

    def _wait(self) -> int:
        """Pass on text and signals until mpiexec ends, and give its own exit status."""
        has_text = True
        while True:
            ended, wait_status = os.waitpid(self._pid, os.WNOHANG)
            if ended:
                break
            if not has_text:
                time.sleep(_LOOK_SECONDS / 50)
            elif self._is_readable(within=_LOOK_SECONDS):
                has_text = self._relay()
            self._plan_signals()
            self._send_signals()
        while has_text and self._is_readable(within=0):  # What it has started may still hold the pipe.
            has_text = self._relay()
        os.close(self._text)
        return os.waitstatus_to_exitcode(wait_status)

    def _is_readable(self, *, within: float) -> bool:
        readable, _, _ = select.select([self._text], [], [], within)
        return bool(readable)

    def _relay(self) -> bool:
        """Pass on some of the job's standard error, and tell whether more may come."""
        data = os.read(self._text, 1 << 16)
        text = self._listener.text_in(data)
        with suppress(OSError):  # A reader that has left is no reason to end the job.
            while text:
                written = os.write(2, text)
                text = text[written:]
        return bool(data)

    def _plan_signals(self) -> None:
        """Decide when mpiexec gets the signals that have come, and those that end it if it outlives the job."""
        words = self._listener.words
        pending = self._signals.pending
        for number in list(pending):
            if number == signal.SIGUSR1 and not words:
                continue  # It would end ranks that have no handler yet.
            pending.remove(number)
            if number == signal.SIGTERM and SAVING in words:
                self._plan(signal.SIGUSR1, 0)
                self._plan(signal.SIGTERM, _SAVING_SECONDS)
            else:
                self._plan(number, 0)
            if number == signal.SIGTERM:
                self._plan(signal.SIGKILL, _AFTER_SIGTERM)
        if self._listener.status is not None and signal.SIGKILL not in self._due:
            seconds = _AFTER_FAILURE if self._listener.status else _AFTER_SUCCESS
            self._plan(signal.SIGTERM, seconds)
            self._plan(signal.SIGKILL, seconds + _AFTER_GIVING_UP)

    def _plan(self, number: int, seconds: float) -> None:
        self._due[number] = min(self._due.get(number, math.inf), time.monotonic() + seconds)

    def _send_signals(self) -> None:
        for number in [number for number, due in self._due.items() if due <= time.monotonic()]:
            del self._due[number]
            os.kill(self._pid, number)


def _become(line: Sequence[str], env: Mapping[str, str], stderr: int) -> None:
    """Replace this forked process with mpiexec. It never returns."""
    try:
        die_with_parent()
        os.dup2(stderr, 2)
        os.execve(line[0], list(line), env)
    except OSError as error:
        os.write(2, f"mapred: cannot start {line[0]}: {error.strerror}\n".encode(errors="backslashreplace"))
    finally:
        os._exit(1)
