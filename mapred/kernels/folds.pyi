from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Folds:
    """The sums, minima and maxima that are kept for some columns, in a row of state for each key."""

    def __init__(self, columns: Sequence[tuple[str, int, float]]) -> None:
        """Each column has an operation such as "sum int", the offset of its state in a key's row, and a limit.

        The limit is the magnitude that no sum of integers may pass, or that no float may.
        """

    def update(self, rows: NDArray[Any], group_ids: NDArray[np.int32], columns: list[NDArray[Any]]) -> int:
        """Count each pair in the first word of its key's row, and fold its values into the others.

        It gives how many pairs are done. It stops at a block that has a NaN, or that might pass a limit.
        """

    def set_bound(self, column: int, bound: float) -> None:
        """Say that no sum of a column is past this magnitude.

        Otherwise the bound assumes that one key has all values.
        """
