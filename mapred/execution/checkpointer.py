"""What the engine tells a checkpoint and asks of it. These classes save nothing; their subclasses do."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from mapred.storage.store import Store
from mapred.types.datatype import DataType


class Loop:
    """How far an `iterate` has come."""

    def __init__(self, state: Any, rounds: int = 0, done: bool = False) -> None:
        self.state, self.rounds, self.done = state, rounds, done

    def finish_round(self, state: Any, done: bool) -> None:
        """Collective: move on to the state that a round gave, whose datasets are cached."""
        self.state, self.rounds, self.done = state, self.rounds + 1, done


class Checkpointer:
    def note_files(self, files: Sequence[str], how: str) -> None:
        """Collective: the driver reads these files, as the type and with the options that `how` describes."""

    def note_rows(self, store: Store) -> None:
        """Collective: the driver hands over these rows."""

    def note_input(self, description: str) -> None:
        """The driver uses an input that these words describe in full."""

    def note_read(self, rows: object) -> None:
        """A pipeline is about to read these stored rows."""

    def reduce(self, name: str, datatype: DataType, run: Callable[[], Store]) -> Store:
        """Collective: the result of a reduce, from `run` or from an earlier run of the job."""
        return run()

    def loop(self, first: Any) -> AbstractContextManager[Loop]:
        """Collective: an `iterate` with this first state, at its start or where an earlier run of the job left it."""
        return nullcontext(Loop(first))
