# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, auto_pickle=False
"""Byte strings held as (start, stop) spans of one buffer."""

import numpy as np

from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

cdef extern from *:
    void __builtin_prefetch(const void*)

cdef enum:
    AHEAD = 16  # rows between prefetching a string and copying it
    INLINE_VIEW = 12  # bytes that lie in one of Arrow's views itself
    SHORT = 32  # bytes, up to which a string is copied as a block of this size

cdef enum:  # The four int32 fields of one of Arrow's views.
    VIEW_LENGTH
    VIEW_PREFIX  # A string that lies in the view starts here.
    VIEW_BUFFER
    VIEW_OFFSET

ctypedef fused offset:
    int32_t
    int64_t


def gather(data, spans):
    return gather_parts([(data, spans, False)])


def gather_parts(list parts):
    nbytes = sum([total_length(part_spans, is_contiguous) for _, part_spans, is_contiguous in parts])
    rows = sum([len(part_spans) for _, part_spans, _ in parts])
    out_data = np.empty(nbytes + SHORT, np.uint8)
    out_spans = np.empty((rows, 2), np.int64)
    cdef uint8_t[::1] out = out_data
    cdef int64_t[:, ::1] placed = out_spans
    cdef const uint8_t[::1] data
    cdef const int64_t[:, ::1] spans
    cdef int64_t at = 0
    cdef int64_t row = 0

    for data, spans, contiguous in parts:
        if contiguous:
            at = copy_block(&out[0], &placed[row, 0], at, &data[0], &spans[0, 0], spans.shape[0])
        else:
            at = copy_rows(&out[0], &placed[row, 0], at, &data[0], data.shape[0], &spans[0, 0], spans.shape[0])
        row += spans.shape[0]
    return out_data[:at], out_spans


cdef int64_t copy_block(uint8_t* out, int64_t* placed, int64_t at, const uint8_t* data, const int64_t* spans,
                        int64_t rows) noexcept:
    """Copy strings that lie end to end to `out[at:]`, write their new spans to `placed`, and give where they stop."""
    cdef int64_t i
    cdef int64_t start = spans[0]
    cdef int64_t size = spans[2 * rows - 1] - start
    memcpy(out + at, data + start, size)
    for i in range(2 * rows):
        placed[i] = spans[i] + (at - start)
    return at + size


cdef int64_t copy_rows(uint8_t* out, int64_t* placed, int64_t at, const uint8_t* data, int64_t nbytes,
                       const int64_t* spans, int64_t rows) noexcept:
    """Do as `copy_block`, for strings that lie anywhere in the `nbytes` of `data`."""
    cdef int64_t i
    cdef int64_t start
    cdef int64_t size
    for i in range(rows):
        if i + AHEAD < rows:  # After a sort, the rows lie anywhere in memory.
            __builtin_prefetch(data + spans[2 * (i + AHEAD)])
            __builtin_prefetch(data + spans[2 * (i + AHEAD) + 1])
        start = spans[2 * i]
        size = spans[2 * i + 1] - spans[2 * i]
        if size <= SHORT and start + SHORT <= nbytes:
            memcpy(out + at, data + start, SHORT)  # A copy of known size needs no call.
        else:
            memcpy(out + at, data + start, size)
        placed[2 * i] = at
        placed[2 * i + 1] = at + size
        at += size
    return at


def between(const offset[:] offsets):
    result = np.empty((offsets.shape[0] - 1, 2), np.int64)
    cdef int64_t[:, ::1] spans = result
    cdef Py_ssize_t i
    for i in range(spans.shape[0]):
        spans[i, 0] = offsets[i]
        spans[i, 1] = offsets[i + 1]
    return result


def spans_at(const offset[::1] offsets, const int32_t[::1] rows):
    result = np.empty((rows.shape[0], 2), np.int64)
    cdef int64_t[:, ::1] spans = result
    cdef Py_ssize_t i
    cdef Py_ssize_t last = rows.shape[0] - 1
    cdef int32_t row
    for i in range(last + 1):
        __builtin_prefetch(&offsets[rows[min(i + 3 * AHEAD, last)]])
        row = rows[i]
        spans[i, 0] = offsets[row]
        spans[i, 1] = offsets[row + 1]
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
    """Mix the bits of a word as SplitMix64 does, which is one to one."""
    x += 0x9E3779B97F4A7C15ULL
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL
    return x ^ (x >> 31)


