# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, auto_pickle=False
"""Rows as byte strings in the same order, and back. The encoding is in row_format.h; this owns the memory."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

cdef extern from "row_format.h":
    enum:
        _INTEGER "INTEGER"
        _FLOAT "FLOAT"
        _BYTES "BYTES"
        _NULLABLE "NULLABLE"
        _LIST "LIST"
        _STRUCT "STRUCT"
    ctypedef struct Node:
        int kind
        int64_t size
        void* rows
        const uint8_t* data
        const uint8_t* limit
        int64_t count
    uint8_t* put_rows(const Node* tree, int64_t count, uint8_t* first, int64_t* spans)
    uint8_t* get(Node* node, uint8_t* text)
    uint64_t ordered_float(double value)

INTEGER = _INTEGER
FLOAT = _FLOAT
BYTES = _BYTES
NULLABLE = _NULLABLE
LIST = _LIST
STRUCT = _STRUCT

cdef enum:
    SPARE = 16  # bytes after the rows, because values are read and written a word at a time


cdef uint8_t* address(array) except? NULL:
    """Give the address at which a contiguous array starts."""
    cdef const uint8_t[::1] view = array.reshape(-1).view(np.uint8)
    return <uint8_t*>&view[0]


def encode(list columns, Py_ssize_t count, Py_ssize_t most_bytes):
    tree = np.zeros(len(columns) * sizeof(Node), np.uint8)
    cdef Node* nodes = <Node*>address(tree)
    cdef Py_ssize_t i
    for i, (kind, size, rows, data) in enumerate(columns):
        nodes[i].kind = kind
        nodes[i].size = size
        if rows is not None:
            nodes[i].rows = address(rows)
        if data is not None:
            nodes[i].data = address(data)
            nodes[i].limit = nodes[i].data + len(data)

    out_data = np.empty(most_bytes + SPARE, np.uint8)
    out_spans = np.empty((count, 2), np.int64)
    cdef uint8_t* first = address(out_data)
    cdef uint8_t* end = put_rows(nodes, count, first, <int64_t*>address(out_spans))
    return out_data[: end - first], out_spans


def decode(list layout, const uint8_t[::1] data, const int64_t[:, ::1] spans):
    cdef Py_ssize_t i
    cdef Py_ssize_t count = spans.shape[0]
    cdef Py_ssize_t total = 0
    for i in range(count):
        total += spans[i, 1] - spans[i, 0]

    # The strings are copied end to end, because decoding undoes their escapes in place.
    tree = np.zeros(len(layout) * sizeof(Node), np.uint8)
    text = np.empty(total + SPARE, np.uint8)
    cdef Node* nodes = <Node*>address(tree)
    cdef uint8_t* first = address(text)
    cdef uint8_t* at = first
    for i in range(count):
        memcpy(at, &data[spans[i, 0]], spans[i, 1] - spans[i, 0])
        at += spans[i, 1] - spans[i, 0]

    for i, (kind, size) in enumerate(layout):
        nodes[i].kind = kind
        nodes[i].size = size
        nodes[i].data = first
    cdef bint uneven = any([kind in (NULLABLE, LIST) for kind, _ in layout])
    if uneven:  # A first pass finds how many rows each column has.
        get_all(nodes, first, count)

    arrays = []
    for i, (kind, _) in enumerate(layout):
        rows = nodes[i].count if uneven else count
        arrays.append(empty_array(kind, rows))
        nodes[i].rows = address(arrays[i])
        nodes[i].count = 0
    get_all(nodes, first, count)
    return text[:total], arrays


cdef empty_array(kind, rows):
    """Make the array that a column of this kind is decoded into."""
    if kind in (BYTES, LIST):
        return np.empty((rows, 2), np.int64)
    if kind == STRUCT:
        return np.empty(0, np.int64)
    if kind == FLOAT:
        return np.empty(rows, np.float64)
    if kind == NULLABLE:
        return np.empty(rows, np.bool_)
    return np.empty(rows, np.int64)


cdef void get_all(Node* nodes, uint8_t* text, Py_ssize_t count) noexcept:
    """Decode `count` rows that lie end to end."""
    cdef Py_ssize_t i
    for i in range(count):
        text = get(nodes, text)


def ordered_floats(const double[:] values):
    result = np.empty(values.shape[0], np.uint64)
    cdef uint64_t[::1] words = result
    cdef Py_ssize_t i
    for i in range(values.shape[0]):
        words[i] = ordered_float(values[i])
    return result
