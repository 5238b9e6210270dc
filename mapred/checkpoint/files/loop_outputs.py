"""The files and folders that the rounds of a loop write. Only rank 0 keeps track of them.

A restart skips the saved rounds, so it relies on what they wrote. That is sound only if nothing has replaced it since.
"""

from mapred.checkpoint.files.fingerprints import MISSING, exists, portable, stamp
from mapred.checkpoint.manifest import Lineage
from mapred.io.filesystem import real_path
from mapred.io.own_files import OwnFiles

_MUST_STAY = "must stay"
"""The stamp of what a round has added to a folder. No later round makes up for it."""


class LoopOutputs:
    """The outputs that the round in progress has written, and the earlier outputs that it has read."""

    def __init__(self, own: OwnFiles) -> None:
        self._own = own
        self._written: dict[str, str] = {}
        """The stamp of each output that the round has written."""
        self._carried: set[str] = set()
        """The job's outputs that the round has read without having written them itself."""

    def note_written(self, path: str, added: str | None) -> None:
        """Note that a round has written this output. If it kept earlier parts there, `added` stands for its own."""
        if added is not None:
            self._written[portable(real_path(added))] = _MUST_STAY
        path = portable(real_path(path))
        self._written[path] = stamp(path)

    def note_read(self, file: str) -> None:
        """Note that a round reads this file, which the job may have written."""
        output = self._own.written_as(file)
        if output and portable(output) not in self._written:
            self._carried.add(portable(output))

    def take(self) -> tuple[dict[str, str], list[str]]:
        """Give and forget the `outputs` and the `carried` for the lineage of the round that has just ended."""
        found = self._written, sorted(self._carried)
        self._written = {}
        self._carried = set()
        return found

    def first_change(self, saved: Lineage, finished: bool) -> str | None:
        """Say which output was replaced, where the rounds that are left cannot make up for it, or give None."""
        carried = set(saved.carried)
        for path, earlier in saved.outputs.items():
            if earlier == _MUST_STAY:
                if not exists(path):
                    return f"{path}, which the saved rounds added to an output, is gone"
                continue
            matters = path in carried or (finished and self._own.is_written(path))
            if matters and stamp(path) not in (earlier, MISSING):
                return f"{path} is no longer as the saved rounds left it"
        return None
