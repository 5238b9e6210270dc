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
    """A rank's end of the channel, which writes the words."""

    def __init__(self, launch: str | None) -> None:
        self.launch = launch
        """The random word that all runs of the command have in common, or None if -n has not started this process."""
        self._stderr = os.dup(2) if launch else -1  # The app may send its own elsewhere.

    def framed(self, word: object) -> bytes:
        """Give the bytes that say a word, which are empty if -n has not started this process."""
        if not self.launch:
            return b""
        return _START + f"{self.launch} {word}\n".encode()

    def say(self, word: object) -> None:
        """Tell -n a word, if it has started this process."""
        if self.launch:
            with suppress(OSError):
                os.write(self._stderr, self.framed(word))


@cache
def launcher_channel() -> Channel:
    """Give this process's one channel."""
    return Channel(os.environ.pop(LAUNCH_VARIABLE, None))  # A job that this one starts is another job.


class ChannelListener:
    """The end of the channel in -n. It takes the words out of what the job prints."""

    def __init__(self, launch: str) -> None:
        self._pattern = re.compile(_START + launch.encode() + rb" (\w+)\r?\n")
        self._held = b""
        self.words: list[str] = []

    def text_in(self, data: bytes) -> bytes:
        """Give what the user should see of these next bytes. Empty `data` means that no more will come.

        An end that may be the start of a word is held back for the next call.
        """
        is_last = not data
        data = self._held + data
        self.words += [word.decode() for word in self._pattern.findall(data)]
        text = self._pattern.sub(b"", data)

        start = text.rfind(_START, -_LONGEST)
        may_end_in_word = not is_last and start >= 0 and b"\n" not in text[start:]
        cut = start if may_end_in_word else len(text)
        self._held = text[cut:]
        return text[:cut]

    @property
    def status(self) -> int | None:
        """The status that the job has said at its end, if it has.

        Only the first counts: later ones come from ranks that did not expect the end.
        """
        return next((int(word) for word in self.words if word.isdecimal()), None)
