"""Comparing floats with saved ones, each but for its last bits, from two saved bits for each.

Rounding cannot do that, as some float always lies on a boundary. So each float is put in a cell of neighbouring floats,
and a sketch holds a digest of the cells' numbers, and each number modulo 4. A float that has moved into the next cell
is moved back by its remainder. One that has moved further is not, and so changes the digest.
"""

from base64 import b64decode, b64encode
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_hexdigest

MOST_FLOATS = 1 << 20
"""A value with more floats than this has no sketch, as that would swell the journal."""
_LAST_BITS = {4: 4, 8: 12}  # The bits that a cell ignores, by a float's size. They are 2e-6 and 1e-12 of its value.


def cells_of(floats: NDArray[Any]) -> NDArray[np.int64]:
    """The cell of each float32 or float64. Infinities and NaN lie far from all others."""
    bits = np.abs(floats).view(f"i{floats.itemsize}").astype(np.int64)
    cells: NDArray[np.int64] = bits >> _LAST_BITS[floats.itemsize]
    cells[np.isinf(floats)] = 1 << 60
    cells[np.isnan(floats)] = 1 << 61
    cells[floats < 0] *= -1
    return cells


def sketch(cells: NDArray[np.int64]) -> str:
    """Give the text to save for some cells: their digest, and the last two bits of each in base64."""
    remainders = np.packbits([cells & 1, cells & 2])
    return f"{xxh3_128_hexdigest(cells.tobytes())} {b64encode(remainders.tobytes()).decode()}"


def fits(saved: str, cells: NDArray[np.int64]) -> bool:
    """Whether each of these cells is the one in a saved sketch, or next to it. The sketch must have as many cells."""
    digest, _, encoded = saved.partition(" ")
    bits = np.unpackbits(np.frombuffer(b64decode(encoded), np.uint8), count=2 * len(cells))
    low, high = bits.reshape(2, len(cells)).astype(np.int64)
    remainders = low + 2 * high
    moves = (remainders - cells + 1) % 4 - 1  # From -1 to 2, by the saved cell's distance modulo 4.
    return bool((moves < 2).all()) and xxh3_128_hexdigest((cells + moves).tobytes()) == digest
