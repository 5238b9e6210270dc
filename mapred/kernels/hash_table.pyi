import numpy as np
from numpy.typing import NDArray

class Table:
    """Numbers distinct keys from 0. The keys are all 8-byte words, or all spans of any length."""

    def __init__(self, words: bool) -> None: ...
    def __len__(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    def reserve(self, keys: int, size: int) -> None:
        """Make room for so many more keys, of `size` bytes in all."""

    def intern(self, data: NDArray[np.uint8], spans: NDArray[np.int64] | None, adding: bool) -> NDArray[np.int32]:
        """Give each key's id. An unknown key gets the next one if `adding`, and -1 otherwise."""

    def keys(self) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
        """Give the keys' bytes in order of their ids and, unless they are words, their offsets."""
