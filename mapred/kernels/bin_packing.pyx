# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, auto_pickle=False
"""Packing weighted items onto ranks so that the fullest is as low as can be found quickly."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t

cdef int64_t SWAP_BUDGET = 40_000_000  # pairs of items compared: a few tenths of a second
cdef int64_t SORT_COST = 20  # what sorting the ranks by load is charged for each rank, in such pairs
cdef double LEAST_GAIN = 1e-6  # of the goal; a swap that gains no more is not made


cdef struct Load:  # A rank with the cost of its items. A heap of these has the lightest on top.
    double cost
    int32_t rank


cdef inline bint lighter(Load a, Load b) noexcept:
    """Tell whether `a` comes before `b`: by cost, and then by rank."""
    return (a.cost < b.cost) | ((a.cost == b.cost) & (a.rank < b.rank))


cdef inline void sift_down(Load* heap, Py_ssize_t size, Load load) noexcept:
    """Put a load in place of the top of the heap, and move it down to where it belongs."""
    cdef Py_ssize_t at = 0
    cdef Py_ssize_t child = 1
    while child < size:
        child += child + 1 < size and lighter(heap[child + 1], heap[child])  # Take the lighter child.
        if not lighter(heap[child], load):
            break
        heap[at] = heap[child]
        at = child
        child = 2 * child + 1
    heap[at] = load


cdef inline void rise(Load* heap, Py_ssize_t at, Load load) noexcept:
    """Put a load at the end `at` of the heap, and move it up to where it belongs."""
    while at and lighter(load, heap[(at - 1) // 2]):
        heap[at] = heap[(at - 1) // 2]
        at = (at - 1) // 2
    heap[at] = load


def least_loaded(const double[::1] costs, const int64_t[::1] copies, Py_ssize_t ranks, const double[::1] loads=None):
    result = np.empty(np.sum(copies), np.int32)
    cdef int32_t[::1] owners = result
    cdef uint8_t[::1] memory = np.empty(2 * ranks * sizeof(Load), np.uint8)
    cdef Load* heap = <Load*>&memory[0]
    cdef Load* chosen = heap + ranks
    cdef Py_ssize_t i
    cdef Py_ssize_t j
    cdef Py_ssize_t extra
    cdef Py_ssize_t at = 0

    for i in range(ranks):
        rise(heap, i, Load(cost=0 if loads is None else loads[i], rank=i))

    for i in range(costs.shape[0]):
        extra = copies[i] - 1
        for j in range(extra):  # These ranks leave the heap, so that no rank gets two copies.
            chosen[j] = Load(heap[0].cost + costs[i], heap[0].rank)
            owners[at + j] = heap[0].rank
            sift_down(heap, ranks - j - 1, heap[ranks - j - 1])
        owners[at + extra] = heap[0].rank
        sift_down(heap, ranks - extra, Load(heap[0].cost + costs[i], heap[0].rank))
        for j in range(extra):
            rise(heap, ranks - extra + j, chosen[j])
        at += copies[i]
    return result


def swap(const double[::1] costs, int32_t[::1] owners, double[::1] loads, double goal):
    cdef Py_ssize_t ranks = loads.shape[0]
    cdef Py_ssize_t i
    cdef Py_ssize_t j
    cdef Py_ssize_t full_item
    cdef Py_ssize_t empty_item
    cdef Py_ssize_t best_full_item = 0
    cdef Py_ssize_t best_empty_item = 0
    cdef Py_ssize_t full
    cdef Py_ssize_t empty
    # The items of rank r are items[starts[r]:starts[r + 1]].
    cdef int64_t[::1] items = np.argsort(owners, kind="stable")
    cdef int64_t[::1] starts = np.searchsorted(np.asarray(owners)[items], np.arange(ranks + 1))
    cdef int64_t[::1] order
    cdef int64_t budget = SWAP_BUDGET
    cdef double gap
    cdef double moved
    cdef double gain
    cdef double best_gain
    cdef bint progress = True

    while progress and budget > 0:
        progress = False
        order = np.argsort(loads, kind="stable")
        budget -= SORT_COST * ranks
        for i in range(ranks - 1, 0, -1):
            full = order[i]
            for j in range(i):
                # Starting at different partners keeps the full ranks from all trying the same one.
                empty = order[(j + ranks - 1 - i) % i]
                gap = loads[full] - loads[empty]
                best_gain = 0
                if loads[full] <= goal or budget <= 0:
                    break

                # Find the pair of items whose swap lowers the greater of the two loads most.
                budget -= 1 + (starts[full + 1] - starts[full]) * (starts[empty + 1] - starts[empty])
                for full_item in range(starts[full], starts[full + 1]):
                    for empty_item in range(starts[empty], starts[empty + 1]):
                        moved = costs[items[full_item]] - costs[items[empty_item]]
                        gain = min(moved, gap - moved)
                        if gain > best_gain:
                            best_gain = gain
                            best_full_item = full_item
                            best_empty_item = empty_item

                if best_gain > LEAST_GAIN * goal:
                    moved = costs[items[best_full_item]] - costs[items[best_empty_item]]
                    loads[full] -= moved
                    loads[empty] += moved
                    owners[items[best_full_item]] = empty
                    owners[items[best_empty_item]] = full
                    items[best_full_item], items[best_empty_item] = items[best_empty_item], items[best_full_item]
                    progress = True
                    break
