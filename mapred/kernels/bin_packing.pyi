import numpy as np
from numpy.typing import NDArray

def least_loaded(
    costs: NDArray[np.float64], copies: NDArray[np.int64], ranks: int, loads: NDArray[np.float64] | None = None
) -> NDArray[np.int32]:
    """Put the copies of each item in turn on the least loaded ranks, one on each. Gives every copy's rank.

    The ranks start with `loads`, or empty.
    """

def swap(costs: NDArray[np.float64], owners: NDArray[np.int32], loads: NDArray[np.float64], goal: float) -> None:
    """Swap items between full and empty ranks, in place, until no load is over `goal` or no swap helps."""
