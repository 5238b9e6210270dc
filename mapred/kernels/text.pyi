import numpy as np
from numpy.typing import NDArray

def lines(data: NDArray[np.uint8]) -> NDArray[np.int64]:
    """Give the (start, stop) of each line, without its LF, CRLF or CR."""

def words(data: NDArray[np.uint8], spans: NDArray[np.int64]) -> NDArray[np.int64]:
    """Give the (start, stop) of each word that `str.split` finds in these spans."""

def non_ascii(data: NDArray[np.uint8]) -> bytes:
    """Give each run of non-ASCII bytes and the byte after it. That is valid UTF-8 exactly when `data` is."""

def lower(data: NDArray[np.uint8], spans: NDArray[np.int64]) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Apply `str.lower` to each span, and give the data and the spans of the results."""
