# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, auto_pickle=False
"""Byte strings held as (start, stop) spans of one buffer."""

import numpy as np
from xxhash import xxh3_64_intdigest

from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport qsort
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


def to_bytes(const uint8_t[::1] data, const int64_t[:, ::1] spans):
    cdef Py_ssize_t i
    return [PyBytes_FromStringAndSize(<const char*>&data[spans[i, 0]], spans[i, 1] - spans[i, 0])
            for i in range(spans.shape[0])]


def to_str(const uint8_t[::1] data, const int64_t[:, ::1] spans):
    cdef Py_ssize_t i
    return [PyUnicode_DecodeUTF8(<const char*>&data[spans[i, 0]], spans[i, 1] - spans[i, 0], NULL)
            for i in range(spans.shape[0])]


def hash_spans(const uint8_t[::1] data, const int64_t[:, ::1] spans):
    result = np.empty(spans.shape[0], np.uint64)
    cdef uint64_t[::1] hashes = result
    cdef Py_ssize_t i
    digest = xxh3_64_intdigest
    for i in range(spans.shape[0]):
        hashes[i] = digest(PyBytes_FromStringAndSize(<const char*>&data[spans[i, 0]], spans[i, 1] - spans[i, 0]))
    return result


def hash_words(const uint64_t[:] words):
    result = np.empty(words.shape[0], np.uint64)
    cdef uint64_t[::1] hashes = result
    cdef Py_ssize_t i
    cdef uint64_t x
    for i in range(words.shape[0]):
        x = words[i] + 0x9E3779B97F4A7C15ULL
        x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL
        x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL
        hashes[i] = x ^ (x >> 31)
    return result


def join(list fields):
    cdef const uint8_t[::1] data
    cdef const int64_t[:, ::1] spans
    cdef Py_ssize_t i
    cdef uint32_t size
    sizes = sum([field[:, 1] - field[:, 0] + 4 for _, field in fields])
    stops = np.cumsum(sizes)
    out_data, out_spans = np.empty(sizes.sum(), np.uint8), np.stack([stops - sizes] * 2, axis=1)
    cdef uint8_t[::1] out = out_data
    cdef int64_t[:, ::1] placed = out_spans
    for data, spans in fields:
        for i in range(spans.shape[0]):
            size = spans[i, 1] - spans[i, 0]
            memcpy(&out[placed[i, 1]], &size, 4)
            memcpy(&out[placed[i, 1] + 4], &data[spans[i, 0]], size)
            placed[i, 1] += size + 4
    return out_data, out_spans


def unjoin(const uint8_t[::1] data, const int64_t[:, ::1] spans, Py_ssize_t count):
    result = np.empty((count, spans.shape[0], 2), np.int64)
    cdef int64_t[:, :, ::1] fields = result
    cdef Py_ssize_t i, j, at
    cdef uint32_t size = 0
    for i in range(spans.shape[0]):
        at = spans[i, 0]
        for j in range(count):
            memcpy(&size, &data[at], 4)
            fields[j, i, 0], fields[j, i, 1] = at + 4, at + 4 + size
            at += size + 4
    return result


cdef struct Entry:
    uint64_t head
    const uint8_t* text
    int64_t size, row


cdef int compare(const void* left, const void* right) noexcept nogil:
    cdef const Entry* a = <const Entry*>left
    cdef const Entry* b = <const Entry*>right
    if a.head != b.head:
        return -1 if a.head < b.head else 1
    return memcmp(a.text, b.text, min(a.size, b.size)) or (a.size > b.size) - (a.size < b.size)


def places(const uint8_t[::1] data, const int64_t[:, ::1] spans):
    cdef int64_t rows = spans.shape[0], place = 0, i, j, first = 0
    head_array, result = np.zeros(rows, np.uint64), np.empty(rows, np.int64)
    cdef uint64_t[::1] heads = head_array
    cdef int64_t[::1] placed = result
    for i in range(rows):
        for j in range(min(8, spans[i, 1] - spans[i, 0])):
            heads[i] |= <uint64_t>data[spans[i, 0] + j] << (56 - 8 * j)
    # numpy orders the first 8 bytes far faster than qsort, which is left with the ties.
    cdef const int64_t[::1] order = np.argsort(head_array)
    cdef uint8_t[::1] memory = np.empty((rows + 1) * sizeof(Entry), np.uint8)
    cdef Entry* entries = <Entry*>&memory[0]
    for i in range(rows):
        j = order[i]
        entries[i] = Entry(heads[j], &data[spans[j, 0]], spans[j, 1] - spans[j, 0], j)
    for i in range(1, rows + 1):
        if i == rows or entries[i].head != entries[first].head:
            if i - first > 1:
                qsort(entries + first, i - first, sizeof(Entry), compare)
            first = i
    for i in range(rows):
        place += i > 0 and compare(entries + i - 1, entries + i) != 0
        placed[entries[i].row] = place
    return result
