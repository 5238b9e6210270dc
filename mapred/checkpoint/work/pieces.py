"""The pieces of work that a log holds, and which of them make others needless."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeVar

from mapred.storage.store import Store


class Label(NamedTuple):
    """What a piece holds: some calls of a function, the rows that a split gave, or an aggregate's state."""

    content: Literal["calls", "rows", "state"]
    branch: int
    """The input of the pass that the piece is about."""
    first: int = 0
    stop: int = 0
    """The piece is about the splits from `first` up to `stop`. Calls that are not those of a split have none."""
    function: int = 0
    """The number of the calls' function in the step. This field and those below are only for calls."""
    owner: int = 0
    """The rank that owns the calls."""
    batches: int = 1
    """Into how many batches their split was cut."""
    note: Any = None

    @property
    def splits(self) -> range:
        return range(self.first, self.stop)


class KeptPiece(NamedTuple):
    """A piece that waits for the next save. Each column of `frames` is a message of `scheduling/wire.py`."""

    label: Label
    frames: Store


class Piece(NamedTuple):
    """A piece in a log."""

    label: Label
    log: str
    offset: int
    nbytes: int

    @staticmethod
    def from_json(fields: Sequence[Any]) -> "Piece":
        label, *place = fields
        return Piece(Label(*label), *place)


P = TypeVar("P", bound=Piece | KeptPiece)


def needed(pieces: Sequence[P]) -> list[P]:
    """Leave out what is about a split that a state covers, and the calls of a split whose rows are there."""
    # The states that do not overlap, in order, and the branch and the end of the splits of each.
    states: list[P] = []
    ends: list[tuple[int, int]] = []
    all_states = [piece for piece in pieces if piece.label.content == "state"]
    for piece in sorted(all_states, key=_widest_first):
        if not ends or ends[-1] <= (piece.label.branch, piece.label.first):
            states.append(piece)
            ends.append((piece.label.branch, piece.label.stop))

    def is_covered(label: Label) -> bool:
        index = bisect_right(ends, (label.branch, label.first))
        if index == len(states):
            return False
        covering = states[index].label
        return covering.branch == label.branch and label.first in covering.splits

    others = [each for each in pieces if each.label.content != "state"]
    others = [each for each in others if not (each.label.splits and is_covered(each.label))]
    rows = {(each.label.branch, each.label.splits): each for each in others if each.label.content == "rows"}
    calls = [each for each in others if each.label.content == "calls"]
    calls = [each for each in calls if (each.label.branch, each.label.splits) not in rows]
    return [*states, *rows.values(), *calls]


def _widest_first(piece: Piece | KeptPiece) -> tuple[int, int, int]:
    return piece.label.branch, piece.label.first, -piece.label.stop
