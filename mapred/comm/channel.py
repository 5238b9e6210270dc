"""How a job tells the -n that has started it how far it has come. mpiexec's own status cannot be trusted.

The words go among the job's standard error, which is the one thing that every launcher brings home from any host.
"""

import os
import re
from contextlib import suppress
from functools import cache

from mapred.comm.launchers import LAUNCH_VARIABLE

RUNNING = "running"
SAVING = "saving"
"""The ranks are running with a checkpoint. Any other word is the job's status, at its end."""
_START = b"\x1e"
_LONGEST = 40  # bytes of a word with its frame


class Channel:
    """A rank's end."""

    def __init__(self, launch: str | None) -> None:
        self.launch = launch
        """What all runs of the command have in common, or None if -n has not started this process."""
        self._stderr = os.dup(2) if launch else -1  # The app may send its own elsewhere.

    def framed(self, word: object) -> bytes:
        return _START + f"{self.launch} {word}\n".encode() if self.launch else b""

    def say(self, word: object) -> None:
        if self.launch:
            with suppress(OSError):
                os.write(self._stderr, self.framed(word))


@cache
def launcher_channel() -> Channel:
    return Channel(os.environ.pop(LAUNCH_VARIABLE, None))  # A job that this one starts is another job.


class ChannelListener:
    """The end in -n. It takes the words out of what the job prints."""

    def __init__(self, launch: str) -> None:
        self._pattern = re.compile(_START + launch.encode() + rb" (\w+)\r?\n")
        self._held = b""
        self.words: list[str] = []

    def text_in(self, data: bytes) -> bytes:
        """What the user should see of these next bytes. It holds back an end that may be the start of a word."""
        is_last = not data
        data = self._held + data
        self.words += [word.decode() for word in self._pattern.findall(data)]
        text = self._pattern.sub(b"", data)
        start = text.rfind(_START, -_LONGEST)
        cut = len(text) if is_last or start < 0 or b"\n" in text[start:] else start
        self._held = text[cut:]
        return text[:cut]

    @property
    def status(self) -> int | None:
        """What the job has said at its end, if it has. Later words come from ranks that its end has surprised."""
        return next((int(word) for word in self.words if word.isdecimal()), None)
