# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, auto_pickle=False
"""Columns as cells of text, and cells as rows."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

cdef extern from "render_cells.h":
    int WIDEST_CELL
    uint8_t* write_cell(int kind, const void* value, int scale, uint8_t* out) except NULL

cdef enum:
    QUOTE = 34
    BACKSLASH = 92
    FIRST_PRINTABLE = 32  # The bytes before this are control characters.
    LONGEST_ESCAPE = 6  # bytes of \u0000

# In the order of the enum in cells.h.
_KINDS = ("integer", "real", "json real", "decimal", "date", "datetime", "instant", "time", "duration", "uuid")


cdef int64_t total_length(const int64_t[:, ::1] spans) noexcept:
    """Give the bytes in all these spans."""
    cdef int64_t total = 0
    cdef int64_t i
    for i in range(spans.shape[0]):
        total += spans[i, 1] - spans[i, 0]
    return total


def cells(str kind, const uint8_t[::1] values, int scale=0):
    cdef int code = _KINDS.index(kind)
    cdef int width = 16 if kind in ("decimal", "uuid") else 8
    cdef int64_t count = values.shape[0] // width
    cdef int64_t i
    cdef int64_t at = 0
    data = np.empty(count * WIDEST_CELL, np.uint8)
    spans = np.empty((count, 2), np.int64)
    cdef uint8_t[::1] out = data
    cdef int64_t[:, ::1] placed = spans
    for i in range(count):
        placed[i, 0] = at
        at = write_cell(code, &values[i * width], scale, &out[at]) - &out[0]
        placed[i, 1] = at
    return data[:at], spans


def quoted(const uint8_t[::1] data, const int64_t[:, ::1] spans, bytes anywhere, bytes at_ends):
    cdef int64_t count = spans.shape[0]
    cdef int64_t i
    cdef int64_t j
    cdef int64_t at = 0
    cdef int64_t start
    cdef int64_t stop
    cdef uint8_t[::1] quotes_anywhere = np.zeros(256, np.uint8)
    cdef uint8_t[::1] quotes_at_ends = np.zeros(256, np.uint8)
    cdef uint8_t needed
    for j in anywhere:
        quotes_anywhere[j] = True
    for j in at_ends:
        quotes_at_ends[j] = True

    out_data = np.empty(2 * (total_length(spans) + count), np.uint8)
    out_spans = np.empty((count, 2), np.int64)
    cdef uint8_t[::1] out = out_data
    cdef int64_t[:, ::1] placed = out_spans
    for i in range(count):
        start = spans[i, 0]
        stop = spans[i, 1]
        placed[i, 0] = at
        if start < stop:
            needed = quotes_at_ends[data[start]] | quotes_at_ends[data[stop - 1]]
        else:
            needed = len(at_ends) > 0
        if len(at_ends) and stop - start >= 3 and data[start] == 0xEF and data[start + 1] == 0xBB:
            needed |= data[start + 2] == 0xBF  # The three are a byte order mark.
        for j in range(start, stop):
            needed |= quotes_anywhere[data[j]]

        if needed:
            out[at] = QUOTE
            for j in range(start, stop):
                # A quote is written after each byte, and stays only if it doubles one.
                out[at + 1] = data[j]
                out[at + 2] = QUOTE
                at += 2 if data[j] == QUOTE else 1
            out[at + 1] = QUOTE
            at += 2
        else:
            memcpy(&out[at], &data[start], stop - start)
            at += stop - start
        placed[i, 1] = at
    return out_data, out_spans


def json_strings(const uint8_t[::1] data, const int64_t[:, ::1] spans):
    cdef int64_t count = spans.shape[0]
    cdef int64_t i
    cdef int64_t j
    cdef int64_t at = 0
    cdef uint8_t byte
    cdef const char* digits = "0123456789abcdef"
    # The letter after the backslash, for each control character.
    cdef const char* letters = "uuuuuuuubtnufruuuuuuuuuuuuuuuuuu"
    out_data = np.empty(LONGEST_ESCAPE * total_length(spans) + 2 * count, np.uint8)
    out_spans = np.empty((count, 2), np.int64)
    cdef uint8_t[::1] out = out_data
    cdef int64_t[:, ::1] placed = out_spans
    for i in range(count):
        placed[i, 0] = at
        out[at] = QUOTE
        at += 1
        for j in range(spans[i, 0], spans[i, 1]):
            byte = data[j]
            if byte < FIRST_PRINTABLE or byte == QUOTE or byte == BACKSLASH:
                out[at] = BACKSLASH
                at += 1
            out[at] = letters[byte] if byte < FIRST_PRINTABLE else byte
            if byte < FIRST_PRINTABLE and letters[byte] == b"u":
                out[at + 1] = b"0"
                out[at + 2] = b"0"
                out[at + 3] = digits[byte >> 4]
                out[at + 4] = digits[byte & 15]
                at += 4
            at += 1
        out[at] = QUOTE
        at += 1
        placed[i, 1] = at
    return out_data, out_spans


def rows(list parts, int64_t count):
    cdef const uint8_t[::1] data
    cdef const int64_t[:, ::1] spans
    cdef int64_t i
    cdef int64_t size
    cdef int64_t literal_bytes = 0
    cdef const char* literal

    # Find where each row starts. Its cursor then moves on as each part is copied.
    offsets = np.zeros(count + 1, np.int64)
    cdef int64_t[::1] cursors = offsets
    for part in parts:
        if type(part) is bytes:
            literal_bytes += len(part)
        else:
            spans = part.spans
            for i in range(count):
                cursors[i + 1] += spans[i, 1] - spans[i, 0]
    for i in range(count):
        cursors[i + 1] += cursors[i] + literal_bytes

    result = np.empty(cursors[count], np.uint8)
    cdef uint8_t[::1] out = result
    for part in parts:
        if type(part) is bytes:
            literal = part
            size = len(part)
            for i in range(count):
                memcpy(&out[cursors[i]], literal, size)
                cursors[i] += size
        else:
            data = part.data
            spans = part.spans
            for i in range(count):
                size = spans[i, 1] - spans[i, 0]
                memcpy(&out[cursors[i]], &data[spans[i, 0]], size)
                cursors[i] += size
    return result
