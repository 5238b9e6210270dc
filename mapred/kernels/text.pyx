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
    SLACK = 16  # spare entries, because the scanners may write past their last one
    UPPER_A = 65
    LETTERS = 26
    TO_LOWER = 32  # from an ASCII capital to its small letter
    ASCII_END = 128


def lines(const uint8_t[::1] data):
    cdef int64_t size = data.shape[0]
    cdef int64_t start = 0
    cdef int64_t count = 0
    cdef int64_t i
    cdef int64_t at
    cdef int64_t[::1] ends = np.empty(size + SLACK, np.int64)
    cdef int64_t found = line_ends(&data[0], 0, size, &ends[0])
    result = np.empty((found + 1, 2), np.int64)
    cdef int64_t[:, ::1] spans = result
    cdef bint ends_crlf

    for i in range(found):
        at = ends[i]
        ends_crlf = data[at] == LF and at > 0 and data[at - 1] == CR
        if not ends_crlf:
            spans[count, 0] = start
            spans[count, 1] = at
            count += 1
        start = at + 1

    if start < size:  # The last line has no line end.
        spans[count, 0] = start
        spans[count, 1] = size
        count += 1
    return result[:count]


cdef inline bint only_space(const uint8_t* text, int64_t start, int64_t stop) noexcept:
    """Tell whether the text from `start` up to `stop` is one or two bytes of ASCII white space."""
    return 0 < stop - start <= 2 and is_space(text[start]) and is_space(text[stop - 1])


def words(const uint8_t[::1] data, const int64_t[:, ::1] spans):
    cdef int64_t rows = spans.shape[0]
    cdef int64_t room = SLACK
    cdef int64_t count = 0
    cdef int64_t i
    cdef int64_t start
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
    cdef int64_t size = high_runs(&data[0], data.shape[0], &out[0])
    return (<char*>&out[0])[:size]


def lower(const uint8_t[::1] data, const int64_t[:, ::1] spans):
    cdef int64_t rows = spans.shape[0]
    cdef int64_t room = 1
    cdef int64_t at = 0
    cdef int64_t i
    cdef int64_t j
    cdef int64_t size
    cdef const uint8_t* text
    cdef uint8_t* to
    cdef uint8_t seen
    cdef bytes lowered
    for i in range(rows):
        room += (spans[i, 1] - spans[i, 0]) * 3 // 2 + 1  # No character grows by more than half.
    out_data = np.empty(room, np.uint8)
    out_spans = np.empty((rows, 2), np.int64)
    cdef uint8_t[::1] out = out_data
    cdef int64_t[:, ::1] placed = out_spans
    for i in range(rows):
        text = &data[spans[i, 0]]
        to = &out[at]
        size = spans[i, 1] - spans[i, 0]
        seen = 0
        for j in range(size):
            seen |= text[j]
            to[j] = text[j] + TO_LOWER * (<uint8_t>(text[j] - UPPER_A) < LETTERS)
        if seen >= ASCII_END:
            lowered = PyUnicode_DecodeUTF8(<const char*>text, size, NULL).lower().encode()
            size = len(lowered)
            for j in range(size):
                to[j] = lowered[j]
        to[size] = LF
        placed[i, 0] = at
        placed[i, 1] = at + size
        at += size + 1
    return out_data[:at], out_spans
