"""What the engine tells a checkpoint and asks of it. These classes save nothing; their subclasses do."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from mapred.storage.store import Store
from mapred.types.datatype import DataType


class LoopProgress:
    """How far an `iterate` has come."""

    def __init__(self, state: Any, rounds: int = 0, done: bool = False) -> None:
        self.state = state
        self.rounds = rounds
        self.done = done

    def finish_round(self, state: Any, done: bool) -> None:
        """Collective: move on to the state that a round gave, whose datasets are cached."""
        self.state = state
        self.rounds = self.rounds + 1
        self.done = done


class Checkpointer:
    """Is told of a job's inputs and outputs, and asked for saved results. This base class saves nothing."""

    def number_dataset(self) -> int:
        """Give a number for a new dataset, which is the same when the driver runs again."""
        return 0

    def note_values(self, owner: str, values: Mapping[str, object]) -> None:
        """The driver gives these values, by what a message calls each, to a function or a method."""

    def note_step(self, step: object) -> None:
        """The driver is about to iterate this function."""

    def note_files(self, names: Sequence[str], files: Sequence[str], how: str) -> str:
        """Collective: the driver reads the files that these names stand for, in the way that `how` describes.

        It gives the input's identity, which is the same in a restart only if the records are.
        """
        return ""

    def name_append(self) -> str | None:
        """Collective: give 16 hex digits for the append that is about to start, or None if the job has no checkpoint.

        Every run from one checkpoint folder gives this append the same name, and no other has it. So it must replace
        the parts that bear its name.
        """
        return None

    def note_output(self, path: str, *, added: str | None = None) -> None:
        """The driver has written this file or folder.

        If earlier parts may remain there, `added` is a path that, on rank 0, exists for as long as the new ones do.
        """

    def note_success(self) -> None:
        """All ranks have come to the end of the job. It does not communicate."""

    def note_rows(self, datatype: DataType, store: Store) -> None:
        """Collective: the driver hands over these rows."""

    def note_input(self, description: str) -> None:
        """The driver uses an input that these words describe in full."""

    def note_read(self, rows: object) -> None:
        """A pipeline is about to read these stored rows."""

    def watching(self) -> AbstractContextManager[None]:
        """Give a block in which the user's functions run for a dataset that later steps may use."""
        return nullcontext()

    def close(self) -> None:
        """The job has ended, for whatever reason. It does not communicate."""

    def reduce(self, name: str, datatype: DataType, run: Callable[[], Store]) -> Store:
        """Collective: give the result of a reduce, from `run` or from an earlier run of the job."""
        return run()

    def loop(self, first: Any, max_rounds: int) -> AbstractContextManager[LoopProgress]:
        """Collective: enter an `iterate` with this first state, at its start or where an earlier run left it."""
        return nullcontext(LoopProgress(first))
