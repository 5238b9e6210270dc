# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, auto_pickle=False
"""Folding and ordering values by their group ids, with no sort."""

import numpy as np

from libc.math cimport isnan
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

cdef extern from *:
    """
    typedef __int128 wide __attribute__((aligned(1)));
    typedef unsigned __int128 unsigned_wide __attribute__((aligned(1)));
    """
    ctypedef long long wide
    ctypedef unsigned long long unsigned_wide
    bint add_overflows "__builtin_add_overflow"(...)
    void prefetch "__builtin_prefetch"(const void*)

cdef enum:
    AHEAD = 192  # rows between prefetching a place in memory and using it
    WIDE_BYTES = 16  # of a 128-bit integer
    UNKNOWN = -1  # in `first_uses`, the id of a value that no row has used
    SEEN = -2  # and of one that a row of this call has used

ctypedef fused number:
    int64_t
    uint64_t
    double


def count(int64_t[::1] counts, const int32_t[::1] group_ids):
    cdef Py_ssize_t i
    cdef Py_ssize_t last = group_ids.shape[0] - 1
    cdef int64_t* base = &counts[0]
    cdef const int32_t* ids = &group_ids[0]
    for i in range(last + 1):
        prefetch(base + ids[min(i + AHEAD, last)])
        base[ids[i]] += 1


def take(const uint64_t[::1] words, const int32_t[::1] group_ids):
    result = np.empty(group_ids.shape[0], np.uint64)
    cdef uint64_t[::1] picked = result
    cdef Py_ssize_t i
    cdef Py_ssize_t last = group_ids.shape[0] - 1
    cdef const uint64_t* base = &words[0]
    cdef const int32_t* ids = &group_ids[0]
    cdef uint64_t* out = &picked[0]
    for i in range(last + 1):
        prefetch(base + ids[min(i + AHEAD, last)])
        out[i] = base[ids[i]]
    return result


def translate(const int32_t[::1] indices, int32_t[::1] known, int32_t[::1] out):
    cdef Py_ssize_t i
    cdef int32_t missing = 0  # Its sign bit is set once any id is negative.
    for i in range(indices.shape[0]):
        out[i] = known[indices[i]]
        missing |= out[i]
    return missing >= 0


def first_uses(const int32_t[::1] indices, int32_t[::1] known):
    result = np.empty(min(indices.shape[0], known.shape[0]), np.int32)
    cdef int32_t[::1] found = result
    cdef Py_ssize_t i
    cdef Py_ssize_t count = 0
    for i in range(indices.shape[0]):
        if known[indices[i]] == UNKNOWN:
            found[count] = indices[i]
            known[indices[i]] = SEEN
            count += 1
            if count == found.shape[0]:
                break
    return result[:count]


cdef inline bint add_one(number* total, number value) noexcept:
    """Add a value to a total, and tell whether an integer has wrapped."""
    if number is double:
        total[0] += value
        return False
    else:
        return add_overflows(total[0], value, total)


def add(number[:, ::1] totals, const int32_t[::1] group_ids, const number[:, :] values):
    cdef Py_ssize_t i
    cdef Py_ssize_t j
    cdef Py_ssize_t width = values.shape[1]
    cdef Py_ssize_t last = group_ids.shape[0] - 1
    cdef Py_ssize_t stride = values.strides[0]
    cdef const int32_t* ids = &group_ids[0]
    cdef const char* value = <const char*>&values[0, 0]
    cdef number* base = &totals[0, 0]
    cdef bint wrapped = False
    if width == 1:
        for i in range(last + 1):
            prefetch(base + ids[min(i + AHEAD, last)])
            wrapped |= add_one(base + ids[i], (<number*>(value + i * stride))[0])
    else:
        for i in range(group_ids.shape[0]):
            for j in range(width):
                wrapped |= add_one(base + group_ids[i] * width + j, values[i, j])
    return wrapped


def add_wide(uint8_t[::1] totals, const int32_t[::1] group_ids, const uint8_t[:, :] values):
    cdef Py_ssize_t i
    cdef Py_ssize_t last = group_ids.shape[0] - 1
    cdef Py_ssize_t stride = values.strides[0]
    cdef const int32_t* ids = &group_ids[0]
    cdef const uint8_t* value = &values[0, 0]
    cdef wide* base = <wide*>&totals[0]
    cdef wide total
    cdef bint wrapped = False
    for i in range(last + 1):
        prefetch(base + ids[min(i + AHEAD, last)])
        wrapped |= add_overflows(base[ids[i]], (<const wide*>(value + i * stride))[0], &total)
        base[ids[i]] = total
    return wrapped


cdef inline void keep_extreme(number* held, number value, bint largest) noexcept:
    """Replace the held value if this one is larger or, unless `largest`, smaller. A NaN always replaces it."""
    cdef number better
    if largest:
        better = value if value > held[0] else held[0]
    else:
        better = value if value < held[0] else held[0]
    held[0] = value if number is double and isnan(<double>value) else better


