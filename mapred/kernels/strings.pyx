# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, auto_pickle=False
"""Byte strings held as (start, stop) spans of one buffer."""

import numpy as np

from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

cdef extern from *:
    void __builtin_prefetch(const void*)


def gather(const uint8_t[::1] data, const int64_t[:, ::1] spans):
    cdef int64_t rows = spans.shape[0], total = 0, at = 0, i, start, size
    for i in range(rows):
        total += spans[i, 1] - spans[i, 0]
    out_data, out_spans = np.empty(total + 16, np.uint8), np.empty((rows, 2), np.int64)
    cdef uint8_t[::1] out = out_data
    cdef int64_t[:, ::1] placed = out_spans
    for i in range(rows):
        if i + 16 < rows:  # After a sort, the rows lie anywhere in memory.
            __builtin_prefetch(&data[spans[i + 16, 0]])
            __builtin_prefetch(&data[spans[i + 16, 1]])
        start, size = spans[i, 0], spans[i, 1] - spans[i, 0]
        if size <= 16 and start + 16 <= data.shape[0]:
            memcpy(&out[at], &data[start], 16)  # A copy of known size is one instruction.
        else:
            memcpy(&out[at], &data[start], size)
        placed[i, 0], placed[i, 1] = at, at + size
        at += size
    return out_data[:total], out_spans


def between(const int64_t[:] offsets):
    result = np.empty((offsets.shape[0] - 1, 2), np.int64)
    cdef int64_t[:, ::1] spans = result
    cdef Py_ssize_t i
    for i in range(spans.shape[0]):
        spans[i, 0], spans[i, 1] = offsets[i], offsets[i + 1]
    return result


def to_bytes(const uint8_t[::1] data, const int64_t[:, ::1] spans):
    cdef Py_ssize_t i
    return [PyBytes_FromStringAndSize(<const char*>&data[spans[i, 0]], spans[i, 1] - spans[i, 0])
            for i in range(spans.shape[0])]


def to_str(const uint8_t[::1] data, const int64_t[:, ::1] spans):
    cdef Py_ssize_t i
    return [PyUnicode_DecodeUTF8(<const char*>&data[spans[i, 0]], spans[i, 1] - spans[i, 0], NULL)
            for i in range(spans.shape[0])]


cdef inline uint64_t mix(uint64_t x) noexcept:
    """SplitMix64's, which is one to one."""
    x += 0x9E3779B97F4A7C15ULL
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL
    return x ^ (x >> 31)


cdef extern from *:
    """
    static inline uint64_t folded_product(uint64_t a, uint64_t b) {
        __uint128_t product = (__uint128_t)a * b;
        return (uint64_t)product ^ (uint64_t)(product >> 64);
    }
    """
    uint64_t folded_product(uint64_t a, uint64_t b)


def hash_spans(const uint8_t[::1] data, const int64_t[:, ::1] spans):
    result = np.empty(spans.shape[0], np.uint64)
    cdef uint64_t[::1] hashes = result
    cdef int64_t i, at, stop
    cdef uint64_t state, word
    for i in range(spans.shape[0]):
        at, stop = spans[i, 0], spans[i, 1]
        state = (stop - at + 1) * 0xD6E8FEB86659FD93ULL
        while at + 8 <= stop:
            memcpy(&word, &data[at], 8)
            state, at = folded_product(state ^ word, 0x9E3779B97F4A7C15ULL), at + 8
        word = 0
        if at + 8 <= data.shape[0]:
            memcpy(&word, &data[at], 8)
            word &= (<uint64_t>1 << (8 * (stop - at))) - 1
        else:
            memcpy(&word, &data[at], stop - at)
        hashes[i] = mix(state ^ word)
    return result


def hash_words(const uint64_t[:] words):
    result = np.empty(words.shape[0], np.uint64)
    cdef uint64_t[::1] hashes = result
    cdef Py_ssize_t i
    for i in range(words.shape[0]):
        hashes[i] = mix(words[i])
    return result


def total_length(const int64_t[:, ::1] spans):
    cdef int64_t i, total = 0
    for i in range(spans.shape[0]):
        total += spans[i, 1] - spans[i, 0]
    return total


def interleave(list buffers, const int64_t[:, ::1] sizes, bint apart):
    cdef uint8_t[::1] packed = buffers[0]
    cdef const uint8_t[::1] buffer
    cdef const int64_t[::1] starts = np.cumsum(sizes) - np.ravel(sizes)
    cdef int64_t i, j, at, count = sizes.shape[1]
    for j in range(count):
        buffer, at = buffers[j + 1], 0
        for i in range(sizes.shape[0]):
            if apart:
                memcpy(<uint8_t*>&buffer[at], &packed[starts[i * count + j]], sizes[i, j])
            else:
                memcpy(&packed[starts[i * count + j]], &buffer[at], sizes[i, j])
            at += sizes[i, j]
