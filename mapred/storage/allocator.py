"""How much freed memory the C library keeps for its next allocations."""

import ctypes

_LIBC = ctypes.CDLL(None)
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_LEAST_THRESHOLD = 8 << 20  # Below this, a job that spills takes several times as many page faults.
_MOST_THRESHOLD = 32 << 20  # mallopt(3) accepts no more.


def tune_allocator(budget: int) -> None:
    """Have glibc keep the blocks that are small beside the budget, and return larger ones as they are freed.

    Left alone, it first returns each batch's temporaries, only to fault them in for the next. Once it has freed a
    large block, such as a page of Parquet, it keeps others of that size, which stay resident as holes in its heap.
    """
    mallopt = getattr(_LIBC, "mallopt", None)
    if mallopt:
        threshold = min(max(budget // 16, _LEAST_THRESHOLD), _MOST_THRESHOLD)
        mallopt(_M_MMAP_THRESHOLD, threshold)
        mallopt(_M_TRIM_THRESHOLD, 2 * threshold)


def release_freed_pages() -> None:
    """Have glibc return the freed pages that it keeps to the kernel."""
    malloc_trim = getattr(_LIBC, "malloc_trim", None)
    if malloc_trim:
        malloc_trim(0)
