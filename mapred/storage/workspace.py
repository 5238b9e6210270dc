"""The memory that work on a column takes, found by trying it on a sample.

A column's size says little about it: as Python objects, a byte may stay a byte or become a set of 216.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from mapred.columns.column import Column, concat, offsets_of

WORST_EXPANSION = 256
"""About the most bytes of objects that one byte of a column becomes. Work that fits even so needs no measuring."""

_WINDOWS = 32  # The sample is so many slices of consecutive rows, spread over all the bytes.
_LARGEST_SAMPLE = 1 << 18  # bytes
_STEPS = 16  # The mantissa of a measured expansion is rounded up to a multiple of one over this.
_ALLOCATOR_OVERHEAD = 1.15  # Blocks are rounded up to 16 bytes, and those reused from a free list are not traced.


def workspace(work: Callable[[Column], object], columns: Iterable[Column], nbytes: int) -> int:
    """Estimate the peak that `work` would add if it were given all these columns, of `nbytes` in all, as one."""
    window_bytes = max(1, min(_LARGEST_SAMPLE, nbytes // 16) // _WINDOWS)
    short_windows = []
    expansions = []
    for window, hits in _windows(columns, nbytes, window_bytes):
        # Each hit stands for as many bytes, so a long row must not outweigh the other windows.
        if window.nbytes > _WINDOWS * window_bytes:
            expansions += [_expansion(work, window)] * hits
        else:
            short_windows += [window.compact()] * hits
    if short_windows:
        expansions += [_expansion(work, concat(short_windows))] * len(short_windows)

    mean_expansion = sum(expansions) / max(1, len(expansions))
    return int(_ALLOCATOR_OVERHEAD * nbytes * _rounded(mean_expansion))


def _windows(columns: Iterable[Column], nbytes: int, window_bytes: int) -> Iterator[tuple[Column, int]]:
    """Pick a random byte in each of `_WINDOWS` equal parts of the columns, and give a window from each row that is hit.

    A window is about `window_bytes` of rows, or one longer row. It comes with the number of hits on its first row.
    """
    jitter = np.random.default_rng(0).random(_WINDOWS)
    positions = ((np.arange(_WINDOWS) + jitter) * nbytes / _WINDOWS).astype(np.int64)
    start = 0
    for column in (piece for whole in columns for piece in whole.pieces()):
        stop = start + column.nbytes
        inside = positions[(start <= positions) & (positions < stop)] - start
        if len(inside):
            offsets = offsets_of(column.row_bytes())
            rows = np.minimum(offsets.searchsorted(inside, "right"), len(column)) - 1
            for row, hits in Counter(rows.tolist()).items():
                end = int(offsets.searchsorted(offsets[row] + window_bytes))
                yield column[row : max(row + 1, end)], hits
        start = stop


def _rounded(expansion: float) -> float:
    """Round an expansion up to a coarse step.

    It is measured, and so varies a little with what the process did before. Cuts that follow from it should not.
    """
    mantissa, exponent = math.frexp(expansion)
    return math.ldexp(math.ceil(mantissa * _STEPS) / _STEPS, exponent)


def _expansion(work: Callable[[Column], object], sample: Column) -> float:
    """Run `work` on a sample, and give the peak that it allocates for each byte of the sample."""
    import tracemalloc

    tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        tracemalloc.reset_peak()
        before, _ = tracemalloc.get_traced_memory()
        work(sample)
        _, peak = tracemalloc.get_traced_memory()
        return (peak - before) / max(1, sample.nbytes)
    finally:
        if not tracing:
            tracemalloc.stop()
