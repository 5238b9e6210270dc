"""Digests of what a function is called with. They do not depend on the rank, the chunk or the number of ranks."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from mapred.columns.column import Binary, Column
from mapred.columns.grouping import Runs
from mapred.columns.keys import encode_rows, hashes_of
from mapred.kernels import strings

CallIds: TypeAlias = NDArray[np.uint64]
"""Two words for each call. For a key, the first is the key's hash, so that a plan can place the call."""


def of_records(records: Column) -> CallIds:
    """Give the id of a call for each of these records."""
    return _of_encoded(encode_rows(records))


def of_keys(runs: Runs, spans: Sequence[slice]) -> CallIds:
    """Give the id of a reducer's call for each key. If the keys are split, `spans` has each one's Part.

    The order of a key's values does not count, as no reducer is promised an order that the values do not decide.
    """
    sums_of_hashes = np.add.reduceat(hashes_of(encode_rows(runs.values)), runs.offsets[:-1])
    second_words = _of_encoded(runs.keys)[:, 1] + sums_of_hashes + strings.hash_words(runs.sizes.astype(np.uint64))
    if spans:
        second_words += _digests([ascii(span).encode() for span in spans])[:, 0]
    return np.column_stack([runs.hashes, second_words])


def of_batches(ids: CallIds, bounds: Sequence[int] | None) -> CallIds:
    """Turn rows' ids into those of calls that each take the rows from one bound to the next, or else one row."""
    if bounds is None:
        return ids
    return _digests([ids[start:stop].tobytes() for start, stop in pairwise(bounds)])


def _of_encoded(encoded: Column) -> CallIds:
    """Give an id for each encoded row, which is a byte string or one word."""
    if isinstance(encoded, Binary):
        return _digests(strings.to_bytes(encoded.data, encoded.spans))
    hashes = hashes_of(encoded)  # No two words have the same hash.
    return np.column_stack([hashes, hashes])


def _digests(rows: Sequence[bytes]) -> CallIds:
    """Give a 128-bit digest of each byte string, as two words."""
    return np.frombuffer(b"".join(map(xxh3_128_digest, rows)), np.uint64).reshape(-1, 2)