def extreme(number[:, ::1] best, const int32_t[::1] group_ids, const number[:, :] values, bint largest):
    cdef Py_ssize_t i
    cdef Py_ssize_t j
    cdef Py_ssize_t width = values.shape[1]
    cdef Py_ssize_t last = group_ids.shape[0] - 1
    cdef Py_ssize_t stride = values.strides[0]
    cdef const int32_t* ids = &group_ids[0]
    cdef const char* value = <const char*>&values[0, 0]
    cdef number* base = &best[0, 0]
    if width == 1:
        for i in range(last + 1):
            prefetch(base + ids[min(i + AHEAD, last)])
            keep_extreme(base + ids[i], (<number*>(value + i * stride))[0], largest)
    else:
        for i in range(group_ids.shape[0]):
            for j in range(width):
                keep_extreme(base + group_ids[i] * width + j, values[i, j], largest)


def within_digits(const uint8_t[::1] numbers, int digits):
    result = np.empty(numbers.shape[0] // WIDE_BYTES, np.bool_)
    cdef uint8_t[::1] out = result.view(np.uint8)
    cdef const unsigned_wide* base = <const unsigned_wide*>&numbers[0]
    cdef uint8_t* fits = &out[0]
    cdef unsigned_wide most = 1
    cdef Py_ssize_t i
    cdef Py_ssize_t count = out.shape[0]

    for i in range(digits):
        most *= 10
    most -= 1
    for i in range(count):
        fits[i] = base[i] + most <= 2 * most  # One unsigned comparison tests -most <= number <= most.
    return result


def scatter(const int32_t[::1] group_ids, int64_t[::1] cursors):
    result = np.empty(group_ids.shape[0], np.int64)
    cdef int64_t[::1] order = result
    cdef Py_ssize_t i
    cdef Py_ssize_t place
    cdef const int32_t* ids = &group_ids[0]
    cdef int64_t* cursor = &cursors[0]
    cdef int64_t* out = &order[0]
    for i in range(group_ids.shape[0]):
        place = cursor[ids[i]]
        cursor[ids[i]] = place + 1
        out[place] = i
    return result


def scatter_words(uint64_t[::1] out, const int32_t[::1] group_ids, const uint64_t[:] words, int64_t[::1] cursors):
    cdef Py_ssize_t i
    cdef Py_ssize_t last = group_ids.shape[0] - 1
    cdef Py_ssize_t stride = words.strides[0]
    cdef const int32_t* ids = &group_ids[0]
    cdef const char* word = <const char*>&words[0]
    cdef int64_t* cursor = &cursors[0]
    cdef uint64_t* base = &out[0]
    for i in range(last + 1):
        prefetch(cursor + ids[min(i + AHEAD, last)])
        base[cursor[ids[i]]] = (<const uint64_t*>(word + i * stride))[0]
        cursor[ids[i]] += 1


def largest(const int64_t[:] counts, Py_ssize_t wanted):
    result = np.empty(min(wanted, counts.shape[0]), np.int64)
    cdef int64_t[::1] rows = result
    cdef Py_ssize_t i
    cdef Py_ssize_t j
    cdef Py_ssize_t last = rows.shape[0] - 1
    cdef int64_t least = 0
    for i in range(counts.shape[0]):
        if i <= last or counts[i] > least:  # Insert the row among the largest so far.
            j = min(i, last)
            while j and counts[rows[j - 1]] < counts[i]:
                rows[j] = rows[j - 1]
                j -= 1
            rows[j] = i
            least = counts[rows[min(i, last)]]
    return result


def range_of(const uint64_t[::1] starts, const uint64_t[:] words):
    result = np.empty(words.shape[0], np.int32)
    cdef int32_t[::1] found = result
    cdef Py_ssize_t i
    cdef Py_ssize_t at
    cdef Py_ssize_t left
    cdef Py_ssize_t half
    for i in range(words.shape[0]):
        at = 0
        left = starts.shape[0]
        while left > 1:  # With no branch on the data: for hashes, numpy's search mispredicts every other one.
            half = left >> 1
            at += half & -<Py_ssize_t>(starts[at + half] <= words[i])  # It adds `half` or 0.
            left -= half
        found[i] = at
    return result


def ranges(const int64_t[::1] starts, const int64_t[::1] sizes):
    result = np.empty(np.sum(sizes), np.int64)
    cdef int64_t[::1] out = result
    cdef Py_ssize_t i
    cdef Py_ssize_t j
    cdef Py_ssize_t at = 0
    for i in range(starts.shape[0]):
        for j in range(sizes[i]):
            out[at + j] = starts[i] + j
        at += sizes[i]
    return result
