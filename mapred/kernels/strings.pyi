from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Data: TypeAlias = NDArray[np.uint8]
_Spans: TypeAlias = NDArray[np.int64]

def gather(data: _Data, spans: _Spans) -> tuple[_Data, _Spans]:
    """Copy the strings end to end into a buffer of their own, and give that with their new spans."""

def gather_parts(parts: list[tuple[_Data, _Spans, bool]]) -> tuple[_Data, _Spans]:
    """Do as `gather` for several parts.

    A part's flag says that it has strings, and that those lie end to end already.
    """

def between(offsets: NDArray[np.integer[Any]]) -> _Spans:
    """Give the span from each offset to the next. Offsets have 32 or 64 bits."""

def spans_at(offsets: NDArray[np.integer[Any]], rows: NDArray[np.int32]) -> _Spans:
    """Give `between(offsets)[rows]`, for rows that are known to be in range."""

def to_bytes(data: _Data, spans: _Spans) -> list[bytes]: ...
def to_str(data: _Data, spans: _Spans) -> list[str]: ...
def hash_spans(data: _Data, spans: _Spans) -> NDArray[np.uint64]:
    """Give a 64-bit hash of each string: a chain of wide products over its length and words, then SplitMix64's mix."""

def hash_words(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Give the SplitMix64 mix of each word, which is one to one."""

def partitions_of(hashes: NDArray[np.uint64], seed: int, count: int) -> NDArray[np.int32]:
    """Give one of `count` partitions for each hash.

    The hash is mixed again, so that hashes that are alike still spread.
    """

def total_length(spans: _Spans, contiguous: bool = False) -> int:
    """Give the bytes in all these spans. `contiguous` says that there are strings, and that they lie end to end."""

def interleave(buffers: list[_Data], sizes: NDArray[np.int64], apart: bool) -> None:
    """Fill `buffers[0]` from the others or, if `apart`, those from it.

    `buffers[0]` holds `sizes[0, j]` bytes of each other buffer j in turn, then `sizes[1, j]` bytes of each, and so on.
    """

def from_views(
    views: NDArray[np.int32], is_valid: NDArray[np.uint8], buffers: list[NDArray[np.uint8]]
) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Copy the strings of Arrow's views end to end, and give their spans. That of a null is empty."""
