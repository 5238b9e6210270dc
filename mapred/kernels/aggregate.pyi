from typing import Any

import numpy as np
from numpy.typing import NDArray

def count(counts: NDArray[np.int64], codes: NDArray[np.int32]) -> None:
    """Add one to `counts` at each code."""

def pick(words: NDArray[np.uint64], codes: NDArray[np.int32]) -> NDArray[np.uint64]:
    """`words[codes]`, for codes that are known to be in range."""

def add(totals: NDArray[Any], codes: NDArray[np.int32], values: NDArray[Any]) -> bool:
    """Add each row of int64, uint64 or float64 values to its code's total. True if an integer wrapped."""

def extreme(best: NDArray[Any], codes: NDArray[np.int32], values: NDArray[Any], largest: bool) -> None:
    """Keep the smallest or largest value of each code, element by element. NaN wins, as in numpy."""

def scatter(codes: NDArray[np.int32], cursors: NDArray[np.int64]) -> NDArray[np.int64]:
    """The stable order that puts each code's rows at its cursor. It advances the cursors."""

def deal(
    out: NDArray[np.uint64], codes: NDArray[np.int32], words: NDArray[np.uint64], cursors: NDArray[np.int64]
) -> None:
    """Write each word to `out` at its code's cursor, which it advances."""

def ranges(starts: NDArray[np.int64], sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    """`range(start, start + size)` for each start and size, end to end."""
