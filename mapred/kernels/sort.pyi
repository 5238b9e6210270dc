from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Keys: TypeAlias = tuple[NDArray[Any], ...]
"""Contiguous arrays: uint64 words alone, or the spans of byte strings and their data."""

def argsort(keys: _Keys, reverse: bool) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Give the stable order of the keys, and for each place in it whether its key differs from the one before."""

def search(bounds: _Keys, keys: _Keys, reverse: bool) -> NDArray[np.int32]:
    """Give for each key twice the number of sorted bounds that come before it, plus 1 if the next is equal to it."""

def compare(keys: _Keys, others: _Keys) -> NDArray[np.int8]:
    """Give -1, 0 or 1 as each key is before, equal to or after the same row of `others`, or its only row."""