cdef extern from *:
    """
    /* Multiply two words, and give the xor of the two halves of the product. */
    static inline uint64_t folded_product(uint64_t a, uint64_t b) {
        __uint128_t product = (__uint128_t)a * b;
        return (uint64_t)product ^ (uint64_t)(product >> 64);
    }
    """
    uint64_t folded_product(uint64_t a, uint64_t b)


def hash_spans(const uint8_t[::1] data, const int64_t[:, ::1] spans):
    result = np.empty(spans.shape[0], np.uint64)
    cdef uint64_t[::1] hashes = result
    cdef int64_t i
    cdef int64_t at
    cdef int64_t stop
    cdef uint64_t state
    cdef uint64_t word
    for i in range(spans.shape[0]):
        at = spans[i, 0]
        stop = spans[i, 1]
        state = (stop - at + 1) * 0xD6E8FEB86659FD93ULL
        while at + 8 <= stop:
            memcpy(&word, &data[at], 8)
            state = folded_product(state ^ word, 0x9E3779B97F4A7C15ULL)
            at = at + 8

        # The last word is the up to 7 bytes that are left.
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


def partitions_of(const uint64_t[:] hashes, uint64_t seed, uint64_t count):
    result = np.empty(hashes.shape[0], np.int32)
    cdef int32_t[::1] found = result
    cdef Py_ssize_t i
    for i in range(hashes.shape[0]):
        found[i] = (mix(hashes[i] + seed) >> 32) * count >> 32
    return result


def total_length(const int64_t[:, ::1] spans, bint contiguous=False):
    cdef int64_t i
    cdef int64_t total = 0
    if contiguous:
        return spans[spans.shape[0] - 1, 1] - spans[0, 0]
    for i in range(spans.shape[0]):
        total += spans[i, 1] - spans[i, 0]
    return total


def interleave(list buffers, const int64_t[:, ::1] sizes, bint apart):
    cdef uint8_t[::1] packed = buffers[0]
    cdef const uint8_t[::1] buffer
    cdef const int64_t[::1] starts = np.cumsum(sizes) - np.ravel(sizes)
    cdef int64_t i
    cdef int64_t j
    cdef int64_t at
    cdef int64_t count = sizes.shape[1]
    for j in range(count):
        buffer = buffers[j + 1]
        at = 0
        for i in range(sizes.shape[0]):
            if apart:
                memcpy(<uint8_t*>&buffer[at], &packed[starts[i * count + j]], sizes[i, j])
            else:
                memcpy(&packed[starts[i * count + j]], &buffer[at], sizes[i, j])
            at += sizes[i, j]


def from_views(const int32_t[:, ::1] views, const uint8_t[::1] is_valid, list buffers):
    spans = np.empty((views.shape[0], 2), np.int64)
    cdef int64_t[:, ::1] out = spans
    cdef int64_t i
    cdef int64_t size
    cdef int64_t total = 0
    cdef int64_t buffer_index = -1
    for i in range(views.shape[0]):
        out[i, 0] = total
        if is_valid[i]:
            total += max(0, views[i, VIEW_LENGTH])
        out[i, 1] = total

    data = np.empty(total, np.uint8)
    cdef uint8_t[::1] text = data
    cdef const uint8_t[::1] buffer
    for i in range(views.shape[0]):
        size = out[i, 1] - out[i, 0]
        if size <= INLINE_VIEW:
            memcpy(&text[out[i, 0]], &views[i, VIEW_PREFIX], size)
            continue
        if not 0 <= views[i, VIEW_BUFFER] < len(buffers):
            raise ValueError("a view names no buffer")
        if views[i, VIEW_BUFFER] != buffer_index:
            buffer_index = views[i, VIEW_BUFFER]
            buffer = buffers[buffer_index]
        if not 0 <= views[i, VIEW_OFFSET] <= buffer.shape[0] - size:
            raise ValueError("a view lies outside its buffer")
        memcpy(&text[out[i, 0]], &buffer[views[i, VIEW_OFFSET]], size)
    return data, spans
