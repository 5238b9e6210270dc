from typing import Any

import numpy as np
from numpy.typing import NDArray

def count(counts: NDArray[np.int64], group_ids: NDArray[np.int32]) -> None:
    """Add one to `counts` at each id."""

def take(words: NDArray[np.uint64], group_ids: NDArray[np.int32]) -> NDArray[np.uint64]:
    """Give `words[group_ids]`, for ids that are known to be in range."""

def translate(indices: NDArray[np.int32], known: NDArray[np.int32], out: NDArray[np.int32]) -> bool:
    """Write `known[indices]` to `out`, and tell whether none of it is negative."""

def first_uses(indices: NDArray[np.int32], known: NDArray[np.int32]) -> NDArray[np.int32]:
    """Give the distinct indices at which `known` is -1, in order of first use, and set `known` to -2 there."""

def add(totals: NDArray[Any], group_ids: NDArray[np.int32], values: NDArray[Any]) -> bool:
    """Add each row of int64, uint64 or float64 values to its id's total, and tell whether an integer wrapped."""

def add_wide(totals: NDArray[np.uint8], group_ids: NDArray[np.int32], values: NDArray[np.uint8]) -> bool:
    """Do as `add` for the bytes of 128-bit integers. The values have a row of 16 bytes each."""

def extreme(best: NDArray[Any], group_ids: NDArray[np.int32], values: NDArray[Any], largest: bool) -> None:
    """Keep the smallest or largest value of each id, element by element. NaN wins, as in numpy."""

def within_digits(numbers: NDArray[np.uint8], digits: int) -> NDArray[np.bool_]:
    """Tell which of the 128-bit integers in these bytes have no more than so many decimal digits."""

def scatter(group_ids: NDArray[np.int32], cursors: NDArray[np.int64]) -> NDArray[np.int64]:
    """Give the stable order that puts each id's rows at its cursor, and advance the cursors."""

def scatter_words(
    out: NDArray[np.uint64], group_ids: NDArray[np.int32], words: NDArray[np.uint64], cursors: NDArray[np.int64]
) -> None:
    """Write each word to `out` at its id's cursor, which it advances."""

def largest(counts: NDArray[np.int64], wanted: int) -> NDArray[np.int64]:
    """Give the positions of the `wanted` largest counts, largest first. It is meant for a few."""

def range_of(starts: NDArray[np.uint64], words: NDArray[np.uint64]) -> NDArray[np.int32]:
    """Give for each word the position of the last of the rising `starts` that is not above it, or else 0."""

def ranges(starts: NDArray[np.int64], sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    """Give `range(start, start + size)` for each start and size, end to end."""
