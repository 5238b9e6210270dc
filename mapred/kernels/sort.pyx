# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, auto_pickle=False
"""Sorting, searching and comparing encoded keys. The loops are in sort.h; this owns the memory."""

import numpy as np

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint64_t

cdef extern from "sort.h":
    ctypedef struct Keys:
        const uint64_t* words
        const uint8_t* data
        const uint8_t* limit
        const int64_t* spans
        uint64_t flip
    ctypedef struct Sort:
        Keys keys
        uint64_t* order
        uint64_t* scratch
        uint8_t* rises
    void sort_rows(Sort* sort, int64_t count)
    uint64_t prefix(const Keys* keys, int64_t row, int64_t depth)
    int64_t common_start(const Keys* keys, int64_t count)
    int64_t slot(const Keys* bounds, const uint64_t* prefixes, int64_t count, int64_t depth, const Keys* keys,
                 int64_t row)
    int64_t compare_strings "compare"(const Keys* keys, int64_t row, const Keys* others, int64_t other)


cdef void* address(array) except? NULL:
    """Give the address of a contiguous array.

    Typed memoryviews would treble the time that this file takes to compile.
    """
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    cdef void* start = view.buf
    PyBuffer_Release(&view)
    return start


cdef Keys keys_of(tuple arrays, bint reverse) except *:
    """Describe for sort.h the keys in these arrays: words alone, or spans and their data."""
    cdef Keys keys = Keys(words=NULL, data=NULL, limit=NULL, spans=NULL, flip=-<uint64_t>reverse)
    if len(arrays) == 1:
        keys.words = <uint64_t*>address(arrays[0])
    else:
        keys.spans = <int64_t*>address(arrays[0])
        keys.data = <uint8_t*>address(arrays[1])
        keys.limit = keys.data + len(arrays[1])
    return keys


def argsort(tuple keys, bint reverse):
    cdef int64_t count = len(keys[0])
    order = np.empty(count, np.uint64)
    scratch = np.empty(count, np.uint64)
    rises = np.zeros(count, np.bool_)
    cdef Sort sort
    sort.keys = keys_of(keys, reverse)
    sort.order = <uint64_t*>address(order)
    sort.scratch = <uint64_t*>address(scratch)
    sort.rises = <uint8_t*>address(rises)
    sort_rows(&sort, count)
    return order.view(np.int64), rises


def search(tuple bounds, tuple keys, bint reverse):
    cdef int64_t i
    cdef int64_t count = len(bounds[0])
    cdef int64_t rows = len(keys[0])
    cdef Keys bound_keys = keys_of(bounds, reverse)
    cdef Keys row_keys = keys_of(keys, reverse)
    words = np.empty(count, np.uint64)
    result = np.zeros(rows, np.int32)
    cdef uint64_t* prefixes = <uint64_t*>address(words)
    cdef int32_t* slots = <int32_t*>address(result)
    if not count:
        return result

    cdef int64_t depth = common_start(&bound_keys, count)
    for i in range(count):
        prefixes[i] = prefix(&bound_keys, i, depth)
    for i in range(rows):
        slots[i] = slot(&bound_keys, prefixes, count, depth, &row_keys, i)
    return result


def compare(tuple keys, tuple others):
    cdef int64_t i
    cdef int64_t sign
    cdef int64_t rows = len(keys[0])
    cdef int64_t step = 1 if len(others[0]) > 1 else 0  # With 0, every key is compared with the only other.
    cdef Keys left = keys_of(keys, reverse=False)
    cdef Keys right = keys_of(others, reverse=False)
    result = np.empty(rows, np.int8)
    cdef int8_t* signs = <int8_t*>address(result)
    if left.words:
        for i in range(rows):
            signs[i] = (left.words[i] > right.words[i * step]) - (left.words[i] < right.words[i * step])
    else:
        for i in range(rows):
            sign = compare_strings(&left, i, &right, i * step)
            signs[i] = (sign > 0) - (sign < 0)
    return result
