"""Small values as the words that an agreement sums.

The words are float64, so floats are summed as they are. Everything else is cut into 32-bit halves, whose sums are exact
on up to 2**21 ranks.
"""

from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

S = TypeVar("S", bound=np.generic)
Words: TypeAlias = NDArray[np.float64]

_HALF_BITS = 32


def words_for(array: NDArray[Any]) -> int:
    """Give the number of words that an array takes in a payload."""
    return array.size if array.dtype.kind == "f" else 2 * array.size


def from_numbers(array: NDArray[Any]) -> Words:
    """Turn an array into words: one for each float, or two for each integer, with its low half first."""
    flat = array.reshape(-1)
    if array.dtype.kind == "f":
        return flat.astype(np.float64)
    return flat.astype(np.int64).view(np.uint32).astype(np.float64)


def to_numbers(sums: Words, like: NDArray[S]) -> NDArray[S]:
    """Turn summed words into the sum of the arrays that they were made from. Integers wrap around, as numpy's do."""
    if like.dtype.kind == "f":
        return sums.astype(like.dtype).reshape(like.shape)
    halves = sums.astype(np.uint64)
    low = halves[0::2]
    high = halves[1::2]
    return (low + (high << np.uint64(_HALF_BITS))).astype(like.dtype).reshape(like.shape)


def from_bytes(data: bytes, room: int) -> Words:
    """Turn data into words: its length, and then its first `room` bytes.

    `room` is a multiple of 4. Only one rank may have any data.
    """
    head = data[:room].ljust(room, b"\0")
    return np.append(float(len(data)), np.frombuffer(head, np.uint32))


def to_bytes(sums: Words) -> tuple[int, bytes]:
    """Undo `from_bytes`: give the length of the data, and as much of it as there was room for."""
    length = int(sums[0])
    head = sums[1:].astype(np.uint32).tobytes()
    return length, head[:length]


def fingerprint(data: bytes | NDArray[Any]) -> Words:
    """Give the two halves of the data's hash, as words.

    Their sums are the number of ranks times these words if, and all but certainly only if, all ranks have this data.
    """
    digest = xxh3_64_intdigest(memoryview(data))  # type: ignore[arg-type]
    return np.array(divmod(digest, 1 << _HALF_BITS), np.float64)
