from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapred.kernels.work_range import WorkRange

PROJECTION: int
"""An entry for `Runtime.run` that claims all the rows that it can, and does nothing with them."""

class Runtime:
    """The memory that compiled functions work in. They call `poll` every few milliseconds."""

    def __init__(self, arena_bytes: int, poll: Callable[[], None]) -> None: ...
    @property
    def row(self) -> int:
        """The record at hand."""

    def run(
        self,
        entry: int,
        parameters: NDArray[np.int64],
        start: int,
        stop: int,
        unstarted: WorkRange,
        seconds: float,
        *,
        breaks_off: bool,
    ) -> tuple[int, int, int]:
        """Call machine code. Give the row that it stopped before, how many rows it gave up, and where it last did.

        The row `start` is the item that was last claimed in `unstarted`, and the code claims the later ones there.
        After so many `seconds`, it ends with the record at hand or, if it `breaks_off`, before that record.
        """

def address_of(data: bytes | NDArray[Any]) -> int:
    """Give the address of the first byte or element."""

def items_of(container: Iterable[object]) -> list[object]:
    """Give the items of a list or a set, or each key of a dict and then its value."""

def have_same_items(containers: Iterable[tuple[object, list[object]]]) -> bool:
    """Tell whether each container still holds the very objects that `items_of` gave for it, in the same order."""

def addresses() -> dict[str, int]:
    """Give the address of each routine that compiled code may call, by its name."""
