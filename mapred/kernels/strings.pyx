# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, auto_pickle=False
"""Byte strings held as (start, stop) spans of one buffer."""

import numpy as np

from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int8_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy


def gather(const uint8_t[::1] data, const int64_t[:, ::1] spans):
    cdef int64_t rows = spans.shape[0], total = 0, at = 0, i, start, size
    for i in range(rows):
        total += spans[i, 1] - spans[i, 0]
    out_data, out_spans = np.empty(total + 16, np.uint8), np.empty((rows, 2), np.int64)
    cdef uint8_t[::1] out = out_data
    cdef int64_t[:, ::1] placed = out_spans
    for i in range(rows):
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


def hash_spans(const uint8_t[::1] data, const int64_t[:, ::1] spans):
    result = np.empty(spans.shape[0], np.uint64)
    cdef uint64_t[::1] hashes = result
    cdef int64_t i, at, stop
    cdef uint64_t state, word
    for i in range(spans.shape[0]):
        at, stop = spans[i, 0], spans[i, 1]
        state = mix(stop - at)
        while at + 8 <= stop:
            memcpy(&word, &data[at], 8)
            state, at = mix(state ^ word), at + 8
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


def compare(const uint8_t[::1] data, const int64_t[:, ::1] spans, const uint8_t[::1] other_data,
            const int64_t[:, ::1] others):
    result = np.empty(spans.shape[0], np.int8)
    cdef int8_t[::1] signs = result
    cdef int64_t i, j, size, other_size, order
    for i in range(spans.shape[0]):
        j = i if others.shape[0] > 1 else 0
        size, other_size = spans[i, 1] - spans[i, 0], others[j, 1] - others[j, 0]
        order = memcmp(&data[spans[i, 0]], &other_data[others[j, 0]], min(size, other_size))
        if not order:
            order = size - other_size
        signs[i] = (order > 0) - (order < 0)
    return result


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


cdef enum:
    DIGIT = 7  # bytes compared at a time
    FEW = 24  # rows, up to which an insertion sort beats a call of numpy


cdef inline uint64_t digit(const uint8_t* text, int64_t size) noexcept:
    """A string's first bytes, and then how many there are: one more than DIGIT if it goes on."""
    cdef uint64_t found = min(size, DIGIT + 1)
    cdef int i
    for i in range(min(size, DIGIT)):
        found |= <uint64_t>text[i] << (56 - 8 * i)
    return found


def dense_rank(const uint8_t[::1] data, const int64_t[:, ::1] spans):
    """A radix sort from the front: rows that tie on one digit are sorted again on the next."""
    cdef int64_t rows = spans.shape[0], start, stop, depth, i, j, first, pending = int(rows > 1), place = 0
    order_array, digit_array, result = np.arange(rows), np.empty(rows, np.uint64), np.empty(rows, np.int64)
    cdef int64_t[::1] order = order_array, placed = result
    cdef uint64_t[::1] digits = digit_array
    cdef uint8_t[::1] rises = np.zeros(rows, np.uint8)
    cdef int64_t[:, ::1] ties = np.empty((rows // 2 + 1, 3), np.int64)
    cdef bint alike
    ties[0, 0], ties[0, 1], ties[0, 2] = 0, rows, 0
    while pending:
        pending -= 1
        start, stop, depth, alike = ties[pending, 0], ties[pending, 1], ties[pending, 2], True
        for i in range(start, stop):
            digits[i] = digit(&data[spans[order[i], 0] + depth], spans[order[i], 1] - spans[order[i], 0] - depth)
            alike &= digits[i] == digits[start]
        if stop - start <= FEW or alike:
            for i in range(start + 1, stop):
                j = i
                while j > start and digits[j - 1] > digits[j]:
                    digits[j - 1], digits[j], order[j - 1], order[j] = digits[j], digits[j - 1], order[j], order[j - 1]
                    j -= 1
        else:
            moves = digit_array[start:stop].argsort()
            for array in digit_array[start:stop], order_array[start:stop]:
                array[:] = array[moves]
        first = start
        for i in range(start + 1, stop + 1):
            if i == stop or digits[i] != digits[first]:
                if i - first > 1 and digits[first] & 255 > DIGIT:
                    ties[pending, 0], ties[pending, 1], ties[pending, 2] = first, i, depth + DIGIT
                    pending += 1
                if i < stop:
                    rises[i] = True
                first = i
    for i in range(rows):
        place += rises[i]
        placed[order[i]] = place
    return result
