"""One rank's saved work for some functions of a step: what earlier runs have left, and what waits for the next save."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from mapred.checkpoint.work import log_file
from mapred.checkpoint.work.allowance import Allowance
from mapred.checkpoint.work.files import WorkFiles
from mapred.checkpoint.work.kept_calls import KeptCalls
from mapred.checkpoint.work.log_file import LogWriter
from mapred.checkpoint.work.pieces import KeptPiece, Label, Piece
from mapred.checkpoint.work.values import WorkValues
from mapred.columns.column import Bytes

_LEAST_SECONDS = 0.05  # A step that has kept less work than this is not worth a file.


class StepLog:
    """Holds the work that one rank has kept of a step, until a save writes it to the rank's log file."""

    def __init__(
        self,
        name: str,
        step: str,
        folder: Path,
        allowance: Allowance,
        new_writer: Callable[[str], LogWriter],
    ) -> None:
        """`name` is what a message calls the work, and `step` starts the names of its files.

        `new_writer` is told why earlier logs were dropped, if they were.
        """
        self.name = name
        self.step = step
        self._folder = folder
        self.allowance = allowance
        self._new_writer = new_writer
        self.writer: LogWriter | None = None
        self.values: WorkValues | None = None
        """What the functions read as the step began. Nothing is kept without these values."""
        self.files: WorkFiles | None = None
        self._look_again: Callable[[], WorkValues] | None = None
        self.obstacle = ""
        """Why no more of the work can be saved."""
        self.saved: list[Piece] = []
        """The pieces of all ranks from earlier runs."""
        self.is_of_other_ranks = False
        """Whether any of the saved pieces are from another number of ranks."""
        self.redone_for = ""
        """Why the logs of earlier runs did not hold, if there were any."""
        self.call_seconds = 0.0
        self._split_seconds = 0.0
        self._pieces: list[KeptPiece] = []
        self._calls: dict[str, tuple[Label, KeptCalls]] = {}
        """The kept calls with their label, by the label's `repr`."""
        self._lineage: list[dict[str, Any]] = []

    def start(self, look: Callable[[], WorkValues], files: WorkFiles) -> WorkValues:
        """Start to keep work. `look` gives the fingerprints of what the functions read."""
        self.values = look()
        self._look_again = look
        self.files = files
        files.note_names(self.values.names, self.values.given_names)
        if self.values.opaque:
            self.obstacle = f"{self.values.opaque}; if that does not change, pass it through borrow()"
        return self.values

    @property
    def is_keeping(self) -> bool:
        return self._look_again is not None and not self.obstacle

    @property
    def seconds(self) -> float:
        """About how long the work took that this run has kept. A call may be kept again as part of its split."""
        return max(self.call_seconds, self._split_seconds)

    @property
    def has_unsaved(self) -> bool:
        return bool(self._pieces or self._calls)

    def messages(self, piece: Piece) -> Iterator[Bytes]:
        return log_file.read_piece(self._folder, piece)

    def kept_calls(self, label: Label) -> KeptCalls:
        key = repr(label)
        if key not in self._calls:
            self._calls[key] = label, KeptCalls(label, self.allowance)
        _, calls = self._calls[key]
        return calls

    def keep(self, piece: KeptPiece, seconds: float) -> None:
        """Keep a split's rows or a state that took so long, in place of what it makes needless."""
        label = piece.label
        self._split_seconds += seconds

        def is_replaced(other: Label) -> bool:
            return other.branch == label.branch and bool(other.splits) and other.first in label.splits

        for key in [key for key, (other, _) in self._calls.items() if is_replaced(other)]:
            _, calls = self._calls.pop(key)
            self.allowance.note_kept(-calls.nbytes)
        if label.content == "state":
            self.allowance.note_kept(-sum(each.frames.nbytes for each in self._pieces if is_replaced(each.label)))
            self._pieces = [each for each in self._pieces if not is_replaced(each.label)]
        self._pieces.append(piece)
        self.allowance.note_kept(piece.frames.nbytes)

    def check(self) -> None:
        """Note what the unsaved work was made from, or drop it if the functions have changed what they read."""
        if not (self.is_keeping and self.has_unsaved):
            return
        assert self.values and self.files and self._look_again
        changed = self.values.first_changed(self._look_again())
        if changed:
            remedy = "use a counter or functools.cache or, if it cannot change the result, pass it through borrow()"
            self.give_up(f"it changes {changed}; {remedy}")
            return
        if not (self.writer or self._lineage):
            self._lineage.append({"values": self.values.to_json()})
        self._lineage.append(self.files.take())

    def give_up(self, obstacle: str) -> None:
        """Drop the unsaved work, and keep no more, for this reason."""
        self.obstacle = obstacle
        self.drop()

    def end(self) -> None:
        """Check the unsaved work a last time, as the driver may now change what the ended step's functions read."""
        if self.seconds < _LEAST_SECONDS and not self.writer:
            self.drop()
        self.check()
        self.values = None
        self.files = None
        self._look_again = None
        self.saved = []

    def save(self) -> None:
        """Write the work that has been checked."""
        if not self.has_unsaved:
            return
        self.writer = self.writer or self._new_writer(self.redone_for)
        for entry in self._lineage:
            self.writer.add_lineage(entry)
        self._lineage = []

        pieces = list(self._pieces)
        for _, calls in self._calls.values():
            pieces += calls.take()
        nbytes = sum(piece.frames.nbytes for piece in pieces)
        self.drop()

        started = time.perf_counter()
        self.writer.append(pieces)
        self.allowance.note_saved(nbytes, time.perf_counter() - started)

    def discard(self) -> None:
        """Forget all of the step's work, remove the log's file, and keep no more."""
        self.drop()
        self._look_again = None
        self.values = None
        if self.writer:
            self.writer.remove()
            self.writer = None

    def drop(self) -> None:
        """Forget what has not been saved."""
        self.allowance.note_kept(-sum(piece.frames.nbytes for piece in self._pieces))
        self.allowance.note_kept(-sum(calls.nbytes for _, calls in self._calls.values()))
        self._pieces = []
        self._calls = {}
