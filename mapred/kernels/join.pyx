# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, auto_pickle=False
"""The filters of a join's keys, and the product of its matches."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint64_t

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void*)

cdef enum:
    AHEAD = 192  # rows between prefetching a place in memory and using it


cdef inline uint64_t bloom_bits(uint64_t hash) noexcept:
    """Give the four bits that a hash sets in its word of a Bloom filter. Its low 24 bits choose them."""
    cdef uint64_t one = 1
    return one << (hash & 63) | one << (hash >> 6 & 63) | one << (hash >> 12 & 63) | one << (hash >> 18 & 63)


cdef inline uint64_t bloom_word(uint64_t hash, uint64_t size) noexcept:
    """Give the position of a hash's word in a Bloom filter of `size` words. Its high 32 bits choose that."""
    return (hash >> 32) * size >> 32


def bloom_add(uint64_t[::1] words, const uint64_t[::1] hashes):
    cdef Py_ssize_t i
    cdef Py_ssize_t last = hashes.shape[0] - 1
    for i in range(last + 1):
        prefetch(&words[bloom_word(hashes[min(i + AHEAD, last)], words.shape[0])])
        words[bloom_word(hashes[i], words.shape[0])] |= bloom_bits(hashes[i])


def bloom_find(const uint64_t[::1] words, const uint64_t[::1] hashes):
    result = np.empty(hashes.shape[0], np.int64)
    cdef int64_t[::1] rows = result
    cdef int64_t* out = &rows[0]
    cdef const uint64_t* base = &words[0]
    cdef const uint64_t* hash = &hashes[0]
    cdef uint64_t bits
    cdef uint64_t size = words.shape[0]
    cdef Py_ssize_t i
    cdef Py_ssize_t count = 0
    cdef Py_ssize_t last = hashes.shape[0] - 1
    for i in range(last + 1):
        prefetch(base + bloom_word(hash[min(i + AHEAD, last)], size))
        bits = bloom_bits(hash[i])
        out[count] = i
        count += (base[bloom_word(hash[i], size)] & bits) == bits
    return result[:count]


def bitmap_add(uint64_t[::1] words, int64_t least, const int64_t[:] keys):
    cdef uint64_t bit
    cdef Py_ssize_t i
    for i in range(keys.shape[0]):
        bit = <uint64_t>keys[i] - <uint64_t>least
        words[bit >> 6] |= <uint64_t>1 << (bit & 63)


def bitmap_find(const uint64_t[::1] words, int64_t least, const int64_t[:] keys, bint are_found):
    result = np.empty(keys.shape[0], np.int64)
    cdef int64_t[::1] rows = result
    cdef int64_t* out = &rows[0]
    cdef const uint64_t* base = &words[0]
    cdef const char* key = <const char*>&keys[0]
    cdef uint64_t bit
    cdef uint64_t is_inside
    cdef uint64_t word
    cdef uint64_t is_set
    cdef uint64_t bits = 64 * words.shape[0]
    cdef uint64_t flip = not are_found
    cdef Py_ssize_t i
    cdef Py_ssize_t count = 0
    cdef Py_ssize_t stride = keys.strides[0]
    for i in range(keys.shape[0]):  # With no branch on the data.
        bit = (<const uint64_t*>(key + i * stride))[0] - <uint64_t>least
        is_inside = bit < bits
        word = base[(bit & -is_inside) >> 6]  # A key outside the bitmap reads word 0.
        is_set = (word >> (bit & 63)) & is_inside
        out[count] = i
        count += is_set ^ flip
    return result[:count]


def match(const int32_t[::1] group_ids, const int64_t[:, ::1] spans, int64_t row, int64_t done, int64_t most):
    result = np.empty((2, most), np.int64)
    cdef int64_t[:, ::1] out = result
    cdef int64_t* lefts = &out[0, 0]
    cdef int64_t* rights = &out[1, 0]
    cdef int64_t count = 0
    cdef int64_t start
    cdef int64_t remaining
    cdef int64_t size
    cdef int64_t i

    while row < group_ids.shape[0] and count < most:
        start = spans[group_ids[row], 0] + done
        remaining = spans[group_ids[row], 1] - start
        size = min(remaining, most - count)
        for i in range(size):
            lefts[count + i] = row
            rights[count + i] = start + i
        count += size
        if size < remaining:
            done += size
        else:
            row += 1
            done = 0
    return result[0, :count], result[1, :count], row, done
