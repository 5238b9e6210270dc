from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Data: TypeAlias = NDArray[np.uint8]
_Spans: TypeAlias = NDArray[np.int64]

def gather(data: _Data, spans: _Spans) -> tuple[_Data, _Spans]:
    """The same strings, end to end in a buffer of their own."""

def between(offsets: NDArray[np.int64]) -> _Spans:
    """The span from each offset to the next."""

def to_bytes(data: _Data, spans: _Spans) -> list[bytes]: ...
def to_str(data: _Data, spans: _Spans) -> list[str]: ...
def hash_spans(data: _Data, spans: _Spans) -> NDArray[np.uint64]:
    """xxh3-64 of each string."""

def hash_words(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The SplitMix64 mix of each word, which is one to one."""

def join(fields: list[tuple[_Data, _Spans]]) -> tuple[_Data, _Spans]:
    """One string per row, holding that row of every field behind its length."""

def unjoin(data: _Data, spans: _Spans, count: int) -> NDArray[np.int64]:
    """The spans of each of the `count` fields that `join` put together."""

def dense_rank(data: _Data, spans: _Spans) -> NDArray[np.int64]:
    """Each string's place in byte order. Equal strings share one."""
