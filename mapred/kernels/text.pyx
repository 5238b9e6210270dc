# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, auto_pickle=False
"""Lines and words of UTF-8 text, found as spans of the buffer that holds it."""

import numpy as np

from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int64_t, uint8_t

cdef extern from "text_scan.h":
    bint is_space(uint8_t c)
    int64_t word_edges(const uint8_t* text, int64_t start, int64_t stop, int64_t* out)
    int64_t line_ends(const uint8_t* text, int64_t start, int64_t stop, int64_t* out)
    int64_t high_runs(const uint8_t* text, int64_t stop, uint8_t* out)

cdef enum:
    CR = 13
    LF = 10
    SLACK = 16


def lines(const uint8_t[::1] data):
    cdef int64_t size = data.shape[0], start = 0, count = 0, i, at
    cdef int64_t[::1] ends = np.empty(size + SLACK, np.int64)
    cdef int64_t found = line_ends(&data[0], 0, size, &ends[0])
    result = np.empty((found + 1, 2), np.int64)
    cdef int64_t[:, ::1] spans = result
    for i in range(found):
        at = ends[i]
        if not (data[at] == LF and at and data[at - 1] == CR):
            spans[count, 0], spans[count, 1] = start, at
            count += 1
        start = at + 1
    spans[count, 0], spans[count, 1] = start, size
    return result[: count + (start < size)]


cdef inline bint only_space(const uint8_t* text, int64_t start, int64_t stop) noexcept:
    return 0 < stop - start <= 2 and is_space(text[start]) and is_space(text[stop - 1])


def words(const uint8_t[::1] data, const int64_t[:, ::1] spans):
    cdef int64_t rows = spans.shape[0], room = SLACK, count = 0, i, start
    for i in range(rows):
        room += spans[i, 1] - spans[i, 0] + 2
    result = np.empty(room, np.int64)
    cdef int64_t[::1] edges = result
    i = 0
    while i < rows:
        start = spans[i, 0]
        # Lines that lie side by side are scanned as one stretch.
        while i + 1 < rows and only_space(&data[0], spans[i, 1], spans[i + 1, 0]):
            i += 1
        count += word_edges(&data[0], start, spans[i, 1], &edges[count])
        i += 1
    return result[:count].reshape(-1, 2)


def non_ascii(const uint8_t[::1] data):
    cdef uint8_t[::1] out = np.empty(data.shape[0] + 1, np.uint8)
    return (<char*>&out[0])[: high_runs(&data[0], data.shape[0], &out[0])]


def lower(const uint8_t[::1] data, const int64_t[:, ::1] spans):
    cdef int64_t rows = spans.shape[0], room = 1, at = 0, i, j, size
    cdef const uint8_t* text
    cdef uint8_t* to
    cdef uint8_t seen
    cdef bytes lowered
    for i in range(rows):
        room += (spans[i, 1] - spans[i, 0]) * 3 // 2 + 1  # No character grows by more than half.
    out_data, out_spans = np.empty(room, np.uint8), np.empty((rows, 2), np.int64)
    cdef uint8_t[::1] out = out_data
    cdef int64_t[:, ::1] placed = out_spans
    for i in range(rows):
        text, to, size, seen = &data[spans[i, 0]], &out[at], spans[i, 1] - spans[i, 0], 0
        for j in range(size):
            seen |= text[j]
            to[j] = text[j] + 32 * (<uint8_t>(text[j] - 65) < 26)
        if seen >= 128:
            lowered = PyUnicode_DecodeUTF8(<const char*>text, size, NULL).lower().encode()
            size = len(lowered)
            for j in range(size):
                to[j] = lowered[j]
        to[size] = LF
        placed[i, 0], placed[i, 1] = at, at + size
        at += size + 1
    return out_data[:at], out_spans
