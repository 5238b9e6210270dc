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


def words_for(array: NDArray[Any]) -> int:
    return array.size if array.dtype.kind == "f" else 2 * array.size


def from_numbers(array: NDArray[Any]) -> Words:
    flat = array.reshape(-1)
    return (flat if array.dtype.kind == "f" else flat.astype(np.int64).view(np.uint32)).astype(np.float64)


def to_numbers(sums: Words, like: NDArray[S]) -> NDArray[S]:
    """Summed words as the sum of the arrays that they were made from. Integers wrap around, as numpy's do."""
    if like.dtype.kind == "f":
        return sums.astype(like.dtype).reshape(like.shape)
    halves = sums.astype(np.uint64)
    return (halves[0::2] + (halves[1::2] << np.uint64(32))).astype(like.dtype).reshape(like.shape)


def from_bytes(data: bytes, room: int) -> Words:
    """The length of the data, and then its first `room` bytes, a multiple of 4. Only one rank may have any."""
    return np.append(float(len(data)), np.frombuffer(data[:room].ljust(room, b"\0"), np.uint32))


def to_bytes(sums: Words) -> tuple[int, bytes]:
    """The length of the data, and as much of it as there was room for."""
    return int(sums[0]), sums[1:].astype(np.uint32).tobytes()[: int(sums[0])]


def fingerprint(data: bytes | NDArray[Any]) -> Words:
    """Two words whose sums are the number of ranks times these if, and all but certainly only if, all have the data."""
    return np.array(divmod(xxh3_64_intdigest(memoryview(data)), 1 << 32), np.float64)  # type: ignore[arg-type]
